//! Redis: finding the primaries, batching operations, and remembering what was confirmed.

mod condition;
mod inbox;
mod job;
pub mod keys;
mod ledger;
mod link;
mod moment;
mod notes;
mod preflight;
pub mod script;
pub mod topology;
pub mod wire;
mod worker;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

pub use job::{Done, Failure};
pub use ledger::{Follower, REASON_PATIENCE};
use moment::Moment;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot, watch},
    time::{Instant, sleep},
};
use tracing::info;

use self::{
    condition::Board,
    inbox::Inbox,
    job::Job,
    topology::{Access, Authority, Topology, Trouble},
    wire::{Ask, Op},
    worker::Worker,
};
use crate::{
    metrics::Metrics,
    model::{Error, Lease, LeaseId, Name},
};

const CONNECT_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Settings {
    pub access: Access,
    pub namespace: String,
    pub grace: Duration,
    /// This Redis was made for this server just now, so its first epoch needs no pause.
    pub new_redis: bool,
}

/// News for the layer above.
pub enum Notice<'a> {
    /// A waiter got its lock in the course of another call.
    Granted { attempt: u64, lease: Lease },
    /// A waiter at the head of its queue should ask again.
    Wake { name: Name, attempt: u64, after: Duration },
    /// A watched lock's holders have changed.
    Changed(Name),
    /// A shard is granting again, and may not know its waiters and watchers.
    Reopened { covers: &'a dyn Fn(&Name) -> bool },
}

/// Hears notices on the store's own tasks, so it must not block.
pub trait Listener: Send + Sync {
    fn hear(&self, notice: Notice);
}

/// What the store's tasks share.
struct Context {
    settings: Settings,
    /// This process's name in Redis.
    server: u64,
    channels: String,
    topology: Topology,
    board: Board,
    listener: Arc<dyn Listener>,
    metrics: Arc<Metrics>,
}

pub struct Store {
    context: Arc<Context>,
    /// One for each shard, once Redis has said whether it is a Cluster.
    inboxes: OnceLock<Vec<Arc<Inbox>>>,
}

/// An operation that is under way. Dropping it does not undo what Redis has run.
pub struct Pending(oneshot::Receiver<Result<Done, Failure>>);

impl Future for Pending {
    type Output = Result<Done, Failure>;

    fn poll(
        mut self: std::pin::Pin<&mut Self>,
        task: &mut std::task::Context,
    ) -> std::task::Poll<Self::Output> {
        let stopped = Failure { error: Error::ShuttingDown, may_have_run: true };
        std::pin::Pin::new(&mut self.0).poll(task).map(|result| result.unwrap_or(Err(stopped)))
    }
}

impl Store {
    pub fn new(settings: Settings, listener: Arc<dyn Listener>, metrics: Arc<Metrics>) -> Arc<Self> {
        let context = Context {
            server: wire::random_id(),
            channels: keys::channel_prefix(&settings.namespace),
            settings,
            topology: Topology::default(),
            board: Board::new(metrics.clone()),
            listener,
            metrics,
        };
        Arc::new(Self { context: Arc::new(context), inboxes: OnceLock::new() })
    }

    /// Waits for Redis and then serves it. It ends only if Redis is misconfigured at the start:
    /// later on, stopping would erase the leases that the server remembers.
    pub async fn run(self: Arc<Self>) -> Trouble {
        let (context, mut authority) = (&self.context, None);
        let authority = loop {
            match self.connect(&mut authority).await {
                Ok(authority) => break authority,
                Err(trouble) if trouble.needs_operator() => return trouble,
                Err(trouble) => context.board.complain(&trouble.to_string()),
            }
            sleep(CONNECT_INTERVAL).await;
        };
        let shards = context.topology.view().shards();
        info!(topology = authority.kind(), namespace = context.settings.namespace, "connected to Redis");
        context.board.resize(shards);
        let inboxes = self.inboxes.get_or_init(|| (0..shards).map(|_| Arc::default()).collect());
        let mut tasks = tokio::task::JoinSet::new();
        for (shard, key) in keys::shard_keys(&context.settings.namespace, shards).into_iter().enumerate() {
            tasks.spawn(Worker::new(context.clone(), shard, shards, key, inboxes[shard].clone()).run());
        }
        tasks.spawn(self.clone().follow_notes());
        context.topology.keep_polling(authority).await
    }

    /// `known` keeps what earlier tries have learnt of the Sentinels or the Cluster.
    async fn connect(&self, known: &mut Option<Authority>) -> Result<Authority, Trouble> {
        let Context { settings, topology, channels, .. } = &*self.context;
        let mut authority = match known.take() {
            Some(authority) => authority,
            None => Authority::detect(&settings.access).await?,
        };
        let checked = async {
            // The first poll may only find out whom to ask.
            if topology.poll(&mut authority).await.is_err() {
                topology.poll(&mut authority).await?;
            }
            let route = topology.view().any_route(Instant::now()).cloned();
            let route = route.ok_or(Trouble::TooSlow)?;
            let key = keys::shard_keys(&settings.namespace, 1).concat();
            let is_cluster = topology.view().shards() > 1;
            preflight::check(&route.node, &key, &format!("{channels}0"), is_cluster).await
        };
        match checked.await {
            Ok(()) => Ok(authority),
            Err(trouble) => {
                *known = Some(authority);
                Err(trouble)
            }
        }
    }

    /// True from when every shard has been open, for as long as any can be reached.
    pub fn ready(&self) -> watch::Receiver<bool> {
        self.context.board.ready()
    }

    /// Zero until Redis has been reached.
    pub fn shards(&self) -> usize {
        self.inboxes.get().map_or(0, Vec::len)
    }

    fn inbox_of(&self, name: &Name) -> Option<&Arc<Inbox>> {
        let inboxes = self.inboxes.get()?;
        inboxes.get(keys::shard_of(name, inboxes.len()))
    }

    fn submit(inbox: Option<&Arc<Inbox>>, mut job: Job, admitted: bool) -> Pending {
        let (caller, pending) = oneshot::channel();
        job.caller = Some(caller);
        match inbox {
            Some(inbox) => inbox.push(job, admitted),
            None => job.finish(Err(Error::RedisDown)),
        }
        Pending(pending)
    }

    pub fn call(&self, name: &Name, op: Op) -> Pending {
        Self::submit(self.inbox_of(name), Job::new(Some(name.clone()), op), false)
    }

    /// An acquire that has asked before is `admitted`, and is not turned away by a full inbox.
    pub fn ask(&self, name: &Name, ask: Ask, admitted: bool) -> Pending {
        Self::submit(self.inbox_of(name), Job::new(Some(name.clone()), Op::Acquire(ask)), admitted)
    }

    pub fn extend(&self, id: &LeaseId, ttl: Option<Duration>, follower: Option<Follower>) -> Pending {
        let job = Job { follower, ..Job::new(Some(id.name.clone()), Op::Extend { lease: id.lease, ttl }) };
        Self::submit(self.inbox_of(&id.name), job, false)
    }

    /// Runs the withdrawal `op` as soon as Redis allows, whether or not anyone awaits it.
    pub fn withdraw(&self, name: &Name, op: Op, admission: OwnedSemaphorePermit) -> Pending {
        let job = Job { _admission: Some(admission), ..Job::new(Some(name.clone()), op) };
        Self::submit(self.inbox_of(name), job, true)
    }

    pub fn scan(&self, shard: usize, op: Op) -> Pending {
        Self::submit(self.inboxes.get().and_then(|inboxes| inboxes.get(shard)), Job::new(None, op), false)
    }
}
