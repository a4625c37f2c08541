//! How soon grants resume, in a fleet and in etcd.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::{
    etcd::Etcd,
    race::serve,
    support::{Process, Redis, Server, ms, request},
};

const TRIES: usize = 5;

fn in_short(mut gaps: Vec<Duration>) -> String {
    gaps.sort();
    format!(
        "median {:.2} s, longest {:.2} s of {TRIES}",
        gaps[TRIES / 2].as_secs_f64(),
        gaps[TRIES - 1].as_secs_f64()
    )
}

pub async fn fleet(size: usize) -> String {
    let redis = Redis::start(&[]).await;
    let mut servers = join_all((0..size).map(|_| serve(&redis))).await;
    join_all(
        servers
            .iter()
            .enumerate()
            .map(async |(number, server)| server.take(request(&number.to_string())).await),
    )
    .await;
    let (mut flushes, mut joins) = (Vec::new(), Vec::new());
    for _ in 0..TRIES {
        sleep(ms(3000)).await;
        let started = Instant::now();
        redis.run("FLUSHALL").await;
        servers[0].recovers().await;
        flushes.push(started.elapsed());

        sleep(ms(3000)).await;
        let (started, newcomer) = (Instant::now(), Server::launch(&["serve", "--redis", &redis.url()]));
        newcomer.client.acquire("joined").await.unwrap().release().await.unwrap();
        joins.push(started.elapsed());
        servers.push(newcomer);
    }
    format!(
        "| {size} servers, from FLUSHALL to a grant | {} |\n| {size} servers, from one more's start to its first grant | {} |",
        in_short(flushes),
        in_short(joins)
    )
}

pub async fn etcd() -> String {
    [etcd_after("killed", Process::kill).await, etcd_after("frozen", Process::freeze).await].join("\n")
}

async fn etcd_after(fate: &str, strike: fn(&mut Process)) -> String {
    let mut gaps = Vec::new();
    for _ in 0..TRIES {
        let mut etcd = Etcd::on_disk().await;
        let leader = etcd.leader();
        let mut session = etcd.session_at((leader + 1) % 3).await;
        strike(etcd.process(leader));
        let started = Instant::now();
        // A call that was sent on to the dead leader hangs, so each try is a new one.
        for attempt in 0.. {
            if timeout(ms(50), session.try_lock(&attempt.to_string())).await.is_ok_and(|key| key.is_ok()) {
                break;
            }
        }
        gaps.push(started.elapsed());
    }
    format!("| three etcd members, from a leader that is {fate} to a grant | {} |", in_short(gaps))
}
