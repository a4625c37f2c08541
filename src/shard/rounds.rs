//! What to send next. A round is one or more batches, which go out together on one connection.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::{Config, Job, Link, Phase, Shard, answers::ANNOUNCEMENT_PATIENCE, clock::micros};
use crate::{
    model::LeaseKey,
    script::{Batch, Check, Dismiss, Header, MARGIN, Op, Probe, Sender, Stage, VOUCH, pack},
};

const BATCH_SIZE: usize = 256;
/// A burst is split, so that Redis, the server and the clients each have a part to work on.
const BATCH_SIZE_AFTER_REST: usize = 32;
const MOST_BATCHES: usize = 16;
/// A round has one batch for each of these that the last one spent on the link. That fills a long
/// link. A short one stays at one batch, so that Redis and the server work at once.
const TIME_PER_BATCH: Duration = Duration::from_millis(2);
/// This much of a round's time for each operation is put down to work, and not to the link.
const TIME_PER_OPERATION: Duration = Duration::from_micros(20);
const SOONEST_PROBE: Duration = Duration::from_millis(2);
const LONGEST_BACKOFF: Duration = Duration::from_millis(250);

/// A primary as a poll named it.
pub struct Primary {
    pub replid: Bytes,
    pub term: Bytes,
    pub vouched_at: Instant,
}

/// The round that is being made or is in flight.
pub(super) struct Flight {
    pub jobs: Vec<Job>,
    /// How many of them each batch has.
    pub batch_size: usize,
    pub sent: Instant,
    pub vouched_at: Instant,
    /// The sequence of its first batch.
    pub sequence: u64,
    link_time: Duration,
    /// Whether the shard had nothing to send before it.
    is_after_rest: bool,
    restores_lead: bool,
}

impl Flight {
    /// Returns how long the round took.
    pub fn land(&mut self, now: Instant) -> Duration {
        let took = now - self.sent;
        // A large round says little about the link, so what a small one has shown stands.
        let at_least = took.saturating_sub(TIME_PER_OPERATION * self.jobs.len() as u32);
        self.link_time = self.link_time.clamp(at_least, took);
        took
    }

    pub fn new(now: Instant) -> Self {
        let (batch_size, link_time) = (BATCH_SIZE, Duration::ZERO);
        Self {
            jobs: Vec::new(),
            batch_size,
            sent: now,
            vouched_at: now,
            sequence: 0,
            link_time,
            is_after_rest: true,
            restores_lead: false,
        }
    }
}

/// When the shard calls of its own accord. That is how an idle server notices a loss of data, keeps
/// its standing, and shows that it has seen the roster.
pub(super) struct Probing {
    pub at: Instant,
    pub interval: Duration,
    backoff: Duration,
    pub next: Probe,
    pub duties_at: Instant,
}

impl Probing {
    pub fn new(config: &Config, now: Instant) -> Self {
        // Standing lasts for the grace, so this leaves most of it for an outage.
        let slowest = Duration::from_millis(if config.shards > 1 { 2700 } else { 1000 });
        let interval = (config.grace * 27 / 100).clamp(LONGEST_BACKOFF, slowest);
        Self { at: now, interval, backoff: SOONEST_PROBE, next: Probe::default(), duties_at: now }
    }

    pub fn hurry(&mut self, now: Instant) {
        (self.at, self.backoff) = (self.at.min(now), SOONEST_PROBE);
    }

    /// For a shard that waits for other servers: soon at first, and then less often.
    pub fn back_off(&mut self, now: Instant, longest: Duration) {
        self.at = self.at.min(now + self.backoff.min(longest));
        self.backoff = (2 * self.backoff).min(self.interval);
    }

    pub fn await_announcement(&mut self, now: Instant) {
        self.back_off(now, LONGEST_BACKOFF);
    }

    pub fn retry_later(&mut self, now: Instant) {
        self.at = now + LONGEST_BACKOFF;
    }
}

impl Shard {
    /// When the next round is due, if nothing arrives before.
    pub fn due(&self) -> Option<Instant> {
        let callers = self.inbox.due().into_iter().chain([self.probe.at]);
        match self.link {
            _ if self.phase == Phase::Left => None,
            Link::Retrying { until, .. } => Some(until),
            Link::Down | Link::Stalled => callers.min(),
            Link::Up => {
                let check = self.ledger.next_check().filter(|_| self.phase >= Phase::Reporting);
                let impatient =
                    self.awaiting_announcement.first().map(|job| job.since + ANNOUNCEMENT_PATIENCE);
                callers.chain(check).chain(impatient).min()
            }
        }
    }

    /// Picks the jobs of the next round. False if none is due.
    pub fn gather(&mut self, now: Instant) -> bool {
        if self.due().is_none_or(|due| now < due) {
            self.flight.is_after_rest = true;
            return false;
        }
        let batches =
            (self.flight.link_time.div_duration_f32(TIME_PER_BATCH) as usize).clamp(1, MOST_BATCHES);
        let is_after_rest = std::mem::take(&mut self.flight.is_after_rest) && batches == 1;
        self.flight.batch_size = if is_after_rest { BATCH_SIZE_AFTER_REST } else { BATCH_SIZE };
        // Until it has joined, a batch may well do nothing.
        let room = self.flight.batch_size * if self.phase >= Phase::Restoring { batches } else { 1 };
        let mut jobs = std::mem::take(&mut self.flight.jobs);
        self.release_parked(now);

        if self.phase == Phase::Leaving {
            let dismiss =
                Dismiss { server: self.config.server, is_clear: self.ledger.oldest().next().is_none() };
            jobs.push(Job::new(None, Op::Dismiss(dismiss), now));
        } else if self.phase < Phase::Reporting {
            self.gather_restores(&mut jobs, room, now);
        } else {
            self.gather_own(&mut jobs, room, now);
            jobs.extend(self.inbox.take(room.saturating_sub(jobs.len())));
        }
        if jobs.is_empty() && now >= self.probe.at {
            jobs.push(Job::new(None, Op::Probe(std::mem::take(&mut self.probe.next)), now));
        }
        self.flight.jobs = jobs;
        !self.flight.jobs.is_empty()
    }

    fn release_parked(&mut self, now: Instant) {
        let overdue =
            self.awaiting_announcement.partition_point(|job| job.since + ANNOUNCEMENT_PATIENCE <= now);
        self.inbox.put_back(self.awaiting_announcement.drain(..overdue));
        if self.phase >= Phase::Reporting && self.link == Link::Up {
            self.inbox.put_back(self.held_withdrawals.drain(..));
        }
    }

    /// Callers get up to half of the room, so that holders can renew however much there is to restore.
    fn gather_restores(&mut self, jobs: &mut Vec<Job>, room: usize, now: Instant) {
        let own = |(name, op)| Job::new(Some(name), op, now);
        for job in self.inbox.take(room / 2) {
            if let Op::Extend(extend) = &job.op {
                jobs.extend(
                    self.ledger
                        .restore(&LeaseKey { key: extend.key, serial: extend.serial }, self.epoch, now)
                        .map(own),
                );
            }
            if job.is_withdrawal() { self.held_withdrawals.push(job) } else { jobs.push(job) }
        }
        // A batch that is cut short leaves its last jobs undone, so the two take turns in front.
        let restores = std::iter::from_fn(|| self.ledger.take_restore(self.epoch, now)).take(room / 2);
        self.flight.restores_lead ^= true;
        let at = if self.flight.restores_lead { 0 } else { jobs.len() };
        jobs.splice(at..at, restores.map(own));
    }

    fn gather_own(&mut self, jobs: &mut Vec<Job>, room: usize, now: Instant) {
        if now >= self.probe.at {
            jobs.push(Job::new(None, Op::Probe(std::mem::take(&mut self.probe.next)), now));
            if now >= self.probe.duties_at && self.phase == Phase::Reported {
                let may_adopt = self.report.stage == Stage::Open && self.has_room;
                let adoption =
                    || self.roster.adoption(self.config.server, &mut self.adoption).filter(|_| may_adopt);
                let duty = self.roster.succession(&self.config).or_else(adoption);
                jobs.extend(duty.map(|op| Job::new(None, op, now)));
            }
        }
        while jobs.len() < room / 4
            && let Some((name, LeaseKey { key, serial }, keeper)) = self.ledger.take_check(now)
        {
            let keeper = keeper.and_then(|keeper| self.roster.new_keeper(self.config.server, keeper, serial));
            jobs.push(Job::new(
                Some(name),
                Op::Check(Check { key, serial, keeper: keeper.unwrap_or(0) }),
                now,
            ));
        }
    }

    /// The batches for the jobs that were gathered. `None` if this poll is too old to go by.
    pub fn encode(&mut self, primary: Primary, now: Instant) -> Option<Vec<Batch>> {
        if self.stepped_at.is_some_and(|stepped| primary.vouched_at < stepped) {
            return None;
        }
        self.set_reach(now);
        (self.flight.sent, self.flight.vouched_at, self.flight.sequence) =
            (now, primary.vouched_at, self.sequence + 1);
        if self.flight.jobs.first().is_some_and(|job| matches!(job.op, Op::Probe(_))) {
            self.probe.at = now + self.probe.interval;
        }
        let (mut header, mut sender) = (self.header(primary.vouched_at, now), self.sender(primary, now));
        let batches = self.flight.jobs.chunks(self.flight.batch_size).map(|jobs| {
            self.sequence += 1;
            header.sequence = self.sequence;
            let batch = Batch::new(&sender, &header, jobs.iter().map(|job| (job.name.as_ref(), &job.op)));
            (sender.saw_step, header.follows) = (false, self.sequence);
            batch
        });
        Some(batches.collect())
    }

    fn set_reach(&mut self, now: Instant) {
        self.flight.jobs.iter().for_each(|job| self.demand.asked(job.ttl));
        let demand = if self.phase == Phase::Leaving { Duration::ZERO } else { self.demand.longest(now) };
        let reach = demand.max(self.ledger.longest_span()).max(self.config.grace);
        if reach > self.reach {
            if self.report.announced >= self.reach {
                self.announcing_since = now;
            }
            self.probe.hurry(now + SOONEST_PROBE);
        }
        if std::mem::replace(&mut self.reach, reach) != reach {
            self.ledger.journal.new_reach = Some(reach);
        }
    }

    fn header(&self, vouched_at: Instant, now: Instant) -> Header {
        let earliest = |then| self.clock.map_or(0, |clock| clock.low.earliest(then));
        Header {
            sequence: 0,
            follows: 0,
            answered: self.answered,
            answered_at: self.report.contact,
            earliest: earliest(now),
            poll: micros(vouched_at - self.config.started),
            vouched_at: earliest(vouched_at),
            token_floor: if self.token_floor.us > 0 { self.token_floor.earliest(now) } else { 0 },
            leases: self.ledger.len() as u32,
        }
    }

    fn sender(&self, primary: Primary, now: Instant) -> Sender {
        let Config { server, grace, .. } = *self.config;
        let is_new = self.phase == Phase::Starting;
        // A plain URL may have led to another primary and back, and a new server cannot know. A move
        // that outlasted that primary's pause has left this one silent for the pause less a vouch.
        let may_have_missed_a_move = is_new && !primary.replid.is_empty();
        let has_joined = self.phase > Phase::Joining;
        Sender {
            server,
            epoch: self.epoch,
            saw_step: self.stepped_at.is_some(),
            corrections: self.report.corrections,
            grace,
            reach: self.reach,
            seen: if has_joined { self.roster.version } else { 0 },
            has_restored: self.phase >= Phase::Reporting || !is_new && !self.is_restoring(),
            longest_gap: self.probe.interval.max(Duration::from_secs(1)) + Duration::from_millis(100),
            silence: if may_have_missed_a_move { grace + MARGIN - VOUCH } else { Duration::ZERO },
            is_new_redis: self.config.is_new_redis && is_new,
            shard: self.index as u8,
            own_field: self.own_field.clone(),
            about: self.config.about.clone(),
            replid: primary.replid,
            term: primary.term,
            channels: self.config.channels.clone(),
            join: if has_joined { Bytes::new() } else { pack(&self.roster.join(grace, now)) },
        }
    }

    pub(super) fn is_restoring(&self) -> bool {
        self.ledger.is_restoring() || self.flight.jobs.iter().any(|job| matches!(job.op, Op::Restore(_)))
    }
}
