//! This server's place in the shard's present epoch, and its copy of the roster.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::{require, time::Window};
use crate::{
    redis::Blackout,
    script::{
        Contact, ContactTime, Join, LONGEST_BLACKOUT, Member, Meta, RedisTime, Report, RosterChanges,
        SHORTEST_BLACKOUT, ShardTime, State, at_least, pack_all, unpack, unpack_all,
    },
};

/// How long the others are kept waiting for a new copy to reach the state folder.
const DISK_PATIENCE: Duration = Duration::from_millis(200);

/// How far this server has come in the epoch. A new epoch takes it back to `Joining`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Phase {
    /// It has had no reply yet.
    Starting,
    /// It knows the epoch, and must bring its copy of the roster.
    Joining,
    WritingBack,
    /// It has written its leases back, and says so in every batch.
    Reporting,
    Reported,
    /// It has told the shard that it has stopped, or has given that up.
    Left,
}

/// [standing] For the grace after `at`, nobody can have counted this server gone.
#[derive(Clone, Copy)]
struct Standing {
    at: Instant,
    /// No later than the same moment on Redis's clock.
    redis_time: RedisTime,
    /// Where it rests on a blackout, the start of the poll behind the last reply.
    vouched_at: Instant,
}

/// The roster as this server last saw it, which may have been in an earlier epoch.
#[derive(Default)]
pub struct RosterCopy {
    pub members: Vec<Member>,
    pub version: u64,
    pub settled: u64,
    /// Shard time in the epoch that it is from.
    pub time: Option<Window>,
}

pub struct Membership {
    id: u64,
    phase: Phase,
    epoch: u64,
    /// The last batch that was done in this epoch, and the contact clock at the last report.
    answered: u64,
    answered_at: ContactTime,
    /// The serial of the last offer that it has taken in this epoch.
    offer: u64,
    copy: RosterCopy,
    /// The version of the copy that the state folder has, and when the copy last changed.
    written_version: u64,
    copied_at: Instant,
    /// Invariant: a server that has had no reply has none.
    standing: Option<Standing>,
    /// As last reported.
    meta: Meta,
    contact: Contact,
    /// The last moment at which it could not grant, or was not waiting for a sponsor.
    could_not_grant_at: Instant,
    waiting_since: Instant,
}

impl Membership {
    pub fn new(id: u64, now: Instant) -> Self {
        Self {
            id,
            phase: Phase::Starting,
            epoch: 0,
            answered: 0,
            answered_at: ContactTime::default(),
            offer: 0,
            copy: RosterCopy::default(),
            written_version: 0,
            copied_at: now,
            standing: None,
            meta: Meta::default(),
            contact: Contact::default(),
            could_not_grant_at: now,
            waiting_since: now,
        }
    }

    /// A copy from a state folder has no standing.
    pub fn inherit(&mut self, epoch: u64, contact: ContactTime, copy: RosterCopy) {
        self.epoch = epoch;
        self.answered_at = contact;
        self.copy = copy;
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn meta(&self) -> &Meta {
        &self.meta
    }

    pub fn contact(&self) -> &Contact {
        &self.contact
    }

    pub fn copy(&self) -> &RosterCopy {
        &self.copy
    }

    pub fn may_grant_since(&self) -> Instant {
        self.could_not_grant_at
    }

    /// Since when it has been waiting for a sponsor, if it is.
    pub fn waiting_since(&self) -> Instant {
        self.waiting_since
    }

    /// [rollback] What the shard must still have: a batch's sequence, the contact clock, and an offer's serial.
    pub fn traces(&self) -> (u64, ContactTime, u64) {
        (self.answered, self.answered_at, self.offer)
    }

    pub fn has_joined(&self) -> bool {
        self.phase > Phase::Joining
    }

    /// Its own entry in this epoch.
    pub fn own(&self) -> Option<&Member> {
        self.copy.members.iter().find(|member| member.id == self.id).filter(|_| self.has_joined())
    }

    fn is_live(&self) -> bool {
        self.own().is_some_and(|own| own.state == State::Live)
    }

    pub fn may_grant(&self) -> bool {
        self.phase == Phase::Reported && self.meta.is_open() && self.is_live()
    }

    /// The version that it tells the others it has. They then count on it as a witness, also through
    /// its state folder.
    pub fn seen(&self, now: Instant) -> u64 {
        if !self.has_joined() {
            return 0;
        }
        if now < self.copied_at + DISK_PATIENCE { self.written_version } else { self.copy.version }
    }

    pub fn has_standing(&self, grace: Duration, now: Instant) -> bool {
        self.standing.is_some_and(|standing| now < standing.at + grace)
    }

    pub fn join(&self, grace: Duration, has_moved: bool, now: Instant) -> Join {
        Join {
            roster: self.packed_copy(),
            settled: self.copy.settled,
            as_of: self.copy.time.map_or(ShardTime::NONE, |time| time.earliest(now)),
            has_standing: self.has_standing(grace, now),
            vouched_at: self.standing.map(|standing| standing.redis_time).unwrap_or_default(),
            has_moved,
        }
    }

    pub fn packed_copy(&self) -> Bytes {
        pack_all(&self.copy.members)
    }

    pub fn enter_epoch(&mut self, report: &Report, now: Instant) {
        self.phase = Phase::Joining;
        self.epoch = report.meta.epoch;
        self.answered = 0;
        self.answered_at = report.meta.contact;
        self.offer = 0;
        self.written_version = 0;
        self.meta = report.meta.clone();
        self.contact = Contact::default();
        self.waiting_since = now;
    }

    /// Takes in the report of a batch that was done. Returns whether the copy has changed.
    pub fn take_in(&mut self, report: Report, sequence: u64, time: Window, vouched_at: Instant) -> bool {
        let Report { meta, contact, news } = report;
        if self.may_grant() || !self.meta.is_open() {
            self.waiting_since = time.at;
        }
        if !self.may_grant() {
            self.could_not_grant_at = time.at;
        }
        let is_news = !self.has_joined() || meta.roster_version != self.copy.version;
        if is_news && let Some(members) = self.changed_members(&news.roster) {
            self.copy.members = members;
            self.copy.version = meta.roster_version;
            self.copied_at = time.at;
        }
        self.copy.settled = meta.settled;
        self.copy.time = Some(time);
        if self.phase == Phase::Joining {
            self.phase = Phase::WritingBack;
        }
        self.answered = sequence;
        self.answered_at = meta.contact;

        // A newcomer may have copied a shard that was rolled back, and a pause may not know all servers yet.
        let has_standing = meta.is_complete && (self.is_live() || contact.has_standing);
        let redis_time = time.earliest(vouched_at).on_redis_clock(meta.offset);
        self.standing = has_standing.then_some(Standing { at: vouched_at, redis_time, vouched_at });
        self.meta = meta;
        self.contact = contact;
        is_news
    }

    /// `None` if the changes are malformed.
    fn changed_members(&self, changes: &[u8]) -> Option<Vec<Member>> {
        let changes: RosterChanges = unpack(changes)?;
        let changed: Vec<Member> = unpack_all(&changes.members)?;
        let find = |id| changed.iter().chain(&self.copy.members).find(|member| member.id == id).cloned();
        unpack_all::<u64>(&changes.ids)?.into_iter().map(find).collect()
    }

    pub fn copy_was_written(&mut self, version: u64) {
        if self.has_joined() && version == self.copy.version {
            self.written_version = version;
        }
    }

    pub fn has_written_back(&mut self) {
        if self.phase == Phase::WritingBack {
            self.phase = Phase::Reporting;
        }
    }

    pub fn has_reported(&mut self) {
        if self.phase == Phase::Reporting {
            self.phase = Phase::Reported;
        }
    }

    pub fn took_offer(&mut self, serial: u64) {
        self.offer = self.offer.max(serial);
    }

    pub fn leave(&mut self) {
        self.phase = Phase::Left;
        self.standing = None;
    }

    /// [blackout] A proven blackout counts as a call, for a server that had standing when it began.
    /// Returns whether this one does.
    pub fn ride_out(&mut self, blackout: &Blackout, grace: Duration) -> bool {
        let is_member = self.phase == Phase::Reported && self.is_live();
        let Some(standing) = self.standing.as_mut().filter(|_| is_member) else { return false };
        let is_proven = blackout.until - blackout.began >= SHORTEST_BLACKOUT;
        let had_standing = blackout.began < standing.at + grace;
        let was_awake = blackout.clocks_agree_since <= standing.vouched_at;
        let is_too_long = blackout.until - standing.vouched_at > LONGEST_BLACKOUT;
        if !is_proven || !had_standing || !was_awake || is_too_long {
            return false;
        }
        standing.redis_time = standing.redis_time + at_least(blackout.until - standing.at);
        standing.at = standing.at.max(blackout.until);
        true
    }

    pub fn check_invariants(&self) -> Result<(), &'static str> {
        require(self.phase != Phase::Starting || self.standing.is_none(), "standing comes from a reply")?;
        require(self.phase > Phase::Joining || self.answered == 0, "a batch that is done joins the epoch")?;
        let has_reported = self.phase != Phase::Reported || self.contact.has_reported;
        require(has_reported, "a server has reported only when the shard says so")
    }
}
