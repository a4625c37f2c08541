//! The loads that take the most memory, in a control group that kills the server at 256 MiB.

use std::{fs, path::PathBuf, time::Duration};

use futures_util::{StreamExt, future::join_all, stream};
use lockside::{
    Client,
    proto::{AcquireRequest, Mode, WatchRequest},
};
use tokio::time::{sleep, timeout};

use crate::support::{LOCKSIDE, Redis, Server, request, span};

const LIMIT: u64 = 256 << 20;

/// A new group below this process's own.
struct Group(PathBuf);

impl Group {
    fn new() -> Option<Self> {
        let own = fs::read_to_string("/proc/self/cgroup").ok()?;
        let within = |marker: &str| own.lines().find_map(|line| Some(line.split_once(marker)?.1));
        let (parent, file) = match within(":memory:") {
            Some(path) => (format!("/sys/fs/cgroup/memory{path}"), "memory.limit_in_bytes"),
            None => (format!("/sys/fs/cgroup{}", within("0::")?), "memory.max"),
        };
        let path = PathBuf::from(parent).join(format!("lockside-bench-{}", std::process::id()));
        let group = fs::create_dir(&path).map(|()| Self(path)).ok()?;
        fs::write(group.0.join(file), LIMIT.to_string()).ok().map(|()| group)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

fn labelled(name: &str) -> AcquireRequest {
    AcquireRequest { labels: [("note".into(), "x".repeat(1900))].into(), ..request(name) }
}

/// Makes the calls over 16 connections, and keeps those that are open for a while. Counts the refused.
async fn load<T>(
    server: &Server,
    count: usize,
    call: impl AsyncFn(&Client, usize) -> Result<T, tonic::Status>,
) -> usize {
    let clients = [(); 16].map(|()| Client::new(&server.address).unwrap());
    let outcomes = join_all(
        (0..count).map(|number| timeout(Duration::from_secs(8), call(&clients[number % 16], number))),
    )
    .await;
    sleep(Duration::from_secs(2)).await;
    outcomes
        .into_iter()
        .filter(
            |outcome| matches!(outcome, Ok(Err(status)) if status.code() == tonic::Code::ResourceExhausted),
        )
        .count()
}

async fn apply(work: usize, server: &Server) -> usize {
    let watch = async |client: &Client, _| {
        client.stub().watch(WatchRequest { name: "crowd".into(), report_progress: false }).await
    };
    match work {
        0 | 1 => {
            join_all(
                (0..1500)
                    .map(|_| server.take(AcquireRequest { mode: Mode::Shared.into(), ..labelled("crowd") })),
            )
            .await;
            load(server, [100, 10_000][work], watch).await
        }
        2 => {
            join_all(["0", "1"].map(|name| server.take(request(name)))).await;
            let waiter =
                |number: usize| AcquireRequest { wait: span(600_000), ..labelled(&(number % 2).to_string()) };
            load(server, 32_768, async |client, number| client.stub().acquire(waiter(number)).await).await
        }
        3 => {
            let calls = stream::iter(0..100_000).map(|number| server.acquire(labelled(&number.to_string())));
            calls.buffer_unordered(256).filter(|outcome| std::future::ready(outcome.is_err())).count().await
        }
        _ => {
            load(server, 200, async |client, _| client.stub().acquire(request(&"x".repeat(3_000_000))).await)
                .await
        }
    }
}

pub async fn table() -> String {
    const WORKS: [&str; 5] = [
        "100 watchers of 1,500 holders with large labels",
        "10,000 such watchers",
        "32,768 waiters with large labels",
        "100,000 forgotten long leases with large labels",
        "200 requests of 3 MB at once",
    ];
    let Some(group) = Group::new() else {
        return "Memory was not measured: no control group could be made.\n".into();
    };
    let mut text =
        "| load | peak, MiB | 10 s after it, MiB | refused with `OVERLOADED` |\n|---|--:|--:|--:|\n"
            .to_owned();
    for (work, title) in WORKS.iter().enumerate() {
        let redis = Redis::start(&[]).await;
        let enter = format!("echo $$ >{}/cgroup.procs && exec \"$0\" \"$@\"", group.0.display());
        let mut server = Server::launch_program(
            "sh",
            &["-c", &enter, LOCKSIDE, "serve", "--redis", &redis.url(), "--grace", "1s"],
        );
        server.ready().await;
        let held = server.take(request("held")).await;
        let refused = apply(work, &server).await;
        assert!(
            server.is_running() && server.extend(&held, None).await.is_ok(),
            "{title}: the server gave way"
        );
        sleep(Duration::from_secs(10)).await;
        let [peak, after] =
            ["VmHWM", "VmRSS"].map(|field| server.megabytes(field) * 1e6 / f64::from(1 << 20));
        text += &format!("| {title} | {peak:.0} | {after:.0} | {refused} |\n");
    }
    text
}
