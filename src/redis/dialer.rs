//! The real network.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use bb8_redis::{RedisConnectionManager, bb8::ManageConnection};
use futures_util::{StreamExt, future::BoxFuture, stream::BoxStream};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, Pipeline,
    RedisConnectionInfo, RedisResult, Value,
    aio::{MultiplexedConnection, PubSub},
    io::tcp::TcpSettings,
};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Address, Connection, TIMEOUT, Tls, Transport};
use crate::client::read_secret;

const PING_INTERVAL: Duration = Duration::from_secs(2);

/// How to reach nodes of one kind and log in to them.
pub struct Dialer {
    pub login: RedisConnectionInfo,
    pub password_file: Option<PasswordFile>,
    pub tls: Option<Arc<Tls>>,
}

/// It is read for each new connection, so that the password can be rotated.
pub struct PasswordFile {
    pub flag: &'static str,
    pub path: PathBuf,
}

impl PasswordFile {
    /// An empty file sets no password.
    pub fn read(&self) -> io::Result<Option<String>> {
        Ok(Some(read_secret(self.flag, &self.path)?).filter(|password| !password.is_empty()))
    }
}

struct Multiplexed {
    connection: MultiplexedConnection,
    _driver: Option<AbortOnDropHandle<()>>,
}

impl Connection for Multiplexed {
    fn send<'a>(&'a self, commands: &'a Pipeline) -> BoxFuture<'a, RedisResult<Vec<Value>>> {
        Box::pin(async { self.connection.clone().send_packed_commands(commands, 0, commands.len()).await })
    }
}

impl Dialer {
    fn info(&self, address: &Address) -> RedisResult<ConnectionInfo> {
        let password = self.password_file.as_ref().map(PasswordFile::read).transpose()?.flatten();
        let login = self.login.clone().set_skip_set_lib_name();
        let login = password.into_iter().fold(login, RedisConnectionInfo::set_password);
        let address = match address.clone() {
            Address::Unix(path) => ConnectionAddr::Unix(path),
            Address::Tcp(host, port) => ConnectionAddr::Tcp(host, port),
        };
        let info = address.into_connection_info()?.set_redis_settings(login);
        Ok(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
    }
}

impl Transport for Dialer {
    fn connect<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, RedisResult<Arc<dyn Connection>>> {
        Box::pin(async move {
            let info = self.info(address)?;
            let (mut connection, _driver) = match (&self.tls, address) {
                (Some(tls), Address::Tcp(host, port)) => {
                    let (stream, config) = (tls.connect(host, *port).await?, AsyncConnectionConfig::new());
                    let (connection, driver) =
                        MultiplexedConnection::new_with_config(info.redis_settings(), stream, config).await?;
                    (connection, Some(AbortOnDropHandle::new(tokio::spawn(driver))))
                }
                _ => (RedisConnectionManager::new(info)?.connect().await?, None),
            };
            connection.set_response_timeout(TIMEOUT);
            Ok(Arc::new(Multiplexed { connection, _driver }) as _)
        })
    }

    fn subscribe<'a>(
        &'a self,
        address: &'a Address,
        channels: &'a [String],
    ) -> BoxFuture<'a, RedisResult<BoxStream<'static, Vec<u8>>>> {
        Box::pin(async move {
            let info = self.info(address)?;
            let mut pubsub = match (&self.tls, address) {
                (Some(tls), Address::Tcp(host, port)) => {
                    PubSub::new(info.redis_settings(), tls.connect(host, *port).await?).await?
                }
                _ => Client::open(info)?.get_async_pubsub().await?,
            };
            pubsub.subscribe(channels).await?;
            let (mut requests, messages) = pubsub.split();
            let falls_silent = async move {
                while let Ok(Ok(_)) = timeout(TIMEOUT, requests.ping::<Value>()).await {
                    sleep(PING_INTERVAL).await;
                }
            };
            Ok(messages.map(|message| message.get_payload_bytes().to_vec()).take_until(falls_silent).boxed())
        })
    }
}
