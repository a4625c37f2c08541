//! [blackout] A Cluster node may take seconds to ping a primary that has died, but it shows at once that
//! its link to it is down. It also shows a link as up while it tries to reconnect, so this remembers.

use std::collections::BTreeMap;

use super::{Address, cluster_nodes::ClusterNodes};
use crate::script::RedisTime;

/// For a voter and a primary, when the link was first seen down, on that voter's clock.
#[derive(Default)]
pub struct BrokenLinks(BTreeMap<(String, String), RedisTime>);

impl BrokenLinks {
    /// From when its link is seen down until it has had a pong, a voter vouches for no such primary. A server
    /// that polls at other moments may miss that. So it counts towards a blackout only if the primary also
    /// `refuses` connections, and so is serving nobody.
    pub fn take_in(&mut self, picture: &mut ClusterNodes, refuses: impl Fn(&Address) -> bool) {
        let Some(voter) = picture.myself().map(String::from) else { return };
        let clock = picture.clock;
        self.0.retain(|(known, primary), _| *known != voter || picture.member(primary).is_some());
        for member in &mut picture.members {
            let link = (voter.clone(), member.id.clone());
            if self.0.get(&link).is_some_and(|since| member.pong_received > *since || clock < *since) {
                self.0.remove(&link);
            }
            if member.is_disconnected {
                self.0.entry(link.clone()).or_insert(clock);
            }
            if let Some(since) = self.0.get(&link) {
                member.is_disconnected = true;
                member.dead_for = refuses(member.address()).then(|| clock - *since);
            }
        }
    }

    pub fn keep_voters(&mut self, is_known: impl Fn(&str) -> bool) {
        self.0.retain(|(voter, _), _| is_known(voter));
    }
}
