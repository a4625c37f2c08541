//! What waits for a shard's next batch.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    job::Job,
    wire::{Op, Record},
};
use crate::{
    limits::{OPEN_ACQUIRES, QUEUED_CALLS, QUEUED_RENEWALS},
    model::Error,
};

/// Notes past this many are dropped, as pub/sub might have dropped them.
const MAX_ENDINGS: usize = 65_536;

#[derive(Default)]
pub(super) struct Inbox {
    lanes: Mutex<Lanes>,
    pub arrived: Notify,
}

#[derive(Default)]
struct Lanes {
    urgent: VecDeque<Job>,
    ordinary: VecDeque<Job>,
    /// Leases that other servers have ended.
    endings: Vec<Record>,
    is_stalled: bool,
}

impl Lanes {
    fn of(&mut self, job: &Job) -> &mut VecDeque<Job> {
        if job.is_urgent() { &mut self.urgent } else { &mut self.ordinary }
    }
}

impl Inbox {
    /// A job that is `admitted` carries on an acquire that counts against another limit already.
    pub fn push(&self, mut job: Job, admitted: bool) {
        let mut lanes = self.lanes.lock();
        if lanes.is_stalled && !matches!(job.op, Op::Withdraw { .. }) {
            return job.finish(Err(Error::RedisDown));
        }
        let lane = lanes.of(&job);
        let limit = if job.is_urgent() { QUEUED_RENEWALS } else { QUEUED_CALLS };
        // Only a storm of cancels takes a lane this far.
        if lane.len() >= limit + OPEN_ACQUIRES && !job.is_urgent() {
            lane.retain(|job| !job.is_abandoned());
        }
        if lane.len() >= limit && !admitted {
            return job.finish(Err(Error::over_limit("calls waiting for Redis", limit)));
        }
        lane.push_back(job);
        drop(lanes);
        self.arrived.notify_one();
    }

    /// While Redis is silent only the probe waits for it. A caller who did too would hold up the
    /// renewals of other shards that share its Heartbeat request.
    pub fn set_stalled(&self, is_stalled: bool) {
        self.lanes.lock().is_stalled = is_stalled;
    }

    /// Puts jobs that are not done back in front, in their order.
    pub fn put_back(&self, jobs: impl DoubleEndedIterator<Item = Job>) {
        let mut lanes = self.lanes.lock();
        jobs.rev().for_each(|job| lanes.of(&job).push_front(job));
    }

    /// Tops `batch` up to `size` jobs.
    pub fn fill(&self, batch: &mut Vec<Job>, size: usize) {
        let Lanes { urgent, ordinary, .. } = &mut *self.lanes.lock();
        let jobs = std::iter::from_fn(|| urgent.pop_front().or_else(|| ordinary.pop_front()));
        batch.extend(jobs.filter(|job| !job.is_abandoned()).take(size.saturating_sub(batch.len())));
    }

    pub fn take_all(&self) -> Vec<Job> {
        let mut jobs = Vec::new();
        self.fill(&mut jobs, usize::MAX);
        jobs
    }

    /// Whether anything waits but withdrawals that an outage has held up.
    pub fn has_callers(&self) -> bool {
        let lanes = self.lanes.lock();
        let has_caller = |job: &Job| job.caller.is_some() && !matches!(job.op, Op::Withdraw { .. });
        !lanes.ordinary.is_empty() || lanes.urgent.iter().rev().any(has_caller)
    }

    pub fn note_ending(&self, record: Record) {
        let mut lanes = self.lanes.lock();
        if lanes.endings.len() < MAX_ENDINGS {
            lanes.endings.push(record);
            self.arrived.notify_one();
        }
    }

    pub fn take_endings(&self) -> Vec<Record> {
        std::mem::take(&mut self.lanes.lock().endings)
    }
}
