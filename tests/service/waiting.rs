//! The queue: order, progress, and what a waiter leaves behind.

use crate::prelude::*;

#[tokio::test]
async fn waiters_are_served_in_order_across_servers_and_nobody_overtakes() {
    let (_redis, a, b) = pair().await;
    let (mut lease, mut waiters) = (a.take(request("x")).await, Vec::new());
    for i in 0..8 {
        waiters.push([&a, &b][i % 2].queue(AcquireRequest { owner: i.to_string(), ..request("x") }).await);
    }
    assert_eq!(
        a.inspect("x").await.waiters.iter().map(|waiter| &*waiter.owner).collect::<String>(),
        "01234567"
    );
    for waiter in waiters {
        a.release(&lease).await;
        assert_eq!(reason(&a.acquire(request("x")).await), "LOCK_HELD");
        lease = granted(waiter).await;
    }
}

#[tokio::test]
async fn a_waiter_that_gives_up_leaves_nothing() {
    let (redis, a, b) = pair().await;
    let lease = a.take(AcquireRequest { owner: "first".into(), ..request("x") }).await;
    let refusal = b.acquire(AcquireRequest { wait: span(200), ..request("x") }).await.unwrap_err();
    assert!(refusal.message().contains("first"));
    drop(b.queue(request("x")).await);
    a.has_waiters("x", 0).await;
    a.release(&lease).await;
    eventually("nothing of any lock is left", async || redis.has_no_locks().await).await;
}

#[tokio::test]
async fn a_repeat_keeps_the_place_whichever_call_is_cancelled() {
    let (_redis, a, b) = pair().await;
    for cancel_first in [true, false] {
        let lease = a.take(request("x")).await;
        let (first, rival) = (a.queue(repeatable("x")).await, a.queue(request("x")).await);
        let second = b.wait_for(repeatable("x"));
        b.metric_reaches("waiters", 1).await;
        // Its question is ahead of this one in the same inbox.
        assert_eq!(b.inspect("x").await.waiter_count, 2);
        let (kept, dropped) = if cancel_first { (second, first) } else { (first, second) };
        drop(dropped);
        if cancel_first {
            a.metric_reaches("waiters", 1).await
        } else {
            b.metric_reaches("waiters", 0).await
        }
        a.release(&lease).await;
        a.release(&granted(kept).await).await;
        a.release(&granted(rival).await).await;
    }
}

#[tokio::test]
async fn a_dead_servers_waiters_do_not_block_the_queue() {
    let (_redis, mut a, b) = pair().await;
    let lease = b.take(request("x")).await;
    let (requests, _responses) = a.pipeline().await;
    send_all(&requests, vec![AcquireRequest { wait: span(600_000), ..request("x") }; 2000]);
    b.has_waiters("x", 2000).await;
    let living = b.queue(request("x")).await;
    a.kill();
    b.release(&lease).await;
    granted(living).await;
}

#[tokio::test]
async fn a_server_that_was_frozen_queues_its_waiters_again() {
    let (_redis, mut a, b) = pair().await;
    let lease = b.take(request("x")).await;
    let waiters = [a.queue(request("x")).await, a.queue(request("x")).await];
    a.freeze();
    b.has_waiters("x", 0).await;
    a.thaw();
    b.has_waiters("x", 2).await;
    b.release(&lease).await;
    // They have lost their places, and so their order.
    futures_util::future::join_all(waiters.map(async |waiter| b.release(&granted(waiter).await).await)).await;
}

#[tokio::test]
async fn a_stall_of_redis_keeps_the_order() {
    let (mut redis, a, b) = pair().await;
    let (mut lease, mut waiters) = (a.take(request("x")).await, Vec::new());
    for server in [&a, &b, &b, &a] {
        waiters.push(server.queue(request("x")).await);
    }
    redis.freeze();
    // The length of the fault: longer than a server's presence lasts.
    tokio::time::sleep(ms(5000)).await;
    redis.thaw();
    tokio::join!(a.recovers(), b.recovers());
    for waiter in waiters {
        a.release(&lease).await;
        lease = granted(waiter).await;
    }
}

#[tokio::test]
async fn a_release_and_an_expiry_each_send_a_note_to_the_next_server() {
    let (redis, a, b) = pair().await;
    let lease = a.take(request("x")).await;
    let (brief, next) = (a.queue(lasting("x", 900)).await, b.queue(request("x")).await);
    let published = async || {
        redis
            .query::<String>("INFO commandstats")
            .await
            .unwrap()
            .lines()
            .find(|line| line.contains("publish"))
            .map(String::from)
    };
    let before = published().await;
    a.release(&lease).await;
    assert_ne!(published().await, before, "the next server was not told of the coming expiry");
    granted(brief).await;

    let (lease, last) = (granted(next).await, a.queue(request("x")).await);
    let before = published().await;
    b.release(&lease).await;
    assert_ne!(published().await, before, "the next server was not told of the release");
    granted(last).await;
}
