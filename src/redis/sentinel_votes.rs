//! Counts the Sentinels' votes. It knows no socket and no clock.
//!
//! Any two servers' majorities must share a Sentinel, so a server must not count too few. But a
//! Sentinel never forgets another, so one that came back with a new id would count twice. Its old id
//! is *retired* on evidence that a minority cannot give, and never below the number in the URL.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Address, view::majority};

const MOST_SENTINELS: usize = 64;
/// Sentinels ping each other once a second.
const SILENT_AFTER: Duration = Duration::from_secs(2);
/// This many are a majority of up to five.
const ENOUGH_WITNESSES: usize = 3;

/// The primary, and its config-epoch.
type Choice = (Address, u64);

pub struct Vote {
    pub id: String,
    pub address: Address,
    pub choice: Choice,
    /// The others that it knows; not asked for if they are no more than the URL lists.
    pub peers: Option<Vec<Peer>>,
}

pub struct Peer {
    pub id: String,
    pub address: Address,
    pub silent_for: Duration,
}

pub struct Electorate {
    /// Each address in the URL, and who last answered there.
    listed: BTreeMap<Address, Option<String>>,
    discovered: BTreeMap<String, Address>,
    /// Ids in whose place another now answers.
    succeeded: BTreeSet<String>,
    retired: BTreeSet<String>,
    /// The ids that a majority is reckoned from.
    counted: BTreeSet<String>,
    /// Of this poll. By id, because two addresses may lead to one Sentinel.
    votes: BTreeMap<String, Vote>,
}

impl Electorate {
    pub fn new(listed: Vec<Address>) -> Self {
        Self {
            counted: BTreeSet::new(),
            listed: listed.into_iter().map(|address| (address, None)).collect(),
            discovered: BTreeMap::new(),
            succeeded: BTreeSet::new(),
            retired: BTreeSet::new(),
            votes: BTreeMap::new(),
        }
    }

    pub fn listed(&self) -> usize {
        self.listed.len()
    }

    pub fn size(&self) -> usize {
        self.counted.len().max(self.listed.len())
    }

    /// Returns whom to ask.
    pub fn open_poll(&mut self) -> BTreeSet<Address> {
        self.votes.clear();
        self.listed.keys().chain(self.discovered.values()).cloned().collect()
    }

    /// Returns the choice of a majority, once there is one.
    pub fn count(&mut self, vote: Vote) -> Option<Choice> {
        // One name for several Sentinels also answers with changing ids, but is not listed thrice.
        let has_own_names = self.listed.len() >= ENOUGH_WITNESSES;
        let place = self.listed.get_mut(&vote.address).filter(|_| has_own_names);
        if let Some(last) =
            place.and_then(|last| last.replace(vote.id.clone())).filter(|last| *last != vote.id)
        {
            // The others may have told of the successor before it answered here.
            if self.counted.contains(&vote.id) {
                self.counted.remove(&last);
            }
            self.succeeded.insert(last);
        }
        self.succeeded.remove(&vote.id);
        self.retired.remove(&vote.id);
        for peer in vote.peers.iter().flatten().filter(|peer| peer.silent_for < SILENT_AFTER) {
            self.retired.remove(&peer.id);
        }
        self.votes.insert(vote.id.clone(), vote);

        let census = self.census();
        if census.len() >= self.counted.len() {
            self.counted = census;
        }
        if self.votes.len() >= ENOUGH_WITNESSES.min(self.size() / 2 + 1) {
            self.retire();
            self.counted = self.census();
        }
        let peers = self.votes.values().flat_map(|vote| vote.peers.iter().flatten());
        let peers: Vec<_> = peers
            .filter(|peer| self.counts(&peer.id))
            .map(|peer| (peer.id.clone(), peer.address.clone()))
            .collect();
        self.discovered.extend(peers.into_iter().take(MOST_SENTINELS.saturating_sub(self.discovered.len())));
        let choices: Vec<_> = self.votes.values().map(|vote| &vote.choice).collect();
        majority(&choices, self.size()).map(|choice| (*choice).clone())
    }

    fn counts(&self, id: &String) -> bool {
        !self.retired.contains(id) && !self.succeeded.contains(id)
    }

    fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.votes.values().flat_map(|vote| vote.peers.iter().flatten())
    }

    fn census(&self) -> BTreeSet<String> {
        let ids = self.peers().map(|peer| &peer.id).filter(|id| self.counts(id));
        ids.chain(self.votes.keys()).cloned().collect()
    }

    /// A Sentinel that is only down or cut off is known to all the others. One that a voter has never
    /// met, and that nobody hears from, was there before that voter.
    fn retire(&mut self) {
        let is_heard = |id: &String| {
            self.votes.contains_key(id)
                || self.peers().any(|peer| peer.id == *id && peer.silent_for < SILENT_AFTER)
        };
        let knows = |vote: &Vote, id: &String| vote.peers.iter().flatten().any(|peer| peer.id == *id);
        let is_ghost = |id: &&String| !is_heard(id) && self.votes.values().any(|vote| !knows(vote, id));
        let ghosts: Vec<_> = self.peers().map(|peer| &peer.id).filter(is_ghost).cloned().collect();
        self.retired.extend(ghosts);

        let named: BTreeSet<_> =
            self.peers().map(|peer| &peer.id).chain(self.votes.keys()).cloned().collect();
        self.discovered.retain(|id, _| named.contains(id) && !self.retired.contains(id));
        for ids in [&mut self.retired, &mut self.succeeded] {
            if ids.len() > 16 * MOST_SENTINELS {
                ids.retain(|id| named.contains(id));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(id: &str) -> Address {
        Address::Tcp(id[..1].into(), 1)
    }

    /// A peer in capitals has been silent.
    fn vote(id: &str, peers: &str) -> Vote {
        let peer = |peer: &str| {
            let silent_for = if peer.starts_with(char::is_uppercase) { SILENT_AFTER } else { Duration::ZERO };
            Peer { id: peer.to_lowercase(), address: at(&peer.to_lowercase()), silent_for }
        };
        Vote {
            id: id.into(),
            address: at(id),
            choice: (at("p"), 1),
            peers: Some(peers.split_whitespace().map(peer).collect()),
        }
    }

    fn has_majority(electorate: &mut Electorate, votes: &[(&str, &str)]) -> bool {
        electorate.open_poll();
        votes.iter().any(|(id, peers)| electorate.count(vote(id, peers)).is_some())
    }

    #[test]
    fn a_new_server_sees_through_three_replacements() {
        let votes = [("a2", "b2 c2 B C"), ("b2", "a2 c2 C"), ("c2", "a2 b2")];
        assert!(has_majority(&mut Electorate::new(vec![at("a")]), &votes));
    }

    #[test]
    fn two_of_three_do_while_the_next_is_replaced() {
        let mut electorate = Electorate::new(["a", "b", "c"].map(at).into());
        assert!(has_majority(&mut electorate, &[("a", "b c"), ("b", "a c")]));
        assert!(has_majority(&mut electorate, &[("a2", "b c"), ("c", "a a2 b")]));
    }

    #[test]
    fn a_successor_that_was_heard_of_first_is_counted_once() {
        let mut electorate = Electorate::new(["a", "b", "c"].map(at).into());
        assert!(has_majority(&mut electorate, &[("a", "b c"), ("b", "a c")]));
        assert!(!has_majority(&mut electorate, &[("b", "A a2 c"), ("c", "A a2 b")]));
        assert!(has_majority(&mut electorate, &[("a2", "b c"), ("c", "A a2 b")]));
    }

    #[test]
    fn a_minority_retires_nobody_even_if_it_was_reset() {
        let mut electorate = Electorate::new(vec![at("a")]);
        assert!(has_majority(&mut electorate, &[("a", "b c d e"), ("b", "a c d e"), ("c", "a b d e")]));
        for _ in 0..2 {
            assert!(!has_majority(&mut electorate, &[("a", "b"), ("b", "a C D E")]));
            assert!(!has_majority(&mut electorate, &[("a", "b"), ("b", "a")]));
        }
    }
}
