//! What becomes of a round. Every operation is idempotent, so whatever is in doubt is sent again.

use std::time::Duration;

use tokio::time::Instant;
use tracing::{error, info, warn};

use super::{
    Condition, Job, Link, Notice, Phase, Shard,
    answers::Settled,
    clock::{Clock, Moment},
    ledger::Sighting,
};
use crate::{
    model::{Error, LeaseKey},
    script::{Answer, Failure, Field, Note, Nothing, Op, Record, Reply, Report, SCRIPT, Stage, unpack_all},
};

/// Rounds in a row that achieve nothing before the callers are told. A failure counts twice.
const MAX_SETBACKS: u32 = 4;
/// How long a call waits for a poll before it is sent again anyway.
const POLL_PATIENCE: Duration = Duration::from_millis(300);

impl Shard {
    /// `replies` are for the first batches of the round. From the first that was not done, nothing
    /// that Redis did in this round is believed.
    pub fn on_replies(&mut self, replies: Vec<Reply>, now: Instant) {
        self.config.metrics.round_trip_seconds.observe(self.flight.land(now).as_secs_f64());
        let (mut jobs, size) = (std::mem::take(&mut self.flight.jobs), self.flight.batch_size);
        let (mut rest, mut unfinished) = (jobs.drain(..), Vec::new());
        let was_restoring =
            self.ledger.is_restoring() || rest.as_slice().iter().any(|job| matches!(job.op, Op::Restore(_)));
        let mut sequence = self.flight.sequence;
        for reply in replies {
            let count = size.min(rest.len());
            match reply {
                Reply::Done(report, answers) if !self.has_stepped(&report, now) => {
                    self.config.metrics.batch_size.observe(count as f64);
                    self.on_done(report, answers, rest.by_ref().take(count), &mut unfinished, now);
                    (self.answered, sequence) = (sequence, sequence + 1);
                    continue;
                }
                Reply::OtherEpoch(report) => self.enter_epoch(report, now),
                Reply::Late(report) if !self.has_stepped(&report, now) => self.set_clock(&report, now),
                Reply::Failed(failure) if (failure.operation as usize) < count => {
                    unfinished.extend(rest.by_ref().take(failure.operation as usize));
                    rest.next().into_iter().for_each(|job| self.on_raise(job, &failure, now));
                    break;
                }
                _ => {}
            }
            self.setbacks += 1;
            break;
        }
        // Later batches may have run, and made grants that are now never heard of.
        self.waiters_must_ask |= rest.len() > 0;
        unfinished.extend(rest.map(|job| Job { may_have_run: true, ..job }));
        self.flight.jobs = jobs;
        self.put_back(unfinished, now);
        if self.setbacks >= MAX_SETBACKS {
            self.give_up(Error::RedisDown, Link::Down, now);
        } else if sequence > self.flight.sequence {
            self.advance(was_restoring, now);
        }
    }

    /// Whether shard time has jumped ahead of this server's clock. Then none of the reply is believed,
    /// and the next batch asks for the correction.
    fn has_stepped(&mut self, report: &Report, now: Instant) -> bool {
        let was_turned_down =
            self.stepped_at.take().is_some() && report.corrections == self.report.corrections;
        let Some(step) =
            self.clock.and_then(|clock| clock.step_to(&Clock::new(self.flight.sent, now, report.now)))
        else {
            return false;
        };
        if was_turned_down {
            // The others have gone on by this clock since they counted this server gone.
            self.clock = None;
            return false;
        }
        if self.config.metrics.activity.may_log(now) {
            warn!(
                "Redis's clock has stepped forward by {step:.1?}, or this server was suspended. No lease ends early for it"
            );
        }
        (self.stepped_at, self.report.corrections) = (Some(now), report.corrections);
        self.retry_after_poll(now);
        true
    }

    fn set_clock(&mut self, report: &Report, now: Instant) {
        let pin = Clock::new(self.flight.sent, now, report.now);
        self.clock.get_or_insert(pin).narrow(pin);
        // A new server that knows the epoch from its state folder learns the time like this.
        if self.phase == Phase::Starting {
            self.enter_epoch(report.clone(), now);
        }
    }

    fn enter_epoch(&mut self, report: Report, now: Instant) {
        (self.epoch, self.answered, self.adoption, self.stepped_at) = (report.epoch, 0, None, None);
        self.clock = Some(Clock::new(self.flight.sent, now, report.now));
        self.phase = if self.phase >= Phase::Leaving { Phase::Left } else { Phase::Joining };
        (self.waiters_must_ask, self.announcing_since, self.link) = (true, now, Link::Up);
        self.probe.hurry(now);
        if report.stage != Stage::Open {
            self.effects.pause = Some((report.cause, report.pause_left()));
        }
        self.report = Report { announced: Duration::ZERO, ..report };
        let leases = self.ledger.begin_restoring(self.epoch);
        if leases > 0 {
            info!(shard = self.index, leases, "restoring the leases that this server remembers");
        }
    }

    fn on_done(
        &mut self,
        mut report: Report,
        answers: Vec<Answer>,
        jobs: impl Iterator<Item = Job>,
        unfinished: &mut Vec<Job>,
        now: Instant,
    ) {
        self.set_clock(&report, now);
        (self.setbacks, self.link) = (0, Link::Up);
        let notes = unpack_all::<Note>(&std::mem::take(&mut report.notes)).unwrap_or_default();
        self.take_in(report, now);

        let seen = Sighting { epoch: self.epoch, shard_time: self.report.now, received: now };
        // A lock that has been handed on lies idle until its new holder knows, so they hear first.
        notes.iter().for_each(|note| self.on_grant(note, seen));
        let mut answers = answers.into_iter();
        for mut job in jobs {
            match answers.next().map_or(Settled::Again, |answer| self.settle(&mut job, answer, seen)) {
                Settled::Again => unfinished.push(job),
                Settled::AfterPoll => self.awaiting_poll.push(Job { since: now, may_have_run: true, ..job }),
                Settled::AfterAnnouncement => self.awaiting_announcement.push(job),
                Settled::Done(result) => self.effects.deliveries.extend(job.finish(result)),
            }
        }
        notes.iter().for_each(|note| self.on_own_note(note, seen));
        if !self.ledger.journal.bytes.is_empty() {
            self.ledger.journal.contact(self.index as u8, self.report.contact);
        }
    }

    /// Brings the copy of the roster up to date.
    fn take_in(&mut self, mut report: Report, now: Instant) {
        let (before, roster) = (&self.report, std::mem::take(&mut report.roster));
        let has_joined = self.phase > Phase::Joining;
        self.waiters_must_ask |=
            report.session != before.session || report.missing_until < before.missing_until;
        if report.announced > before.announced {
            self.waiters_must_ask |= std::mem::take(&mut self.has_turned_away);
            self.inbox.put_back(self.awaiting_announcement.drain(..));
        } else if report.announced.is_zero() && (!before.announced.is_zero() || !before.is_complete) {
            self.announcing_since = now;
        }
        let has_stood_still = report.offset > before.offset && has_joined;
        if has_stood_still && self.config.metrics.activity.may_log(now) {
            let step = Duration::from_micros(report.offset.abs_diff(before.offset));
            warn!("Redis's clock has stepped back by {step:.1?} or more. No lease lasts much longer for it");
        }

        let (time, vouched_at) = (Moment { at: now, us: report.now }, self.flight.vouched_at);
        let vouched =
            Moment { at: vouched_at, us: time.earliest(vouched_at).saturating_sub_signed(report.offset) };
        (self.roster.time, self.roster.announced) = (time, report.announced);
        self.roster.vouched = report.is_complete.then_some(vouched);
        let floor = report.last_token.max(report.now);
        if floor >= self.token_floor.earliest(now) {
            self.token_floor = Moment { at: now, us: floor };
        }
        let is_new_roster = !has_joined || report.roster_version != self.roster.version;
        if let Some(members) = unpack_all(&roster).filter(|_| is_new_roster) {
            (self.roster.members, self.roster.version) = (members, report.roster_version);
            // Some newcomer may be waiting to hear that this server has seen it.
            self.probe.hurry(now);
            self.probe.duties_at = now;
        }
        let is_news = is_new_roster || report.offset != before.offset;
        self.report = report;
        if is_news {
            let entry = self.journal_entry();
            self.ledger.journal.shard(&entry);
        }
    }

    /// Moves on to the next phase after a round that was done.
    fn advance(&mut self, was_restoring: bool, now: Instant) {
        self.phase = match self.phase {
            Phase::Joining | Phase::Restoring if self.answered == 0 => return,
            Phase::Joining | Phase::Restoring if self.ledger.is_restoring() => Phase::Restoring,
            Phase::Joining | Phase::Restoring if was_restoring => Phase::Reporting,
            Phase::Joining | Phase::Restoring | Phase::Reporting => {
                self.inbox.put_back(self.awaiting_announcement.drain(..));
                self.probe.hurry(now);
                Phase::Reported
            }
            phase => phase,
        };
        if self.phase < Phase::Reported || !self.held_withdrawals.is_empty() {
            self.probe.hurry(now);
        } else if self.report.stage != Stage::Open {
            self.waiters_must_ask = true;
            self.probe.back_off(
                now,
                self.report.pause_left().max(Duration::from_millis(5)).min(self.probe.interval / 2),
            );
        } else if self.report.announced < self.reach {
            self.probe.await_announcement(now);
        }
        if self.condition() == Condition::Open && std::mem::take(&mut self.waiters_must_ask) {
            self.effects.notices.push(Notice::Reopened { shard: self.index, shards: self.config.shards });
        }
    }

    /// One operation has raised an error in Lua. It fails alone, and is never sent again.
    fn on_raise(&mut self, mut job: Job, failure: &Failure, now: Instant) {
        let message = SCRIPT.locate(&String::from_utf8_lossy(&failure.message));
        let lock = job.name.as_ref().map(|name| name.as_str());
        if self.config.metrics.activity.may_log(now) {
            error!(lock, operation = ?job.op.code(), "an operation failed in the script: {message}");
        }
        self.probe.duties_at = now + self.probe.interval;
        match &job.op {
            Op::Probe(_) => self.probe.next.skips = true,
            Op::Check(check) => self
                .ledger
                .schedule(LeaseKey { key: check.key, serial: check.serial }, now + self.config.grace),
            Op::Dismiss(_) if self.phase == Phase::Leaving => self.phase = Phase::Left,
            Op::Repair(_) | Op::Restore(_) => {}
            _ if job.name.is_some() => {
                self.inbox.push(Job::new(job.name.clone(), Op::Repair(Nothing {}), now))
            }
            _ => {}
        }
        self.effects.deliveries.extend(job.finish(Err(Error::Internal(message))));
    }

    /// The round got no reply that counts. If it was `sent`, Redis may have run it, or may yet.
    pub fn on_failure(&mut self, sent: bool, timed_out: bool, now: Instant) {
        self.take_back(sent, now);
        self.setbacks += MAX_SETBACKS / 2;
        if timed_out {
            self.give_up(Error::RedisDown, Link::Stalled, now);
            self.probe.hurry(now);
        } else if self.setbacks >= MAX_SETBACKS {
            self.give_up(Error::RedisDown, Link::Down, now);
        } else {
            self.retry_after_poll(now);
        }
    }

    /// The script failed as a whole, or its reply made no sense.
    pub fn on_nonsense(&mut self, message: String, now: Instant) {
        self.take_back(true, now);
        self.give_up(Error::Internal(message), Link::Down, now);
    }

    fn take_back(&mut self, sent: bool, now: Instant) {
        self.config.metrics.redis_errors.inc();
        let mut jobs = std::mem::take(&mut self.flight.jobs);
        jobs.iter_mut().for_each(|job| job.may_have_run |= sent);
        self.waiters_must_ask |= sent;
        self.put_back(jobs, now);
    }

    fn retry_after_poll(&mut self, now: Instant) {
        let was_down = self.link.is_down();
        (self.link, self.effects.wants_poll) =
            (Link::Retrying { since: now, until: now + POLL_PATIENCE, was_down }, true);
        self.probe.hurry(now);
    }

    /// Fails every call in hand. Withdrawals stay until Redis is back.
    fn give_up(&mut self, error: Error, link: Link, now: Instant) {
        (self.link, self.setbacks, self.waiters_must_ask, self.effects.gave_up) = (link, 0, true, true);
        self.probe.retry_later(now);
        if self.phase == Phase::Leaving {
            self.phase = Phase::Left;
        }
        let parked = self.awaiting_poll.drain(..).chain(self.awaiting_announcement.drain(..));
        for mut job in parked.chain(self.inbox.take(usize::MAX)) {
            self.effects.deliveries.extend(job.finish(Err(error.clone())));
            self.held_withdrawals.extend(job.is_withdrawal().then_some(job));
        }
    }

    /// The ledger takes its own jobs back, to make them anew from what it knows by then.
    fn put_back(&mut self, mut jobs: Vec<Job>, now: Instant) {
        jobs.retain(|job| {
            match &job.op {
                Op::Restore(restore) => {
                    Record::take(&mut &restore.record[..])
                        .into_iter()
                        .for_each(|it| self.ledger.restore_again(it.lease()));
                }
                Op::Check(check) if check.keeper != self.config.server => {
                    self.ledger.schedule(LeaseKey { key: check.key, serial: check.serial }, now);
                }
                Op::Probe(_) | Op::Adopt(_) | Op::HandOver(_) | Op::Dismiss(_) => self.probe.hurry(now),
                _ => return true,
            }
            false
        });
        self.inbox.put_back(jobs.into_iter());
    }
}
