//! The real server logic and the real Lua on virtual time, judged by what the clients saw.
//!
//! `make test` runs a few seeds. `make sim` runs `long_run` and `every_broken_rule_is_caught`.

mod clients;
mod deployment;
mod faults;
mod history;
mod host;
mod lua;
mod network;
mod sabotage;
mod stand_in;
mod story;
#[path = "../support/mod.rs"]
mod support;
mod tasks;
mod world;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use lockside::script::SCRIPT;
use parking_lot::Mutex;

use crate::{
    deployment::Topology,
    history::{History, Rule},
    lua::Interpreter,
    sabotage::SABOTAGES,
    support::setting,
    world::{Plan, SECOND, World},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FAULTS_PER_RUN: u64 = 400;

fn run_with(lua: &Interpreter, plan: Plan, faults: u64, prepare: impl FnOnce(&World)) -> History {
    let world = World::new(plan);
    prepare(&world);
    world.run(lua, story::tell(world.clone(), faults));
    let mut history = world.history.take();
    for error in world.network().output.script_errors.iter().take(1) {
        history.violate(Rule::NoScriptError, 0, SCRIPT.locate(error));
    }
    history.judge();
    history
}

fn run(lua: &Interpreter, seed: u64, faults: u64) -> History {
    run_with(lua, Plan::new(seed), faults, |_| {})
}

fn assert_clean(seed: u64, history: &History) {
    assert!(history.violations.is_empty(), "{:?}\n{}", Plan::new(seed), history.explain());
}

#[test]
fn a_few_seeds_keep_every_promise() {
    let lua = Interpreter::new(&SCRIPT);
    (8..16).for_each(|seed| assert_clean(seed, &run(&lua, seed, if seed == 15 { 10 } else { 80 })));
}

#[test]
fn a_seed_repeats_exactly() {
    for (seed, faults) in [(2, 40), (3, 40), (47, 4)] {
        let [first, second] = [(); 2].map(|()| {
            let history = run(&Interpreter::new(&SCRIPT), seed, faults);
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
    world.run(&Interpreter::new(&SCRIPT), async {
        world.sleep(SECOND).await;
        let fatal = (&mut world.hosts.take()[0].server.take().unwrap().store).await.unwrap();
        assert!(fatal.to_string().contains("a panic on purpose"), "{fatal}");
    });
}

/// The seed and the rule by which the first of `seeds` fails.
fn first_failure(
    lua: &Interpreter,
    seeds: impl Iterator<Item = u64>,
    prepare: fn(&World),
) -> Option<(u64, Rule)> {
    let mut cheap = seeds.filter(|seed| Plan::new(*seed).topology != Topology::Cluster);
    cheap.find_map(|seed| {
        Some((seed, run_with(lua, Plan::new(seed), FAULTS_PER_RUN, prepare).violations.first()?.rule))
    })
}

/// Runs `work` on every core until it returns false.
fn on_all_cores(work: impl Fn() -> bool + Sync) {
    let threads =
        setting("THREADS", std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64));
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(|| while work() {})));
}

#[test]
fn each_sabotage_still_applies() {
    SABOTAGES.iter().for_each(|sabotage| assert_ne!(sabotage.script().library, SCRIPT.library));
}

#[test]
#[ignore = "`make sim` runs it"]
fn every_broken_rule_is_caught() {
    let (next, missed, seeds) =
        (AtomicU64::new(setting("FROM_RULE", 0)), Mutex::new(Vec::new()), 0..setting("SEEDS", 3000));
    println!("\n| broken rule | first seed | violation |\n|---|--:|---|");
    on_all_cores(|| {
        let (rule, failure) = match next.fetch_add(1, Relaxed) as usize {
            0 => {
                let believe = |world: &World| world.network().believes_minorities = true;
                (
                    "a minority of Sentinels is not believed",
                    first_failure(&Interpreter::new(&SCRIPT), seeds.clone(), believe),
                )
            }
            number if number > SABOTAGES.len() => return false,
            number => (
                SABOTAGES[number - 1].0,
                first_failure(&Interpreter::new(&SABOTAGES[number - 1].script()), seeds.clone(), |_| {}),
            ),
        };
        println!(
            "| {rule} | {} |",
            failure.map_or("none | none".into(), |(seed, violated)| format!("{seed} | {violated:?}"))
        );
        missed.lock().extend(failure.is_none().then_some(rule));
        true
    });
    assert_eq!(*missed.lock(), [""; 0]);
}

#[test]
#[ignore = "`make sim` runs it"]
fn long_run() {
    let (first, wanted) = (setting("SEED", rand::random::<u32>().into()), setting("FAULTS", 1_000_000));
    let (next, started, failed) = (AtomicU64::new(first), Instant::now(), Mutex::new(Vec::new()));
    let totals = Mutex::new(BTreeMap::<Topology, [u64; 3]>::new());
    on_all_cores(|| {
        let seed = next.fetch_add(1, Relaxed);
        let is_wanted = (seed - first) * FAULTS_PER_RUN < wanted && failed.lock().len() < 10;
        if is_wanted {
            let history = run(&Interpreter::new(&SCRIPT), seed, FAULTS_PER_RUN);
            if !history.violations.is_empty() {
                println!("{:?}\n{}", Plan::new(seed), history.explain());
                failed.lock().push(seed);
            }
            let mut totals = totals.lock();
            let total = totals.entry(Plan::new(seed).topology).or_default();
            *total = [total[0] + 1, total[1] + history.faults, total[2] + history.beliefs.len() as u64];
        }
        is_wanted
    });
    println!(
        "\nSEED={first}, {:.0?}\n\n| Redis | runs | faults | grants |\n|---|--:|--:|--:|",
        started.elapsed()
    );
    totals.lock().iter().for_each(|(topology, [runs, faults, grants])| {
        println!("| {topology:?} | {runs} | {faults} | {grants} |")
    });
    assert_eq!(*failed.lock(), [0; 0], "`make sim SEED=N FAULTS=1` repeats one of these");
}
