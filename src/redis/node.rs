//! The connection to one Redis or Sentinel, which its shards and the polls share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bb8_redis::bb8::{self, ManageConnection};
use parking_lot::Mutex;
use redis::{ErrorKind, FromRedisValue, Pipeline, RedisError, RedisResult, Value};
use tokio::time::{Instant, timeout};

use super::{Address, Connection, Transport, Trouble};

/// How long any exchange with Redis may take, connecting included.
pub const TIMEOUT: Duration = Duration::from_secs(2);
const _: () = assert!(crate::script::BATCH_TIMEOUT.as_millis() < TIMEOUT.as_millis());

struct Manager {
    transport: Arc<dyn Transport>,
    address: Address,
    generation: Arc<AtomicU64>,
}

#[derive(Clone)]
struct Pooled {
    /// A failure to connect is kept here, because bb8 would hide it behind its own timeout.
    connection: RedisResult<Arc<dyn Connection>>,
    generation: u64,
}

impl ManageConnection for Manager {
    type Connection = Pooled;
    type Error = ();

    async fn connect(&self) -> Result<Pooled, ()> {
        let generation = self.generation.load(Relaxed);
        Ok(Pooled { connection: in_time(self.transport.connect(&self.address)).await, generation })
    }

    /// No PING: that would double the round trips.
    async fn is_valid(&self, pooled: &mut Pooled) -> Result<(), ()> {
        (pooled.generation == self.generation.load(Relaxed)).then_some(()).ok_or(())
    }

    fn has_broken(&self, pooled: &mut Pooled) -> bool {
        pooled.connection.is_err()
    }
}

/// Whether Functions work.
#[derive(Clone, Copy)]
struct Functions {
    work: bool,
    /// The next connection may lead to another Redis.
    generation: u64,
    /// Set if they failed for a reason that may pass.
    ask_again_at: Option<Instant>,
}

pub struct Node {
    pub address: Address,
    pub transport: Arc<dyn Transport>,
    functions: Mutex<Option<Functions>>,
    is_silent: AtomicBool,
    refuses_connections: AtomicBool,
    pool: bb8::Pool<Manager>,
    generation: Arc<AtomicU64>,
}

impl Node {
    pub fn new(transport: &Arc<dyn Transport>, address: Address) -> Arc<Self> {
        let transport = transport.clone();
        let generation = Arc::<AtomicU64>::default();
        let manager = Manager {
            transport: transport.clone(),
            address: address.clone(),
            generation: generation.clone(),
        };
        // One multiplexed connection is all that it needs, so it goes on when Redis takes no more.
        let pool = bb8::Pool::builder()
            .max_size(1)
            .max_lifetime(None)
            .idle_timeout(None)
            .connection_timeout(TIMEOUT);
        Arc::new(Self {
            address,
            transport,
            functions: Mutex::default(),
            is_silent: AtomicBool::new(false),
            refuses_connections: AtomicBool::new(false),
            pool: pool.build_unchecked(manager),
            generation,
        })
    }

    pub fn reconnect(&self) {
        self.generation.fetch_add(1, Relaxed);
    }

    /// Asks with a bare FCALL. A Redis without it would quote a batch's bytes in its error, and an
    /// error that is not text ends the connection.
    pub(super) async fn has_functions(&self) -> RedisResult<bool> {
        let generation = self.generation.load(Relaxed);
        let is_current = |known: &Functions| {
            known.generation == generation && known.ask_again_at.is_none_or(|at| Instant::now() < at)
        };
        if let Some(known) = self.functions.lock().filter(is_current) {
            return Ok(known.work);
        }
        let answer = sole_value::<Value>(self.send(&command(&["FCALL"])).await?);
        let work =
            !answer.is_err_and(|error| is_turned_down(&error) && !error.to_string().contains("wrong number"));
        *self.functions.lock() = Some(Functions { work, generation, ask_again_at: None });
        Ok(work)
    }

    pub(super) fn do_without_functions(&self, only_for: Option<Duration>) {
        let ask_again_at = only_for.map(|span| Instant::now() + span);
        *self.functions.lock() =
            Some(Functions { work: false, generation: self.generation.load(Relaxed), ask_again_at });
    }

    /// Whether its last exchange failed.
    pub(super) fn is_silent(&self) -> bool {
        self.is_silent.load(Relaxed)
    }

    /// Whether that was because nothing listens at its address.
    pub(super) fn refuses_connections(&self) -> bool {
        self.refuses_connections.load(Relaxed)
    }

    /// Redis's own errors are among the values.
    pub async fn send(&self, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        let mut used = None;
        let exchange = async {
            let Pooled { connection, generation } = self.pool.get().await.map_err(|_| timed_out())?.clone();
            used = Some(generation);
            connection?.send(commands).await
        };
        let outcome = in_time(exchange).await;
        self.is_silent.store(outcome.is_err(), Relaxed);
        self.refuses_connections
            .store(outcome.as_ref().is_err_and(RedisError::is_connection_refusal), Relaxed);
        if let (Err(_), Some(generation)) = (&outcome, used) {
            // Others fail with it, and must not drop its successor.
            let _ = self.generation.compare_exchange(generation, generation + 1, Relaxed, Relaxed);
        }
        outcome
    }

    pub async fn query<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        sole_value(self.send(&command(words)).await?)
    }

    /// The same over a new connection.
    pub async fn query_afresh<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        sole_value(
            in_time(async { self.transport.connect(&self.address).await?.send(&command(words)).await })
                .await?,
        )
    }

    /// The same over a new connection that does not log in.
    pub async fn query_as_nobody<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let exchange =
            async { self.transport.connect_as_nobody(&self.address).await?.send(&command(words)).await };
        sole_value(in_time(exchange).await?)
    }
}

pub(super) fn is_from_script(error: &RedisError) -> bool {
    let text = error.to_string();
    ["user_script:", "user_function:", "WRONGTYPE"].iter().any(|mark| text.contains(mark))
}

/// Redis 6.2 has no Functions, an ACL may forbid them, and a service may refuse them in any words. So
/// this is every error of Redis's that has no other known cause. EVAL does the same at a higher cost.
pub(super) fn is_turned_down(error: &RedisError) -> bool {
    let is_unexplained = matches!(
        Trouble::at(&Address::Unix("".into()), error.clone()),
        Trouble::Unreachable(..) | Trouble::Forbidden(..)
    );
    let is_passing = matches!(error.code(), None | Some("MOVED" | "ASK" | "TRYAGAIN" | "OOM"));
    is_unexplained && !is_passing && !is_from_script(error)
}

fn command(words: &[&str]) -> Pipeline {
    let mut commands = Pipeline::with_capacity(1);
    commands.cmd(words[0]).arg(&words[1..]);
    commands
}

fn sole_value<T: FromRedisValue>(mut values: Vec<Value>) -> RedisResult<T> {
    Ok(redis::from_redis_value(values.pop().unwrap_or_default().extract_error()?)?)
}

pub async fn in_time<T>(exchange: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    timeout(TIMEOUT, exchange).await.unwrap_or_else(|_| Err(timed_out()))
}

fn timed_out() -> RedisError {
    std::io::Error::new(std::io::ErrorKind::TimedOut, "no answer in time").into()
}

pub fn unexpected(what: &'static str) -> RedisError {
    (ErrorKind::UnexpectedReturnType, what).into()
}
