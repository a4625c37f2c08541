//! Connections to one Redis or Sentinel.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bb8_redis::{RedisConnectionManager, bb8, bb8::ManageConnection};
use redis::{
    Client, Cmd, ConnectionAddr, ErrorKind, IntoConnectionInfo, RedisConnectionInfo, RedisError, RedisResult,
    TlsCertificates, Value, aio::MultiplexedConnection, io::tcp::TcpSettings,
};

use super::Address;

/// Connections to one node, shared by its shards and the polls.
const POOL_SIZE: u32 = 4;
/// How long any exchange with Redis may take, connecting included.
pub const TIMEOUT: Duration = Duration::from_secs(2);

/// How to reach nodes of one kind and log in to them.
#[derive(Clone)]
pub struct Dialer {
    pub login: RedisConnectionInfo,
    /// Read for each new connection, so that the password can be rotated.
    pub password_file: Option<PathBuf>,
    pub tls: Option<TlsCertificates>,
}

impl Dialer {
    pub fn client(&self, address: &Address) -> RedisResult<Client> {
        let mut login = self.login.clone().set_skip_set_lib_name();
        if let Some(file) = &self.password_file {
            login = login.set_password(std::fs::read_to_string(file)?.trim_end_matches(['\r', '\n']));
        }
        let address = match (address.clone(), &self.tls) {
            (Address::Unix(path), _) => ConnectionAddr::Unix(path),
            (Address::Tcp(host, port), None) => ConnectionAddr::Tcp(host, port),
            (Address::Tcp(host, port), Some(_)) => {
                ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
            }
        };
        let info = address.into_connection_info()?.set_redis_settings(login);
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        match &self.tls {
            Some(certificates) => Client::build_with_tls(info, certificates.clone()),
            None => Client::open(info),
        }
    }

    pub async fn connect(&self, address: &Address) -> RedisResult<MultiplexedConnection> {
        let info = self.client(address)?.get_connection_info().clone();
        let mut connection = RedisConnectionManager::new(info)?.connect().await?;
        connection.set_response_timeout(TIMEOUT);
        Ok(connection)
    }
}

struct Manager {
    dialer: Arc<Dialer>,
    address: Address,
    generation: Arc<AtomicU64>,
}

struct Pooled {
    /// A failure to connect is kept here, because bb8 would hide it behind its own timeout.
    connection: RedisResult<MultiplexedConnection>,
    generation: u64,
    /// Still set if an exchange failed or was dropped halfway.
    in_use: bool,
}

impl ManageConnection for Manager {
    type Connection = Pooled;
    type Error = ();

    async fn connect(&self) -> Result<Pooled, ()> {
        let generation = self.generation.load(Relaxed);
        Ok(Pooled { connection: self.dialer.connect(&self.address).await, generation, in_use: false })
    }

    /// No PING: that would double the round trips.
    async fn is_valid(&self, pooled: &mut Pooled) -> Result<(), ()> {
        (pooled.generation == self.generation.load(Relaxed)).then_some(()).ok_or(())
    }

    fn has_broken(&self, pooled: &mut Pooled) -> bool {
        pooled.in_use
    }
}

pub struct Node {
    pub address: Address,
    pub dialer: Arc<Dialer>,
    pool: bb8::Pool<Manager>,
    generation: Arc<AtomicU64>,
}

impl Node {
    pub fn new(dialer: &Arc<Dialer>, address: Address) -> Arc<Self> {
        let generation = Arc::<AtomicU64>::default();
        let manager =
            Manager { dialer: dialer.clone(), address: address.clone(), generation: generation.clone() };
        let pool = bb8::Pool::builder()
            .max_size(POOL_SIZE)
            .max_lifetime(None)
            .idle_timeout(None)
            .connection_timeout(TIMEOUT)
            .build_unchecked(manager);
        Arc::new(Self { address, dialer: dialer.clone(), pool, generation })
    }

    /// When one connection has failed, its idle twins are most likely dead too.
    pub fn drop_connections(&self) {
        self.generation.fetch_add(1, Relaxed);
    }

    /// Runs `command`, behind ASKING if a slot is on its way to this node.
    pub async fn send(&self, command: &Cmd, asking: bool) -> RedisResult<Value> {
        let exchange = async {
            let mut pooled = self.pool.get().await.map_err(|_| timed_out())?;
            pooled.in_use = true;
            let connection = pooled.connection.as_mut().map_err(|error| error.clone())?;
            if asking {
                connection.send_packed_command(&redis::cmd("ASKING")).await?.extract_error()?;
            }
            let value = connection.send_packed_command(command).await?;
            pooled.in_use = false;
            Ok(value)
        };
        match tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|_| Err(timed_out())) {
            Ok(Value::ServerError(error)) => Err(error.into()),
            Ok(value) => Ok(value),
            Err(error) => {
                self.drop_connections();
                Err(error)
            }
        }
    }

    pub async fn query<T: redis::FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        Ok(redis::from_redis_value(self.send(Cmd::new().arg(words), false).await?)?)
    }
}

fn timed_out() -> RedisError {
    std::io::Error::new(std::io::ErrorKind::TimedOut, "no answer in time").into()
}

pub fn unexpected(what: &'static str) -> RedisError {
    (ErrorKind::UnexpectedReturnType, what).into()
}
