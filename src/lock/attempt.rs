//! One call's try for one lock, which cleans up after itself.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::Locks;
use crate::{
    model::{Error, Key, Lease, Name, Request, Result},
    store::{
        Done, Pending, Store,
        wire::{Ask, Op},
    },
};

/// gRPC may drop a handler at any await, with its batch still running. So dropping this hands
/// the store a withdrawal of whatever place or grant the attempt may have, unless it reported one.
pub struct Attempt {
    store: Arc<Store>,
    pub name: Name,
    ask: Ask,
    /// No retry secret was given, so no other call can know the key.
    private: bool,
    has_asked: bool,
    may_have_left_something: bool,
    admission: Option<OwnedSemaphorePermit>,
}

/// A lease that the client does not know of yet.
pub struct Grant {
    pub(super) lease: Lease,
    pub(super) attempt: Attempt,
}

impl Grant {
    /// Call this at the last moment before the lease goes out; from then on it is the client's.
    pub fn report(mut self) -> Lease {
        self.attempt.may_have_left_something = false;
        self.lease
    }
}

impl Attempt {
    pub fn new(locks: &Locks, Request { name, terms, key, parent }: Request) -> Result<Self> {
        let admission = Some(locks.acquires.take()?);
        let ask = Ask {
            key: key.unwrap_or_else(Key::random),
            attempt: locks.next_attempt.fetch_add(1, Relaxed),
            waits: false,
            parent,
            terms,
            reserve_for: None,
        };
        let (store, private) = (locks.store.clone(), key.is_none());
        Ok(Self { store, name, ask, private, has_asked: false, may_have_left_something: false, admission })
    }

    /// Rises in order of arrival at this server.
    pub fn number(&self) -> u64 {
        self.ask.attempt
    }

    pub fn reserve_for(&mut self, span: Option<Duration>) {
        self.ask.reserve_for = span.map(|span| span.min(self.ask.terms.ttl));
    }

    /// Asking again is safe, and renews the lease if there is one.
    pub async fn ask(&mut self, waits: bool) -> Result<Done> {
        let before = std::mem::replace(&mut self.may_have_left_something, true);
        let admitted = std::mem::replace(&mut self.has_asked, true);
        let outcome = self.store.ask(&self.name, Ask { waits, ..self.ask.clone() }, admitted).await;
        match &outcome {
            Ok(Done::Lease(lease)) if lease.deadline <= Instant::now() => return Err(Error::RedisDown),
            Ok(Done::Held(_)) => self.may_have_left_something = before,
            Err(failure) if !failure.may_have_run => self.may_have_left_something = before,
            _ => {}
        }
        Ok(outcome?)
    }

    pub fn withdraw(&mut self) -> Option<Pending> {
        let admission = self.admission.take().filter(|_| self.may_have_left_something)?;
        let op = Op::Withdraw { key: self.ask.key, attempt: self.ask.attempt, private: self.private };
        Some(self.store.withdraw(&self.name, op, admission))
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.withdraw();
    }
}
