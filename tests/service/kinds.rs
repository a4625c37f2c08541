//! Shared locks, semaphores, re-entry, min_hold and AcquireAll.

use crate::prelude::*;

async fn acquire_all(
    server: &Server,
    requests: Vec<AcquireRequest>,
    wait_ms: u64,
) -> Result<Vec<Lease>, tonic::Status> {
    Ok(server
        .stub()
        .acquire_all(AcquireAllRequest { requests, wait: span(wait_ms) })
        .await?
        .into_inner()
        .leases)
}

#[tokio::test]
async fn readers_go_in_together_but_not_past_a_writer() {
    let (_redis, a, b) = pair().await;
    let readers = [a.take(shared("x")).await, b.take(shared("x")).await];
    let writer = a.queue(request("x")).await;
    assert_eq!(reason(&b.acquire(shared("x")).await), "LOCK_HELD");
    let late: Vec<_> = (0..200).map(|i| [&a, &b][i / 100].wait_for(shared("x"))).collect();
    a.has_waiters("x", 201).await;
    for reader in &readers {
        a.release(reader).await;
    }
    a.release(&granted(writer).await).await;
    futures_util::future::join_all(late.into_iter().map(granted)).await;
    assert_eq!(a.inspect("x").await.holders.len(), 200);
}

#[tokio::test]
async fn a_semaphore_keeps_its_lowest_limit_and_gets_back_a_dead_permit() {
    let (_redis, a, b) = pair().await;
    a.take(permit("x", 2)).await;
    let dying = b.take(permit("x", 5)).await;
    assert_eq!(reason(&a.acquire(permit("x", 5)).await), "LOCK_HELD");
    assert_eq!(a.inspect("x").await.max_holders, 2);
    b.release(&dying).await;
    b.take(AcquireRequest { ttl: span(300), ..permit("x", 2) }).await;
    a.take(permit("x", 2)).await;
    assert_eq!(reason(&a.acquire(permit("x", 2)).await), "LOCK_HELD");
}

#[tokio::test]
async fn a_reentry_passes_the_queue_and_is_revoked_with_its_parent() {
    let (_redis, a, b) = pair().await;
    let outer = a.take(repeatable("x")).await;
    let waiter = b.queue(request("x")).await;
    let inner =
        b.acquire(AcquireRequest { parent_lease_id: outer.id.clone(), ..repeatable("x") }).await.unwrap();
    assert_eq!(inner.fencing_token, outer.fencing_token);
    assert_ne!(inner.id, outer.id);
    assert_eq!(a.inspect("x").await.holders.len(), 1);

    assert!(a.revoke(&outer, false).await);
    assert_eq!(reason(&a.extend(&inner, None).await), "LEASE_LOST");
    a.release(&outer).await;
    assert_eq!(a.inspect("x").await.waiter_count, 1);
    a.release(&inner).await;
    granted(waiter).await;
    assert_eq!(
        reason(&a.acquire(AcquireRequest { parent_lease_id: outer.id, ..request("x") }).await),
        "LEASE_LOST"
    );
}

#[tokio::test]
async fn min_hold_outlasts_a_release() {
    let (_redis, a, b) = pair().await;
    let lease = a.take(AcquireRequest { min_hold: span(600_000), ..request("long") }).await;
    assert!(a.release(&lease).await);
    assert_eq!(b.inspect("long").await.holders[0].state(), HolderState::Lingering);

    let asked = Instant::now();
    a.take(AcquireRequest { min_hold: span(1500), ..lasting("short", 500) }).await;
    b.take(request("short")).await;
    assert!(asked.elapsed() >= ms(1500));
}

#[tokio::test]
async fn acquire_all_never_deadlocks() {
    let (_redis, a, b) = pair().await;
    let transfer = async |server: &Server, names: [&str; 3]| {
        let leases = acquire_all(server, names.map(request).into(), 60_000).await.unwrap();
        assert_eq!(leases.iter().map(|lease| &*lease.name).collect::<Vec<_>>(), names);
        for lease in &leases {
            assert!(lease.expires_in.unwrap().seconds > 500 && server.release(lease).await);
        }
    };
    let orders = [(&a, ["x", "y", "z"]), (&b, ["z", "y", "x"]), (&a, ["y", "z", "x"])];
    futures_util::future::join_all(
        orders.iter().cycle().take(30).map(|(server, names)| transfer(server, *names)),
    )
    .await;
}

#[tokio::test]
async fn acquire_all_leaves_nothing_after_a_timeout_a_cancel_or_a_crash() {
    let (_redis, mut a, b) = pair().await;
    b.take(request("y")).await;
    let requests = || vec![AcquireRequest { min_hold: span(600_000), ..request("x") }, request("y")];
    assert_eq!(reason(&acquire_all(&a, requests(), 300).await), "LOCK_HELD");
    b.is_free("x").await;
    for crash in [false, true] {
        let mut stub = a.stub();
        let call = tokio::spawn(async move {
            stub.acquire_all(AcquireAllRequest { requests: requests(), wait: span(600_000) }).await
        });
        b.has_waiters("y", 1).await;
        assert_eq!(b.inspect("x").await.holders.len(), 1);
        if crash {
            a.kill()
        } else {
            call.abort()
        }
        b.is_free("x").await;
        b.has_waiters("y", 0).await;
    }
}

#[tokio::test]
async fn acquire_all_keeps_what_it_has_reserved_through_a_long_wait() {
    let (_redis, a, b) = pair().await;
    b.take(lasting("y", 5000)).await;
    let reserved = until("x is reserved", async || b.inspect("x").await.holders.pop());
    let (leases, reserved) =
        tokio::join!(acquire_all(&a, vec![request("y"), request("x")], 60_000), reserved);
    assert_eq!(leases.unwrap()[1].fencing_token, reserved.fencing_token);
}

#[tokio::test]
async fn a_holder_renews_while_others_keep_running_out() {
    let (_redis, server) = single().await;
    let lease = server.take(shared("x")).await;
    let churn = async {
        loop {
            server.take(AcquireRequest { ttl: span(100), ..shared("x") }).await;
        }
    };
    let renew = async {
        while server.metric("expired_leases_total").await == 0.0 {
            server.extend(&lease, None).await.unwrap();
        }
        server.release(&lease).await
    };
    tokio::select! {
        _ = churn => {}
        released = soon(renew) => assert!(released),
    }
}
