//! Checks at start that Redis allows what the script will need, because an error from inside a
//! script does not say which command was forbidden.

use redis::{InfoDict, Value};
use tracing::warn;

use super::topology::{Node, Trouble};

pub async fn check(node: &Node, key: &str, channel: &str, is_cluster: bool) -> Result<(), Trouble> {
    let tries: [&[&str]; 12] = [
        &["PING"],
        &["TIME"],
        &["INFO", "replication"],
        &["EVAL", "return 0", "0"],
        &["EVALSHA", "0", "0"],
        &["HGET", key, ""],
        &["HMGET", key, ""],
        &["HLEN", key],
        &["HSCAN", key, "0", "COUNT", "1"],
        &["HDEL", key, ""],
        // With one argument too many, it passes the ACL and then writes nothing.
        &["HSET", key, "", "", ""],
        &["PUBLISH", channel, ""],
    ];
    let forbidden = |command: &str, error: redis::RedisError| match Trouble::at(&node.address, error.clone())
    {
        _ if error.code() == Some("NOPERM") => Err(Trouble::Forbidden(node.address.clone(), command.into())),
        Trouble::Unreachable(..) if error.code().is_some() => Ok(()),
        trouble => Err(trouble),
    };
    for words in tries.into_iter().chain(is_cluster.then_some(&["ASKING"][..])) {
        if let Err(error) = node.query::<Value>(words).await {
            forbidden(words[0], error)?;
        }
    }
    let subscribe =
        async { node.dialer.client(&node.address)?.get_async_pubsub().await?.subscribe(channel).await };
    if let Ok(Err(error)) = tokio::time::timeout(super::topology::TIMEOUT, subscribe).await {
        forbidden("SUBSCRIBE", error)?;
    }
    warn_of_eviction(node).await;
    Ok(())
}

async fn warn_of_eviction(node: &Node) {
    let memory = node.query::<InfoDict>(&["INFO", "memory"]).await.ok();
    let policy = memory.and_then(|memory| memory.get::<String>("maxmemory_policy"));
    if let Some(policy) = policy.filter(|policy| policy.starts_with("allkeys")) {
        warn!(
            "Redis's maxmemory-policy is {policy}, so it may evict the locks. They stay exclusive, \
             but each eviction pauses grants. Prefer noeviction or a volatile-* policy"
        );
    }
}
