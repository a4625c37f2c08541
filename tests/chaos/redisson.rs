//! The same outages for Redisson, which `benches/peers/build` must have built.

use std::time::{Duration, SystemTime};

use tokio::time::sleep;

use crate::{
    outages::{OUTAGES, Outage, strike},
    support::{Deployment, Kind, Process, eventually},
};

const BUILT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/redisson/target");

fn now_s() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

fn launch(deployment: &Deployment) -> Process {
    let ports: Vec<_> = match deployment.kind {
        Kind::Endpoint => vec![deployment.endpoint.port],
        Kind::Sentinel => deployment.sentinels.iter().map(|node| node.gate.port).collect(),
        Kind::Cluster => deployment.nodes.iter().map(|node| node.gate.port).collect(),
    };
    let mut arguments =
        vec!["-cp".into(), format!("{BUILT}/classes:{BUILT}/dependency/*"), "peers.Outage".into()];
    arguments.extend([format!("{:?}", deployment.kind), deployment.network.host().password()]);
    arguments.extend(ports.iter().map(u16::to_string));
    Process::spawn("java", arguments)
}

async fn measure(Outage(scenario, title, kind, node_timeout, length_s): Outage) -> String {
    let mut deployment = Deployment::with_timeout(kind, node_timeout).await;
    let client = launch(&deployment);
    eventually("Redisson grants", async || client.output().lines().count() > 40).await;
    let slot = deployment.nodes[0].redis.query("CLUSTER KEYSLOT job").await.unwrap_or(0);
    let (neighbour, struck) = (deployment.network.host(), now_s());
    // A lease of Redisson's lasts 30 s.
    let watch = sleep(Duration::from_secs(length_s + 30));
    tokio::join!(strike(scenario, &mut deployment, slot, neighbour), watch);

    let output = client.output();
    let times = |event: &str| -> Vec<f64> {
        let stamps = output.lines().filter_map(|line| line.strip_prefix(event)?.trim().parse::<f64>().ok());
        stamps.map(|ms| ms / 1e3 - struck).filter(|seconds| *seconds > 0.0).collect()
    };
    let grants = [vec![0.0], times("granted"), vec![now_s() - struck]].concat();
    let longest_gap = grants.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
    let held_lock =
        times("taken").first().map_or("kept".into(), |at| format!("granted again after {at:.1} s"));
    format!("| {title} | {longest_gap:.1} s | {held_lock} |")
}

#[tokio::test]
#[ignore = "takes four minutes; `make chaos` runs it"]
async fn for_comparison() {
    let mut rows = Vec::new();
    for some in OUTAGES.chunks(4) {
        rows.extend(futures_util::future::join_all(some.iter().copied().map(measure)).await);
    }
    println!("\n| fault | Redisson's longest time without a grant | its holder's lock |\n|---|--:|---|");
    println!("{}", rows.join("\n"));
    assert!(
        rows[0].contains("granted again"),
        "a flush must free Redisson's lock, or the rival is not trying"
    );
}
