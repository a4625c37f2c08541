//! A plain URL is its own authority: the primary is whatever a fresh connection reaches.

use std::{io::ErrorKind, sync::Arc};

use bytes::Bytes;
use redis::{InfoDict, RedisError};
use tokio::time::Instant;

use super::{Address, Findings, Node, Route, Transport, Trouble};

pub struct Plain {
    node: Arc<Node>,
    replid: Bytes,
}

/// The replication id, by which a restart or a failover shows.
pub fn history_in(info: &InfoDict, address: &Address) -> Result<Bytes, Trouble> {
    match info.get::<String>("master_replid").filter(|replid| replid.len() == 40) {
        None => Err(Trouble::Unfit(address.clone(), "its INFO has no master_replid")),
        Some(zeros) if zeros.bytes().all(|digit| digit == b'0') => {
            Err(Trouble::Unfit(address.clone(), "its master_replid is all zeros"))
        }
        Some(replid) => Ok(replid.into()),
    }
}

/// The line of INFO in which a Redis counts that it has turned a connection away like this.
fn counter_of(error: &RedisError) -> Option<&'static str> {
    let is_cut = |kind| {
        [ErrorKind::ConnectionReset, ErrorKind::BrokenPipe, ErrorKind::UnexpectedEof, ErrorKind::InvalidData]
            .contains(&kind)
    };
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    match Trouble::at(&Address::Unix("".into()), error.clone()) {
        Trouble::Login(_) => Some("errorstat_WRONGPASS"),
        Trouble::NoRoom(_) => Some("rejected_connections"),
        _ if error.is_connection_refusal() || error.is_timeout() => None,
        // A full Redis may hang up before its message can be read.
        _ if error.is_connection_dropped() || cause.is_some_and(|cause| is_cut(cause.kind())) => {
            Some("rejected_connections")
        }
        _ => None,
    }
}

impl Plain {
    pub fn new(transport: &Arc<dyn Transport>, address: Address) -> Self {
        Self { node: Node::new(transport, address), replid: Bytes::new() }
    }

    pub async fn poll(&mut self, started: Instant) -> Result<Findings, Trouble> {
        let address = self.node.address.clone();
        let info = match self.node.query_afresh::<InfoDict>(&["INFO", "replication"]).await {
            Ok(info) => info,
            Err(error) => self.despite(&error).await.ok_or_else(|| Trouble::at(&address, error))?,
        };
        let replid = history_in(&info, &address)?;
        if info.get::<String>("role").as_deref() != Some("master") {
            return Err(Trouble::Replica(address));
        }
        if replid != self.replid {
            // The open connection may still lead to the primary that the URL has left.
            (self.node, self.replid) = (Node::new(&self.node.transport, address), replid);
        }
        let route = Route { replid: self.replid.clone(), ..Route::new(self.node.clone(), started) };
        Ok(Findings { shards: vec![Some(route)], primaries: Vec::new() })
    }

    /// A Redis that is full, or no longer takes the password, turns the fresh connection away. If
    /// the open connection's Redis counts that very refusal, the URL still leads there.
    async fn despite(&self, error: &RedisError) -> Option<InfoDict> {
        let counter = counter_of(error).filter(|_| !self.replid.is_empty())?;
        let before = self.node.query::<InfoDict>(&["INFO"]).await.ok()?;
        let again = self.node.query_afresh::<InfoDict>(&["INFO", "replication"]).await.err()?;
        let after = self.node.query::<InfoDict>(&["INFO"]).await.ok()?;
        let is_same = history_in(&after, &self.node.address).is_ok_and(|replid| replid == self.replid);
        let was_counted = before.get::<String>(counter) != after.get::<String>(counter);
        (is_same && was_counted && counter_of(&again) == Some(counter)).then_some(after)
    }
}
