//! Lockside alone: with very many locks, with very many renewals, and with nothing to do.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use lockside::{Guard, Lock};
use tokio::time::sleep;

use crate::{
    load::{WARM_UP, Work, measure},
    race::{Row, System, serve},
    steal::calmest,
    support::{Redis, Server},
};

fn take(server: &Server, count: usize, ttl: Duration) -> impl futures_util::Stream<Item = Guard> {
    let take = move |i| server.client.acquire(Lock::new(format!("held:{i}")).ttl(ttl).try_once());
    stream::iter(0..count).map(take).buffer_unordered(1024).map(Result::unwrap)
}

pub async fn among_many(rounds: usize) -> String {
    const LOCKS: usize = 1_000_000;
    let logged = ["slowlog-log-slower-than 2000", "slowlog-max-len 100000"];
    let (empty, full) = tokio::join!(Redis::start(&logged), Redis::start(&logged));
    let servers = tokio::join!(serve(&empty), serve(&full));
    take(&servers.1, LOCKS, Duration::from_hours(1)).for_each(async |guard| drop(guard.detach())).await;
    assert!(full.fields().await > LOCKS);
    full.run("SLOWLOG RESET").await;
    empty.run("SLOWLOG RESET").await;

    let work = Work::own(1024);
    let mut rows = [(); 2].map(|()| Row { work, system: System::RustClient, samples: Vec::new() });
    for _ in 0..rounds {
        for (row, (redis, server)) in rows.iter_mut().zip([(&empty, &servers.0), (&full, &servers.1)]) {
            let run = async || measure(work, redis, async |_| server.client.clone()).await;
            row.samples.push(calmest(WARM_UP, run).await);
        }
    }
    let [alone, crowded] = rows.map(|row| row.spread(|sample| sample.cycles_per_second)[1]);
    let longest_ms = async |redis: &Redis| {
        let log: Vec<(u64, u64, u64, redis::Value, String, String)> =
            redis.query("SLOWLOG GET 100000").await.unwrap();
        log.iter()
            .map(|entry| entry.2)
            .max()
            .map_or("under 2".into(), |micros| format!("{:.1}", micros as f64 / 1e3))
    };
    format!(
        "| {LOCKS} other locks held | {:.2} × the Rust client's rate on an empty Redis; longest script call {} ms ({} ms on the empty one); \
         Redis {:.0} MB, server {:.0} MB |",
        crowded / alone,
        longest_ms(&full).await,
        longest_ms(&empty).await,
        full.info("memory", "used_memory").await / 1e6,
        servers.1.megabytes("VmHWM"),
    )
}

pub async fn renewing(leases: usize, flush_halfway: bool) -> String {
    let redis = Redis::start(&[]).await;
    let server = serve(&redis).await;
    let guards: Vec<_> = take(&server, leases, Duration::from_secs(10)).collect().await;
    sleep(Duration::from_secs(30)).await;
    if flush_halfway {
        redis.run("FLUSHALL").await;
    }
    sleep(Duration::from_secs(30)).await;
    let held = guards.into_iter().filter(Guard::is_held).map(Guard::detach).count();
    assert!(redis.fields().await > held, "Redis lacks leases that are believed in");
    format!(
        "| {leases} leases of 10 s renewed for a minute{} | {} lost; server {:.0} MB at most |",
        if flush_halfway { ", FLUSHALL halfway" } else { "" },
        leases - held,
        server.megabytes("VmHWM"),
    )
}

pub async fn idle() -> String {
    let redis = Redis::start(&[]).await;
    let server = serve(&redis).await;
    let cpu = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
        let stats =
            threads.map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
        Duration::from_nanos(stats.map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
    };
    let (started, before) = (Instant::now(), cpu());
    sleep(Duration::from_secs(20)).await;
    let share = (cpu() - before).div_duration_f64(started.elapsed());
    format!("| an idle server | {:.1} MB and {:.2}% of a core |", server.megabytes("VmRSS"), 100.0 * share)
}
