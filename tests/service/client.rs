//! The Rust client.

use lockside::{Client, Error, Lock};

use crate::prelude::*;

fn long(name: &str) -> Lock {
    Lock::new(name).ttl(ms(600_000))
}

#[tokio::test]
async fn a_guard_renews_itself_and_releases_when_dropped() {
    let (_redis, a, b) = pair().await;
    let guard = a.client.acquire(Lock::new("x").ttl(ms(1500)).owner("me")).await.unwrap();
    assert!(
        matches!(b.client.acquire(Lock::new("x").wait(ms(3500))).await, Err(Error::Held(message)) if message.contains("me"))
    );
    assert!(guard.is_held());
    let inner = a.client.acquire(long("x").within(&guard)).await.unwrap();
    assert_eq!(inner.token(), guard.token());
    assert_eq!(guard.release().await, Ok(()));
    drop(inner);
    b.is_free("x").await;
    assert_eq!(a.metric("calls_total{method=\"Heartbeat\",outcome=\"OK\"}").await, 1.0);
}

#[tokio::test]
async fn work_is_cancelled_when_its_lock_is_revoked() {
    let (_redis, a, b) = pair().await;
    let outcome = a.client.run(long("x"), async |guard| {
        b.revoke(
            &Lease { name: "x".into(), fencing_token: guard.token() as i64, ..Default::default() },
            false,
        )
        .await;
        std::future::pending::<()>().await;
    });
    assert_eq!(soon(outcome).await, Err(Error::Lost));
    assert_eq!(soon(a.client.run("x", async |_| 7)).await, Ok(7));
}

#[tokio::test]
async fn a_silent_server_means_loss_before_anyone_else_has_the_lock() {
    let (_redis, mut a, b) = pair().await;
    let guard = a.client.acquire(Lock::new("x").ttl(ms(2000))).await.unwrap();
    a.freeze();
    b.take(request("x")).await;
    assert!(!guard.is_held());
    soon(guard.lost()).await;
    a.thaw();
    assert_eq!(guard.release().await, Err(Error::Lost));
}

#[tokio::test]
async fn guards_and_waits_outlast_a_restart_of_the_server() {
    let (_redis, mut a, b) = pair().await;
    let (client, guard) = (a.client.clone(), a.client.acquire(Lock::new("x").ttl(ms(9000))).await.unwrap());
    let waiter = tokio::spawn(async move { client.acquire("x").await });
    b.has_waiters("x", 1).await;
    a.start();
    a.ready().await;
    assert!(soon(guard.deadline_after(guard.deadline().unwrap())).await.is_some());
    assert_eq!(b.inspect("x").await.waiter_count, 1);
    guard.release().await.unwrap();
    assert!(soon(waiter).await.unwrap().is_ok());
}

#[tokio::test]
async fn an_acquire_dropped_at_any_moment_keeps_nothing() {
    let (_redis, server) = single().await;
    for turns in 0..200 {
        let patience = async {
            for _ in 0..turns {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            () = patience => {}
            _ = server.client.acquire(long("x")) => {}
        }
    }
    soon(server.client.acquire("x")).await.unwrap().release().await.unwrap();
    server.is_free("x").await;
}

#[tokio::test]
async fn several_locks_at_once_and_the_errors_that_are_final() {
    let (_redis, server) = single().await;
    let guards = server.client.acquire_all([long("b"), long("a").semaphore(2)], None).await.unwrap();
    assert_eq!(guards.iter().map(|guard| guard.name()).collect::<Vec<_>>(), ["b", "a"]);
    assert!(matches!(server.client.acquire("").await, Err(Error::Invalid(_))));
    assert!(matches!(Client::new("no port"), Err(Error::Invalid(_))));
    let nowhere = Client::builder(format!("127.0.0.1:{}", free_port())).patience(ms(100)).build().unwrap();
    assert!(matches!(soon(nowhere.acquire(Lock::new("x").try_once())).await, Err(Error::Unavailable(_))));
}

#[tokio::test(start_paused = true)]
async fn no_wait_means_no_limit_whatever_the_patience() {
    let nowhere = Client::builder("unix:/nonexistent/lockside.sock").patience(ms(30_000)).build().unwrap();
    assert!(tokio::time::timeout(ms(600_000), nowhere.acquire("x")).await.is_err());
}

#[tokio::test]
async fn the_fixture_gives_a_server_and_leaves_nothing() {
    let server = lockside::testing::Ephemeral::start_program(LOCKSIDE).unwrap();
    let (client, address) = (server.client().unwrap(), server.address().to_owned());
    let _leader = client.campaign("election", "me").await.unwrap();
    let Err(Error::Held(refusal)) = client.acquire(Lock::new("election").try_once()).await else {
        panic!("it was not refused")
    };
    assert_eq!(refusal.holder.unwrap().labels["value"], "me");
    drop(server);
    assert!(std::net::TcpStream::connect(address).is_err());
}
