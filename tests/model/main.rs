//! Checks the real Lua against the model in `rules.rs`, with seeded sequences of every operation.

mod real;
mod rules;
#[path = "../support/mod.rs"]
mod support;

use std::{collections::BTreeSet, time::Duration};

use lockside::{
    model::{Key, Mode},
    store::wire::{self, Header, NoteKind, RELEASED, REVOKED, Record, Status},
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use redis::Commands;

use crate::{
    real::Real,
    rules::{Answer, Ask, Batch, Call, Lease, PAUSE_US, Shard},
};

const SEEDS: u64 = 24;
const STEPS: usize = 600;
const MS: u64 = 1000;

/// A lease as some server remembers it.
struct Memory {
    lock: usize,
    lease: Lease,
    record: Record,
}

struct Trial<'a> {
    real: &'a mut Real,
    model: Shard,
    random: StdRng,
    now: u64,
    sequence: u64,
    /// The model counts epochs and histories from 1.
    epochs: u32,
    real_epoch: u64,
    snapshot: Option<(Vec<u8>, Shard)>,
    asks: Vec<(usize, Ask)>,
    memories: Vec<Memory>,
    steps: Vec<String>,
    seen: &'a mut BTreeSet<String>,
}

fn is_same(record: &Record, lease: &Lease) -> bool {
    let marks = u8::from(lease.revoked) * REVOKED + u8::from(lease.released) * RELEASED;
    (record.lease(), record.token(), record.holder(0).mode, record.marks())
        == (lease.id, lease.token, lease.mode, marks)
        && (record.expires_us(), record.hold_until_us()) == (lease.expires, lease.hold_until)
        && record.ttl() == Duration::from_micros(lease.ttl)
}

fn agrees(real: &wire::Answer, model: &Answer) -> bool {
    use wire::Answer as Real;
    match (real, model) {
        (Real::Record(record), Answer::Lease(lease)) => is_same(record, lease),
        (Real::State { records, waiter_count, .. }, Answer::State(leases, waiting)) => {
            records.len() == leases.len()
                && records.iter().zip(leases).all(|(record, lease)| is_same(record, lease))
                && *waiter_count as usize == *waiting
        }
        (Real::Yes, Answer::Flag(true))
        | (Real::No, Answer::Flag(false))
        | (Real::Held(_), Answer::Held)
        | (Real::Queued { .. }, Answer::Queued)
        | (Real::Lost, Answer::Lost)
        | (Real::Recovering, Answer::Recovering)
        | (Real::OtherMode, Answer::OtherMode)
        | (Real::NotReentrant, Answer::NotReentrant)
        | (Real::AfterPoll, Answer::AfterPoll)
        | (Real::Swept { .. }, Answer::Swept) => true,
        _ => false,
    }
}

fn first_word(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

impl Trial<'_> {
    fn send(
        &mut self,
        server: usize,
        adjust: impl Fn(&mut Header),
        ops: &[(usize, wire::Op)],
    ) -> wire::Reply {
        self.sequence += 1;
        let term = self.epochs.to_string();
        let mut header = Header {
            server: server as u64 + 1,
            sequence: self.sequence,
            epoch: self.real_epoch,
            deadline_us: self.now,
            vouched_at_us: self.now,
            pause: Duration::from_micros(PAUSE_US),
            term: &term,
            ..Header::default()
        };
        adjust(&mut header);
        self.model.tick(self.now);
        self.real.run(self.now, &header, ops)
    }

    fn check(&self, holds: bool, what: impl Fn() -> String) {
        assert!(
            holds,
            "{}\nafter:\n{}",
            what(),
            self.steps[self.steps.len().saturating_sub(25)..].join("\n")
        );
    }

    /// Runs the calls in one batch on both sides.
    fn batch(
        &mut self,
        server: usize,
        vouch_age: u64,
        present: bool,
        calls: &[(usize, Call, Option<Record>)],
    ) {
        let (now, vouched_at) = (self.now, self.now - vouch_age);
        let ops: Vec<_> =
            calls.iter().map(|(lock, call, record)| (*lock, real::op(call, record.as_ref(), now))).collect();
        let reply =
            self.send(server, |header| (header.vouched_at_us, header.present) = (vouched_at, present), &ops);
        if present {
            self.model.check_in(server);
        }
        let mut batch = Batch::new(&mut self.model, server, now, vouched_at);
        let expected: Vec<_> = calls.iter().map(|(lock, call, _)| batch.run(*lock, call)).collect();
        let Batch { granted, woken, .. } = batch;

        self.check(reply.answers.len() == calls.len(), || format!("not all ran: {reply:?}"));
        for (((lock, call, _), real), model) in calls.iter().zip(reply.answers).zip(expected) {
            self.steps.push(format!("{now} server {server} lock {lock} {call:?} -> {model:?}"));
            self.check(agrees(&real, &model), || format!("the script answered {real:?}"));
            self.seen.insert(format!("{} {}", first_word(call), first_word(&model)));
            match (real, model) {
                (wire::Answer::Record(record), Answer::Lease(lease)) => self.remember(*lock, lease, record),
                (wire::Answer::State { records, .. }, Answer::State(leases, _))
                    if self.random.random_ratio(1, 4) =>
                {
                    // As a server does that has revoked or released one of them.
                    let marked = records.into_iter().zip(leases).filter(|(record, _)| record.marks() != 0);
                    marked.for_each(|(record, lease)| self.remember(*lock, lease, record));
                }
                _ => {}
            }
        }
        let (mut granted, mut woken) = (granted.into_iter(), BTreeSet::from_iter(woken));
        for note in reply.notes {
            match note.kind {
                NoteKind::Granted { attempt, record } => {
                    let model = granted
                        .next()
                        .filter(|(expected, lease)| *expected == attempt && is_same(&record, lease));
                    self.check(model.is_some(), || {
                        format!("the script also granted {record:?} to {attempt}")
                    });
                    self.remember(note.name.as_str().parse().unwrap(), model.unwrap().1, record);
                }
                NoteKind::Wake { attempt, after: Duration::ZERO } => drop(woken.remove(&attempt)),
                _ => {}
            }
        }
        self.check(granted.len() == 0 && woken.is_empty(), || {
            format!("not granted: {granted:?}; not woken: {woken:?}")
        });
    }

    fn remember(&mut self, lock: usize, lease: Lease, mut record: Record) {
        record.set_epoch(self.real_epoch);
        self.memories.push(Memory { lock, lease: Lease { epoch: self.epochs, ..lease }, record });
    }

    /// Mostly a recent one.
    fn recent(&mut self, count: usize) -> Option<usize> {
        let reach = *[2, 5, 12].choose(&mut self.random).unwrap();
        count.checked_sub(1 + self.random.random_range(0..reach))
    }

    fn mode(&mut self) -> Mode {
        use Mode::*;
        *[Exclusive, Exclusive, Exclusive, Shared, Shared, Semaphore(2), Semaphore(3)]
            .choose(&mut self.random)
            .unwrap()
    }

    fn new_ask(&mut self) -> Ask {
        let ttl = *[100, 300, 1000, 5000].choose(&mut self.random).unwrap() * MS;
        let (term, min_hold) =
            *[(ttl, 0), (ttl, 0), (ttl, 0), (ttl, 600 * MS), (50 * MS, 0)].choose(&mut self.random).unwrap();
        let (key, attempt) = (Key(self.random.random()), 4 * (self.asks.len() as u64 + 1));
        Ask {
            key,
            attempt,
            waits: self.random.random_ratio(2, 3),
            parent: None,
            mode: self.mode(),
            ttl,
            term,
            min_hold,
        }
    }

    fn call(&mut self) -> Option<(usize, Call, Option<Record>)> {
        let kind = self.random.random_range(0..100);
        if kind < 22 {
            let (lock, ask) = (self.random.random_range(0..2), self.new_ask());
            self.asks.push((lock, ask.clone()));
            return Some((lock, Call::Acquire(ask), None));
        }
        if kind < 50 {
            // The same attempt again, or a repeat by one of two others.
            let (lock, mut ask) = self.recent(self.asks.len()).map(|i| self.asks[i].clone())?;
            ask.attempt += [0, 0, 1, 2].choose(&mut self.random).unwrap();
            if kind < 24 && ask.parent.is_none() {
                ask.mode = self.mode();
            }
            let (key, attempt, private) = (ask.key, ask.attempt, kind == 49);
            ask.term = ask.ttl;
            return Some((
                lock,
                if kind < 40 { Call::Acquire(ask) } else { Call::Withdraw { key, attempt, private } },
                None,
            ));
        }
        let memory = self.recent(self.memories.len()).map(|i| &self.memories[i])?;
        let (lock, lease, record) = (memory.lock, memory.lease.clone(), memory.record.clone());
        let call = match kind {
            50..55 => {
                let ask = Ask { parent: Some(lease.id), mode: Mode::Exclusive, ..self.new_ask() };
                self.asks.push((lock, ask.clone()));
                Call::Acquire(ask)
            }
            55..73 => Call::Release(lease.id),
            73..83 => Call::Extend(
                lease.id,
                *[None, Some(100 * MS), Some(2000 * MS)].choose(&mut self.random).unwrap(),
            ),
            83..87 => Call::Revoke { token: lease.token, force: kind == 83 },
            87..90 => Call::Inspect { waiters: true },
            _ => Call::Reconcile(lease),
        };
        Some((lock, call, Some(record)))
    }

    fn lose_data(&mut self) {
        let snapshot = self.snapshot.clone().filter(|_| self.random.random_ratio(2, 3));
        self.steps.push(format!("{} data is lost; from a snapshot: {}", self.now, snapshot.is_some()));
        self.real.go_back_to(snapshot.as_ref().map(|(dump, _)| dump.as_slice()));
        let last_token = self.model.last_token;
        self.model = snapshot.map(|(_, shard)| shard).unwrap_or_default();
        self.model.last_token = last_token;
        self.epochs += 1;
        self.model.start_epoch(self.epochs, self.now);
        let acquire = real::op(&Call::Acquire(self.new_ask()), None, self.now);
        let reply = self.send(0, |header| header.token_floor = last_token, &[(0, acquire)]);
        self.check(reply.status == Status::OtherEpoch && reply.epoch > self.real_epoch, || {
            format!("no new epoch: {reply:?}")
        });
        self.real_epoch = reply.epoch;
    }

    /// A batch that is past its deadline, or that a later one has overtaken, must do nothing.
    fn late_batch(&mut self, server: usize) {
        self.batch(server, 0, true, &[]);
        let (acquire, overtaken) =
            (real::op(&Call::Acquire(self.new_ask()), None, self.now), self.random.random());
        let delay =
            |header: &mut Header| if overtaken { header.sequence -= 2 } else { header.deadline_us -= 1 };
        let reply = self.send(server, delay, &[(0, acquire)]);
        self.check(reply.status == Status::Late, || format!("a late batch ran: {reply:?}"));
    }

    fn sweep(&mut self) {
        self.now += 1000 * MS;
        self.batch(0, 0, false, &[(0, Call::Sweep, None)]);
    }

    fn step(&mut self) {
        self.now += [0, 0, 0, 1, 10 * MS, 50 * MS, 100 * MS, 400 * MS].choose(&mut self.random).unwrap();
        // Server 2 calls so rarely that its waiters often die.
        let server = if self.random.random_ratio(1, 20) { 2 } else { self.random.random_range(0..2) };
        match self.random.random_range(0..200) {
            0..2 => self.lose_data(),
            2..10 => self.snapshot = Some((self.real.snapshot(), self.model.clone())),
            10..14 => self.sweep(),
            14..17 => self.late_batch(server),
            17 => self.now += 5000 * MS,
            _ => {
                let calls: Vec<_> = (0..self.random.random_range(1..5)).filter_map(|_| self.call()).collect();
                let vouch_age = *[0, 0, 0, 300 * MS].choose(&mut self.random).unwrap();
                self.batch(server, vouch_age, true, &calls);
                if self.random.random_ratio(1, 10) {
                    self.batch(server, vouch_age, true, &calls);
                }
                if self.random.random() {
                    self.batch(
                        0,
                        0,
                        false,
                        &[0, 1].map(|lock| (lock, Call::Inspect { waiters: false }, None)),
                    );
                }
            }
        }
    }
}

#[tokio::test]
async fn the_script_follows_the_model() {
    let redis = support::Redis::start(&[]).await;
    let (mut real, mut seen) = (Real::new(&redis.url()), BTreeSet::new());
    for seed in 0..SEEDS {
        let mut trial = Trial {
            real: &mut real,
            model: Shard::default(),
            random: StdRng::seed_from_u64(seed),
            // Round, and of 16 digits: the kind of number that Lua mangles as text.
            now: 1_800_000_000_000_000,
            sequence: 0,
            epochs: 0,
            real_epoch: 0,
            snapshot: None,
            asks: Vec::new(),
            memories: Vec::new(),
            steps: Vec::new(),
            seen: &mut seen,
        };
        println!("seed {seed}");
        trial.lose_data();
        (0..STEPS).for_each(|_| trial.step());
        (0..12).for_each(|_| trial.sweep());
        assert_eq!(real.redis.hkeys::<_, Vec<Vec<u8>>>(real::KEY).unwrap(), [b"meta"], "litter");
    }
    let outcomes = "Acquire Lease, Acquire Held, Acquire Queued, Acquire Lost, Acquire OtherMode, Acquire NotReentrant, \
        Acquire Recovering, Acquire AfterPoll, Extend Lease, Extend Lost, Extend Recovering, Reconcile Lease, \
        Reconcile Lost, Reconcile Flag, Revoke Flag, Withdraw Held, Withdraw Recovering";
    outcomes
        .split(", ")
        .for_each(|outcome| assert!(seen.contains(outcome), "no sequence reached: {outcome}"));
}
