//! One shard, as a state machine. It has no socket and reads no clock: its driver tells it the
//! time, sends the rounds that it makes, and carries out its [`Effects`].
//!
//! One round is in flight at a time, and whatever arrives meanwhile makes up the next. So the
//! ledger follows Redis's order.

mod answers;
mod clock;
mod inbox;
mod job;
mod journal;
mod ledger;
mod reach;
mod replies;
mod roster;
mod rounds;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
pub use job::{Delivery, Done, Failure, Job, Outcome, Priority};
pub use journal::{Inheritance, Journal, ShardEntry};
pub use ledger::{Follower, REASON_PATIENCE};
pub use rounds::Primary;
use tokio::time::Instant;

use self::{
    clock::{Clock, Moment},
    inbox::Inbox,
    journal::LeaseEntry,
    ledger::Ledger,
    reach::Demand,
    roster::{Adoption, RosterCopy},
};
use crate::{
    metrics::Metrics,
    model::{Error, Lease, LeaseKey, Name},
    script::{Cause, Check, Member, Note, NoteKind, Op, Record, Report, Stage, server_field, unpack_all},
};

/// What all of a server's shards have in common.
pub struct Config {
    pub server: u64,
    /// Its host and its release, a line each.
    pub about: Bytes,
    /// Servers that have certainly stopped, and whose long leases this one has.
    pub predecessors: Vec<u64>,
    pub grace: Duration,
    pub shards: usize,
    pub channels: Bytes,
    pub is_new_redis: bool,
    pub started: Instant,
    pub metrics: Arc<Metrics>,
}

/// How far this server has come in the shard's present epoch.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Phase {
    /// It has had no reply yet.
    Starting,
    /// It knows the epoch, and must bring its copy of the roster.
    Joining,
    /// It is writing its leases back.
    Restoring,
    /// It has written them back, and says so in every batch.
    Reporting,
    Reported,
    /// It is stopping, and must take itself off the roster.
    Leaving,
    Left,
}

/// How the last rounds have fared.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    Up,
    /// A round has failed. It is sent again after a poll that started since, or at `until`.
    Retrying {
        since: Instant,
        until: Instant,
        was_down: bool,
    },
    /// Its callers have been told. Until `probe_at` only a new caller makes it try again.
    Down,
    /// The same after a timeout, and only the probe waits for Redis. A caller who did too would
    /// hold up the renewals of other shards that share its Heartbeat request.
    Stalled,
}

impl Link {
    fn is_down(self) -> bool {
        matches!(self, Self::Down | Self::Stalled | Self::Retrying { was_down: true, .. })
    }
}

/// The shard as health checks and metrics see it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Down,
    Paused,
    /// It is open, but the other servers do not know this one yet.
    Announcing,
    Open,
}

/// News for the layer above.
pub enum Notice {
    /// A waiter got its lock in the course of another call.
    Granted {
        attempt: u64,
        lease: Lease,
    },
    /// A waiter at the head of its queue should ask again.
    Wake {
        name: Name,
        attempt: u64,
        after: Duration,
    },
    WakeAll(Name),
    /// A watched lock's holders have changed.
    Changed(Name),
    /// The shard is granting again, or granting more, and may not know its waiters and watchers.
    Reopened {
        shard: usize,
        shards: usize,
    },
}

/// What the driver must do. It writes the journal first, so that no long lease is confirmed before.
#[derive(Default)]
pub struct Effects {
    pub notices: Vec<Notice>,
    pub deliveries: Vec<Delivery>,
    pub wants_poll: bool,
    /// A pause that this server has just met, and how long it can last.
    pub pause: Option<(Cause, Duration)>,
    /// The callers have been told that Redis is down.
    pub gave_up: bool,
}

pub struct Shard {
    config: Arc<Config>,
    index: usize,
    own_field: Bytes,
    phase: Phase,
    link: Link,
    /// Rounds in a row that have achieved nothing.
    setbacks: u32,
    inbox: Inbox,
    flight: rounds::Flight,
    /// Jobs that need a poll newer than they are, and those that need a higher reach to be known.
    awaiting_poll: Vec<Job>,
    awaiting_announcement: Vec<Job>,
    /// A withdrawal must not overtake the restoring of the grant that it takes back.
    held_withdrawals: Vec<Job>,
    pub(crate) effects: Effects,
    ledger: Ledger,
    roster: RosterCopy,
    adoption: Option<Adoption>,
    demand: Demand,
    /// As last sent, and when it last rose above what the others knew.
    reach: Duration,
    announcing_since: Instant,
    epoch: u64,
    sequence: u64,
    /// The last batch that was done in this epoch.
    answered: u64,
    /// The last report, without its roster and notes.
    report: Report,
    clock: Option<Clock>,
    /// When shard time was seen to have jumped ahead. It may be this server that was suspended,
    /// so no earlier poll counts.
    stepped_at: Option<Instant>,
    /// It runs on like a clock, and so stays above the tokens of servers that have died.
    token_floor: Moment,
    probe: rounds::Probing,
    /// Waiters may have lost their places, or have been turned away.
    waiters_must_ask: bool,
    /// Some have been told to wait until the reach is known.
    has_turned_away: bool,
    /// Whether the server has memory to spare for other servers' leases.
    pub has_room: bool,
}

impl Shard {
    pub fn new(config: Arc<Config>, index: usize, now: Instant) -> Self {
        Self {
            index,
            own_field: server_field(config.server),
            phase: Phase::Starting,
            link: Link::Up,
            setbacks: 0,
            inbox: Inbox::default(),
            flight: rounds::Flight::new(now),
            awaiting_poll: Vec::new(),
            awaiting_announcement: Vec::new(),
            held_withdrawals: Vec::new(),
            effects: Effects::default(),
            ledger: Ledger::new(config.grace, Journal::new(config.started), config.metrics.clone()),
            roster: RosterCopy::empty(now),
            adoption: None,
            demand: Demand::new(3 * config.grace.max(Duration::from_secs(1)), now),
            reach: config.grace,
            announcing_since: now,
            epoch: 0,
            sequence: 0,
            answered: 0,
            report: Report::default(),
            clock: None,
            stepped_at: None,
            token_floor: Moment { at: now, us: 0 },
            probe: rounds::Probing::new(&config, now),
            waiters_must_ask: true,
            has_turned_away: false,
            has_room: true,
            config,
        }
    }

    /// Takes over from a state folder, whose times count from this server's start. The copy of the
    /// roster has no standing.
    pub fn inherit_roster(&mut self, entry: ShardEntry) {
        let moment = |us: i64| Moment { at: self.config.started, us: us.max(0) as u64 };
        (self.epoch, self.token_floor, self.roster.time) =
            (entry.epoch, moment(entry.token_floor), moment(entry.time));
        (self.roster.members, self.report.contact) =
            (unpack_all(&entry.roster).unwrap_or_default(), entry.contact);
    }

    pub fn inherit_lease(&mut self, entry: LeaseEntry) {
        self.ledger.inherit(entry, self.config.started);
        self.ledger.journal.bytes.clear();
    }

    /// The entries that the last calls have made.
    pub fn journal(&mut self) -> &mut Journal {
        &mut self.ledger.journal
    }

    /// Writes all that a successor needs. `flush` may empty the journal in between.
    pub fn write_all(&self, journal: &mut Journal, flush: impl FnMut(&mut Journal)) {
        if self.epoch > 0 {
            journal.shard(&self.journal_entry());
        }
        self.ledger.write_all(journal, flush);
    }

    fn journal_entry(&self) -> ShardEntry {
        let at_start = |moment: Moment| moment.us as i64 - self.ledger.journal.since_start(moment.at);
        ShardEntry {
            index: self.index as u8,
            shards: self.config.shards as u8,
            epoch: self.epoch,
            roster: self.roster.packed(),
            time: at_start(self.roster.time),
            token_floor: at_start(self.token_floor),
            contact: self.report.contact,
        }
    }

    pub fn submit(&mut self, mut job: Job) {
        let refusal = match self.link {
            _ if self.phase >= Phase::Leaving => Some(Error::ShuttingDown),
            Link::Down | Link::Stalled if job.is_withdrawal() => {
                self.effects.deliveries.extend(job.finish(Err(Error::RedisDown)));
                return self.held_withdrawals.push(job);
            }
            Link::Stalled => Some(Error::RedisDown),
            _ => self.inbox.refusal(&job),
        };
        match refusal {
            Some(error) => self.effects.deliveries.extend(job.finish(Err(error))),
            None => self.inbox.push(job),
        }
    }

    pub fn follow(&mut self, lease: &LeaseKey, follower: Follower) -> bool {
        self.ledger.follow(lease, follower)
    }

    /// Takes in a note that another server's call has published.
    pub fn hear(&mut self, note: &Note, now: Instant) {
        match (note.kind, note.lease()) {
            (NoteKind::Roster, _) => self.probe.hurry(now),
            (NoteKind::Ended, Some((_, record))) => {
                self.ledger.mark(&record.lease(), record.marks, record.hold_until == 0, now);
            }
            (NoteKind::Keep, Some((name, Record { key, serial, .. }))) if self.has_room => {
                self.submit(Job::new(
                    Some(name),
                    Op::Check(Check { key, serial, keeper: self.config.server }),
                    now,
                ));
            }
            _ => self.pass_on(note),
        }
    }

    fn pass_on(&mut self, note: &Note) {
        self.effects.notices.extend(note.name().and_then(|name| match note.kind {
            NoteKind::Wake => Some(Notice::Wake { name, attempt: note.number, after: note.delay }),
            NoteKind::WakeAll => Some(Notice::WakeAll(name)),
            NoteKind::Changed => Some(Notice::Changed(name)),
            _ => None,
        }));
    }

    /// A poll that began at `started` has ended. Returns whether that lets anything go on.
    pub fn polled(&mut self, started: Instant, has_new_primary: bool, now: Instant) -> bool {
        let mut goes_on = has_new_primary;
        if has_new_primary {
            self.probe.hurry(now);
        }
        if let Link::Retrying { since, until, .. } = &mut self.link
            && *since <= started
        {
            (*until, goes_on) = (now, true);
        }
        let ready: Vec<_> = self.awaiting_poll.extract_if(.., |job| job.since <= started).collect();
        goes_on |= !ready.is_empty();
        self.inbox.put_back(ready.into_iter());
        goes_on
    }

    /// Some notes may have been missed.
    pub fn catch_up(&mut self, now: Instant) {
        self.probe.hurry(now);
    }

    /// Takes the server off the roster, once every call has been cleaned up after.
    pub fn leave(&mut self, now: Instant) {
        self.phase =
            if self.phase == Phase::Reported && self.link == Link::Up { Phase::Leaving } else { Phase::Left };
        self.probe.hurry(now);
    }

    pub fn has_left(&self) -> bool {
        self.phase == Phase::Left
    }

    pub fn condition(&self) -> Condition {
        match self.report.stage {
            _ if self.phase == Phase::Starting || self.link.is_down() => Condition::Down,
            Stage::Open if self.report.announced.is_zero() || self.phase < Phase::Reported => {
                Condition::Announcing
            }
            Stage::Open => Condition::Open,
            _ => Condition::Paused,
        }
    }

    /// The last report, and how long ago that was.
    pub fn last_report(&self, now: Instant) -> (&Report, Duration) {
        (&self.report, self.clock.map_or(Duration::ZERO, |clock| now - clock.low.at))
    }

    pub fn members(&self) -> &[Member] {
        &self.roster.members
    }

    /// The leases that this server answers for, oldest first.
    pub fn oldest_leases(&self) -> impl Iterator<Item = (&Name, &Record)> {
        self.ledger.oldest()
    }
}
