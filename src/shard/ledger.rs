//! The leases of one shard that this server remembers. It writes them back when Redis loses them,
//! and tells the streams that renew them when they end.
//!
//! A lease stays until Redis says that it has ended, even if another server has renewed it since:
//! the other's reply may have been lost.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::mpsc, time::Instant};

use super::{
    clock::{at_most, micros},
    journal::{Journal, LeaseEntry},
};
use crate::{
    metrics::Metrics,
    model::{Details, Ending, LeaseId, LeaseKey, Name},
    script::{Op, RELEASED, REVOKED, Record, Restore, pack},
};

/// How long the note that says why a lease ended may trail the news that it has.
pub const REASON_PATIENCE: Duration = Duration::from_millis(250);
/// Routine checks only make up for lost notes, so a large ledger spaces them out.
const CHECK_SPACING_PER_LEASE: Duration = Duration::from_micros(500);
/// Those that fall within this of each other go together, and so share script calls.
const CHECK_TICK: Duration = Duration::from_millis(500);
/// An expiry that nobody here waits for is checked once a regular poll has covered it.
const UNHURRIED: Duration = Duration::from_secs(1);
/// Most long leases end sooner than this, and so never cost a copy.
const COPY_AFTER: Duration = Duration::from_secs(1);

/// One who is told, once, when a lease ends. That bounds its channel.
#[derive(Clone)]
pub struct Follower {
    pub endings: mpsc::UnboundedSender<(LeaseId, Ending)>,
    /// Whether it would rather wait a moment than mistake a release for a loss.
    pub wants_reason: bool,
}

/// When and where Redis showed a record.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub epoch: u64,
    pub shard_time: u64,
    pub received: Instant,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Role {
    /// Another server answers for it.
    Copy,
    /// This server has confirmed or adopted it, so its reach must cover it.
    Own,
}

struct Entry {
    name: Name,
    record: Record,
    epoch: u64,
    role: Role,
    /// On this server's clock, no earlier than the record's expiry.
    expires: Instant,
    check_at: Instant,
    /// Redis no longer has it; the entry only waits to hear why.
    is_gone: bool,
    was_logged: bool,
    followers: Vec<Follower>,
}

fn shifted(from: Instant, by: i64) -> Instant {
    let span = Duration::from_micros(by.unsigned_abs());
    if by >= 0 { from + at_most(span) } else { from.checked_sub(span).unwrap_or(from) }
}

impl Entry {
    fn ends(&self) -> Instant {
        shifted(self.expires, self.record.ends() as i64 - self.record.expires as i64)
    }

    /// How long it may keep a client believing.
    fn reach(&self) -> Duration {
        if self.role == Role::Own && self.record.marks & RELEASED == 0 {
            self.record.span
        } else {
            Duration::ZERO
        }
    }

    fn follow(&mut self, new: Follower) {
        self.followers.retain(|known| !known.endings.is_closed());
        if !self.followers.iter().any(|known| known.endings.same_channel(&new.endings)) {
            self.followers.reserve_exact(1);
            self.followers.push(new);
        }
    }

    fn tell(&mut self, ending: Ending, whom: impl Fn(&Follower) -> bool) {
        for follower in self.followers.extract_if(.., |follower| whom(follower)) {
            let _ = follower
                .endings
                .send((LeaseId { name: self.name.clone(), lease: self.record.lease() }, ending));
        }
    }

    fn ending(&self) -> Ending {
        if self.record.marks & (RELEASED | REVOKED) == RELEASED { Ending::Released } else { Ending::Lost }
    }

    fn write(&self, journal: &mut Journal) {
        journal.lease(
            &self.name,
            &self.record,
            self.epoch,
            journal.since_start(self.expires),
            self.role == Role::Copy,
        );
    }
}

/// How many leases there are of each span above the grace.
struct Spans {
    grace: Duration,
    counts: BTreeMap<Duration, u32>,
}

impl Spans {
    fn change(&mut self, from: Duration, to: Duration) {
        if to > self.grace {
            *self.counts.entry(to).or_default() += 1;
        }
        if let btree_map::Entry::Occupied(mut count) = self.counts.entry(from) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

pub struct Ledger {
    /// Oldest first.
    entries: BTreeMap<LeaseKey, Box<Entry>>,
    checks: BTreeSet<(Instant, LeaseKey)>,
    spans: Spans,
    /// Leases from an earlier epoch; the last goes first.
    to_restore: Vec<LeaseKey>,
    pub journal: Journal,
    metrics: Arc<Metrics>,
}

impl Ledger {
    pub fn new(grace: Duration, journal: Journal, metrics: Arc<Metrics>) -> Self {
        let spans = Spans { grace, counts: BTreeMap::new() };
        Self {
            entries: BTreeMap::new(),
            checks: BTreeSet::new(),
            spans,
            to_restore: Vec::new(),
            journal,
            metrics,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn has(&self, lease: &LeaseKey) -> bool {
        self.entries.contains_key(lease)
    }

    pub fn longest_span(&self) -> Duration {
        self.spans.counts.keys().next_back().copied().unwrap_or_default()
    }

    pub fn oldest(&self) -> impl Iterator<Item = (&Name, &Record)> {
        self.entries
            .values()
            .filter(|entry| entry.role == Role::Own && !entry.is_gone)
            .map(|entry| (&entry.name, &entry.record))
    }

    pub fn write_all(&self, journal: &mut Journal, mut flush: impl FnMut(&mut Journal)) {
        for entry in self.entries.values().filter(|entry| entry.record.span > self.spans.grace) {
            entry.write(journal);
            flush(journal);
        }
    }

    pub fn inherit(
        &mut self,
        LeaseEntry { name, record, epoch, expires_in, is_copy }: LeaseEntry,
        now: Instant,
    ) {
        let (lease, role) = (record.lease(), if is_copy { Role::Copy } else { Role::Own });
        self.store(&name, record, epoch, role, shifted(now, expires_in));
        self.schedule(lease, now + CHECK_SPACING_PER_LEASE / 16 * self.entries.len() as u32);
    }

    /// Says whether the lease has just become one that another server should keep a copy of.
    fn store(
        &mut self,
        name: &Name,
        record: Record,
        epoch: u64,
        role: Role,
        expires: Instant,
    ) -> (&mut Entry, bool) {
        let (entry, reach_before) = match self.entries.entry(record.lease()) {
            btree_map::Entry::Occupied(known) => {
                let entry = known.into_mut();
                let (reach_before, was) =
                    (entry.reach(), (entry.record.marks, entry.record.span, entry.epoch, entry.role));
                let is_renewed = entry.record.expires != record.expires;
                entry.expires = entry.expires.max(expires);
                (entry.record, entry.epoch, entry.is_gone) = (record, epoch, false);
                entry.role = if role > entry.role { role } else { entry.role };
                if !is_renewed && was == (entry.record.marks, entry.record.span, entry.epoch, entry.role) {
                    return (entry, false);
                }
                (entry, reach_before)
            }
            btree_map::Entry::Vacant(new) => {
                self.metrics.leases.inc();
                let (name, check_at, followers) = (name.clone(), expires, Vec::new());
                let entry = Entry {
                    name,
                    record,
                    epoch,
                    role,
                    expires,
                    check_at,
                    is_gone: false,
                    was_logged: false,
                    followers,
                };
                (new.insert(Box::new(entry)), Duration::ZERO)
            }
        };
        let grace = self.spans.grace;
        if entry.record.span > grace {
            self.spans.change(reach_before, entry.reach());
            entry.write(&mut self.journal);
        }
        let has_become_long = reach_before <= grace && entry.reach() > grace;
        (entry, has_become_long)
    }

    fn routine_check(&self, now: Instant) -> Instant {
        let spacing = CHECK_SPACING_PER_LEASE.saturating_mul(self.entries.len() as u32);
        let latest = now + spacing.max(self.spans.grace) + UNHURRIED;
        shifted(latest, -(self.journal.since_start(latest) % micros(CHECK_TICK) as i64))
    }

    /// Notes a record that Redis has just shown.
    pub fn remember(
        &mut self,
        name: &Name,
        record: Record,
        seen: Sighting,
        role: Role,
        follower: Option<Follower>,
    ) {
        let (lease, now) = (record.lease(), seen.received);
        let routine = self.routine_check(now);
        let (is_running, held) =
            (record.expires > seen.shard_time, seen.shard_time.saturating_sub(record.acquired));
        let expires = shifted(now, record.expires as i64 - seen.shard_time as i64);
        let is_long_hold = is_running && self.metrics.activity.is_long_hold(Duration::from_micros(held));
        let long_holds = is_long_hold.then(|| self.metrics.clone());
        let (entry, has_become_long) = self.store(name, record, seen.epoch, role, expires);
        if let Some(follower) = follower {
            entry.follow(follower);
        }
        if !is_running || entry.record.marks != 0 {
            entry.tell(entry.ending(), |_| true);
        }
        let at_end = if entry.followers.is_empty() {
            entry.ends().max(now) + UNHURRIED
        } else {
            entry.expires.max(now) + Duration::from_millis(1)
        };
        let for_copy = match has_become_long {
            true => now + COPY_AFTER.saturating_sub(Duration::from_micros(held)),
            // A renewal must not put off the check that asks for the copy.
            false if (now..=now + COPY_AFTER).contains(&entry.check_at) && entry.record.keeper == 0 => {
                entry.check_at
            }
            false => at_end,
        };
        if let Some(metrics) = long_holds.filter(|_| entry.reach() > Duration::ZERO && !entry.was_logged) {
            let holder = Details(entry.record.details.clone());
            entry.was_logged = metrics.activity.still_held(name, &holder, Duration::from_micros(held), now);
        }
        self.schedule(lease, at_end.min(routine).min(for_copy));
    }

    /// False if the lease is not running here.
    pub fn follow(&mut self, lease: &LeaseKey, follower: Follower) -> bool {
        let entry =
            self.entries.get_mut(lease).filter(|entry| !entry.is_gone && entry.record.marks & RELEASED == 0);
        entry.map(|entry| entry.follow(follower)).is_some()
    }

    /// Notes a release or a revocation, if the lease is known here.
    pub fn mark(&mut self, lease: &LeaseKey, marks: u8, waives_min_hold: bool, now: Instant) {
        let Some(entry) = self.entries.get_mut(lease) else { return };
        let reach_before = entry.reach();
        entry.record.marks |= marks;
        if waives_min_hold {
            entry.record.hold_until = 0;
        }
        entry.tell(entry.ending(), |_| true);
        self.spans.change(reach_before, entry.reach());
        if entry.is_gone
            || entry.record.marks & RELEASED != 0 && (entry.record.ends() == 0 || entry.ends() <= now)
        {
            self.forget(lease);
        } else if entry.record.span > self.spans.grace {
            entry.write(&mut self.journal);
        }
    }

    /// Notes this server's own release of a lease.
    pub fn released(&mut self, lease: &LeaseKey, seen: Sighting) {
        if let Some(entry) = self.entries.get(lease).filter(|entry| entry.record.marks & RELEASED == 0) {
            let held = Duration::from_micros(seen.shard_time.saturating_sub(entry.record.acquired));
            let holder = (!entry.was_logged).then_some(&entry.record.details);
            self.metrics.activity.released(&entry.name, holder, held, seen.received);
        }
        self.mark(lease, RELEASED, false, seen.received);
    }

    /// Notes that a renewal was refused, which `told` has from its own call. The lease may still be
    /// in the way, so a check must say whether to forget it.
    pub fn refused(&mut self, lease: &LeaseKey, told: Option<&Follower>, now: Instant) {
        let Some(entry) = self.entries.get_mut(lease).filter(|entry| !entry.is_gone) else { return };
        if let Some(told) = told.filter(|told| !told.wants_reason) {
            entry.followers.retain(|known| !known.endings.same_channel(&told.endings));
        }
        self.schedule(*lease, now);
    }

    /// Notes that Redis no longer has the lease.
    pub fn gone(&mut self, lease: &LeaseKey, now: Instant) {
        let Some(entry) = self.entries.get_mut(lease).filter(|entry| !entry.is_gone) else { return };
        let has_expired = entry.expires <= now;
        if has_expired && entry.reach() > Duration::ZERO {
            self.metrics.expired_leases.inc();
        }
        entry.tell(Ending::Lost, |follower| has_expired || !follower.wants_reason);
        if entry.followers.is_empty() {
            return self.forget(lease);
        }
        entry.is_gone = true;
        self.schedule(*lease, now + REASON_PATIENCE);
    }

    fn forget(&mut self, lease: &LeaseKey) {
        let Some(mut entry) = self.entries.remove(lease) else { return };
        entry.tell(Ending::Lost, |_| true);
        self.checks.remove(&(entry.check_at, *lease));
        self.metrics.leases.dec();
        if entry.record.span > self.spans.grace {
            self.spans.change(entry.reach(), Duration::ZERO);
            self.journal.ended(*lease);
        }
    }

    pub fn schedule(&mut self, lease: LeaseKey, at: Instant) {
        if let Some(entry) = self.entries.get_mut(&lease) {
            self.checks.remove(&(entry.check_at, lease));
            entry.check_at = at;
            self.checks.insert((at, lease));
        }
    }

    pub fn next_check(&self) -> Option<Instant> {
        self.checks.first().map(|(at, _)| *at)
    }

    /// A lease that is due, and if another server should have a copy of it, the one that does.
    pub fn take_check(&mut self, now: Instant) -> Option<(Name, LeaseKey, Option<u64>)> {
        while self.next_check()? <= now {
            let (_, lease) = self.checks.pop_first()?;
            match self.entries.get(&lease).filter(|entry| !entry.is_gone) {
                Some(entry) => {
                    let keeper = (entry.reach() > self.spans.grace).then_some(entry.record.keeper);
                    return Some((entry.name.clone(), lease, keeper));
                }
                None => self.forget(&lease),
            }
        }
        None
    }

    /// Lines up every lease that is not from `epoch`: this server's own first, and by expiry.
    pub fn begin_restoring(&mut self, epoch: u64) -> usize {
        let stale = self.entries.iter().filter(|(_, entry)| entry.epoch != epoch && !entry.is_gone);
        let mut stale: Vec<_> =
            stale.map(|(lease, entry)| (entry.role == Role::Copy, entry.expires, *lease)).collect();
        stale.sort_unstable_by(|a, b| b.cmp(a));
        self.to_restore = stale.into_iter().map(|(.., lease)| lease).collect();
        self.to_restore.len()
    }

    pub fn restore_again(&mut self, lease: LeaseKey) {
        self.to_restore.push(lease);
    }

    pub fn is_restoring(&self) -> bool {
        !self.to_restore.is_empty()
    }

    pub fn take_restore(&mut self, epoch: u64, now: Instant) -> Option<(Name, Op)> {
        while let Some(lease) = self.to_restore.pop() {
            if let Some(restore) = self.restore(&lease, epoch, now) {
                return Some(restore);
            }
        }
        self.to_restore = Vec::new();
        None
    }

    /// The operation that writes the lease back, unless that has been done in this epoch.
    pub fn restore(&self, lease: &LeaseKey, epoch: u64, now: Instant) -> Option<(Name, Op)> {
        let entry = self.entries.get(lease).filter(|entry| !entry.is_gone && entry.epoch != epoch)?;
        let left = micros(entry.expires - now) as i64 - micros(now - entry.expires) as i64;
        let (as_of, is_copy) = (entry.record.expires as i64 - left, entry.role == Role::Copy);
        Some((entry.name.clone(), Op::Restore(Restore { as_of, is_copy, record: pack(&entry.record) })))
    }
}
