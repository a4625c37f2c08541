//! The authority is a majority of a Cluster's voters, each asked directly. The redis crate's
//! Cluster client believes any one node and resends scripts on its own, so it is not used.

use std::sync::Arc;

use tokio::time::Instant;

use super::{
    Address, Findings, Route, Transport, Trouble,
    ballot::{Ballot, Nodes},
    cluster_nodes::{ClusterNode, ClusterNodes, count},
};

pub struct Cluster {
    seeds: Vec<Address>,
    /// The most recent picture that any node has shown.
    known: ClusterNodes,
    /// After a poll without a majority, the next asks replicas and seeds too.
    ask_everyone: bool,
    nodes: Nodes,
}

impl Cluster {
    pub fn new(transport: Arc<dyn Transport>, seeds: Vec<Address>) -> Self {
        Self { seeds, known: ClusterNodes::default(), ask_everyone: true, nodes: Nodes::new(transport) }
    }

    fn whom_to_ask(&self) -> Vec<Address> {
        let members =
            if self.ask_everyone { self.known.members.iter().collect() } else { self.known.voters() };
        let mut addresses: Vec<_> = members.iter().map(|member| member.address().clone()).collect();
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
            Ok(ClusterNodes::parse(&node.query::<String>(&["CLUSTER", "NODES"]).await?, &node.address))
        });
        let (mut pictures, mut findings) = (Vec::<ClusterNodes>::new(), Findings::default());
        while let Some(picture) = ballot.next().await {
            if picture.myself().is_some() && pictures.iter().all(|other| other.myself() != picture.myself()) {
                pictures.push(picture);
                findings = self.count(&pictures, started);
                if findings.shards.iter().all(Option::is_some) {
                    break;
                }
            }
        }
        let known = |address: &Address| self.known.members.iter().any(|member| member.address() == address);
        self.nodes.keep(|address| self.seeds.contains(address) || known(address));
        self.ask_everyone = findings.shards.is_empty() || findings.shards.iter().any(Option::is_none);
        if findings.shards.iter().any(Option::is_some) {
            return Ok(findings);
        }
        Err(ballot.failure(self.known.voters().len(), "voting Cluster nodes"))
    }

    fn count(&mut self, pictures: &[ClusterNodes], started: Instant) -> Findings {
        let Some(verdict) = count(pictures) else { return Findings::default() };
        self.known = verdict.newest.clone();
        let mut route = |member: &ClusterNode| Route::new(self.nodes.get(member.address()), started);
        Findings {
            shards: verdict.owners.into_iter().map(|owner| owner.map(&mut route)).collect(),
            primaries: verdict
                .sound_primaries
                .into_iter()
                .map(|member| (member.addresses(), route(member)))
                .collect(),
        }
    }
}
