//! The connection to one Redis or Sentinel, which its shards and the polls share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bb8_redis::bb8::{self, ManageConnection};
use parking_lot::Mutex;
use redis::{ErrorKind, FromRedisValue, Pipeline, RedisError, RedisResult, Value};
use tokio::time::timeout;

use super::{Address, Connection, Transport};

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

pub struct Node {
    pub address: Address,
    pub transport: Arc<dyn Transport>,
    /// Whether Functions work, and on which generation. The next may lead to another Redis.
    functions: Mutex<Option<(bool, u64)>>,
    pool: bb8::Pool<Manager>,
    generation: Arc<AtomicU64>,
}

impl Node {
    pub fn new(transport: &Arc<dyn Transport>, address: Address) -> Arc<Self> {
        let (transport, generation) = (transport.clone(), Arc::<AtomicU64>::default());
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
        if let Some((answer, _)) = self.functions.lock().filter(|(_, asked)| *asked == generation) {
            return Ok(answer);
        }
        let answer =
            !sole_value::<Value>(self.send(&command(&["FCALL"])).await?).is_err_and(|e| is_turned_down(&e));
        *self.functions.lock() = Some((answer, generation));
        Ok(answer)
    }

    pub(super) fn do_without_functions(&self) {
        *self.functions.lock() = Some((false, self.generation.load(Relaxed)));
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
}

/// Redis 6.2 has no Functions, and an ACL may forbid them. EVAL does the same at a higher cost.
pub(super) fn is_turned_down(error: &RedisError) -> bool {
    error.code() == Some("NOPERM") || error.to_string().contains("unknown command")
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
