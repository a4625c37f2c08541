//! The Rust client.

mod belief;
mod builder;
mod doubt;
mod environment;
mod error;
mod files;
mod guard;
mod lock;
mod observe;
mod owner;
mod pipeline;
mod renewer;
mod repeat;
pub mod testing;

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

pub use builder::{Bearer, Builder, Channel};
#[doc(hidden)]
pub use environment::{Connection, DEFAULT_ADDRESS};
pub use error::{Error, Refusal};
#[doc(hidden)]
pub use files::{read_file, read_secret};
pub use guard::Guard;
pub use lock::Lock;
pub use observe::Leader;
#[doc(hidden)]
pub use owner::{describe, describe_process};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc},
    time::Instant,
};
pub use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use self::{
    belief::{Belief, deadline_of},
    doubt::Doubt,
    lock::to_proto,
    pipeline::Pipeline,
    renewer::Renewer,
};
use crate::proto::{
    self, lock_service_client::LockServiceClient, pipeline_call::Request, pipeline_reply::Result as Reply,
};
pub use crate::proto::{Holder, LockState};

/// How long a release or a renewal by hand is repeated, unless the client has its own patience.
const USUAL_PATIENCE: Duration = Duration::from_secs(30);
const CLEANUPS_AT_ONCE: usize = 1024;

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
    address: String,
    owner: String,
    patience: Option<Duration>,
    cleanups: Arc<Semaphore>,
    runtime: Handle,
}

impl Client {
    /// A client of the server at `HOST:PORT` or `unix:PATH`. It needs a Tokio runtime.
    pub fn new(address: impl Into<String>) -> Result<Self, Error> {
        Self::builder(address).build()
    }

    /// A client as `LOCKSIDE_SERVER` and the command line's other variables describe it. It needs a
    /// Tokio runtime.
    pub fn from_env() -> Result<Self, Error> {
        Connection::from_env()?.builder().map_err(|error| Error::Invalid(error.to_string()))?.build()
    }

    /// For TLS, a token, or patience.
    pub fn builder(address: impl Into<String>) -> Builder {
        Builder::new(address.into())
    }

    fn start(channel: Channel, address: String, patience: Option<Duration>) -> Self {
        Self(Arc::new(Shared {
            pipeline: Pipeline::start(channel.clone()),
            renewer: Renewer::start(channel.clone()),
            channel,
            address,
            owner: describe_process(std::process::id() as i32),
            patience,
            cleanups: Arc::new(Semaphore::new(CLEANUPS_AT_ONCE)),
            runtime: Handle::current(),
        }))
    }

    /// Says which server could not be reached.
    #[doc(hidden)]
    pub fn with_address(&self, error: Error) -> Error {
        match &error {
            Error::Unavailable(message)
                if let Some(cause) =
                    message.strip_prefix(error::UNREACHABLE).filter(|it| it.starts_with(':')) =>
            {
                Error::Unavailable(format!("{} at {}{cause}", error::UNREACHABLE, self.0.address))
            }
            _ => error,
        }
    }

    /// The connection, for other stubs such as health's.
    pub fn channel(&self) -> Channel {
        self.0.channel.clone()
    }

    /// The generated stub, for the calls as they are on the wire. It repeats nothing.
    pub fn stub(&self) -> LockServiceClient<Channel> {
        LockServiceClient::new(self.channel())
    }

    /// Takes a lock. Cancel-safe: dropped, it leaves the queue and keeps nothing.
    pub async fn acquire(&self, lock: impl Into<Lock>) -> Result<Guard, Error> {
        let lock = lock.into();
        let (wait, requests) = (lock.wait, &[lock.into_repeatable(&self.0.owner)]);
        let doubt = &Doubt::new(self, requests);
        let lease = self.repeat(wait, self.0.patience, |wait| async move {
            let (asked, request) =
                (Instant::now(), proto::AcquireRequest { wait: Some(to_proto(wait)), ..requests[0].clone() });
            doubt.note(match doubt.ask(request).await {
                Ok(Reply::Acquire(proto::AcquireResponse { lease: Some(lease) })) => {
                    still_running(lease, asked)
                }
                outcome => Err(outcome.err().unwrap_or_else(Error::broken_stream)),
            })
        });
        Ok(self.guard(lease.await?))
    }

    /// Takes all of the locks or none, without deadlock. It waits for `wait`, or without limit,
    /// whatever the locks' own waits are. Cancel-safe.
    pub async fn acquire_all(
        &self,
        locks: impl IntoIterator<Item = impl Into<Lock>>,
        wait: Option<Duration>,
    ) -> Result<Vec<Guard>, Error> {
        let requests: &Vec<_> =
            &locks.into_iter().map(|lock| lock.into().into_repeatable(&self.0.owner)).collect();
        let doubt = &Doubt::new(self, requests);
        let leases = self.repeat(wait, self.0.patience, |wait| async move {
            let (asked, request) = (
                Instant::now(),
                proto::AcquireAllRequest { requests: requests.clone(), wait: Some(to_proto(wait)) },
            );
            // Unlike the Pipeline, a unary call that is dropped never shows its grant.
            doubt.begin();
            doubt.note(self.stub().acquire_all(request).await.map_err(Error::from).and_then(|response| {
                response
                    .into_inner()
                    .leases
                    .into_iter()
                    .map(|lease| still_running(lease, asked))
                    .collect::<Result<Vec<_>, _>>()
            }))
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
        self.patiently(|| async move {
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
        Ok(self.end(lease_id, false).await? == Some(true))
    }

    /// Whether this call ended the lease. `None` if an earlier try of it may have.
    async fn end(&self, lease_id: &str, waive_min_hold: bool) -> Result<Option<bool>, Error> {
        let has_tried = &AtomicBool::new(false);
        self.patiently(|| async move {
            let is_repeat = has_tried.swap(true, Relaxed);
            let request = proto::ReleaseRequest { lease_id: lease_id.into(), waive_min_hold };
            match self.0.pipeline.call(Request::Release(request)).await? {
                Reply::Release(response) => Ok(Some(response.released).filter(|ended| *ended || !is_repeat)),
                _ => Err(Error::broken_stream()),
            }
        })
        .await
    }

    async fn patiently<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T, Error> {
        self.repeat(Some(Duration::ZERO), self.0.patience.or(Some(USUAL_PATIENCE)), |_| call()).await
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
}

/// Repeating the call renews a lease whose answer came too late to be of use.
fn still_running(lease: proto::Lease, asked: Instant) -> Result<(proto::Lease, Instant), Error> {
    let deadline = deadline_of(&lease, asked);
    if deadline <= Instant::now() {
        return Err(Error::Unavailable("the server's answer came after the lease's deadline".into()));
    }
    Ok((lease, deadline))
}
