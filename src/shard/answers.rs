//! What each answer means for the ledger, and for the job's caller.

use std::time::Duration;

use tracing::warn;

use super::{
    Done, Job, Notice, Phase, Shard,
    clock::at_least,
    ledger::{Role, Sighting},
};
use crate::{
    limits::{HOLDERS, WAITERS},
    model::{
        Awaited, Error, Holder, HolderState, Lease, LeaseId, LeaseKey, LockState, Name, Recovery,
        RecoveryKind,
    },
    script::{
        Answer, AnswerCode, Contact, Field, LockPage, Member, Names, Note, NoteKind, Op, Place, Reason,
        Record, Refusal, Stage, Wait, unpack_all,
    },
};

/// How long a call waits for the other servers to see a higher reach. One that has no subscription
/// takes a probe's interval.
pub(super) const ANNOUNCEMENT_PATIENCE: Duration = Duration::from_millis(1500);
/// How soon a waiter asks again when only a poll is missing.
const POLL_DELAY: Duration = Duration::from_millis(20);

pub(super) enum Settled {
    Done(Result<Done, Error>),
    Again,
    AfterPoll,
    AfterAnnouncement,
}

fn nonsense(op: &Op) -> Error {
    Error::Internal(format!("the script's answer to {:?} makes no sense", op.code()))
}

impl Shard {
    pub(super) fn settle(&mut self, job: &mut Job, answer: Answer, seen: Sighting) -> Settled {
        let now = seen.received;
        let may_wait = now < self.announcing_since.min(job.since) + ANNOUNCEMENT_PATIENCE;
        match (&mut job.op, answer) {
            (_, Answer::Bare(AnswerCode::Again)) => Settled::Again,
            (Op::Acquire(ask), Answer::Bare(AnswerCode::AfterPoll)) => {
                (ask.has_polled, self.effects.wants_poll) = (true, true);
                Settled::AfterPoll
            }
            (Op::Acquire(_), Answer::Announcing(_)) if may_wait => Settled::AfterAnnouncement,
            (Op::Acquire(_) | Op::Extend(_), Answer::Lease(record)) => self.confirm(job, record, seen),
            (
                Op::Check(_)
                | Op::Restore(_)
                | Op::Probe(_)
                | Op::Adopt(_)
                | Op::HandOver(_)
                | Op::Dismiss(_),
                answer,
            ) => {
                self.settle_own(job, answer, seen);
                Settled::Done(Ok(Done::Flag(true)))
            }
            (op, answer) => {
                match (&*op, &answer) {
                    (Op::Release(lease), _) => {
                        self.ledger.released(&LeaseKey { key: lease.key, serial: lease.serial }, seen)
                    }
                    (Op::Extend(lease), Answer::Bare(AnswerCode::Lost)) => {
                        self.ledger.refused(
                            &LeaseKey { key: lease.key, serial: lease.serial },
                            job.follower.as_ref(),
                            now,
                        );
                    }
                    (_, Answer::Queued(_)) => self.demand.queued(job.ttl),
                    (Op::Acquire(_), Answer::Announcing(_)) => self.has_turned_away = true,
                    _ => {}
                }
                Settled::Done(self.interpret(job.name.as_ref(), answer).unwrap_or_else(|| Err(nonsense(op))))
            }
        }
    }

    /// The longest that this server may let a client believe in a lease.
    fn confirmable(&self) -> Duration {
        self.report.announced.max(self.config.grace)
    }

    fn lease(&self, name: &Name, record: &Record) -> Lease {
        let left = Duration::from_micros(record.expires.saturating_sub(self.report.now));
        let deadline = self.flight.sent + at_least(left.min(record.span).min(self.confirmable()));
        Lease {
            id: LeaseId { name: name.clone(), lease: record.lease() },
            token: record.token,
            ttl: record.ttl,
            deadline,
        }
    }

    fn confirm(&mut self, job: &mut Job, record: Record, seen: Sighting) -> Settled {
        let Some(name) = &job.name else { return Settled::Done(Err(nonsense(&job.op))) };
        let (lease, span) = (self.lease(name, &record), record.span);
        let is_cut = record.expires.saturating_sub(self.report.now) > self.confirmable().as_micros() as u64;
        self.ledger.remember(name, record, seen, Role::Own, job.follower.clone());
        if is_cut && self.report.is_complete {
            // The next round raises the reach, unless this one has.
            let is_first = span > self.reach && self.report.announced >= self.reach;
            let since = if is_first { job.since } else { self.announcing_since.min(job.since) };
            if seen.received < since + ANNOUNCEMENT_PATIENCE {
                self.probe.hurry(seen.received);
                job.may_have_run = true;
                return Settled::AfterAnnouncement;
            }
        }
        Settled::Done(Ok(Done::Lease(lease)))
    }

    /// The jobs that no caller waits for.
    fn settle_own(&mut self, job: &Job, answer: Answer, seen: Sighting) {
        let (now, metrics) = (seen.received, self.config.metrics.clone());
        match (&job.op, answer, &job.name) {
            (op, Answer::Lease(record), Some(name)) => {
                if matches!(op, Op::Restore(_))
                    && self.ledger.restore(&record.lease(), seen.epoch, now).is_some()
                {
                    metrics.restored_leases.inc();
                }
                // A lease that this server has released since must stay forgotten.
                let is_new_copy = matches!(op, Op::Check(check) if check.keeper == self.config.server);
                if is_new_copy || self.ledger.has(&record.lease()) {
                    self.ledger.remember(name, record, seen, Role::Copy, None);
                }
            }
            (Op::Check(check), ..) => {
                self.ledger.gone(&LeaseKey { key: check.key, serial: check.serial }, now)
            }
            (Op::Restore(restore), answer, name) => {
                let Some(record) = Record::take(&mut &restore.record[..]) else { return };
                let was_running =
                    record.marks == 0 && record.expires as i64 > restore.as_of && !restore.is_copy;
                if was_running && answer == Answer::Bare(AnswerCode::Lost) {
                    metrics.lost_leases.inc();
                    let (lock, token) = (name.as_ref().map(Name::as_str), record.token);
                    warn!(lock, token, "a lease is lost: this server did not reach Redis during the pause");
                }
                self.ledger.gone(&record.lease(), now);
            }
            (Op::Probe(_), Answer::Bare(AnswerCode::Yes), _) => {
                self.probe.next.hurries = true;
                self.probe.at = self.probe.at.min(now + Duration::from_millis(3));
            }
            (Op::Probe(_), ..) => self.inbox.shrink(),
            (Op::Adopt(_), Answer::Names(Names { cursor, .. }), _) => {
                self.adoption
                    .iter_mut()
                    .for_each(|adoption| adoption.cursor = Some(cursor.clone()).filter(|next| next != "0"));
                self.probe.hurry(now);
            }
            (Op::Dismiss(dismiss), ..) if dismiss.server == self.config.server => self.phase = Phase::Left,
            (_, Answer::Bare(AnswerCode::No), _) => {
                (self.adoption, self.probe.duties_at) = (None, now + self.probe.interval)
            }
            _ => {}
        }
    }

    pub(super) fn on_grant(&mut self, note: &Note, seen: Sighting) {
        if note.kind == NoteKind::Granted
            && let Some((name, record)) = note.lease()
        {
            self.effects
                .notices
                .push(Notice::Granted { attempt: note.number, lease: self.lease(&name, &record) });
            self.ledger.remember(&name, record, seen, Role::Own, None);
        }
    }

    pub(super) fn on_own_note(&mut self, note: &Note, seen: Sighting) {
        match note.kind {
            NoteKind::Granted => {}
            NoteKind::Adopted | NoteKind::Ended => {
                let Some((name, record)) = note.lease() else { return };
                // A revocation must outlive a loss, whoever confirmed the lease.
                if note.kind == NoteKind::Adopted || record.ends() > seen.shard_time {
                    let role = if note.kind == NoteKind::Adopted { Role::Own } else { Role::Copy };
                    self.ledger.remember(&name, record, seen, role, None);
                } else {
                    self.ledger.mark(&record.lease(), record.marks, record.hold_until == 0, seen.received);
                }
            }
            _ => self.pass_on(note),
        }
    }

    /// `None` if the answer is malformed.
    fn interpret(&self, name: Option<&Name>, answer: Answer) -> Option<Result<Done, Error>> {
        let holder =
            |refusal: &Refusal| Record::take(&mut &refusal.holder[..]).map(|record| self.holder(&record));
        let (epoch, is_incomplete) = (self.epoch, self.report.stage != Stage::Open);
        Some(match answer {
            Answer::Held(refusal) => Ok(Done::Held(holder(&refusal))),
            Answer::Queued(refusal) => {
                let next_end = if refusal.next_end.is_zero() { POLL_DELAY } else { refusal.next_end };
                Ok(Done::Queued { holder: holder(&refusal), next_end, keep_asking: refusal.keep_asking })
            }
            Answer::Recovering(wait) | Answer::Announcing(wait) => Err(recovering(&wait)),
            Answer::State(page) => {
                Ok(Done::State { state: self.state(name?, &page, is_incomplete)?, next_page: page.next_page })
            }
            Answer::Names(Names { cursor, lines }) => {
                let names =
                    lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).map(Name::from_bytes);
                let cursor = str::from_utf8(&cursor).ok()?.parse().ok()?;
                Ok(Done::Names { epoch, cursor, names: names.collect::<Option<_>>()?, is_incomplete })
            }
            Answer::Roll(roll) => {
                let bytes = &mut &roll.servers[..];
                let server = |bytes: &mut &[u8]| Some((Member::take(bytes)?, Contact::take(bytes)?));
                let servers = std::iter::from_fn(|| (!bytes.is_empty()).then(|| server(bytes)))
                    .collect::<Option<_>>()?;
                Ok(Done::Roll { servers, contact: self.report.contact, epoch })
            }
            Answer::Lease(_) => return None,
            Answer::Bare(code) => match code {
                AnswerCode::Yes | AnswerCode::No => Ok(Done::Flag(code == AnswerCode::Yes)),
                code => Err(refusal(code)?),
            },
        })
    }

    fn holder(&self, record: &Record) -> Holder {
        record.holder(self.report.now, self.report.offset)
    }

    fn state(&self, name: &Name, page: &LockPage, is_incomplete: bool) -> Option<LockState> {
        let (records, now) = (unpack_all::<Record>(&page.records)?, self.report.now);
        let waiters = unpack_all::<Place>(&page.places)?
            .iter()
            .map(|place| place.waiter(self.report.offset))
            .collect::<Option<_>>()?;
        let changes_at = |record: &Record| {
            if record.state(now) == HolderState::Lingering { record.ends() } else { record.expires }
        };
        let next_change =
            records.iter().map(changes_at).min().map(|at| Duration::from_micros(at.saturating_sub(now)));
        let holders = records.iter().map(|record| self.holder(record)).collect();
        Some(LockState {
            name: name.clone(),
            holders,
            waiter_count: page.waiting,
            waiters,
            next_change,
            is_incomplete,
        })
    }
}

fn recovering(wait: &Wait) -> Error {
    let first = Member::take(&mut &wait.first[..]);
    let awaited = first.map(|first| Awaited {
        server: first.server(),
        host: first.host_and_version().0,
        others: wait.count.saturating_sub(1),
    });
    let kind = match wait.reason {
        Reason::Pause => RecoveryKind::Pause,
        Reason::Missing => RecoveryKind::Missing,
        Reason::Announcing => RecoveryKind::Announcing,
    };
    Error::Recovering(Box::new(Recovery { kind, left: wait.left, awaited }))
}

fn refusal(code: AnswerCode) -> Option<Error> {
    Some(match code {
        AnswerCode::Lost => Error::LeaseLost,
        AnswerCode::Full => Error::Overloaded("Redis has reached its maxmemory limit".into()),
        AnswerCode::OtherMode => Error::bad_field(
            "retry_secret",
            "is in use with another mode: use a new one for each acquisition",
        ),
        AnswerCode::NotReentrant => Error::bad_field("parent_lease_id", "must be an exclusive lease"),
        AnswerCode::TooManyHolders => Error::over_limit("holders of one lock", HOLDERS),
        AnswerCode::TooManyWaiters => Error::over_limit("waiters on one lock", WAITERS),
        AnswerCode::Live => Error::bad_field("server", "is live: stop it, or wait until it counts as gone"),
        _ => return None,
    })
}
