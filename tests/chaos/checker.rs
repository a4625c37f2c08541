//! What the clients believed, and the rules that it must satisfy.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
    time::Instant,
};

use crate::support::{eventually, ms};

pub const OVERLAP: &str = "overlapping beliefs";
pub const OVERFULL: &str = "overfull semaphores";
pub const FALLING: &str = "falling tokens";
pub const LOST_UPDATE: &str = "lost updates";
pub const RULES: [&str; 4] = [OVERLAP, OVERFULL, FALLING, LOST_UPDATE];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Exclusive,
    Reentry,
    Shared,
    Semaphore(usize),
}

#[derive(Clone, Debug)]
pub struct Belief {
    pub lock: &'static str,
    pub mode: Mode,
    pub token: u64,
    pub asked: Instant,
    pub from: Instant,
    pub until: Instant,
}

pub struct Violation {
    pub rule: &'static str,
    lock: &'static str,
    at: Instant,
}

/// A counter in a store that refuses any token lower than the highest it has seen.
#[derive(Default)]
struct Counter {
    fence: u64,
    value: u64,
    writes: u64,
}

#[derive(Default)]
struct Record {
    beliefs: Vec<Belief>,
    events: Vec<(Instant, String)>,
    faults: usize,
    last_granted: HashMap<&'static str, Instant>,
    counters: HashMap<&'static str, Counter>,
    lost_updates: Vec<Violation>,
    stopped: bool,
}

#[derive(Default)]
pub struct History(Mutex<Record>);

impl History {
    fn record(&self) -> std::sync::MutexGuard<'_, Record> {
        self.0.lock().unwrap()
    }

    pub fn believed(&self, belief: Belief) {
        let mut record = self.record();
        let last = record.last_granted.entry(belief.lock).or_insert(belief.from);
        *last = belief.from.max(*last);
        record.beliefs.push(belief);
    }

    pub fn note(&self, event: String, is_fault: bool) {
        let mut record = self.record();
        record.faults += usize::from(is_fault);
        record.events.push((Instant::now(), event));
    }

    /// Stamps the token and then reads.
    pub fn read_counter(&self, lock: &'static str, token: u64) -> Option<u64> {
        let mut record = self.record();
        let counter = record.counters.entry(lock).or_default();
        counter.fence = counter.fence.max(token);
        (counter.fence == token).then_some(counter.value)
    }

    pub fn write_counter(&self, lock: &'static str, token: u64, value: u64) {
        let mut record = self.record();
        let counter = record.counters.entry(lock).or_default();
        if token >= counter.fence {
            (counter.value, counter.writes) = (value, counter.writes + 1);
            if std::mem::replace(&mut counter.writes, value) != value {
                record.lost_updates.push(Violation { rule: LOST_UPDATE, lock, at: Instant::now() });
            }
        }
    }

    pub fn faults(&self) -> usize {
        self.record().faults
    }

    pub fn grants(&self) -> usize {
        self.record().beliefs.len()
    }

    pub fn stop(&self) {
        self.record().stopped = true;
    }

    pub fn is_stopped(&self) -> bool {
        self.record().stopped
    }

    /// Waits until most locks have been granted anew.
    pub async fn progress(&self) {
        self.granted_anew(|fresh, all| 2 * fresh > all).await;
        tokio::time::sleep(ms(200)).await;
    }

    pub async fn progress_everywhere(&self) {
        self.granted_anew(|fresh, all| fresh == all).await;
    }

    async fn granted_anew(&self, is_enough: impl Fn(usize, usize) -> bool) {
        let since = Instant::now();
        let check = async || {
            let record = self.record();
            is_enough(
                record.last_granted.values().filter(|at| **at > since).count(),
                record.last_granted.len(),
            )
        };
        let last_events: Vec<_> =
            self.record().events.iter().rev().take(4).map(|(_, event)| event.clone()).collect();
        eventually(&format!("locks are granted again after {last_events:?}"), check).await;
    }

    pub fn check(&self) -> Vec<Violation> {
        let mut record = self.record();
        let mut violations = std::mem::take(&mut record.lost_updates);
        record.beliefs.sort_by_key(|belief| (belief.lock, belief.from));
        for beliefs in record.beliefs.chunk_by(|a, b| a.lock == b.lock) {
            check_lock(beliefs, &mut violations);
        }
        violations
    }

    /// The violation, with the beliefs and faults just before it.
    pub fn explain(&self, violation: &Violation) -> String {
        let record = self.record();
        let time = |at: Instant| (at - violation.at).as_secs_f64() - (violation.at - at).as_secs_f64();
        let beliefs = record
            .beliefs
            .iter()
            .rev()
            .filter(|belief| belief.lock == violation.lock && belief.from <= violation.at);
        let beliefs = beliefs.take(4).map(|belief| {
            (
                belief.from,
                format!("{:?} token {} until {:+.6}", belief.mode, belief.token, time(belief.until)),
            )
        });
        let events = record.events.iter().rev().filter(|(at, _)| *at <= violation.at).take(5).cloned();
        let lines: BTreeMap<_, _> = beliefs.chain(events).collect();
        let lines = lines.iter().map(|(at, line)| format!("\n  {:+11.6} s  {line}", time(*at)));
        format!("{} on {}:{}", violation.rule, violation.lock, lines.collect::<String>())
    }
}

/// `beliefs` are in the order in which they began.
fn check_lock(beliefs: &[Belief], violations: &mut Vec<Violation>) {
    let mut current: Vec<&Belief> = Vec::new();
    // For each belief, the highest token up to it; and the highest exclusive one so far.
    let (mut highest, mut highest_exclusive) = (Vec::<u64>::new(), 0);
    for belief in beliefs {
        let mut report = |rule| violations.push(Violation { rule, lock: belief.lock, at: belief.from });
        current.retain(|other| other.until > belief.from);
        let is_exclusive = |belief: &Belief| matches!(belief.mode, Mode::Exclusive | Mode::Reentry);
        let agrees = |other: &&Belief| match (belief.mode, other.mode) {
            (Mode::Reentry, _) => is_exclusive(other) && other.token == belief.token,
            (Mode::Shared, Mode::Shared) | (Mode::Semaphore(_), Mode::Semaphore(_)) => true,
            _ => false,
        };
        if belief.until > belief.from {
            if !current.iter().all(agrees) {
                report(OVERLAP);
            } else if matches!(belief.mode, Mode::Semaphore(limit) if current.len() >= limit) {
                report(OVERFULL);
            }
            // Grants that may overlap can reach their clients in either order.
            let certainly_earlier = match belief.mode {
                Mode::Exclusive | Mode::Reentry => highest.len(),
                _ => beliefs[..highest.len()].partition_point(|other| other.from < belief.asked),
            };
            let floor = highest[..certainly_earlier].last().map_or(0, |token| *token).max(highest_exclusive);
            if belief.token < floor || (belief.token == floor && belief.mode != Mode::Reentry) {
                report(FALLING);
            }
            current.push(belief);
        }
        highest.push(highest.last().map_or(0, |token| *token).max(belief.token));
        if is_exclusive(belief) {
            highest_exclusive = highest_exclusive.max(belief.token);
        }
    }
}

#[test]
fn each_rule_can_fail() {
    let start = Instant::now();
    let rules_broken_by = |beliefs: &[(Mode, u64, u64, u64)]| {
        let history = History::default();
        for &(mode, token, from, until) in beliefs {
            let (from, until) = (start + ms(from), start + ms(until));
            history.believed(Belief { lock: "a", mode, token, asked: from, from, until });
        }
        history.check().iter().map(|violation| violation.rule).collect::<Vec<_>>()
    };
    let two = Mode::Semaphore(2);
    assert!(
        rules_broken_by(&[
            (Mode::Exclusive, 1, 0, 5),
            (Mode::Reentry, 1, 1, 6),
            (Mode::Shared, 2, 6, 9),
            (Mode::Shared, 3, 7, 9)
        ])
        .is_empty()
    );
    assert_eq!(rules_broken_by(&[(Mode::Shared, 1, 0, 5), (Mode::Exclusive, 2, 4, 9)]), [OVERLAP]);
    assert_eq!(rules_broken_by(&[(two, 1, 0, 9), (two, 2, 1, 9), (two, 3, 2, 9)]), [OVERFULL]);
    assert_eq!(rules_broken_by(&[(Mode::Exclusive, 2, 0, 1), (Mode::Exclusive, 2, 2, 3)]), [FALLING]);

    let history = History::default();
    let reads = [history.read_counter("a", 7), history.read_counter("a", 7)];
    reads.into_iter().for_each(|read| history.write_counter("a", 7, read.unwrap() + 1));
    assert_eq!(history.check().iter().map(|violation| violation.rule).collect::<Vec<_>>(), [LOST_UPDATE]);
}
