//! Finds each shard's primary, and keeps asking the authority whether it still is.

mod ballot;
mod cluster;
mod node;
mod plain;
mod roster;
mod sentinel;
mod trouble;
mod url;
mod view;

use std::{sync::Arc, time::Duration};

pub use node::{Dialer, Node, TIMEOUT};
use redis::InfoDict;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until, timeout},
};
pub use trouble::{ACL_RULES, Trouble};
pub use url::{Address, BadUrl, RedisUrl};
use view::Findings;
pub use view::{Route, VOUCH, View};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Polls on request come no closer together than this.
const MIN_POLL_GAP: Duration = Duration::from_millis(20);
/// How long a call waits for a poll before it is refused.
const POLL_PATIENCE: Duration = Duration::from_millis(300);

/// Where Redis is, and how to log in.
#[derive(Clone)]
pub struct Access {
    pub url: RedisUrl,
    pub data: Arc<Dialer>,
    pub sentinels: Arc<Dialer>,
}

/// Whoever decides which node is primary.
pub enum Authority {
    Plain(plain::Plain),
    Sentinels(sentinel::Sentinels),
    Cluster(cluster::Cluster),
}

impl Authority {
    /// Asks the URL's nodes what kind of Redis they are, until one answers.
    pub async fn detect(access: &Access) -> Result<Self, Trouble> {
        let Access { url, data, sentinels } = access.clone();
        if let Some(name) = url.sentinel_name {
            return Ok(Self::Sentinels(sentinel::Sentinels::new(name, url.addresses, sentinels, data)));
        }
        let nodes = url.addresses.iter().map(|address| Node::new(&data, address.clone()));
        let mut ballot = ballot::Ballot::open(nodes, |node| async move {
            Ok((node.address.clone(), node.query::<InfoDict>(&["INFO"]).await?))
        });
        let Some((address, info)) = ballot.next().await else {
            return Err(ballot
                .trouble
                .take()
                .unwrap_or_else(|| ballot.failure(url.addresses.len(), "seeds")));
        };
        if info.get::<u8>("cluster_enabled") == Some(1) {
            Ok(Self::Cluster(cluster::Cluster::new(data, url.addresses)))
        } else if info.contains_key(&"sentinel_masters") {
            Err(Trouble::IsSentinel(address))
        } else if url.addresses.len() > 1 {
            Err(Trouble::NotCluster(address))
        } else {
            Ok(Self::Plain(plain::Plain::new(data, address)))
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Plain(_) => "standalone",
            Self::Sentinels(_) => "Sentinel",
            Self::Cluster(_) => "Cluster",
        }
    }

    async fn poll(&mut self, started: Instant) -> Result<Findings, Trouble> {
        match self {
            Self::Plain(plain) => plain.poll(started).await,
            Self::Sentinels(sentinels) => sentinels.poll(started).await,
            Self::Cluster(cluster) => cluster.poll(started).await,
        }
    }
}

#[derive(Default)]
pub struct Topology {
    view: watch::Sender<View>,
    wanted: Notify,
}

impl Topology {
    pub fn view(&self) -> watch::Ref<'_, View> {
        self.view.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<View> {
        self.view.subscribe()
    }

    pub fn request_poll(&self) {
        self.wanted.notify_one();
    }

    /// Waits briefly for a poll that starts after now, whatever it finds.
    pub async fn refresh(&self) {
        let (asked, mut view) = (Instant::now(), self.subscribe());
        self.request_poll();
        let _ = timeout(POLL_PATIENCE, view.wait_for(|view| view.polled_at >= Some(asked))).await;
    }

    pub async fn poll(&self, authority: &mut Authority) -> Result<(), Trouble> {
        let started = Instant::now();
        let (findings, trouble) = match authority.poll(started).await {
            Ok(findings) => (Some(findings), None),
            Err(trouble) => (None, Some(trouble)),
        };
        self.view.send_modify(|view| {
            view.polled_at = Some(started);
            view.trouble = trouble.as_ref().map(Trouble::to_string);
            findings.into_iter().for_each(|findings| view.learn(findings));
        });
        trouble.map_or(Ok(()), Err)
    }

    pub async fn keep_polling(&self, mut authority: Authority) -> ! {
        loop {
            let started = Instant::now();
            // The shards report a failure if it comes to affect them.
            let _ = self.poll(&mut authority).await;
            sleep_until(started + MIN_POLL_GAP).await;
            tokio::select! {
                () = sleep_until(started + POLL_INTERVAL) => {}
                () = self.wanted.notified() => {}
            }
        }
    }
}
