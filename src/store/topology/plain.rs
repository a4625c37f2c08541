//! A plain URL is its own authority: the primary is whatever a fresh connection reaches.

use std::sync::Arc;

use redis::InfoDict;
use tokio::time::Instant;

use super::{Address, Dialer, Findings, Node, Route, Trouble, node::unexpected};

pub struct Plain {
    dialer: Arc<Dialer>,
    address: Address,
    last: Option<Route>,
}

impl Plain {
    pub fn new(dialer: Arc<Dialer>, address: Address) -> Self {
        Self { dialer, address, last: None }
    }

    pub async fn poll(&mut self, started: Instant) -> Result<Findings, Trouble> {
        let info = async {
            let mut connection = self.dialer.connect(&self.address).await?;
            redis::cmd("INFO").arg("replication").query_async::<InfoDict>(&mut connection).await
        };
        let info = info.await.map_err(|error| Trouble::at(&self.address, error))?;
        if info.get::<String>("role").as_deref() != Some("master") {
            return Err(Trouble::Replica(self.address.clone()));
        }
        let replid = info.get::<String>("master_replid").filter(|replid| replid.len() == 40);
        let replid =
            replid.ok_or_else(|| Trouble::at(&self.address, unexpected("INFO has no master_replid")))?;
        let node = match &self.last {
            Some(last) if *last.replid == replid => last.node.clone(),
            // Pooled connections may still lead to the primary that the URL has left.
            _ => Node::new(&self.dialer, self.address.clone()),
        };
        self.last = Some(Route { replid: replid.into(), ..Route::new(node, started) });
        Ok(Findings { shards: vec![self.last.clone()], primaries: Vec::new() })
    }
}
