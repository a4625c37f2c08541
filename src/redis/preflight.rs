//! Checks at start that Redis allows what the script will need, because an error from inside a
//! script does not say which command was forbidden.

use redis::{InfoDict, Value};
use tracing::warn;

use super::{Node, Trouble, node::in_time, plain::history_in};
use crate::script::AuthorityKind;

pub async fn check(node: &Node, key: &str, channel: &str, kind: AuthorityKind) -> Result<(), Trouble> {
    let is_cluster = kind == AuthorityKind::Cluster;
    let tries: [&[&str]; 11] = [
        &["PING"],
        &["TIME"],
        &["INFO", "replication"],
        &["EVAL", "return 0", "1", key],
        &["EVALSHA", "0", "1", key],
        &["HGET", key, ""],
        &["HMGET", key, ""],
        &["HSCAN", key, "0", "COUNT", "1"],
        &["HDEL", key, ""],
        // With one argument too many, it passes the ACL and then writes nothing.
        &["HSET", key, "", "", ""],
        &["PUBLISH", channel, ""],
    ];
    let forbidden = |command: &str, error: redis::RedisError| match Trouble::at(&node.address, error.clone())
    {
        _ if error.code() == Some("NOPERM") => Err(Trouble::Forbidden(node.address.clone(), command.into())),
        Trouble::Unreachable(..) | Trouble::Refuses(..) if error.code().is_some() => Ok(()),
        trouble => Err(trouble),
    };
    for words in tries.into_iter().chain(is_cluster.then_some(&["ASKING"][..])) {
        if let Err(error) = node.query::<Value>(words).await {
            forbidden(words[0], error)?;
        }
    }
    if let Err(error) = in_time(node.transport.subscribe(&node.address, &[channel.into()])).await
        && !error.is_timeout()
    {
        forbidden("SUBSCRIBE", error)?;
    }
    if kind != AuthorityKind::Numbered {
        check_script(node, key).await?;
    }
    if let Some(trouble) = eviction_trouble(node).await {
        warn!("{trouble}");
    }
    Ok(())
}

/// Some services allow a command, but not in scripts. Some proxies allow no script without a key.
async fn check_script(node: &Node, key: &str) -> Result<(), Trouble> {
    const SCRIPT: &str = "struct.pack('<d', redis.call('TIME')[1]) return redis.call('INFO', 'replication')";
    match node.query::<InfoDict>(&["EVAL", SCRIPT, "1", key]).await {
        Ok(info) => history_in(&info, &node.address).map(drop),
        Err(error) if error.redirect_node().is_some() => Err(Trouble::SlotInDoubt),
        Err(error) => Err(match Trouble::at(&node.address, error.clone()) {
            Trouble::Unreachable(..) | Trouble::Forbidden(..) if error.code().is_some() => {
                Trouble::HidesHistory(node.address.clone(), "its scripts may not use INFO, TIME and struct")
            }
            trouble => trouble,
        }),
    }
}

pub async fn eviction_trouble(node: &Node) -> Option<String> {
    let policy: String = node.query::<InfoDict>(&["INFO", "memory"]).await.ok()?.get("maxmemory_policy")?;
    policy.starts_with("allkeys").then(|| {
        format!(
            "Redis's maxmemory-policy is {policy}, so it may evict the locks. They stay exclusive, \
             but each eviction pauses grants. Prefer noeviction or a volatile-* policy"
        )
    })
}
