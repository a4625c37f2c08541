//! Watch, List and Revoke.

use std::collections::BTreeSet;

use crate::prelude::*;

pub async fn list_all(server: &Server, prefix: &str, page_size: i32) -> Vec<LockState> {
    let (mut locks, mut page_token) = (Vec::new(), String::new());
    loop {
        let page = server
            .stub()
            .list(ListRequest { prefix: prefix.into(), page_size, page_token, ..Default::default() })
            .await
            .unwrap()
            .into_inner();
        assert!(page.locks.len() <= page_size as usize);
        locks.extend(page.locks);
        page_token = page.next_page_token;
        if page_token.is_empty() {
            return locks;
        }
    }
}

#[tokio::test]
async fn watch_follows_every_change_of_holder_on_any_server() {
    let (redis, a, b) = pair().await;
    let mut stream =
        b.stub().watch(WatchRequest { name: "x".into(), report_progress: false }).await.unwrap().into_inner();
    let mut next = async || {
        let lock = soon(stream.message()).await.unwrap().unwrap().lock.unwrap();
        lock.holders.iter().map(Holder::state).collect::<Vec<_>>()
    };
    assert_eq!(next().await, []);
    let lease = a.take(request("x")).await;
    assert_eq!(next().await, [HolderState::Active]);
    a.extend(&lease, None).await.unwrap();
    a.revoke(&lease, false).await;
    assert_eq!(next().await, [HolderState::Revoked]);
    a.release(&lease).await;
    assert_eq!(next().await, []);
    a.take(lasting("x", 2500)).await;
    assert_eq!(next().await, [HolderState::Active]);
    assert_eq!(next().await, []);

    assert_eq!(list_all(&a, "", 10).await, []);
    drop(stream);
    eventually("nothing of any lock is left", async || redis.has_no_locks().await).await;
}

#[tokio::test]
async fn watch_shows_no_gap_when_a_lease_is_restored() {
    let (redis, a, b) = pair().await;
    let lease = a.take(request("x")).await;
    let mut stream =
        b.stub().watch(WatchRequest { name: "x".into(), report_progress: false }).await.unwrap().into_inner();
    assert_eq!(soon(stream.message()).await.unwrap().unwrap().lock.unwrap().holders.len(), 1);
    redis.run("FLUSHALL").await;
    a.recovers().await;
    a.revoke(&lease, false).await;
    assert_eq!(
        soon(stream.message()).await.unwrap().unwrap().lock.unwrap().holders[0].state(),
        HolderState::Revoked
    );
}

#[tokio::test]
async fn list_pages_through_a_literal_prefix() {
    let (_redis, a, b) = pair().await;
    let names: BTreeSet<_> = (0..300).map(|i| format!("[a]*\\?/{i}")).collect();
    take_all(&a, names.iter().map(String::as_str).chain(["a-other", "[a]x\\?/0"]).map(request)).await;
    for page_size in [1, 7, 1000] {
        let listed: BTreeSet<_> =
            list_all(&b, "[a]*\\?/", page_size).await.into_iter().map(|lock| lock.name).collect();
        assert_eq!(listed, names);
    }
}

#[tokio::test]
async fn revoke_tells_the_holder_and_only_force_frees_the_lock() {
    let (_redis, a, b) = pair().await;
    let lease = a.take(request("x")).await;
    let (stream, waiter) = (a.keep_alive(&lease).await, a.queue(request("x")).await);
    assert!(b.revoke(&lease, false).await);
    assert_eq!(ending(stream).await, "LEASE_LOST");
    assert_eq!(b.inspect("x").await.waiter_count, 1);

    assert!(b.revoke(&lease, true).await);
    granted(waiter).await;
    assert!(!b.revoke(&lease, true).await);
    let is_audit = |line: &&str| line.contains("audit") && line.contains(&lease.fencing_token.to_string());
    eventually("each has a line", async || b.log().lines().filter(is_audit).count() == 3).await;
}
