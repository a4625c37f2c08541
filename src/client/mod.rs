//! The Rust client.

mod belief;
mod builder;
mod error;
mod files;
mod guard;
mod lock;
mod owner;
mod pipeline;
mod renewer;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

pub use builder::{Bearer, Builder, Channel};
pub use error::Error;
#[doc(hidden)]
pub use files::{read_file, read_secret};
pub use guard::Guard;
pub use lock::Lock;
#[doc(hidden)]
pub use owner::describe_process;
use tokio::{
    runtime::Handle,
    sync::mpsc,
    time::{Instant, sleep},
};
pub use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use self::{
    belief::{Belief, deadline_of},
    lock::to_proto,
    pipeline::Pipeline,
    renewer::Renewer,
};
use crate::proto::{
    self, lock_service_client::LockServiceClient, pipeline_call::Request, pipeline_reply::Result as Reply,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_millis(250);

/// A connection to a Lockside server. Clones share it.
///
/// Every call is repeated safely through restarts and failovers, and may be dropped at any point.
///
/// ```no_run
/// # async fn write_report(_token: u64) {}
/// # async fn example() -> Result<(), lockside::Error> {
/// let client = lockside::Client::new("127.0.0.1:7470")?;
///
/// // The work is cancelled if the lock is lost.
/// client.run("reports/nightly", async |guard| write_report(guard.token()).await).await?;
///
/// // The same, by hand.
/// let guard = client.acquire("reports/nightly").await?;
/// tokio::select! {
///     () = guard.lost() => {}
///     () = write_report(guard.token()) => {}
/// }
/// guard.release().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    channel: Channel,
    pipeline: Pipeline,
    renewer: mpsc::UnboundedSender<Weak<Belief>>,
    patience: Duration,
    runtime: Handle,
}

impl Client {
    /// A client of the server at `HOST:PORT` or `unix:PATH`. It needs a Tokio runtime.
    pub fn new(address: impl Into<String>) -> Result<Self, Error> {
        Self::builder(address).build()
    }

    /// For TLS, a token, or other patience.
    pub fn builder(address: impl Into<String>) -> Builder {
        Builder::new(address.into())
    }

    fn start(channel: Channel, patience: Duration) -> Self {
        let (pipeline, renewer) = (Pipeline::start(channel.clone()), Renewer::start(channel.clone()));
        Self(Arc::new(Shared { channel, pipeline, renewer, patience, runtime: Handle::current() }))
    }

    /// The connection, for other stubs such as health's.
    pub fn channel(&self) -> Channel {
        self.0.channel.clone()
    }

    /// The generated stub, for Inspect, List, Watch and Revoke. It repeats nothing.
    pub fn stub(&self) -> LockServiceClient<Channel> {
        LockServiceClient::new(self.channel())
    }

    /// Takes a lock. Cancel-safe: dropped, it leaves the queue and keeps nothing.
    pub async fn acquire(&self, lock: impl Into<Lock>) -> Result<Guard, Error> {
        let lock = lock.into();
        let (wait, request) = (lock.wait, &lock.into_repeatable());
        let lease = self.repeat(wait, |wait| async move {
            let (asked, request) =
                (Instant::now(), proto::AcquireRequest { wait: Some(to_proto(wait)), ..request.clone() });
            match self.0.pipeline.call(Request::Acquire(request)).await? {
                Reply::Acquire(proto::AcquireResponse { lease: Some(lease) }) => still_running(lease, asked),
                _ => Err(Error::broken_stream()),
            }
        });
        Ok(self.guard(lease.await?))
    }

    /// Takes all of the locks or none, without deadlock. It waits for `wait`, or without limit,
    /// whatever the locks' own waits are. Cancel-safe, but a grant that is already on its way
    /// back is left to run out.
    pub async fn acquire_all(
        &self,
        locks: impl IntoIterator<Item = impl Into<Lock>>,
        wait: Option<Duration>,
    ) -> Result<Vec<Guard>, Error> {
        let requests: &Vec<_> = &locks.into_iter().map(|lock| lock.into().into_repeatable()).collect();
        let leases = self.repeat(wait, |wait| async move {
            let (asked, request) = (
                Instant::now(),
                proto::AcquireAllRequest { requests: requests.clone(), wait: Some(to_proto(wait)) },
            );
            let leases = self.stub().acquire_all(request).await?.into_inner().leases;
            leases.into_iter().map(|lease| still_running(lease, asked)).collect::<Result<Vec<_>, _>>()
        });
        Ok(leases.await?.into_iter().map(|lease| self.guard(lease)).collect())
    }

    /// Runs `work` under a lock. If the lock is lost, `work` is dropped and the result is
    /// [`Error::Lost`]. Cancel-safe.
    pub async fn run<T>(
        &self,
        lock: impl Into<Lock>,
        work: impl AsyncFnOnce(&Guard) -> T,
    ) -> Result<T, Error> {
        let guard = self.acquire(lock).await?;
        let output = tokio::select! {
            biased;
            () = guard.lost() => None,
            output = work(&guard) => Some(output),
        };
        match output {
            // The work is done, so a release that cannot get through only delays the next holder.
            Some(output) if guard.release().await != Err(Error::Lost) => Ok(output),
            _ => Err(Error::Lost),
        }
    }

    /// Renews a lease that has no guard, by `ttl` or else by the ttl of its grant, and returns its
    /// deadline. Cancel-safe.
    pub async fn extend(&self, lease_id: &str, ttl: Option<Duration>) -> Result<std::time::Instant, Error> {
        self.repeat(None, |_| async move {
            let (asked, request) =
                (Instant::now(), proto::ExtendRequest { lease_id: lease_id.into(), ttl: ttl.map(to_proto) });
            match self.0.pipeline.call(Request::Extend(request)).await? {
                Reply::Extend(proto::ExtendResponse { lease: Some(lease) }) => {
                    Ok(still_running(lease, asked)?.1.into())
                }
                _ => Err(Error::broken_stream()),
            }
        })
        .await
    }

    /// Ends a lease that has no guard. False if it had ended already. Cancel-safe.
    pub async fn release(&self, lease_id: &str) -> Result<bool, Error> {
        self.repeat(None, |_| async move {
            match self
                .0
                .pipeline
                .call(Request::Release(proto::ReleaseRequest {
                    lease_id: lease_id.into(),
                    waive_min_hold: false,
                }))
                .await?
            {
                Reply::Release(response) => Ok(response.released),
                _ => Err(Error::broken_stream()),
            }
        })
        .await
    }

    fn guard(&self, (lease, deadline): (proto::Lease, Instant)) -> Guard {
        let belief = Arc::new(Belief::new(lease.id, deadline));
        let _ = self.0.renewer.send(Arc::downgrade(&belief));
        Guard {
            client: self.clone(),
            belief,
            name: lease.name,
            token: lease.fencing_token as u64,
            release_on_drop: true,
        }
    }

    /// Repeats `call`, which is told how much of `wait` is left, while it fails for a passing reason.
    async fn repeat<T, F>(&self, wait: Option<Duration>, call: impl Fn(Duration) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        // A try that lasted this long was waiting in the queue, so its failure starts a new outage.
        const WAS_WAITING: Duration = Duration::from_secs(15);
        let started = Instant::now();
        let (mut now, mut outage_since, mut backoff) = (started, None, FIRST_BACKOFF);
        loop {
            let left = |now: Instant| wait.map(|wait| wait.saturating_sub(now - started));
            let error = match call(left(now).unwrap_or(Duration::MAX)).await {
                Err(error) if error.is_transient() => error,
                outcome => return outcome,
            };
            if matches!(error, Error::Recovering(_)) || now.elapsed() > WAS_WAITING {
                outage_since = None;
            }
            let outage = outage_since.get_or_insert_with(Instant::now).elapsed();
            let is_paused = matches!(error, Error::Recovering(_));
            if !is_paused
                && outage >= self.0.patience
                && left(Instant::now()).is_none_or(|left| left.is_zero())
            {
                return Err(error);
            }
            sleep(backoff).await;
            (now, backoff) = (Instant::now(), LONGEST_BACKOFF.min(2 * backoff));
        }
    }
}

/// Repeating the call renews a lease whose answer came too late to be of use.
fn still_running(lease: proto::Lease, asked: Instant) -> Result<(proto::Lease, Instant), Error> {
    let deadline = deadline_of(&lease, asked);
    if deadline <= Instant::now() {
        return Err(Error::Unavailable("the server's answer came after the lease's deadline".into()));
    }
    Ok((lease, deadline))
}
