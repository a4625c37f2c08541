//! The authority is a majority of all the Sentinels, each asked directly. The redis crate's
//! Sentinel client believes the first that answers, which may be cut off with the old primary.

use std::{collections::HashMap, sync::Arc};

use redis::RedisResult;
use tokio::time::Instant;

use super::{
    Address, Dialer, Findings, Node, Route, Trouble,
    ballot::{Ballot, Nodes},
    node::unexpected,
    view::majority,
};

type Fields = HashMap<String, String>;

const MOST_SENTINELS: usize = 64;

pub struct Sentinels {
    name: String,
    listed: Vec<Address>,
    /// Asked only when the URL names fewer than there are.
    discovered: Vec<Address>,
    /// How many there are, as the last majority had it.
    voters: usize,
    sentinels: Nodes,
    data_nodes: Nodes,
}

struct Testimony {
    id: String,
    primary: Address,
    config_epoch: u64,
    sentinels: usize,
    others: Vec<Address>,
}

impl Sentinels {
    pub fn new(name: String, listed: Vec<Address>, sentinels: Arc<Dialer>, data: Arc<Dialer>) -> Self {
        let (sentinels, data_nodes) = (Nodes::new(sentinels), Nodes::new(data));
        Self { name, voters: listed.len(), listed, discovered: Vec::new(), sentinels, data_nodes }
    }

    pub async fn poll(&mut self, started: Instant) -> Result<Findings, Trouble> {
        self.sentinels.keep(|address| self.listed.contains(address) || self.discovered.contains(address));
        let nodes = self.listed.iter().chain(&self.discovered).map(|address| self.sentinels.get(address));
        let mut ballot = Ballot::open(nodes, |node| testify(node, self.name.clone(), self.listed.len()));
        // By id, because two addresses may lead to one Sentinel.
        let mut votes = HashMap::new();
        let (mut reported, mut others) = (self.listed.len(), Vec::new());
        while let Some(testimony) = ballot.next().await {
            reported = reported.max(testimony.sentinels);
            others.extend(testimony.others.into_iter().filter(|other| !self.listed.contains(other)));
            others.sort();
            others.dedup();
            others.truncate(MOST_SENTINELS);
            if !others.is_empty() {
                self.discovered.clone_from(&others);
            }
            votes.insert(testimony.id, (testimony.primary, testimony.config_epoch));
            let votes: Vec<_> = votes.values().collect();
            // One Sentinel that was reset knows no others: only a majority may lower the count.
            if let Some((primary, config_epoch)) = majority(&votes, self.voters.max(reported)) {
                self.voters = reported;
                self.data_nodes.keep(|address| address == primary);
                let route = Route::new(self.data_nodes.get(primary), started);
                let route = Route { term: format!("/{config_epoch}").into(), ..route };
                return Ok(Findings { shards: vec![Some(route)], primaries: Vec::new() });
            }
        }
        self.voters = self.voters.max(reported);
        Err(ballot.failure(self.voters, "Sentinels"))
    }
}

async fn testify(node: Arc<Node>, name: String, listed: usize) -> RedisResult<Testimony> {
    let id = node.query(&["SENTINEL", "MYID"]).await?;
    let master: Fields = node.query(&["SENTINEL", "MASTER", &name]).await?;
    // The Sentinel that leads a failover gives the new address here long before it does above.
    let (host, port) = node.query(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", &name]).await?;
    let number = |field: &str| master.get(field)?.parse::<u32>().ok();
    let (config_epoch, others) = number("config-epoch")
        .zip(number("num-other-sentinels"))
        .ok_or_else(|| unexpected("SENTINEL MASTER lacks a field"))?;
    let sentinels = others as usize + 1;
    let mut others = Vec::new();
    if sentinels > listed {
        let known: Vec<Fields> = node.query(&["SENTINEL", "SENTINELS", &name]).await?;
        let address =
            |other: &Fields| Some(Address::Tcp(other.get("ip")?.clone(), other.get("port")?.parse().ok()?));
        others.extend(known.iter().filter_map(address));
    }
    Ok(Testimony {
        id,
        primary: Address::Tcp(host, port),
        config_epoch: config_epoch.into(),
        sentinels,
        others,
    })
}
