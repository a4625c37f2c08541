//! From release 0.1.0, whose own binary `make test-upgrade` builds and names in `LOCKSIDE_OLD`.

use nix::sys::signal::Signal;

use crate::prelude::*;

async fn old(arguments: &[&str]) -> Server {
    let program = std::env::var("LOCKSIDE_OLD").expect("`make test-upgrade` sets it");
    let server =
        Server::launch_program(&program, &[arguments, &["--grace", "1s", "--default-ttl", "1s"]].concat());
    server.ready().await;
    server
}

/// One lock of every kind. Returns the running leases, and how the locks look.
async fn fill(old: &Server) -> (Vec<Lease>, Vec<LockState>) {
    let labels = [("job".to_string(), "42".to_string())].into();
    let outer = old.take(AcquireRequest { owner: "nightly".into(), labels, ..repeatable("exclusive") }).await;
    let mut leases = vec![
        old.take(AcquireRequest { parent_lease_id: outer.id.clone(), ..request("exclusive") }).await,
        outer,
    ];
    for request in [permit("permits", 2), permit("permits", 2)].into_iter().chain(vec![shared("crowd"); 300])
    {
        leases.push(old.take(request).await);
    }
    old.revoke(&old.take(request("revoked")).await, false).await;
    old.release(&old.take(AcquireRequest { min_hold: span(600_000), ..request("lingering") }).await).await;
    let mut locks = Vec::new();
    for name in ["exclusive", "permits", "crowd", "revoked", "lingering"] {
        locks.push(old.inspect(name).await);
    }
    (leases, locks)
}

async fn assert_whole(new: &Server, (leases, locks): &(Vec<Lease>, Vec<LockState>)) {
    for lock in locks {
        assert_eq!(&new.inspect(&lock.name).await, lock);
    }
    assert_eq!(reason(&new.acquire(permit("permits", 2)).await), "LOCK_HELD");
    assert_eq!(new.take(repeatable("exclusive")).await.id, leases[1].id);
    for lease in leases {
        assert_eq!(new.extend(lease, None).await.unwrap().fencing_token, lease.fencing_token);
        assert!(new.release(lease).await);
    }
    assert!(new.take(request("crowd")).await.fencing_token > leases.last().unwrap().fencing_token);
}

#[tokio::test]
#[ignore = "`make test-upgrade` runs it"]
async fn records_in_redis_open_whole() {
    let redis = Redis::start(&[]).await;
    let mut old = old(&["serve", "--redis", &redis.url()]).await;
    let stored = fill(&old).await;
    let _waiter = old.queue(request("exclusive")).await;
    old.kill();
    assert_whole(&Server::start(&redis.url(), &[]).await, &stored).await;
    let fields: Vec<Vec<u8>> = redis.query("HKEYS lockside:{default:0}").await.unwrap();
    assert!(
        fields.iter().all(|field| field[0].is_ascii_uppercase()
            || [&b"meta"[..], b"epoch", b"roster"].contains(&&field[..]))
    );
}

#[tokio::test]
#[ignore = "`make test-upgrade` runs it"]
async fn a_dev_folder_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["dev", "--dir", folder.path().to_str().unwrap()];
    let mut old = old(&arguments).await;
    let stored = fill(&old).await;
    old.signal(Signal::SIGTERM);
    old.exit().await;
    let new = Server::launch(&[&arguments[..], &["--grace", "1s", "--default-ttl", "1s"]].concat());
    new.ready().await;
    assert_whole(&new, &stored).await;
}

#[tokio::test]
#[ignore = "`make test-upgrade` runs it"]
async fn an_old_servers_long_lease_outlives_a_flush_at_any_stage() {
    for stage in ["before the new server's first call", "in its pause", "after it"] {
        let redis = Redis::start(&[]).await;
        let mut old = old(&["serve", "--redis", &redis.url()]).await;
        let lease = old.take(request("x")).await;
        if stage.starts_with("before") {
            old.freeze();
            redis.run("FLUSHALL").await;
        }
        let new = Server::spawn(&redis.url(), &[]);
        new.logs("Grants pause").await;
        old.thaw();
        if stage == "after it" {
            new.ready().await;
            assert_eq!(reason(&old.acquire(request("y")).await), "REDIS_DOWN");
            new.metric_reaches("leases", 1).await;
        }
        if !stage.starts_with("before") {
            redis.run("FLUSHALL").await;
        }
        new.take(lasting("other", 1000)).await;
        assert_eq!(new.inspect("x").await.holders[0].fencing_token, lease.fencing_token, "{stage}");
        assert_ne!(reason(&old.acquire(request("other")).await), "OK", "{stage}");
    }
}
