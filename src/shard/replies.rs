//! What becomes of a round. Every operation is idempotent, so whatever is in doubt is sent again.

use std::time::Duration;

use tokio::time::Instant;
use tracing::{error, info, warn};

use super::{
    Condition, Job, Notice, Phase, Shard, flight::Departure, ledger::Sighting, probing::RETRY_DELAY,
    time::Window,
};
use crate::{
    model::Error,
    script::{Answer, Failure, Note, Nothing, Op, Record, Reply, Report, SCRIPT, unpack, unpack_all},
};

/// Why a round got no reply that counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Setback {
    /// No primary was vouched for.
    NotSent,
    /// Redis answered with an error of its own.
    Refused,
    /// Redis may have run it, or may yet.
    Lost,
    TimedOut,
}

impl Shard {
    /// `replies` are for the first batches of the round. From the first that was not done, nothing that
    /// Redis did in this round is believed.
    pub fn on_replies(&mut self, replies: Vec<Reply>, now: Instant) {
        let Some(departure) = self.flight.land(now) else { return };
        self.config.metrics.round_trip_seconds.observe((now - departure.at).as_secs_f64());
        let mut jobs = std::mem::take(&mut self.flight.jobs);
        let mut rest = jobs.drain(..);
        let mut unfinished = Vec::new();
        let mut sequence = departure.sequence;
        for reply in replies {
            let count = self.flight.batch_size.min(rest.len());
            let time = |report: &Report| Window::of_reply(departure.at, now, report.news.now);
            match reply {
                Reply::Done(report, answers) => {
                    let time = time(&report);
                    if self.check_time(&report, time) {
                        self.config.metrics.batch_size.observe(count as f64);
                        let notes = self.take_in(*report, sequence, &departure, time);
                        self.settle_all(rest.by_ref().take(count), answers, &notes, time, &mut unfinished);
                        sequence += 1;
                        continue;
                    }
                }
                Reply::OtherEpoch(report) => self.enter_epoch(&report, time(&report)),
                // A new server that knows the epoch from its state folder learns the time like this.
                Reply::Late(report) if self.membership.phase() == Phase::Starting => {
                    self.enter_epoch(&report, time(&report));
                }
                Reply::Late(report) => {
                    self.check_time(&report, time(&report));
                }
                Reply::Failed(failure) if (failure.operation as usize) < count => {
                    unfinished.extend(rest.by_ref().take(failure.operation as usize));
                    if let Some(job) = rest.next() {
                        self.on_raise(job, &failure, now);
                    }
                    break;
                }
                Reply::Failed(_) | Reply::Refused(_) => {}
            }
            self.link.achieved_nothing();
            break;
        }
        // Later batches may have run, and made grants that are now never heard of.
        self.effects.waiters_must_ask |= rest.len() > 0;
        unfinished.extend(rest.map(|job| Job { may_have_run: true, ..job }));
        self.flight.jobs = jobs;
        self.put_back(unfinished, now);
        if self.link.has_had_too_many_setbacks() {
            self.give_up(Error::RedisDown, Setback::Lost, now);
        } else if sequence > departure.sequence {
            self.move_on(now);
        }
    }

    /// [clock-step] False if shard time has jumped ahead of this server's clock.
    fn check_time(&mut self, report: &Report, time: Window) -> bool {
        let now = time.at;
        self.link.replied(now);
        let Err(step) = self.time.take_in(report, time) else { return true };
        if self.config.metrics.activity.may_log(now) {
            warn!(
                "Redis's clock has stepped forward by {step:.1?}, or this server was suspended. No lease ends early for it"
            );
        }
        self.retry_after_poll(now);
        false
    }

    /// [epoch]
    fn enter_epoch(&mut self, report: &Report, time: Window) {
        let now = time.at;
        self.link.replied(now);
        self.time.start_over(report, time);
        if self.has_left() {
            return;
        }
        self.is_moving |= report.meta.is_waiting_out_a_move();
        self.membership.enter_epoch(report, now);
        self.announcer.enter_epoch();
        self.duties.start_over();
        self.probing.hurry(now);
        self.effects.waiters_must_ask = true;
        if !report.meta.is_open() {
            self.effects.pause = Some((report.meta.cause, report.meta.pause_left()));
        }
        let leases = self.ledger.write_all_back();
        if leases > 0 {
            info!(shard = self.index, leases, "restoring the leases that this server remembers");
        }
    }

    /// Takes in the report of a batch that was done, and returns its notes.
    fn take_in(&mut self, report: Report, sequence: u64, departure: &Departure, time: Window) -> Vec<Note> {
        let now = time.at;
        let notes = unpack_all(&report.news.notes).unwrap_or_default();
        let before = self.membership.meta();
        let step_back = report.meta.offset - before.offset;
        if step_back > 0 && self.membership.has_joined() && self.config.metrics.activity.may_log(now) {
            let step = Duration::from_micros(step_back as u64);
            warn!("Redis's clock has stepped back by {step:.1?} or more. No lease lasts much longer for it");
        }
        let has_new_session = report.contact.session != self.membership.contact().session;
        self.effects.waiters_must_ask |= has_new_session || report.meta.claims_until != before.claims_until;
        let is_more_seen = report.contact.announced > self.membership.contact().announced;
        let could_grant = self.membership.may_grant();

        self.link.made_progress();
        self.is_riding_out = false;
        self.time.raise_token_floor(report.meta.last_token.max(report.news.now.0 as u64), now);
        let has_reported = report.contact.has_reported;
        let is_new_roster = self.membership.take_in(report, sequence, time, departure.primary.vouched_at);
        if has_reported {
            self.membership.has_written_back();
            self.membership.has_reported();
        }
        self.is_moving = self.membership.meta().is_waiting_out_a_move();
        if !self.has_arrived_at(departure.primary.number) {
            self.effects.wants_poll = self.primary.is_some();
            self.primary = Some(departure.primary.clone());
        }
        let since = self.membership.own().map_or(0, |own| own.since);
        let has_added_claim = self.announcer.take_in(self.membership.contact(), since);

        if is_more_seen || !could_grant && self.membership.may_grant() {
            self.outbox.end_wait_for_announcement();
            self.effects.waiters_must_ask |= std::mem::take(&mut self.effects.has_turned_away);
            self.probing.resume_duties(now);
        }
        if is_new_roster {
            self.probing.resume_duties(now);
            self.effects.has_new_roster = true;
            self.ledger.journal.roster_version = Some(self.membership.copy().version);
        }
        if (is_new_roster || has_added_claim || step_back != 0)
            && let Some(entry) = self.journal_entry(now)
        {
            self.ledger.journal.shard(&entry, now);
            self.ledger.journal.needs_sync |= has_added_claim;
        }
        notes
    }

    fn settle_all(
        &mut self,
        jobs: impl Iterator<Item = Job>,
        answers: Vec<Answer>,
        notes: &[Note],
        time: Window,
        unfinished: &mut Vec<Job>,
    ) {
        let seen = Sighting { time, run: self.time.run() };
        // A lock that has been handed on lies idle until its new holder knows, so they hear first.
        for note in notes {
            self.on_early_note(note, seen);
        }
        let mut answers = answers.into_iter();
        for job in jobs {
            match answers.next() {
                Some(answer) => unfinished.extend(self.settle(job, answer, seen)),
                None => unfinished.push(job),
            }
        }
        for note in notes {
            self.on_late_note(note, seen);
        }
        if !self.ledger.journal.bytes.is_empty() {
            self.ledger.journal.contact(self.index as u8, self.membership.meta().contact);
        }
    }

    /// Plans the next call after a round that was done.
    fn move_on(&mut self, now: Instant) {
        if !self.ledger.has_more_to_write_back() {
            self.membership.has_written_back();
        }
        let may_grant = self.membership.may_grant();
        let has_more_to_do = self.ledger.has_more_to_write_back() || self.outbox.has_held_back(may_grant);
        if self.membership.phase() < Phase::Reported || has_more_to_do || self.is_leaving {
            self.probing.hurry(now);
        } else if !self.membership.meta().is_open() {
            self.effects.waiters_must_ask = true;
            let left = self.membership.meta().pause_left().max(Duration::from_millis(50));
            self.probing.back_off(now, left.min(self.probing.interval() / 2));
        } else if !may_grant || !self.announcer.are_all_seen() {
            self.probing.back_off(now, RETRY_DELAY);
        }
        if self.condition() == Condition::Open && std::mem::take(&mut self.effects.waiters_must_ask) {
            self.effects.notices.push(Notice::Reopened { shard: self.index, shards: self.config.shards });
        }
    }

    /// One operation has raised an error in Lua. It fails alone, and is never sent again.
    fn on_raise(&mut self, job: Job, failure: &Failure, now: Instant) {
        let message = SCRIPT.locate(&String::from_utf8_lossy(&failure.message));
        let lock = job.name.as_ref().map(|name| name.as_str());
        if self.config.metrics.activity.may_log(now) {
            error!(lock, operation = ?job.op.code(), "an operation failed in the script: {message}");
        }
        self.probing.put_off_duties(now);
        match &job.op {
            Op::Probe(_) => self.probing.skip_a_step(),
            Op::Check(lease) => self.ledger.schedule(lease.into(), now + self.config.grace),
            Op::Dismiss(_) if self.is_leaving => self.membership.leave(),
            Op::WriteBack(given) => {
                if let Some(record) = unpack::<Record>(&given.record) {
                    self.ledger.was_written_back(&record.lease());
                }
            }
            Op::Repair(_) => {}
            _ if job.name.is_some() => {
                self.outbox.push(Job::new(job.name.clone(), Op::Repair(Nothing {}), now))
            }
            _ => {}
        }
        self.effects.finish(job, Err(Error::Internal(message)));
    }

    pub fn on_failure(&mut self, setback: Setback, now: Instant) {
        self.take_back(setback != Setback::NotSent, now);
        self.link.failed();
        let is_still_refused = setback == Setback::Refused && self.link.is_down();
        if setback == Setback::TimedOut || is_still_refused || self.link.has_had_too_many_setbacks() {
            self.give_up(Error::RedisDown, setback, now);
        } else {
            self.retry_after_poll(now);
        }
    }

    /// The script failed as a whole, or its reply made no sense.
    pub fn on_nonsense(&mut self, message: String, now: Instant) {
        self.take_back(true, now);
        self.give_up(Error::Internal(message), Setback::Lost, now);
    }

    fn take_back(&mut self, was_sent: bool, now: Instant) {
        self.config.metrics.redis_errors.inc();
        self.flight.departure = None;
        let mut jobs = std::mem::take(&mut self.flight.jobs);
        jobs.iter_mut().for_each(|job| job.may_have_run |= was_sent);
        self.effects.waiters_must_ask |= was_sent;
        self.put_back(jobs, now);
    }

    fn retry_after_poll(&mut self, now: Instant) {
        self.link.retry_after_poll(now);
        self.effects.wants_poll = true;
        self.probing.hurry(now);
    }

    /// Fails every call in hand.
    fn give_up(&mut self, error: Error, setback: Setback, now: Instant) {
        self.link.give_up(setback == Setback::TimedOut);
        self.effects.waiters_must_ask = true;
        self.effects.gave_up = true;
        match setback {
            Setback::TimedOut => self.probing.hurry(now),
            _ => self.probing.retry_later(setback == Setback::Refused, now),
        }
        if self.is_leaving {
            self.membership.leave();
        }
        for job in self.outbox.take_all() {
            self.fail(job, error.clone());
        }
    }

    /// The ledger takes its own jobs back, to make them anew from what it knows by then.
    fn put_back(&mut self, mut jobs: Vec<Job>, now: Instant) {
        jobs.retain(|job| {
            match &job.op {
                Op::WriteBack(given) => {
                    if let Some(record) = unpack::<Record>(&given.record) {
                        self.ledger.write_back_again(record.lease());
                    }
                }
                Op::Check(lease) => self.ledger.schedule(lease.into(), now),
                Op::Probe(_) | Op::Adopt(_) | Op::HandOver(_) | Op::Dismiss(_) => self.probing.hurry(now),
                _ => return true,
            }
            false
        });
        self.outbox.put_back(jobs);
    }
}
