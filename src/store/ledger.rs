//! The leases of one shard that this server has confirmed. It writes them back when Redis loses
//! them, and tells the streams that renew them when they end.

use std::{
    collections::{BTreeSet, hash_map},
    sync::Arc,
    time::Duration,
};

use foldhash::HashMap;
use tokio::{sync::mpsc, time::Instant};

use super::{
    Moment,
    wire::{Op, RELEASED, REVOKED, Record},
};
use crate::{
    metrics::Metrics,
    model::{Ending, LeaseId, LeaseKey, Name},
};

/// How long the note that says why a lease ended may trail the news that it has.
pub const REASON_PATIENCE: Duration = Duration::from_millis(250);
/// Routine checks only make up for lost notes, so a large ledger spaces them out.
const CHECK_SPACING_PER_LEASE: Duration = Duration::from_micros(500);
/// An expiry that nobody here waits for is checked once a regular poll has covered it.
const UNHURRIED: Duration = Duration::from_secs(1);

/// A stream that is told, once, when a lease that it has renewed ends. That bounds its channel.
#[derive(Clone)]
pub struct Follower {
    pub endings: mpsc::UnboundedSender<(LeaseId, Ending)>,
    /// Whether it would rather wait a moment than mistake a release for a loss.
    pub wants_reason: bool,
}

struct Entry {
    name: Name,
    record: Record,
    /// On this server's clock: not before any deadline that it reported, not after Redis's.
    expires: Instant,
    check_at: Instant,
    /// Redis no longer has it; the entry only waits to hear why.
    gone: bool,
    followers: Vec<Follower>,
}

impl Entry {
    fn ends(&self) -> Instant {
        Moment { at: self.expires, redis_us: self.record.expires_us() }.local(self.record.ends_us())
    }

    fn tell(&mut self, ending: Ending, whom: impl Fn(&Follower) -> bool) {
        for follower in self.followers.extract_if(.., |follower| whom(follower)) {
            let id = LeaseId { name: self.name.clone(), lease: self.record.lease() };
            let _ = follower.endings.send((id, ending));
        }
    }
}

pub struct Ledger {
    entries: HashMap<LeaseKey, Box<Entry>>,
    checks: BTreeSet<(Instant, LeaseKey)>,
    /// Leases from an earlier epoch, which go to Redis before anything else.
    to_restore: Vec<LeaseKey>,
    grace: Duration,
    metrics: Arc<Metrics>,
}

impl Ledger {
    pub fn new(grace: Duration, metrics: Arc<Metrics>) -> Self {
        Self { entries: HashMap::default(), checks: BTreeSet::new(), to_restore: Vec::new(), grace, metrics }
    }

    /// Notes what Redis said of a lease at `moment`, in `epoch`.
    pub fn remember(
        &mut self,
        name: &Name,
        mut record: Record,
        moment: Moment,
        epoch: u64,
        follower: Option<Follower>,
    ) {
        record.set_epoch(epoch);
        let (lease, expires) = (record.lease(), moment.local(record.expires_us()));
        let is_running = record.expires_us() > moment.redis_us;
        let is_over = record.ends_us() <= moment.redis_us;
        let entry = match self.entries.entry(lease) {
            hash_map::Entry::Occupied(known) => {
                let entry = known.into_mut();
                // A slow reply makes a lease look shorter than an earlier one promised.
                (entry.expires, entry.record, entry.gone) = (entry.expires.max(expires), record, false);
                entry
            }
            hash_map::Entry::Vacant(_) if is_over => return,
            hash_map::Entry::Vacant(new) => {
                self.metrics.leases.inc();
                let (name, followers) = (name.clone(), Vec::new());
                new.insert(Box::new(Entry {
                    name,
                    record,
                    expires,
                    check_at: expires,
                    gone: false,
                    followers,
                }))
            }
        };
        entry.followers.retain(|known| !known.endings.is_closed());
        if let Some(new) = follower
            && !entry.followers.iter().any(|known| known.endings.same_channel(&new.endings))
        {
            entry.followers.reserve_exact(1);
            entry.followers.push(new);
        }
        if !is_running || entry.record.marks() != 0 {
            entry.tell(ending(entry.record.marks()), |_| true);
        }
        if is_over {
            return self.forget(&lease);
        }
        let at_end = match entry.followers.is_empty() {
            true => entry.ends() + UNHURRIED,
            false => entry.expires + Duration::from_millis(1),
        };
        let routine = CHECK_SPACING_PER_LEASE.saturating_mul(self.entries.len() as u32).max(self.grace);
        self.schedule(lease, at_end.min(moment.at + routine + UNHURRIED));
    }

    /// Notes a release or a revocation, if the lease is known here.
    pub fn mark(&mut self, lease: &LeaseKey, marks: u8, waives_min_hold: bool, now: Instant) {
        let Some(entry) = self.entries.get_mut(lease) else { return };
        entry.record.mark(marks);
        if waives_min_hold {
            entry.record.waive_min_hold();
        }
        entry.tell(ending(entry.record.marks()), |_| true);
        if entry.gone || entry.record.ends_us() == 0 || entry.ends() <= now {
            self.forget(lease);
        }
    }

    /// Notes this server's own release of a lease.
    pub fn released(&mut self, lease: &LeaseKey, moment: Moment) {
        if let Some(entry) = self.entries.get(lease).filter(|entry| entry.record.marks() & RELEASED == 0) {
            let held = Duration::from_micros(moment.redis_us.saturating_sub(entry.record.acquired_us()));
            self.metrics.hold_seconds.observe(held.as_secs_f64());
        }
        self.mark(lease, RELEASED, false, moment.at);
    }

    /// Notes that Redis has no running lease by this key. `told` has that from its own call.
    pub fn gone(&mut self, lease: &LeaseKey, told: Option<&Follower>, now: Instant) {
        let Some(entry) = self.entries.get_mut(lease).filter(|entry| !entry.gone) else { return };
        if let Some(told) = told.filter(|told| !told.wants_reason) {
            entry.followers.retain(|known| !known.endings.same_channel(&told.endings));
        }
        let expired = entry.expires <= now;
        if expired && entry.record.marks() & RELEASED == 0 {
            self.metrics.expired_leases.inc();
        }
        entry.tell(Ending::Lost, |follower| expired || !follower.wants_reason);
        if entry.followers.is_empty() {
            return self.forget(lease);
        }
        entry.gone = true;
        self.schedule(*lease, now + REASON_PATIENCE);
    }

    fn forget(&mut self, lease: &LeaseKey) {
        if let Some(mut entry) = self.entries.remove(lease) {
            entry.tell(Ending::Lost, |_| true);
            self.checks.remove(&(entry.check_at, *lease));
            self.metrics.leases.dec();
        }
        if self.entries.capacity() > 8 * self.entries.len().max(4096) {
            self.entries.shrink_to_fit();
        }
    }

    pub fn schedule(&mut self, lease: LeaseKey, at: Instant) {
        if let Some(entry) = self.entries.get_mut(&lease) {
            self.checks.remove(&(entry.check_at, lease));
            entry.check_at = at;
            self.checks.insert((at, lease));
        }
    }

    /// Lines up every lease that is not from `epoch`, those that expire first to go first.
    pub fn restore_into(&mut self, epoch: u64) -> usize {
        let stale = self.entries.iter().filter(|(_, entry)| entry.record.epoch() != epoch && !entry.gone);
        let mut stale: Vec<_> = stale.map(|(lease, entry)| (entry.expires, *lease)).collect();
        stale.sort_unstable_by(|a, b| b.cmp(a));
        self.to_restore = stale.into_iter().map(|(_, lease)| lease).collect();
        self.to_restore.len()
    }

    pub fn restore_again(&mut self, lease: LeaseKey) {
        self.to_restore.push(lease);
    }

    /// A lease can be in one batch twice, and only its first answer finds this true.
    pub fn awaits_restoring(&self, lease: &LeaseKey, epoch: u64) -> bool {
        self.entries.get(lease).is_some_and(|entry| !entry.gone && entry.record.epoch() != epoch)
    }

    pub fn is_restoring(&self) -> bool {
        !self.to_restore.is_empty()
    }

    pub fn next_check(&self) -> Option<Instant> {
        self.checks.first().map(|(at, _)| *at)
    }

    pub fn take_restore(&mut self, now: Instant) -> Option<(Name, Op)> {
        while let Some(lease) = self.to_restore.pop() {
            if let Some(op) = self.reconcile(&lease, now) {
                // A check in the same batch would restore it again, perhaps after its withdrawal.
                self.checks.remove(&(self.entries.get(&lease)?.check_at, lease));
                return Some(op);
            }
        }
        self.to_restore = Vec::new();
        None
    }

    pub fn take_check(&mut self, now: Instant) -> Option<(Name, Op)> {
        while self.next_check()? <= now {
            let (_, lease) = self.checks.pop_first()?;
            match self.reconcile(&lease, now) {
                None => self.forget(&lease),
                op => return op,
            }
        }
        None
    }

    fn reconcile(&self, lease: &LeaseKey, now: Instant) -> Option<(Name, Op)> {
        let entry = self.entries.get(lease).filter(|entry| !entry.gone)?;
        let as_of_us = Moment { at: entry.expires, redis_us: entry.record.expires_us() }.redis(now);
        Some((entry.name.clone(), Op::Reconcile { record: entry.record.clone(), as_of_us }))
    }
}

fn ending(marks: u8) -> Ending {
    if marks & (RELEASED | REVOKED) == RELEASED { Ending::Released } else { Ending::Lost }
}

#[test]
fn a_lease_that_is_being_restored_is_not_checked_too() {
    let (mut ledger, now) = (Ledger::new(Duration::from_secs(1), Arc::default()), Instant::now());
    let mut bytes = vec![0; 92];
    bytes[0] = 1;
    bytes[50..58].copy_from_slice(&600e6_f64.to_le_bytes());
    let (name, record) = (Name::new("x").unwrap(), Record::parse(bytes).unwrap());
    ledger.remember(&name, record, Moment { at: now, redis_us: 0 }, 1, None);
    let overdue = ledger.next_check().unwrap();
    ledger.restore_into(2);
    assert!(ledger.take_restore(overdue).is_some());
    assert!(ledger.take_check(overdue).is_none());
}
