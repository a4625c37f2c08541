//! The lock core: waiting, renewing, watching and cleaning up. The rules themselves are in Lua.

mod acquire;
mod acquire_all;
mod attempt;
mod list;
mod lobby;
mod renew;
mod watch;

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

pub use attempt::Grant;
pub use list::PageToken;
pub use renew::{Beat, Heartbeat};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use self::{lobby::Lobby, watch::Watches};
use crate::{
    limits,
    metrics::Metrics,
    model::{Error, LeaseId, LockState, Name, Result},
    store::{
        self, Done, Listener, Notice, Store,
        wire::{self, Op},
    },
};

/// A limit on how many of something are open at once.
pub struct Quota {
    what: &'static str,
    limit: usize,
    free: Arc<Semaphore>,
}

impl Quota {
    pub fn new(what: &'static str, limit: usize) -> Self {
        Self { what, limit, free: Arc::new(Semaphore::new(limit)) }
    }

    pub fn take(&self) -> Result<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_owned().map_err(|_| Error::over_limit(self.what, self.limit))
    }
}

/// Those who wait for news from the store.
#[derive(Default)]
struct Audience {
    lobby: Lobby,
    watches: Watches,
}

impl Listener for Audience {
    fn hear(&self, notice: Notice) {
        match notice {
            Notice::Granted { attempt, lease } => self.lobby.grant(attempt, lease),
            Notice::Wake { name, attempt, after } => self.lobby.wake(&name, attempt, after),
            Notice::Changed(name) => self.watches.refresh(&name),
            Notice::Reopened { covers } => {
                self.lobby.wake_all(covers);
                self.watches.refresh_all(covers);
            }
        }
    }
}

pub struct Locks {
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    /// Cancelled when the server begins to shut down.
    pub closing: CancellationToken,
    audience: Arc<Audience>,
    next_attempt: AtomicU64,
    acquires: Quota,
    watchers: Quota,
    keep_alives: Quota,
    lists: Quota,
}

impl Locks {
    pub fn new(settings: store::Settings, metrics: Arc<Metrics>) -> Arc<Self> {
        let audience = Arc::<Audience>::default();
        Arc::new(Self {
            store: Store::new(settings, audience.clone(), metrics.clone()),
            metrics,
            closing: CancellationToken::new(),
            audience,
            next_attempt: wire::random_id().into(),
            acquires: Quota::new("open acquires on one server", limits::OPEN_ACQUIRES),
            watchers: Quota::new("watchers on one server", limits::WATCHERS),
            keep_alives: Quota::new("KeepAlive streams on one server", limits::KEEP_ALIVES),
            lists: Quota::new("List calls on one server", limits::OPEN_LISTS),
        })
    }

    /// Ends every wait and stream. It releases no lease, as the holder may still be working.
    pub fn close(&self) {
        self.closing.cancel();
        self.audience.lobby.wake_all(&|_| true);
    }

    /// Returns once no acquire is open and all have been cleaned up after.
    pub async fn drained(&self) {
        let _ = self.acquires.free.acquire_many(limits::OPEN_ACQUIRES as u32).await;
    }

    pub async fn release(&self, id: &LeaseId) -> Result<bool> {
        let done = self.store.call(&id.name, Op::Release(id.lease)).await?;
        Ok(matches!(done, Done::Flag(true)))
    }

    pub async fn revoke(&self, name: &Name, token: u64, force: bool) -> Result<bool> {
        let done = self.store.call(name, Op::Revoke { token, force }).await?;
        Ok(matches!(done, Done::Flag(true)))
    }

    pub async fn inspect(&self, name: &Name) -> Result<LockState> {
        self.read(name, limits::WAITERS_SHOWN, Duration::ZERO).await
    }

    async fn read(&self, name: &Name, waiters: u16, watch_for: Duration) -> Result<LockState> {
        match self.store.call(name, Op::Inspect { waiters, watch_for }).await? {
            Done::State(state) => Ok(state),
            _ => Err(Error::RedisDown),
        }
    }
}
