//! The real server logic and the real Lua on virtual time, judged by what the clients saw.
//!
//! `make test` runs the scenes and a few seeds. `make sim` runs `long_run` and `every_broken_rule_is_caught`.

mod clients;
mod deployment;
mod faults;
mod history;
mod host;
mod invariants;
mod lua;
mod network;
mod sabotage;
mod scenes;
mod stand_in;
mod story;
#[path = "../support/mod.rs"]
mod support;
mod tasks;
mod voters;
mod world;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use parking_lot::Mutex;

use crate::{
    deployment::Topology,
    history::History,
    lua::Interpreter,
    support::setting,
    world::{Plan, SECOND, World},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FAULTS_PER_RUN: u64 = 400;

fn run(lua: &Interpreter, seed: u64, faults: u64) -> History {
    let world = World::new(Plan::new(seed));
    world.run(lua, story::tell(world.clone(), faults));
    let mut history = world.history.take();
    history.judge(&world.plan);
    history
}

#[test]
fn a_few_seeds_keep_every_promise() {
    let lua = Interpreter::new();
    for seed in 8..16 {
        let history = run(&lua, seed, if seed == 15 { 10 } else { 80 });
        assert!(history.violations.is_empty(), "{:?}\n{}", Plan::new(seed), history.explain());
    }
}

#[test]
fn a_seed_repeats_exactly() {
    for (seed, faults) in [(2, 40), (3, 40), (47, 4)] {
        let [first, second] = [(); 2].map(|()| {
            let history = run(&Interpreter::new(), seed, faults);
            format!("{:#?} {:#?}", history.events, history.beliefs)
        });
        let difference = first.lines().zip(second.lines()).find(|(first, second)| first != second);
        assert!(first.contains("token") && first == second, "seed {seed} gave two histories: {difference:?}");
    }
}

#[test]
fn a_panic_in_a_shard_stops_the_store() {
    let world = World::new(Plan::new(0));
    world.network().panics = true;
    world.start_server(0);
    world.run(&Interpreter::new(), async {
        world.sleep(SECOND).await;
        let fatal = (&mut world.hosts.take()[0].server.take().unwrap().store).await.unwrap();
        assert!(fatal.to_string().contains("a panic on purpose"), "{fatal}");
    });
}

/// Runs `work` on every core until it returns false.
fn on_all_cores(work: impl Fn() -> bool + Sync) {
    let threads =
        setting("THREADS", std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64));
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(|| while work() {})));
}

#[derive(Default)]
struct Totals {
    runs: u64,
    faults: u64,
    grants: u64,
    with_an_excuse: u64,
}

#[test]
#[ignore = "`make sim` runs it"]
fn long_run() {
    let (first, wanted) = (setting("SEED", rand::random::<u32>().into()), setting("FAULTS", 1_000_000));
    let (next, started, failed) = (AtomicU64::new(first), Instant::now(), Mutex::new(Vec::new()));
    let totals = Mutex::new(BTreeMap::<Topology, Totals>::new());
    on_all_cores(|| {
        let seed = next.fetch_add(1, Relaxed);
        if (seed - first) * FAULTS_PER_RUN >= wanted || failed.lock().len() >= 10 {
            return false;
        }
        let history = run(&Interpreter::new(), seed, FAULTS_PER_RUN);
        if !history.violations.is_empty() {
            println!("{:?}\n{}", Plan::new(seed), history.explain());
            failed.lock().push(seed);
        }
        let mut totals = totals.lock();
        let total = totals.entry(Plan::new(seed).topology).or_default();
        total.runs += 1;
        total.faults += history.faults;
        total.grants +=
            history.beliefs.iter().filter(|belief| belief.kind != history::Kind::MinHold).count() as u64;
        total.with_an_excuse += u64::from(history.has_excused);
        true
    });
    println!("\nSEED={first}, {:.0?}\n", started.elapsed());
    println!(
        "| Redis | runs | faults | grants | runs with an overlap that had no witness |\n|---|--:|--:|--:|--:|"
    );
    for (topology, Totals { runs, faults, grants, with_an_excuse }) in &*totals.lock() {
        println!("| {topology:?} | {runs} | {faults} | {grants} | {with_an_excuse} |");
    }
    assert_eq!(*failed.lock(), [0; 0], "`make sim SEED=N FAULTS=1` repeats one of these");
}
