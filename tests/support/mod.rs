//! Real Redis processes and real servers on loopback, for the tests and the benchmark.

#![allow(dead_code, unused_imports, reason = "each test program uses a part")]

mod certificates;
mod deployment;
mod network;
mod process;
mod redis_node;
mod server;
mod terminal;

use std::time::{Duration, Instant};

pub use certificates::Authority;
pub use deployment::{Deployment, Kind};
pub use network::{Gate, Host, Network};
pub use process::{Process, free_port, port_with_bus};
pub use redis_node::{Redis, query};
pub use server::{GRACE, LOCKSIDE, Server, deadline, reason, request, span};
pub use terminal::Terminal;

/// Far longer than anything should take, so that a busy machine fails no test.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .ok()
        .filter(|value| !value.is_empty())
        .map_or(default, |value| value.parse().expect(name))
}

/// Repeats `check` until it gives something.
pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let give_up = Instant::now() + PATIENCE;
    loop {
        if let Ok(Some(found)) = tokio::time::timeout_at(give_up.into(), check()).await {
            return found;
        }
        assert!(Instant::now() < give_up, "waited in vain until {what}");
        tokio::time::sleep(ms(20)).await;
    }
}

pub async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    until(what, async || check().await.then_some(())).await;
}

/// Fails the test if `future` does not complete.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it never completed")
}

/// A Redis and two servers on it.
pub async fn pair() -> (Redis, Server, Server) {
    let redis = Redis::start(&[]).await;
    let url = redis.url();
    let (a, b) = tokio::join!(Server::start(&url, &[]), Server::start(&url, &[]));
    (redis, a, b)
}
