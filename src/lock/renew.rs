//! Renewing: one call at a time, many leases at the client's pace, or one at the server's.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, stream};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    time::{Instant, sleep_until, timeout},
};

use super::{Locks, quota::STREAM_BYTES};
use crate::{
    limits::ITEMS_PER_MESSAGE,
    model::{Ending, Error, Lease, LeaseId, Result},
    shard::{Follower, REASON_PATIENCE},
    store::Pending,
};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

type Endings = mpsc::UnboundedReceiver<(LeaseId, Ending)>;

fn follower(wants_reason: bool) -> (Follower, Endings) {
    let (endings, receiver) = mpsc::unbounded_channel();
    (Follower { endings, wants_reason }, receiver)
}

async fn renewed(pending: Pending<Lease>) -> Result<Lease> {
    match pending.await? {
        lease if lease.deadline > Instant::now() => Ok(lease),
        _ => Err(Error::RedisDown),
    }
}

impl Locks {
    pub fn extend(&self, id: &LeaseId, ttl: Option<Duration>) -> impl Future<Output = Result<Lease>> + use<> {
        renewed(self.store.extend(id, ttl, None))
    }

    pub fn heartbeat(self: &Arc<Self>) -> Heartbeat {
        let (follower, endings) = follower(false);
        Heartbeat { locks: self.clone(), follower, endings }
    }

    /// Releases the lease when `event` comes, unless it has ended before. The server's shutdown ends
    /// the watch, and never the lease.
    pub fn release_after(self: &Arc<Self>, id: LeaseId, event: impl Future<Output = ()> + Send + 'static) {
        let (locks, (follower, mut endings)) = (self.clone(), follower(true));
        if !self.store.follow(&id, follower.clone()) {
            return;
        }
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(async move {
            let mut event = std::pin::pin!(event);
            // A lease that was revoked is still in the way, and worth releasing.
            loop {
                tokio::select! {
                    biased;
                    () = &mut event => break,
                    _ = endings.recv() => if !locks.store.follow(&id, follower.clone()) { return },
                }
            }
            // It tries through an outage, for as long as the lease is remembered here.
            while locks.release(&id, false).await.is_err() && locks.store.follow(&id, follower.clone()) {
                sleep_until(Instant::now() + RETRY_INTERVAL).await;
            }
        }));
    }

    /// Renews only while it is polled. It ends without an error once the lease is released.
    pub fn keep_alive(self: &Arc<Self>, id: LeaseId) -> Result<impl Stream<Item = Result<Lease>> + use<>> {
        self.memory.charge(STREAM_BYTES)?;
        let (follower, endings) = follower(true);
        let keeper = Keeper {
            locks: self.clone(),
            id,
            follower,
            endings,
            last: None,
            _quota: self.keep_alives.take()?,
        };
        Ok(stream::try_unfold(keeper, |mut keeper| async move {
            Ok(keeper.next().await?.map(|lease| (lease, keeper)))
        }))
    }
}

/// The server's side of one Heartbeat stream.
pub struct Heartbeat {
    locks: Arc<Locks>,
    follower: Follower,
    endings: Endings,
}

/// A lease that is in neither list could not be renewed just now.
#[derive(Default)]
pub struct Beat {
    pub renewed: Vec<Lease>,
    pub lost: Vec<LeaseId>,
}

impl Heartbeat {
    /// The renewals are under way at once, so several beats can share a round trip.
    pub fn beat(&self, ids: Vec<LeaseId>) -> impl Future<Output = Beat> + use<> {
        let extend = |id| self.locks.store.extend(id, None, Some(self.follower.clone()));
        let under_way: Vec<_> = ids.iter().map(extend).collect();
        async move {
            let mut beat = Beat::default();
            for (id, pending) in ids.into_iter().zip(under_way) {
                match renewed(pending).await {
                    Ok(lease) => beat.renewed.push(lease),
                    Err(Error::LeaseLost) => beat.lost.push(id),
                    Err(_) => {}
                }
            }
            beat
        }
    }

    /// Waits until some lease that was renewed here has ended. Cancel-safe.
    pub async fn losses(&mut self) -> Beat {
        let mut endings = Vec::new();
        self.endings.recv_many(&mut endings, ITEMS_PER_MESSAGE).await;
        Beat { renewed: Vec::new(), lost: endings.into_iter().map(|(id, _)| id).collect() }
    }
}

struct Keeper {
    locks: Arc<Locks>,
    id: LeaseId,
    follower: Follower,
    endings: Endings,
    /// When to renew next, and the deadline that the client has been given.
    last: Option<(Instant, Instant)>,
    _quota: OwnedSemaphorePermit,
}

impl Keeper {
    async fn next(&mut self) -> Result<Option<Lease>> {
        loop {
            if let Some((renew_at, _)) = self.last {
                tokio::select! {
                    biased;
                    ending = self.endings.recv() => return end_with(ending),
                    () = self.locks.closing.cancelled() => return Err(Error::ShuttingDown),
                    () = sleep_until(renew_at) => {}
                }
            }
            let asked = Instant::now();
            let outcome = renewed(self.locks.store.extend(&self.id, None, Some(self.follower.clone()))).await;
            match (outcome, self.last) {
                (Ok(lease), _) => {
                    self.last = Some((asked + lease.ttl.min(lease.deadline - asked) / 3, lease.deadline));
                    return Ok(Some(lease));
                }
                (Err(Error::LeaseLost), Some(_)) => {
                    return end_with(timeout(2 * REASON_PATIENCE, self.endings.recv()).await.ok().flatten());
                }
                (Err(_), Some((_, deadline))) if Instant::now() < deadline => {
                    self.last = Some((Instant::now() + RETRY_INTERVAL, deadline));
                }
                (Err(error), _) => return Err(error),
            }
        }
    }
}

fn end_with(ending: Option<(LeaseId, Ending)>) -> Result<Option<Lease>> {
    match ending {
        Some((_, Ending::Released)) => Ok(None),
        _ => Err(Error::LeaseLost),
    }
}
