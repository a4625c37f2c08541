//! Every system on every kind of work, in turn, round after round.

use std::{process::Stdio, time::Duration};

use crate::{
    etcd::Etcd,
    load::{LENGTH, Sample, WARM_UP, Work, measure},
    lockers::{Empty, Piped, SetNx, Unary},
    steal::calmest,
    support::{Redis, Server},
};

#[derive(Clone, Copy, PartialEq)]
pub enum System {
    Unary,
    TwoServers,
    Pipeline,
    RustClient,
    Etcd,
    Empty,
    SetNx,
    /// One of `benches/peers`.
    Peer(&'static str),
}

impl System {
    pub fn title(self) -> &'static str {
        match self {
            Self::Unary => "Lockside, unary",
            Self::TwoServers => "Lockside, unary, two servers",
            Self::Pipeline => "Lockside, Pipeline",
            Self::RustClient => "Lockside, Rust client",
            Self::Etcd => "etcd",
            Self::Empty => "two empty calls",
            Self::SetNx => "SET NX",
            Self::Peer(name) => name,
        }
    }

    fn warm_up(self) -> Duration {
        // The JVM needs this long to compile its hot paths.
        if self.title().starts_with("redisson") { Duration::from_secs(10) } else { WARM_UP }
    }
}

impl Work {
    pub const fn own(callers: usize) -> Self {
        Self { callers, one_lock: false }
    }

    pub const fn one(callers: usize) -> Self {
        Self { callers, one_lock: true }
    }

    pub fn title(self) -> String {
        match self {
            Self { callers: 1, .. } => "1 caller".into(),
            Self { callers, one_lock: true } => format!("{callers} callers, one lock"),
            Self { callers, one_lock: false } => format!("{callers} callers, own locks"),
        }
    }
}

const PLAN: [(Work, &[System]); 5] = {
    use System::*;
    [
        (Work::own(1), &[Unary, Pipeline, Etcd, Peer("redisson"), Peer("redsync"), Empty, SetNx]),
        (Work::own(64), &[Unary, Pipeline, Etcd, Peer("redisson"), Peer("redsync"), Empty, SetNx]),
        (
            Work::own(1024),
            &[Pipeline, RustClient, Peer("redisson"), Peer("redsync"), Peer("redsync-pipelined"), SetNx],
        ),
        (
            Work::one(64),
            &[
                Unary,
                TwoServers,
                Pipeline,
                Etcd,
                Peer("redisson-fair"),
                Peer("redisson"),
                Peer("redsync"),
                SetNx,
            ],
        ),
        (Work::one(10_000), &[Unary]),
    ]
};

pub struct Row {
    pub work: Work,
    pub system: System,
    pub samples: Vec<Sample>,
}

impl Row {
    /// The lowest, the median and the highest of the rounds.
    pub fn spread(&self, figure: fn(&Sample) -> f64) -> [f64; 3] {
        let mut figures: Vec<_> = self.samples.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        [0, figures.len() / 2, figures.len() - 1].map(|rank| figures[rank])
    }
}

/// A server with nothing but default settings.
pub async fn serve(redis: &Redis) -> Server {
    let server = Server::launch(&["serve", "--redis", &redis.url()]);
    server.ready().await;
    server
}

async fn run_peer(name: &str, work: Work, redis: &Redis, warm_up: Duration) -> Sample {
    let mut command = tokio::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/run"));
    command.args([
        name,
        &redis.port.to_string(),
        &work.callers.to_string(),
        if work.one_lock { "one" } else { "own" },
    ]);
    command.args([warm_up, LENGTH].map(|span| span.as_secs().to_string()));
    let output = command.stdout(Stdio::piped()).spawn().unwrap().wait_with_output().await.unwrap();
    assert!(output.status.success(), "{name} failed");
    serde_json::from_slice(&output.stdout).unwrap()
}

async fn run_once(system: System, work: Work, redis: &Redis, servers: &[Server; 2]) -> Sample {
    match system {
        System::Unary => measure(work, redis, async |_| Unary(servers[0].stub())).await,
        System::TwoServers => measure(work, redis, async |caller| Unary(servers[caller % 2].stub())).await,
        System::Pipeline => {
            let piped = Piped::open(&servers[0]).await;
            measure(work, redis, async |_| piped.clone()).await
        }
        System::RustClient => measure(work, redis, async |_| servers[0].client.clone()).await,
        System::Empty => measure(work, redis, async |_| Empty(servers[0].stub())).await,
        System::Etcd => {
            // A new one each time, as it slows down with the history that it keeps.
            let etcd = Etcd::start();
            measure(work, redis, async |_| etcd.session().await).await
        }
        System::SetNx => {
            let recipe = SetNx::connect(redis).await;
            measure(work, redis, async |_| recipe.clone()).await
        }
        System::Peer(name) => run_peer(name, work, redis, system.warm_up()).await,
    }
}

pub async fn run(rounds: usize, is_wanted: impl Fn(&str) -> bool) -> Vec<Row> {
    let rows = PLAN.into_iter().flat_map(|(work, systems)| {
        systems.iter().map(move |&system| Row { work, system, samples: Vec::new() })
    });
    let title = |row: &Row| format!("{}: {}", row.work.title(), row.system.title());
    let mut rows: Vec<_> = rows.filter(|row| is_wanted(&title(row))).collect();
    if rows.is_empty() {
        return rows;
    }
    let redis = &Redis::start(&[]).await;
    let servers = <[_; 2]>::from(tokio::join!(serve(redis), serve(redis)));
    for round in 1..=rounds {
        for row in &mut rows {
            let run = async || run_once(row.system, row.work, redis, &servers).await;
            let sample = calmest(row.system.warm_up(), run).await;
            let (rate, stolen) = (sample.cycles_per_second, 100.0 * sample.stolen);
            eprintln!("round {round}, {}: {rate:.0} cycles a second, {stolen:.0}% stolen", title(row));
            row.samples.push(sample);
        }
    }
    rows
}
