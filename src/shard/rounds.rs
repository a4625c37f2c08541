//! What to send next. A round is one or more batches, which go out together on one connection.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::{Job, LinkState, Phase, Primary, Shard, duties::Situation};
use crate::{
    model::LeaseKey,
    script::{
        AuthorityKind, Batch, Dismiss, Header, MARGIN, Op, Sender, Tag, VOUCH, at_least, at_most, pack,
        server_field,
    },
};

impl Shard {
    /// When the next round is due, if nothing arrives before.
    pub fn due(&self) -> Option<Instant> {
        if self.has_left() {
            return None;
        }
        let for_callers = self.outbox.due().map_or(self.probing.due(), |due| due.min(self.probing.due()));
        match self.link.state() {
            LinkState::Retrying { until, .. } => Some(until),
            LinkState::Down | LinkState::Stalled => Some(for_callers),
            LinkState::Up => {
                let check = self.ledger.next_check().filter(|_| !self.is_writing_back());
                Some(check.map_or(for_callers, |check| check.min(for_callers)))
            }
        }
    }

    fn is_writing_back(&self) -> bool {
        self.membership.phase() < Phase::Reporting || self.ledger.has_more_to_write_back()
    }

    /// Picks the jobs of the next round. False if none is due.
    pub fn gather(&mut self, now: Instant) -> bool {
        if self.due().is_none_or(|due| now < due) {
            self.flight.rest();
            return false;
        }
        self.outbox.end_overdue_waits(now);
        // Until it has joined, a batch may well do nothing.
        let may_be_several = self.membership.has_joined();
        // The second step of an AcquireAll is all one caller's, who would gain nothing from a part.
        let may_split = !self.outbox.begins_with_repeated_acquire();
        let room = self.flight.plan(may_be_several, may_split);
        if let Some(probe) = self.probing.take(now) {
            self.config.claims.lock().drop_idle(now);
            self.flight.jobs.push(Job::new(None, Op::Probe(probe), now));
        }
        if self.is_writing_back() {
            self.gather_write_backs(room, now);
        } else {
            self.gather_own(room, now);
            self.gather_callers(room.saturating_sub(self.flight.jobs.len()), now);
        }
        !self.flight.jobs.is_empty()
    }

    fn gather_callers(&mut self, room: usize, now: Instant) {
        for job in self.outbox.take(room) {
            let job = self.clear_for_sending(job, now);
            self.flight.jobs.extend(job);
        }
    }

    /// Callers get up to half of the room, so that holders can renew however much there is to write back.
    fn gather_write_backs(&mut self, room: usize, now: Instant) {
        let run = self.time.run();
        let own = |(name, op)| Job::new(Some(name), op, now);
        let mut callers = Vec::new();
        for job in self.outbox.take(room / 2) {
            let lease = match &job.op {
                Op::Extend(extend) => Some(LeaseKey { key: extend.key, serial: extend.serial }),
                Op::Stop(lease) => Some(lease.into()),
                _ => None,
            };
            callers.extend(lease.and_then(|lease| self.ledger.write_back(&lease, run, now)).map(own));
            match job.op {
                // A withdrawal must not overtake the write-back of the grant that it takes back.
                Op::Withdraw(_) => self.outbox.await_write_backs(job),
                _ => callers.extend(self.clear_for_sending(job, now)),
            }
        }
        let write_backs = std::iter::from_fn(|| self.ledger.take_write_back(run, now));
        let mut write_backs: Vec<_> = write_backs.take((room / 2).saturating_sub(1)).map(own).collect();
        // A batch that is cut short leaves its last jobs undone, so the two take turns in front.
        if self.flight.take_turn() {
            std::mem::swap(&mut callers, &mut write_backs);
        }
        self.flight.jobs.append(&mut callers);
        self.flight.jobs.append(&mut write_backs);
    }

    fn gather_own(&mut self, room: usize, now: Instant) {
        let has_probe = !self.flight.jobs.is_empty();
        if self.link.is_up() {
            self.outbox.send_held_back(self.membership.may_grant());
        }
        if self.is_leaving {
            if self.membership.phase() == Phase::Reported && self.outbox.is_empty() {
                let dismiss =
                    Dismiss { server: self.config.server, quiet_in: at_most(self.ledger.quiet_in(now)) };
                self.flight.jobs.push(Job::new(None, Op::Dismiss(dismiss), now));
            }
            return;
        }
        let has_duties = self.membership.phase() == Phase::Reported && self.membership.meta().is_open();
        if has_probe && has_duties && self.probing.are_duties_due(now) {
            self.announcer.refresh(&self.config.claims.lock(), now);
            let situation = Situation {
                members: &self.membership.copy().members,
                now: self.time.earliest(now),
                may_grant: self.membership.may_grant(),
                are_claims_seen: self.announcer.are_all_seen(),
                has_room: self.has_room,
            };
            if let Some((name, op)) = self.duties.next(&self.config, &situation) {
                self.flight.jobs.push(Job::new(name, op, now));
            }
        }
        while self.flight.jobs.len() < room / 4
            && let Some((name, lease)) = self.ledger.take_check(now)
        {
            self.flight.jobs.push(Job::new(Some(name), Op::Check(lease.into()), now));
        }
    }

    /// The batches for the jobs that were gathered. `None` if this poll is too old to go by.
    pub fn encode(&mut self, primary: Primary, now: Instant) -> Option<Vec<Batch>> {
        if !self.time.trusts_poll(primary.vouched_at) {
            return None;
        }
        self.announcer.refresh(&self.config.claims.lock(), now);
        let sender = self.sender(&primary);
        let mut header = self.header(&primary, now);
        header.sequence = self.flight.depart(primary, now);
        let mut batches = Vec::new();
        for jobs in self.flight.jobs.chunks(self.flight.batch_size) {
            batches.push(Batch::new(
                &sender,
                &header,
                jobs.iter().map(|job| (job.name.as_ref(), job.op_to_send())),
            ));
            header.saw_step = false;
            header.follows = header.sequence;
            header.sequence += 1;
        }
        Some(batches)
    }

    /// [mark] The batch that marks a primary as left.
    pub fn encode_mark(&self, old: &Primary) -> Batch {
        let sender = Sender { epoch: 0, silence: Duration::ZERO, has_left: true, ..self.sender(old) };
        Batch::new(&sender, &Header::default(), std::iter::empty())
    }

    fn header(&self, primary: &Primary, now: Instant) -> Header {
        let (answered, answered_at, offer) = self.membership.traces();
        let claims = self.announcer.unsent();
        let phase = self.membership.phase();
        let has_nothing_to_write_back = self.ledger.len() == 0 && phase != Phase::Starting;
        let has_moved = self.is_moving || self.comes_from_another_address(primary);
        Header {
            sequence: 0,
            follows: 0,
            answered,
            answered_at,
            offer,
            has_had_reply: self.link.has_had_reply(now),
            earliest: self.time.earliest(now),
            vouched_at: self.time.earliest(primary.vouched_at),
            in_touch_for: at_least(self.link.in_touch_for(primary.vouched_since, now)),
            saw_step: self.time.saw_step(),
            corrections: self.time.corrections(),
            token_floor: self.time.token_floor(now),
            leases: self.ledger.len() as u32,
            seen: self.membership.seen(now),
            has_restored: phase >= Phase::Reporting || has_nothing_to_write_back,
            has_marked: self.marked_in == self.membership.epoch(),
            claims_revision: self.announcer.revision(),
            has_claims: claims.is_some(),
            adds_claims: self.announcer.adds_claims(),
            claims: claims.unwrap_or_default(),
            join: match self.membership.has_joined() {
                true => Bytes::new(),
                false => pack(&self.membership.join(self.config.grace, has_moved, now)),
            },
        }
    }

    fn sender(&self, primary: &Primary) -> Sender {
        let config = &self.config;
        let is_new = self.membership.phase() == Phase::Starting;
        // A plain URL may have led to another primary and back, and a new server cannot know. A move
        // that outlasted that primary's pause has left this one silent for the pause less a vouch.
        let may_have_missed_a_move =
            is_new && matches!(config.authority, AuthorityKind::Plain | AuthorityKind::Numbered);
        Sender {
            server: config.server,
            epoch: self.membership.epoch(),
            grace: config.grace,
            longest_rest: self.probing.interval().max(Duration::from_secs(1)) + Duration::from_millis(100),
            silence: if may_have_missed_a_move { config.grace + MARGIN - VOUCH } else { Duration::ZERO },
            is_new_redis: config.is_new_redis && is_new,
            has_left: false,
            shard: self.index as u8,
            authority: config.authority,
            member_field: server_field(Tag::Member, config.server),
            contact_field: server_field(Tag::Contact, config.server),
            about: config.about.clone(),
            replid: primary.replid.clone(),
            term: primary.term.clone(),
            address: primary.address.clone(),
            channels: config.channels.clone(),
        }
    }
}
