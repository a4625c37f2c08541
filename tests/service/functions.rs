//! Redis with Functions and without.

use crate::prelude::*;

const COUNTER: &str = "#!lua name=counter
local calls = 0
redis.register_function('count', function() calls = calls + 1 return calls end)";

async fn has_functions(redis: &Redis) -> bool {
    redis.query::<redis::Value>("FUNCTION LIST").await.is_ok()
}

/// [number] rests on this.
#[tokio::test]
async fn a_full_sync_loads_even_the_same_function_anew() {
    for manner in ["disabled", "swapdb"] {
        let (redis, other) =
            (Redis::start(&[&format!("repl-diskless-load {manner}")]).await, Redis::start(&[]).await);
        if !has_functions(&redis).await {
            return;
        }
        for node in [&redis, &other] {
            query::<String>(node.port, &["FUNCTION", "LOAD", COUNTER]).await.unwrap();
        }
        let count = async || redis.query::<u32>("FCALL count 0").await.unwrap();
        assert_eq!((count().await, count().await), (1, 2));
        redis.run(&format!("REPLICAOF 127.0.0.1 {}", other.port)).await;
        eventually("it has synced", async || redis.says("INFO replication", "master_link_status:up").await)
            .await;
        redis.run("REPLICAOF NO ONE").await;
        assert_eq!(count().await, 1);
    }
}

#[tokio::test]
async fn servers_with_and_without_functions_share_a_queue() {
    let (redis, with) = single().await;
    redis.run(&format!("ACL SETUSER plain on >plain resetchannels {}", lockside::redis::ACL_RULES)).await;
    let without = Server::start(&format!("redis://plain:plain@127.0.0.1:{}", redis.port), &[]).await;
    let last_token = std::cell::Cell::new(0);
    let contend = async |server: &Server| {
        for _ in 0..50 {
            let lease = server.take(lasting("x", 1000)).await;
            assert!(last_token.replace(lease.fencing_token) < lease.fencing_token);
            assert_eq!(server.inspect("x").await.holders.len(), 1);
            server.release(&lease).await;
        }
    };
    futures_util::future::join_all([&with, &with, &with, &without].map(contend)).await;
    eventually("nothing is left", async || redis.has_no_locks().await).await;
}

/// All databases share a Function's memory, and their keys have the same name.
#[tokio::test]
async fn two_databases_keep_their_locks_apart() {
    let (redis, busy) = single().await;
    let other = Server::start(&format!("{}/1", redis.url()), &[]).await;
    let held = other.take(lasting("x", 60_000)).await;
    for _ in 0..20 {
        busy.release(&busy.acquire(request("x")).await.unwrap()).await;
        assert_eq!(other.inspect("x").await.holders.len(), 1);
        busy.release(&busy.acquire(request("x")).await.unwrap()).await;
        other.extend(&held, None).await.unwrap();
    }
}

/// As Redis 6.2 does, it then quotes the arguments of an FCALL in its error.
#[tokio::test]
async fn a_redis_may_come_back_without_functions() {
    let (mut redis, server) = single().await;
    let lease = server.take(request("x")).await;
    if has_functions(&redis).await {
        let settings = std::fs::read_to_string(redis.path("redis.conf")).unwrap();
        std::fs::write(redis.path("redis.conf"), settings + "rename-command FCALL ''\n").unwrap();
    }
    redis.restart().await;
    eventually("it grants again", async || server.acquire(request("y")).await.is_ok()).await;
    server.extend(&lease, None).await.unwrap();
}

#[tokio::test]
async fn a_server_that_met_a_full_redis_comes_back_to_functions() {
    let redis = Redis::start(&["maxmemory 1"]).await;
    if !has_functions(&redis).await {
        return;
    }
    let _server = Server::start(&redis.url(), &[]).await;
    redis.run("CONFIG SET maxmemory 0").await;
    eventually("the library is loaded", async || redis.says("INFO memory", "number_of_libraries:1").await)
        .await;
}
