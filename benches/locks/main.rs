//! Measures Lockside beside its peers on loopback. `make bench` builds them and runs this, on Linux.
//!
//! `ROUNDS` sets the number of rounds. `ONLY` picks measurements by texts in their titles, with `|`
//! between them, such as `ONLY='Pipeline|idle'`.

mod etcd;
mod load;
mod lockers;
mod race;
mod report;
mod scale;
mod steal;
#[path = "../../tests/support/mod.rs"]
mod support;

/// For every system that is called from Rust.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    tokio::task::LocalSet::new().run_until(run()).await;
}

async fn run() {
    let setting = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let rounds = setting("ROUNDS").map_or(5, |rounds| rounds.parse().expect("ROUNDS is a number"));
    let only = setting("ONLY").unwrap_or_default();
    let is_wanted = |title: &str| only.split('|').any(|text| title.contains(text));

    let rows = race::run(rounds, is_wanted).await;
    let mut text =
        format!("{}\n{}\n| work | result |\n|---|---|\n", report::table(&rows), report::ratios(&rows));
    if is_wanted("other locks held") {
        text += &(scale::among_many(rounds).await + "\n");
    }
    for flush_halfway in [false, true].into_iter().filter(|_| is_wanted("leases renewed")) {
        text += &(scale::renewing(100_000, flush_halfway).await + "\n");
    }
    if is_wanted("an idle server") {
        text += &(scale::idle().await + "\n");
    }

    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(folder.join("bench.md"), &text).unwrap();
    std::fs::write(folder.join("bench.svg"), report::chart(&rows)).unwrap();
    println!("\n{text}\nThe tables and the chart are bench.md and bench.svg in {}", folder.display());
}
