//! Whoever decides which node is primary.

use std::sync::Arc;

use redis::InfoDict;
use tokio::time::Instant;

use super::{
    Findings, Node, RedisUrl, Transport, Trouble, ballot::Ballot, cluster::Cluster, plain::Plain,
    sentinel::Sentinels,
};
use crate::script::AuthorityKind;

/// Where Redis is, and how to reach it.
#[derive(Clone)]
pub struct Access {
    pub url: RedisUrl,
    pub data: Arc<dyn Transport>,
    pub sentinels: Arc<dyn Transport>,
}

pub enum Authority {
    Plain(Plain),
    Sentinels(Sentinels),
    Cluster(Cluster),
}

impl Authority {
    /// Asks the URL's nodes what kind of Redis they are, until one answers.
    pub async fn detect(access: &Access) -> Result<Self, Trouble> {
        let Access { url, data, sentinels } = access.clone();
        if let Some(name) = url.sentinel_name {
            return Ok(Self::Sentinels(Sentinels::new(name, url.addresses, sentinels, data)));
        }
        let nodes = url.addresses.iter().map(|address| Node::new(&data, address.clone()));
        let mut ballot = Ballot::open(nodes, |node| async move {
            Ok((node.address.clone(), node.query::<InfoDict>(&["INFO"]).await?))
        });
        let Some((address, info)) = ballot.next().await else {
            return Err(ballot.trouble.take().unwrap_or(Trouble::NotVouchedFor));
        };
        if info.contains_key(&"dragonfly_version") {
            Err(Trouble::Unfit(address, "it is Dragonfly, whose master_replid stays the same when it is promoted"))
        } else if info.get::<u8>("cluster_enabled") == Some(1) {
            // A service that only looks like a Cluster may not get as far as a poll.
            super::plain::history_in(&info, &address)?;
            Ok(Self::Cluster(Cluster::new(data, url.addresses)))
        } else if info.contains_key(&"sentinel_masters") {
            Err(Trouble::IsSentinel(address))
        } else if url.addresses.len() > 1 {
            Err(Trouble::NotCluster(address))
        } else {
            Ok(Self::Plain(Plain::new(&data, address)))
        }
    }

    pub fn kind(&self) -> AuthorityKind {
        match self {
            Self::Plain(_) => AuthorityKind::Plain,
            Self::Sentinels(_) => AuthorityKind::Sentinel,
            Self::Cluster(_) => AuthorityKind::Cluster,
        }
    }

    pub async fn poll(&mut self, started: Instant) -> Findings {
        match self {
            Self::Plain(plain) => match plain.poll(started).await {
                Ok(route) => Findings { shards: vec![Some(route)], ..Findings::default() },
                Err(trouble) => Findings { trouble: Some(trouble), ..Findings::default() },
            },
            Self::Sentinels(sentinels) => sentinels.poll(started).await,
            Self::Cluster(cluster) => cluster.poll(started).await,
        }
    }
}
