//! The lock rules a second time, as plainly as they can be put: lists in memory, and no packing,
//! caching, links or shortcuts.

use lockside::model::{Key, LeaseKey, Mode};

pub const PAUSE_US: u64 = 2_000_000;
const PRESENCE_US: u64 = 3_500_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub id: LeaseKey,
    pub mode: Mode,
    pub token: u64,
    pub ttl: u64,
    pub expires: u64,
    pub hold_until: u64,
    pub revoked: bool,
    pub released: bool,
    pub epoch: u32,
    /// The one call that has seen the grant.
    pub seen_only_by: Option<u64>,
}

impl Lease {
    fn takes_lock(&self, now: u64) -> bool {
        now < self.hold_until || (now < self.expires && !self.released)
    }

    fn is_active(&self, now: u64) -> bool {
        now < self.expires && !self.released && !self.revoked
    }
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub key: Key,
    pub attempt: u64,
    pub waits: bool,
    pub parent: Option<LeaseKey>,
    pub mode: Mode,
    pub ttl: u64,
    pub term: u64,
    pub min_hold: u64,
}

#[derive(Clone, Debug)]
struct Place {
    ask: Ask,
    /// Server, session and attempt.
    askers: Vec<(usize, u32, u64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Lock {
    pub holders: Vec<Lease>,
    /// Those that have run out, but no poll has started since.
    lapsed: Vec<Lease>,
    queue: Vec<Place>,
}

impl Lock {
    fn expire(&mut self, now: u64, vouched_at: u64) {
        self.lapsed.extend(self.holders.extract_if(.., |lease| !lease.takes_lock(now)));
        self.lapsed.retain(|lease| !lease.released && lease.expires > vouched_at);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Lease(Lease),
    Flag(bool),
    Held,
    Queued,
    State(Vec<Lease>, usize),
    Lost,
    Recovering,
    OtherMode,
    NotReentrant,
    AfterPoll,
    Swept,
}

#[derive(Clone, Debug)]
pub enum Call {
    Acquire(Ask),
    Release(LeaseKey),
    Extend(LeaseKey, Option<u64>),
    Withdraw { key: Key, attempt: u64, private: bool },
    Reconcile(Lease),
    Revoke { token: u64, force: bool },
    Inspect { waiters: bool },
    Sweep,
}

/// All that Redis holds, so that a copy is a snapshot.
#[derive(Clone, Default)]
pub struct Shard {
    pub locks: [Lock; 2],
    pub epoch: u32,
    pub last_token: u64,
    pause_until: u64,
    tombstones: Vec<LeaseKey>,
    queue_clock: u64,
    last_call: u64,
    /// For each server, its session and how long it lasts.
    presence: [(u32, u64); 3],
}

impl Shard {
    pub fn start_epoch(&mut self, epoch: u32, now: u64) {
        (self.epoch, self.pause_until) = (epoch, now + PAUSE_US);
        self.presence.iter_mut().for_each(|(_, until)| *until = 0);
    }

    pub fn tick(&mut self, now: u64) {
        self.queue_clock += (now - std::mem::replace(&mut self.last_call, now)).min(1_100_000);
    }

    pub fn check_in(&mut self, server: usize) {
        let (session, until) = &mut self.presence[server];
        *session += u32::from(*until <= self.queue_clock);
        *until = self.queue_clock + PRESENCE_US;
    }

    fn drop_dead_askers(&mut self) {
        for place in self.locks.iter_mut().flat_map(|lock| &mut lock.queue) {
            place.askers.retain(|(server, session, _)| {
                self.presence[*server].0 == *session && self.presence[*server].1 > self.queue_clock
            });
        }
    }
}

/// One batch, from one server at one moment.
pub struct Batch<'a> {
    pub shard: &'a mut Shard,
    pub server: usize,
    pub now: u64,
    pub vouched_at: u64,
    pub paused: bool,
    /// The attempts of this server's waiters that were let in along the way.
    pub granted: Vec<(u64, Lease)>,
    /// Other waiters that were told to claim their lock now.
    pub woken: Vec<u64>,
    lock: usize,
}

impl<'a> Batch<'a> {
    pub fn new(shard: &'a mut Shard, server: usize, now: u64, vouched_at: u64) -> Self {
        shard.drop_dead_askers();
        Self {
            paused: now < shard.pause_until,
            shard,
            server,
            now,
            vouched_at,
            granted: Vec::new(),
            woken: Vec::new(),
            lock: 0,
        }
    }

    fn lock(&mut self) -> &mut Lock {
        &mut self.shard.locks[self.lock]
    }

    fn find(&mut self, id: LeaseKey) -> Option<&mut Lease> {
        self.lock().holders.iter_mut().find(|lease| lease.id == id)
    }

    fn prune(&mut self) {
        let now = self.now;
        self.lock().holders.retain(|lease| lease.takes_lock(now));
    }

    pub fn run(&mut self, lock: usize, call: &Call) -> Answer {
        self.lock = lock;
        let (now, vouched_at) = (self.now, self.vouched_at);
        match call {
            Call::Acquire(_) | Call::Revoke { .. } | Call::Inspect { .. } if self.paused => {
                return Answer::Recovering;
            }
            Call::Release(id) if self.paused => self.shard.tombstones.push(*id),
            Call::Sweep => return self.sweep(),
            _ => {}
        }
        self.lock().expire(now, vouched_at);
        match call.clone() {
            Call::Acquire(ask) => self.acquire(ask),
            Call::Release(id) => self.release(id),
            Call::Extend(id, ttl) => self.extend(id, ttl),
            Call::Withdraw { key, attempt, private } => self.withdraw(key, attempt, private),
            Call::Reconcile(lease) => self.reconcile(lease),
            Call::Revoke { token, force } => self.revoke(token, force),
            Call::Inspect { waiters } => {
                self.lock().queue.retain(|place| !waiters || !place.askers.is_empty());
                Answer::State(self.lock().holders.clone(), self.lock().queue.len())
            }
            Call::Sweep => unreachable!(),
        }
    }

    fn admits(&mut self, mode: Mode, beside_token: Option<u64>) -> bool {
        let Lock { holders, lapsed, .. } = self.lock();
        fits(mode, holders.iter().chain(&*lapsed).filter(|lease| Some(lease.token) != beside_token))
    }

    fn hold_until(&self, ask: &Ask) -> u64 {
        if ask.min_hold > 0 { self.now + ask.min_hold } else { 0 }
    }

    fn grant(&mut self, ask: &Ask, attempt: u64, token: Option<u64>) -> Lease {
        self.shard.last_token = (self.shard.last_token + 1).max(self.now);
        let serial = self.shard.last_token;
        let lease = Lease {
            id: LeaseKey { key: ask.key, serial },
            mode: ask.mode,
            token: token.unwrap_or(serial),
            ttl: ask.ttl,
            expires: self.now + ask.term,
            hold_until: self.hold_until(ask),
            revoked: false,
            released: false,
            epoch: self.shard.epoch,
            seen_only_by: Some(attempt),
        };
        self.lock().holders.push(lease.clone());
        lease
    }

    fn advance(&mut self, stop_at: Option<Key>) {
        while let Some(head) =
            self.lock().queue.first().cloned().filter(|head| !self.paused && Some(head.ask.key) != stop_at)
        {
            if !head.askers.is_empty() {
                if !self.admits(head.ask.mode, None) {
                    return;
                }
                let Some(&(_, _, attempt)) = head.askers.iter().find(|asker| asker.0 == self.server) else {
                    return self.woken.extend(head.askers.iter().map(|asker| asker.2));
                };
                let lease = self.grant(&head.ask, attempt, None);
                self.granted.push((attempt, lease));
            }
            self.lock().queue.remove(0);
        }
    }

    fn acquire(&mut self, ask: Ask) -> Answer {
        let now = self.now;
        if let Some(own) =
            self.lock().holders.iter().find(|lease| lease.id.key == ask.key && lease.is_active(now)).cloned()
        {
            return self.repeat(own, &ask);
        }
        if let Some(parent) = ask.parent {
            return match self.find(parent).filter(|parent| parent.is_active(now)).cloned() {
                None => Answer::Lost,
                Some(parent) if parent.mode != Mode::Exclusive => Answer::NotReentrant,
                Some(parent) if !self.admits(ask.mode, Some(parent.token)) => Answer::Held,
                Some(parent) => Answer::Lease(self.grant(&ask, ask.attempt, Some(parent.token))),
            };
        }
        self.advance(Some(ask.key));
        let place = self.lock().queue.iter().position(|place| place.ask.key == ask.key);
        if place.is_some_and(|place| !same_kind(self.lock().queue[place].ask.mode, ask.mode)) {
            return Answer::OtherMode;
        }
        let is_first = self.lock().queue.is_empty() || place == Some(0);
        if is_first && self.admits(ask.mode, None) {
            self.lock().queue.retain(|place| place.ask.key != ask.key);
            let lease = self.grant(&ask, ask.attempt, None);
            self.advance(None);
            return Answer::Lease(lease);
        }
        let needs_only_a_poll = is_first && fits(ask.mode, self.lock().holders.iter());
        if !ask.waits {
            return if needs_only_a_poll { Answer::AfterPoll } else { Answer::Held };
        }
        let (asker, queue) =
            ((self.server, self.shard.presence[self.server].0, ask.attempt), &mut self.lock().queue);
        if place.is_none() {
            queue.push(Place { ask: ask.clone(), askers: Vec::new() });
        }
        let place = queue.iter_mut().find(|place| place.ask.key == ask.key).unwrap();
        place.askers.retain(|other| other.2 != ask.attempt);
        place.askers.push(asker);
        place.ask = ask;
        if needs_only_a_poll { Answer::AfterPoll } else { Answer::Queued }
    }

    fn repeat(&mut self, mut own: Lease, ask: &Ask) -> Answer {
        if !same_kind(own.mode, ask.mode) {
            return Answer::OtherMode;
        }
        let is_stale = own.epoch != self.shard.epoch && own.id.serial == own.token;
        let has_company = self.lock().holders.len() > 1;
        if !self.admits(ask.mode, Some(own.token)) || (is_stale && own.mode == Mode::Exclusive && has_company)
        {
            return if ask.waits { Answer::Queued } else { Answer::Held };
        }
        if is_stale {
            self.lock().holders.retain(|lease| lease.id != own.id);
            own = Lease { expires: own.expires, seen_only_by: None, ..self.grant(ask, ask.attempt, None) };
        }
        own.seen_only_by =
            own.seen_only_by.filter(|attempt| *attempt == ask.attempt && own.epoch == self.shard.epoch);
        own.epoch = self.shard.epoch;
        own.expires = own.expires.max(self.now + ask.term);
        if own.hold_until == 0 {
            own.hold_until = self.hold_until(ask);
        }
        *self.find(own.id).unwrap() = own.clone();
        Answer::Lease(own)
    }

    fn release(&mut self, id: LeaseKey) -> Answer {
        let now = self.now;
        let Some(lease) = self.find(id).filter(|lease| !lease.released && now < lease.expires) else {
            return Answer::Flag(false);
        };
        lease.released = true;
        self.prune();
        self.advance(None);
        Answer::Flag(true)
    }

    fn extend(&mut self, id: LeaseKey, ttl: Option<u64>) -> Answer {
        let (now, epoch, paused) = (self.now, self.shard.epoch, self.paused);
        let may_come_back = paused && !self.shard.tombstones.contains(&id);
        match self.find(id) {
            Some(lease) if lease.is_active(now) => {
                (lease.epoch, lease.seen_only_by) = (epoch, None);
                lease.expires = lease.expires.max(now + ttl.unwrap_or(lease.ttl));
                Answer::Lease(lease.clone())
            }
            Some(lease) if paused && lease.epoch != epoch && !lease.released && !lease.revoked => {
                Answer::Recovering
            }
            None if may_come_back => Answer::Recovering,
            _ => Answer::Lost,
        }
    }

    fn withdraw(&mut self, key: Key, attempt: u64, private: bool) -> Answer {
        let (epoch, Lock { holders, queue, .. }) = (self.shard.epoch, self.lock());
        queue.retain_mut(|place| {
            place.askers.retain(|asker| place.ask.key != key || asker.2 != attempt);
            place.ask.key != key || !place.askers.is_empty()
        });
        holders.retain(|lease| {
            lease.id.key != key || !(private || (lease.seen_only_by == Some(attempt) && lease.epoch == epoch))
        });
        self.advance(None);
        if self.paused { Answer::Recovering } else { Answer::Held }
    }

    fn reconcile(&mut self, remembered: Lease) -> Answer {
        let (id, epoch) = (remembered.id, self.shard.epoch);
        if remembered.epoch == epoch {
            return self.find(id).map_or(Answer::Flag(false), |lease| Answer::Lease(lease.clone()));
        }
        if self.find(id).is_none() {
            if !self.paused {
                return Answer::Lost;
            }
            self.lock().holders.push(remembered.clone());
        }
        if self.paused {
            self.shard.pause_until = self.shard.pause_until.max(self.now + 1_000_000);
        }
        self.shard.last_token = self.shard.last_token.max(id.serial);
        let is_buried = self.shard.tombstones.contains(&id);
        let lease = self.find(id).unwrap();
        lease.expires = lease.expires.max(remembered.expires);
        lease.hold_until = lease.hold_until.max(remembered.hold_until);
        lease.revoked |= remembered.revoked;
        lease.released |= remembered.released || is_buried;
        (lease.epoch, lease.seen_only_by) = (epoch, None);
        let merged = lease.clone();
        self.prune();
        Answer::Lease(merged)
    }

    fn revoke(&mut self, token: u64, force: bool) -> Answer {
        let (epoch, holders) = (self.shard.epoch, &mut self.lock().holders);
        let is_there = holders.iter().any(|lease| lease.token == token);
        holders.retain(|lease| !force || lease.token != token);
        for lease in holders.iter_mut().filter(|lease| lease.token == token) {
            (lease.revoked, lease.epoch, lease.seen_only_by) = (true, epoch, None);
        }
        self.advance(None);
        Answer::Flag(is_there)
    }

    fn sweep(&mut self) -> Answer {
        for lock in &mut self.shard.locks {
            lock.expire(self.now, self.vouched_at);
            lock.queue.retain(|place| !place.askers.is_empty());
        }
        self.shard.tombstones.retain(|_| self.paused);
        Answer::Swept
    }
}

fn fits<'a>(mode: Mode, others: impl Iterator<Item = &'a Lease>) -> bool {
    let others: Vec<_> = others.map(|lease| lease.mode).collect();
    let has_permit = |mode: &Mode| matches!(mode, Mode::Semaphore(limit) if others.len() < *limit as usize);
    match mode {
        Mode::Exclusive => others.is_empty(),
        Mode::Shared => others.iter().all(|other| *other == Mode::Shared),
        Mode::Semaphore(_) => has_permit(&mode) && others.iter().all(has_permit),
    }
}

fn same_kind(a: Mode, b: Mode) -> bool {
    std::mem::discriminant(&a) == std::mem::discriminant(&b)
}
