//! Which primaries may be trusted, and until when. It is told the time.
//!
//! A primary goes on accepting writes after its replica has been promoted, so its own word is
//! worth nothing. It is trusted only while the authority has named it in a poll that *started*
//! less than [`VOUCH`] ago. A successor is named after that start.

use std::sync::Arc;

use bytes::Bytes;
use tokio::time::Instant;

use super::{Address, Node, Trouble};
use crate::script::VOUCH;

/// A primary as one poll named it.
#[derive(Clone)]
pub struct Route {
    pub node: Arc<Node>,
    /// For a plain URL, the history that a fresh connection reached.
    pub replid: Bytes,
    /// Sentinel's config-epoch.
    pub term: Bytes,
    pub vouched_at: Instant,
}

impl Route {
    pub fn new(node: Arc<Node>, vouched_at: Instant) -> Self {
        Self { node, replid: Bytes::new(), term: Bytes::new(), vouched_at }
    }

    fn is_fresh(&self, now: Instant) -> bool {
        now < self.vouched_at + VOUCH
    }

    pub fn same_primary(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.node, &other.node) && self.replid == other.replid && self.term == other.term
    }
}

/// What one poll found.
#[derive(Default)]
pub struct Findings {
    /// For each shard, its primary, if a majority agreed on one.
    pub shards: Vec<Option<Route>>,
    /// A Cluster's sound primaries, to which a slot may be moving.
    pub primaries: Vec<(Vec<Address>, Route)>,
}

#[derive(Default)]
pub struct View {
    found: Findings,
    /// Why the last poll named no primary.
    trouble: Option<Trouble>,
}

impl View {
    /// Returns for each shard whether it has a primary that it did not have just before. A shard
    /// that the poll says nothing about keeps its primary until the vouch runs out.
    pub fn learn(&mut self, outcome: Result<Findings, Trouble>, now: Instant) -> Vec<bool> {
        let findings = match outcome {
            Ok(findings) => findings,
            Err(trouble) => {
                self.trouble = Some(trouble);
                return vec![false; self.shards()];
            }
        };
        (self.trouble, self.found.primaries) = (None, findings.primaries);
        self.found.shards.resize(findings.shards.len(), None);
        let update = |(known, found): (&mut Option<Route>, Option<Route>)| {
            let Some(found) = found else { return false };
            let was_known =
                known.as_ref().is_some_and(|known| known.is_fresh(now) && known.same_primary(&found));
            *known = Some(found);
            !was_known
        };
        self.found.shards.iter_mut().zip(findings.shards).map(update).collect()
    }

    /// Why some shard has no primary.
    pub fn trouble(&self) -> Trouble {
        self.trouble.clone().unwrap_or(Trouble::NotVouchedFor)
    }

    pub fn shards(&self) -> usize {
        self.found.shards.len()
    }

    pub fn route(&self, shard: usize, now: Instant) -> Option<&Route> {
        self.found.shards.get(shard)?.as_ref().filter(|route| route.is_fresh(now))
    }

    pub fn any_route(&self, now: Instant) -> Option<&Route> {
        (0..self.shards()).find_map(|shard| self.route(shard, now))
    }

    /// The node to which a Cluster's redirection points, if it is a sound primary.
    pub fn primary_at(&self, address: &Address, now: Instant) -> Option<&Route> {
        let (_, route) = self.found.primaries.iter().find(|(known, _)| known.contains(address))?;
        route.is_fresh(now).then_some(route)
    }
}

/// The choice of more than half of `voters`.
pub fn majority<T: PartialEq>(votes: &[T], voters: usize) -> Option<&T> {
    votes.iter().find(|choice| votes.iter().filter(|vote| vote == choice).count() * 2 > voters)
}
