//! All that the server needs of the network. The simulator brings its own.

use std::sync::Arc;

use futures_util::{future::BoxFuture, stream::BoxStream};
use redis::{Pipeline, RedisResult, Value};

use super::Address;

pub trait Transport: Send + Sync {
    /// A new connection, logged in.
    fn connect<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, RedisResult<Arc<dyn Connection>>>;

    /// The same without a login.
    fn connect_as_nobody<'a>(
        &'a self,
        address: &'a Address,
    ) -> BoxFuture<'a, RedisResult<Arc<dyn Connection>>>;

    /// The IP addresses to which a host name leads, as one text. Empty if the address has no name.
    fn resolve<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, RedisResult<String>>;

    /// The same, but it dials this one of those addresses, wherever the name leads by now.
    fn pinned_to(&self, ip: &str) -> Arc<dyn Transport>;

    /// The messages on these channels, until the connection fails.
    fn subscribe<'a>(
        &'a self,
        address: &'a Address,
        channels: &'a [String],
    ) -> BoxFuture<'a, RedisResult<BoxStream<'static, Vec<u8>>>>;
}

pub trait Connection: Send + Sync {
    /// Runs the commands in order, with no others between them. Redis's own errors are values.
    fn send<'a>(&'a self, commands: &'a Pipeline) -> BoxFuture<'a, RedisResult<Vec<Value>>>;
}
