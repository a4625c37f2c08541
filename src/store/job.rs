//! An operation on its way to a shard, and what its caller gets back.

use std::{collections::HashMap, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{
    Follower, Moment,
    wire::{Answer, Op, Record},
};
use crate::{
    limits::{HOLDERS, WAITERS},
    model::{Error, Holder, HolderState, Lease, LeaseId, LockState, Name, Waiter},
};

pub(super) struct Job {
    pub name: Option<Name>,
    pub op: Op,
    pub caller: Option<oneshot::Sender<Result<Done, Failure>>>,
    pub follower: Option<Follower>,
    /// A withdrawal counts as an open acquire until it is done, which bounds their number.
    pub _admission: Option<OwnedSemaphorePermit>,
    /// Whether Redis may have run it.
    pub sent: bool,
}

/// What an operation achieved.
#[derive(Debug)]
pub enum Done {
    Lease(Lease),
    Flag(bool),
    Held(Option<Holder>),
    Queued { holder: Option<Holder>, next_end: Duration, keep_asking: bool },
    State(LockState),
    Names { epoch: u64, cursor: u64, names: Vec<Name> },
}

#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    /// Whether the operation may have changed something all the same.
    pub may_have_run: bool,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// The circumstances of one reply.
#[derive(Clone, Copy)]
pub(super) struct Occasion {
    pub sent: Moment,
    pub epoch: u64,
    pub pause_left: Duration,
}

impl Occasion {
    pub fn lease(&self, name: &Name, record: &Record) -> Lease {
        let left = Duration::from_micros(record.expires_us().saturating_sub(self.sent.redis_us));
        Lease {
            id: LeaseId { name: name.clone(), lease: record.lease() },
            token: record.token(),
            ttl: record.ttl(),
            // A thousandth short, for clocks that run at different rates.
            deadline: self.sent.at + (left - left / 1000),
        }
    }

    fn state(&self, name: Name, records: &[Record], waiter_count: u32, waiters: Vec<Waiter>) -> LockState {
        let now_us = self.sent.redis_us;
        let mut holders: Vec<Holder> = records.iter().map(|record| record.holder(now_us)).collect();
        holders.sort_by_key(|holder| (holder.token, holder.acquired_us));
        holders.dedup_by(|reentry, first| {
            let same = reentry.token == first.token;
            if same {
                first.ends_us = first.ends_us.max(reentry.ends_us);
                first.state = first.state.min(reentry.state);
            }
            same
        });
        let change_us = |record: &Record| match record.state(now_us) {
            HolderState::Lingering => record.ends_us(),
            _ => record.expires_us(),
        };
        let next_us = records.iter().map(change_us).min();
        let next_change = next_us.map(|us| Duration::from_micros(us.saturating_sub(now_us)));
        LockState { name, holders, waiter_count, waiters, next_change }
    }

    pub fn interpret(&self, name: Option<&Name>, answer: Answer) -> Result<Done, Error> {
        let holder = |record: Option<Record>| record.map(|record| record.holder(self.sent.redis_us));
        match (answer, name) {
            (Answer::Yes, _) => Ok(Done::Flag(true)),
            (Answer::No, _) => Ok(Done::Flag(false)),
            (Answer::Held(record), _) => Ok(Done::Held(holder(record))),
            (Answer::Queued { holder: record, next_end, keep_asking }, _) => {
                Ok(Done::Queued { holder: holder(record), next_end, keep_asking })
            }
            (Answer::State { records, waiter_count, waiters }, Some(name)) => {
                Ok(Done::State(self.state(name.clone(), &records, waiter_count, waiters)))
            }
            (Answer::Names { cursor, names }, _) => Ok(Done::Names { epoch: self.epoch, cursor, names }),
            (Answer::Recovering, _) => Err(Error::Recovering(self.pause_left)),
            (Answer::Lost, _) => Err(Error::LeaseLost),
            (Answer::Full, _) => Err(Error::Overloaded("Redis has reached its maxmemory limit".into())),
            (Answer::OtherMode, _) => Err(Error::bad_field(
                "retry_secret",
                "is in use with another mode: use a new one for each acquisition",
            )),
            (Answer::NotReentrant, _) => {
                Err(Error::bad_field("parent_lease_id", "must be an exclusive lease"))
            }
            (Answer::TooManyHolders, _) => Err(Error::over_limit("holders of one lock", HOLDERS)),
            (Answer::TooManyWaiters, _) => Err(Error::over_limit("waiters on one lock", WAITERS)),
            _ => Err(Error::RedisDown),
        }
    }
}

impl Job {
    pub fn new(name: Option<Name>, op: Op) -> Self {
        Self { name, op, caller: None, follower: None, _admission: None, sent: false }
    }

    /// What keeps or frees a lock goes ahead of what takes or shows one.
    pub fn is_urgent(&self) -> bool {
        !matches!(self.op, Op::Acquire(_) | Op::Inspect { .. } | Op::Scan { .. })
    }

    /// An acquire whose caller has left must not run: its withdrawal may have overtaken it.
    pub fn is_abandoned(&self) -> bool {
        !self.is_urgent() && self.caller.as_ref().is_none_or(oneshot::Sender::is_closed)
    }

    pub fn finish(&mut self, result: Result<Done, Error>) {
        if let Some(caller) = self.caller.take() {
            let _ = caller.send(result.map_err(|error| Failure { error, may_have_run: self.sent }));
        }
    }
}

/// Moves each lock's jobs up to its first, in their order, so that a crowded lock is read once.
pub(super) fn group_by_lock(jobs: &mut [Job]) {
    let mut ranks = HashMap::new();
    for job in jobs.iter() {
        let next = ranks.len();
        ranks.entry(job.name.clone()).or_insert(next);
    }
    jobs.sort_by_cached_key(|job| ranks.get(&job.name).copied());
}
