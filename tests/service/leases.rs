//! Granting, renewing and releasing, across two servers.

use tonic_types::StatusExt;

use crate::prelude::*;

#[tokio::test]
async fn a_lock_has_one_holder_and_rising_tokens() {
    let (_redis, a, b) = pair().await;
    let labels = [("job".to_string(), "42".to_string())].into();
    let first = a.acquire(AcquireRequest { owner: "billing".into(), labels, ..request("x") }).await.unwrap();

    let refusal = b.acquire(request("x")).await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::Aborted);
    assert!(refusal.message().contains("billing"));
    let info = refusal.get_details_error_info().unwrap();
    assert_eq!((&*info.reason, &*info.domain), ("LOCK_HELD", "lockside"));
    let holder = &b.inspect("x").await.holders[0];
    assert_eq!(
        (&*holder.owner, &*holder.labels["job"], holder.fencing_token),
        ("billing", "42", first.fencing_token)
    );

    assert!(b.release(&first).await);
    assert!(!a.release(&first).await);
    assert!(b.acquire(request("x")).await.unwrap().fencing_token > first.fencing_token);
    assert!(a.inspect("x").await.holders[0].owner.contains("127.0.0.1"));
}

#[tokio::test]
async fn a_lease_that_ran_out_cannot_touch_its_successor() {
    let (_redis, a, b) = pair().await;
    let asked = Instant::now();
    let old = a.acquire(lasting("x", 1500)).await.unwrap();
    let new = b.take(request("x")).await;
    assert!(Instant::now() >= deadline(asked, &old));
    assert!(!a.release(&old).await);
    assert_eq!(reason(&a.extend(&old, None).await), "LEASE_LOST");
    assert_eq!(a.inspect("x").await.holders[0].fencing_token, new.fencing_token);
}

#[tokio::test]
async fn extend_lengthens_and_never_shortens() {
    let (_redis, a, b) = pair().await;
    let lease = a.acquire(lasting("x", 60_000)).await.unwrap();
    assert!(b.extend(&lease, span(600_000)).await.unwrap().expires_in.unwrap().seconds > 500);
    assert!(a.extend(&lease, span(100)).await.unwrap().expires_in.unwrap().seconds > 500);
}

#[tokio::test]
async fn a_repeat_gets_the_same_lease_but_a_late_release_not_the_next() {
    let (_redis, a, b) = pair().await;
    let first = a.acquire(repeatable("x")).await.unwrap();
    assert_eq!(b.acquire(repeatable("x")).await.unwrap().id, first.id);
    let other_mode = b.acquire(AcquireRequest { mode: Mode::Shared.into(), ..repeatable("x") }).await;
    assert_eq!(reason(&other_mode), "BAD_REQUEST");

    assert!(a.release(&first).await);
    assert!(b.acquire(repeatable("x")).await.unwrap().fencing_token > first.fencing_token);
    assert!(!a.release(&first).await);
}

#[tokio::test]
async fn any_text_is_a_name_of_its_own() {
    let (_redis, server) = single().await;
    for name in ["meta", "l", "w", "a", "A", "a ", "{a}", "}", "*", "\\", "订单", &"é".repeat(512)] {
        assert_eq!(server.acquire(request(name)).await.unwrap().name, name);
        assert_eq!(reason(&server.acquire(request(name)).await), "LOCK_HELD");
    }
}

#[tokio::test]
async fn heartbeat_answers_in_order_and_reports_losses_unasked() {
    let (_redis, a, b) = pair().await;
    let (revoked, ended, expiring) =
        (a.take(request("r")).await, a.take(request("e")).await, a.take(lasting("x", 3000)).await);
    a.release(&ended).await;
    let (requests, mut responses) = b.heartbeat().await;
    for (sequence, leases) in [(1, vec![&revoked, &ended]), (2, vec![&expiring])] {
        requests
            .send(HeartbeatRequest {
                sequence,
                lease_ids: leases.iter().map(|lease| lease.id.clone()).collect(),
                ..Default::default()
            })
            .unwrap();
    }
    let mut next = async || {
        let response = soon(responses.message()).await.unwrap().unwrap();
        (response.sequence, response.renewed.len(), response.lost_lease_ids)
    };
    assert_eq!(next().await, (1, 1, vec![ended.id]));
    assert_eq!(next().await, (2, 1, vec![]));
    assert_eq!(next().await, (0, 0, vec![expiring.id]));
    a.revoke(&revoked, false).await;
    assert_eq!(next().await, (0, 0, vec![revoked.id]));
}

#[tokio::test]
async fn keep_alive_renews_until_the_release() {
    let (_redis, a, b) = pair().await;
    let lease = a.take(lasting("x", 1500)).await;
    let stream = a.keep_alive(&lease).await;
    assert_eq!(reason(&b.acquire(AcquireRequest { wait: span(3000), ..request("x") }).await), "LOCK_HELD");
    assert!(b.release(&lease).await);
    assert_eq!(ending(stream).await, "OK");
}

#[tokio::test]
async fn a_frozen_clients_keep_alive_stops() {
    let (_redis, server) = single().await;
    let network = Network::default();
    let port = server.address.rsplit(':').next().unwrap().parse().unwrap();
    let (client, gate) = (network.host(), network.gate(network.host(), port).await);
    network.also_signs(client, "PRI * HTTP/2".into());
    let channel =
        tonic::transport::Endpoint::new(format!("http://127.0.0.1:{}", gate.port)).unwrap().connect_lazy();
    let lease_id = server.take(lasting("x", 2000)).await.id;
    let mut stream = lock_service_client::LockServiceClient::new(channel)
        .keep_alive(KeepAliveRequest { lease_id })
        .await
        .unwrap();
    stream.get_mut().message().await.unwrap();

    network.isolate([client]);
    assert_eq!(
        reason(&server.acquire(AcquireRequest { wait: span(3000), ..request("x") }).await),
        "LOCK_HELD"
    );
    server.is_free("x").await;
}

#[tokio::test]
async fn nothing_remains_of_leases_that_have_ended() {
    let (redis, mut a, b) = pair().await;
    let _held = b.take(lasting("queued", 3000)).await;
    let _waiter = a.queue(request("queued")).await;
    take_all(&a, (0..2000).map(|i| lasting(&format!("orphan-{i}"), 1000))).await;
    take_all(&b, (0..200).map(|i| lasting(&format!("forgotten-{i}"), 1000))).await;
    a.kill();
    eventually("nothing of any lock is left", async || redis.has_no_locks().await).await;
    b.metric_reaches("leases", 0).await;
    assert_eq!(b.metric("expired_leases_total").await, 201.0);
}
