//! `status`, `top`, and what the log and the metrics keep of the past.

use serde_json::Value;

use crate::{commands::output, prelude::*};

#[tokio::test]
async fn status_list_inspect_and_health_answer_in_a_pause_and_status_in_an_outage() {
    let mut redis = Redis::start(&["maxmemory-policy allkeys-lru"]).await;
    let a = Server::start(&redis.url(), &[]).await;
    let mut b = Server::launch(&["serve", "--redis", &redis.url(), "--grace", "10m"]);
    b.ready().await;
    a.take(request("x")).await;
    let text = output(&a, &["status"]).await;
    assert!(
        ["1 open", "different graces", "allkeys-lru", "(this one)"].iter().all(|part| text.contains(part)),
        "{text}"
    );

    let absent = b.status().await.server_id;
    b.kill();
    redis.run("FLUSHALL").await;
    a.metric_reaches("restored_leases_total", 1).await;
    let status: Value = serde_json::from_str(&output(&a, &["status", "--json"]).await).unwrap();
    assert_eq!(
        (&status["servers"][0]["id"], &status["servers"][0]["state"]),
        (&absent.clone().into(), &"missing".into())
    );
    assert_eq!(
        (&status["pause"]["cause"], &status["pause"]["awaits"][0]),
        (&"empty".into(), &absent.clone().into())
    );
    assert!(output(&a, &["health"]).await.starts_with("SERVING: grants are paused"));
    assert!(a.acquire(request("y")).await.unwrap_err().message().contains(&absent));
    for command in [&["list"][..], &["inspect", "x"]] {
        let mut command = a.cli(command);
        assert!(
            command.exit_code().await == 0
                && command.output().contains("active")
                && command.log().contains("incomplete")
        );
    }

    redis.kill();
    eventually("it shows the outage", async || {
        let text = output(&a, &["status"]).await;
        text.contains("1 down") && text.contains("cannot reach Redis") && text.contains(&absent)
    })
    .await;
}

#[tokio::test]
async fn list_filters_sorts_and_tells_a_lingering_hold() {
    let (_redis, server) = single().await;
    server.release(&server.take(AcquireRequest { min_hold: span(600_000), ..request("c") }).await).await;
    server.take(request("a")).await;
    server.take(request("b")).await;
    let _waiters = (
        server.queue(request("b")).await,
        server.queue(request("b")).await,
        server.queue(request("a")).await,
    );
    let names = async |flags: &[&str]| {
        output(&server, &[&["list"], flags].concat())
            .await
            .lines()
            .skip(1)
            .map(|line| &line[..1])
            .collect::<String>()
    };
    assert_eq!(
        (names(&["--sort", "age"]).await, names(&["--contended", "--sort", "waiters"]).await),
        ("cab".into(), "ba".into())
    );
    assert!(output(&server, &["list", "c"]).await.contains("lingering"));
}

#[tokio::test]
async fn slow_waits_and_long_holds_are_logged_sparingly_and_counted_by_prefix() {
    let redis = Redis::start(&[]).await;
    let flags = ["--slow-wait", "50ms", "--long-hold", "50ms", "--metrics-prefix", "orders/,q\"uote"];
    let server = Server::start(&redis.url(), &flags).await;
    let lease = server.take(AcquireRequest { owner: "slow\npoke".into(), ..request("orders/1") }).await;
    let wait = || server.acquire(AcquireRequest { wait: span(100), ..request("orders/1") });
    wait().await.unwrap_err();
    server.release(&lease).await;
    for kind in ["a slow wait", "a long hold"] {
        server.logs(kind).await;
        assert!(
            server
                .log()
                .lines()
                .any(|line| [kind, "orders/1", "slow\\npoke"].iter().all(|part| line.contains(part))),
            "{}",
            server.log()
        );
    }
    server.take(request("orders/1")).await;
    futures_util::future::join_all((0..200).map(|_| wait())).await;
    assert!(server.log().matches("a slow wait").count() < 50);
    assert_eq!(server.metric("prefix_wait_duration_seconds_count{prefix=\"orders/\"}").await, 201.0);
    assert!(server.get("/metrics").await.unwrap().contains("prefix_grants_total{prefix=\"q\\\"uote\"} 0"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn top_shows_other_servers_locks_on_a_terminal_as_text() {
    let (_redis, a, b) = pair().await;
    a.take(AcquireRequest { owner: "evil\x1b]0;title\x07".into(), ..request("busy-lock") }).await;
    a.acquire(AcquireRequest { wait: span(50), ..request("busy-lock") }).await.unwrap_err();
    let _waiter = a.queue(AcquireRequest { owner: "patient".into(), ..request("busy-lock") }).await;
    eventually("each list has it", async || output(&b, &["top"]).await.matches("busy-lock").count() == 3)
        .await;

    let mut terminal = Terminal::run(&format!("{LOCKSIDE} top --server {}; echo ended-with-$?", b.address));
    terminal.shows("patient").await;
    assert!(terminal.screen().contains("evil") && !terminal.screen().contains("\x1b]0"));
    terminal.press("\t\x1b[Bq");
    terminal.shows("ended-with-0").await;
}

#[tokio::test]
async fn a_damaged_queue_fails_one_call_and_is_mended() {
    let (redis, server) = single().await;
    let lease = server.take(request("x")).await;
    let waiter = server.queue(request("x")).await;
    let mut connection = redis::Client::open(redis.url()).unwrap().get_connection().unwrap();
    let damage = "for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do \
                  if field:sub(1, 1) == 'Q' then redis.call('HDEL', KEYS[1], field) end end";
    redis::cmd("EVAL").arg(damage).arg(1).arg("lockside:{default:0}").exec(&mut connection).unwrap();

    // The waiter's own next question may come first, and fail in this call's place.
    let (damaged, other) = tokio::join!(server.try_inspect("x"), server.acquire(request("y")));
    assert!(["INTERNAL", "OK"].contains(&&*reason(&damaged)) && other.is_ok());
    server.logs("lua/locks/queue.lua:").await;
    assert!(!server.log().contains("REDIS_DOWN"));
    drop(waiter);
    server.has_waiters("x", 0).await;
    assert!(server.release(&lease).await);
    server.take(request("x")).await;
}

#[tokio::test]
async fn a_read_that_redis_refuses_is_not_taken_for_damage() {
    let (redis, server) = single().await;
    let leases = [server.take(shared("x")).await, server.take(shared("x")).await];
    redis.run("ACL SETUSER default -hget").await;
    assert_ne!(reason(&server.extend(&leases[1], None).await), "OK");
    assert!(!server.log().contains("an operation failed"), "{}", server.log());
}

#[tokio::test]
async fn a_watcher_outlasts_a_pause_and_learns_of_an_outage() {
    let (mut redis, mut other, server) = pair().await;
    let watch = async |report_progress| {
        server.stub().watch(WatchRequest { name: "x".into(), report_progress }).await.unwrap().into_inner()
    };
    let (mut plain, mut reporting) = (watch(false).await, watch(true).await);
    soon(plain.message()).await.unwrap();
    other.kill();
    redis.run("FLUSHALL").await;
    server.take(request("x")).await;
    assert_eq!(soon(plain.message()).await.unwrap().unwrap().lock.unwrap().holders.len(), 1);

    let mut next = async |test: fn(&WatchResponse) -> bool| {
        soon(async { while !test(&reporting.message().await.unwrap().unwrap()) {} }).await
    };
    next(|it| it.lock.as_ref().is_some_and(|lock| !lock.holders.is_empty())).await;
    redis.freeze();
    assert_eq!(ending(plain).await, "REDIS_DOWN");
    next(|it| it.progress() == Progress::Unknown).await;
    redis.thaw();
    next(|it| it.lock.is_some()).await;
}
