//! The authority is a majority of all the Sentinels, each asked directly. The redis crate's
//! Sentinel client believes the first that answers, which may be cut off with the old primary.

use std::{collections::HashMap, sync::Arc, time::Duration};

use redis::{RedisResult, from_redis_value};
use tokio::time::Instant;

use super::{
    Address, Findings, Node, Route, Transport, Trouble,
    ballot::{Ballot, Nodes},
    node::unexpected,
    sentinel_votes::{Electorate, Peer, Vote},
};

type Fields = HashMap<String, String>;

pub struct Sentinels {
    name: String,
    electorate: Electorate,
    sentinels: Nodes,
    data_nodes: Nodes,
}

impl Sentinels {
    pub fn new(
        name: String,
        listed: Vec<Address>,
        sentinels: Arc<dyn Transport>,
        data: Arc<dyn Transport>,
    ) -> Self {
        Self {
            name,
            electorate: Electorate::new(listed),
            sentinels: Nodes::new(sentinels),
            data_nodes: Nodes::new(data),
        }
    }

    pub async fn poll(&mut self, started: Instant) -> Result<Findings, Trouble> {
        let (addresses, listed) = (self.electorate.open_poll(), self.electorate.listed());
        self.sentinels.keep(|address| addresses.contains(address));
        let nodes = addresses.iter().map(|address| self.sentinels.get(address));
        let mut ballot = Ballot::open(nodes, |node| ask(node, self.name.clone(), listed));
        while let Some(vote) = ballot.next().await {
            if let Some((primary, config_epoch)) = self.electorate.count(vote) {
                self.data_nodes.keep(|address| *address == primary);
                let route = Route::new(self.data_nodes.get(&primary), started);
                let route = Route { term: format!("/{config_epoch}").into(), ..route };
                return Ok(Findings { shards: vec![Some(route)], primaries: Vec::new() });
            }
        }
        Err(ballot.failure(self.electorate.size(), "Sentinels"))
    }
}

async fn ask(node: Arc<Node>, name: String, listed: usize) -> RedisResult<Vote> {
    let mut commands = redis::pipe();
    commands.cmd("SENTINEL").arg("MYID").cmd("SENTINEL").arg("MASTER").arg(&name);
    // The Sentinel that leads a failover gives the new address here long before it does above.
    commands.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&name);
    let values = redis::Value::Array(node.send(&commands).await?).extract_error()?;
    let (id, master, primary): (String, Fields, Vec<String>) = from_redis_value(values)?;
    let number = |field: &str| master.get(field)?.parse::<u32>().ok();
    let address = |host: &String, port: &String| Some(Address::Tcp(host.clone(), port.parse().ok()?));
    let facts = || {
        Some((
            address(primary.first()?, primary.get(1)?)?,
            number("config-epoch")?,
            number("num-other-sentinels")?,
        ))
    };
    let (primary, config_epoch, others) =
        facts().ok_or_else(|| unexpected("SENTINEL MASTER lacks a field"))?;

    let mut peers = None;
    if others as usize >= listed {
        let peer = |fields: &Fields| {
            Some(Peer {
                id: fields.get("runid")?.clone(),
                address: address(fields.get("ip")?, fields.get("port")?)?,
                silent_for: Duration::from_millis(fields.get("last-ok-ping-reply")?.parse().ok()?),
            })
        };
        let known: Vec<Fields> = node.query(&["SENTINEL", "SENTINELS", &name]).await?;
        peers = Some(
            known
                .iter()
                .map(peer)
                .collect::<Option<_>>()
                .ok_or_else(|| unexpected("SENTINEL SENTINELS lacks a field"))?,
        );
    }
    Ok(Vote { id, address: node.address.clone(), choice: (primary, config_epoch.into()), peers })
}
