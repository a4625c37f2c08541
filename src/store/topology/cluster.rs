//! The authority is a majority of a Cluster's primaries, each asked directly. The redis crate's
//! Cluster client believes any one node and resends scripts on its own, so it is not used.

use std::sync::Arc;

use tokio::time::Instant;

use super::{
    Address, Dialer, Findings, Route, Trouble,
    ballot::{Ballot, Nodes},
    roster::{Member, Roster},
    view::majority,
};
use crate::store::keys::{CLUSTER_SHARDS, slot_of};

pub struct Cluster {
    seeds: Vec<Address>,
    /// The most recent roster that any node has shown.
    roster: Roster,
    /// After a poll without a majority, the next asks replicas and seeds too.
    ask_everyone: bool,
    nodes: Nodes,
}

impl Cluster {
    pub fn new(dialer: Arc<Dialer>, seeds: Vec<Address>) -> Self {
        Self { seeds, roster: Roster::default(), ask_everyone: true, nodes: Nodes::new(dialer) }
    }

    fn whom_to_ask(&self) -> Vec<Address> {
        let members = self.roster.members.iter().filter(|member| self.ask_everyone || member.votes());
        let mut addresses: Vec<_> = members.map(|member| member.address().clone()).collect();
        if self.ask_everyone {
            addresses.extend(self.seeds.iter().cloned());
        }
        addresses.sort();
        addresses.dedup();
        addresses
    }

    pub async fn poll(&mut self, started: Instant) -> Result<Findings, Trouble> {
        let addresses = self.whom_to_ask();
        let nodes = addresses.iter().map(|address| self.nodes.get(address));
        let mut ballot = Ballot::open(nodes, |node| async move {
            Ok(Roster::parse(&node.query::<String>(&["CLUSTER", "NODES"]).await?, &node.address))
        });
        let (mut rosters, mut findings) = (Vec::<Roster>::new(), Findings::default());
        while let Some(roster) = ballot.next().await {
            if roster.myself().is_some() && rosters.iter().all(|other| other.myself() != roster.myself()) {
                rosters.push(roster);
                findings = self.count(&rosters, started);
                if findings.shards.iter().all(Option::is_some) {
                    break;
                }
            }
        }
        let known = |address: &Address| self.roster.members.iter().any(|member| member.address() == address);
        self.nodes.keep(|address| self.seeds.contains(address) || known(address));
        self.ask_everyone = findings.shards.is_empty() || findings.shards.iter().any(Option::is_none);
        if findings.shards.iter().any(Option::is_some) {
            return Ok(findings);
        }
        Err(ballot.failure(self.roster.voters().count(), "Cluster primaries"))
    }

    fn count(&mut self, rosters: &[Roster], started: Instant) -> Findings {
        if let Some(newest) = rosters.iter().max_by_key(|roster| (roster.age(), roster.voters().count())) {
            self.roster = newest.clone();
        }
        // A replaced primary still takes itself for a voter; the newest roster knows better.
        let may_vote =
            |roster: &&Roster| self.roster.voters().any(|voter| Some(&*voter.id) == roster.myself());
        let ballots: Vec<_> = rosters.iter().filter(may_vote).collect();
        let voters = rosters.iter().map(|roster| roster.voters().count()).max().unwrap_or(0);
        let mut route = |member: &Member| Route::new(self.nodes.get(member.address()), started);

        let mut findings = Findings::default();
        for slot in (0..CLUSTER_SHARDS).map(slot_of) {
            let votes: Vec<_> = ballots.iter().filter_map(|roster| roster.owner(slot)).collect();
            let owner = majority(&votes, voters).and_then(|id| self.roster.member(id));
            findings.shards.push(owner.map(&mut route));
        }
        for member in &self.roster.members {
            let is_sound =
                |roster: &&&Roster| roster.member(&member.id).is_some_and(Member::is_sound_primary);
            if ballots.iter().filter(is_sound).count() * 2 > voters {
                findings.primaries.push((member.addresses(), route(member)));
            }
        }
        findings
    }
}
