//! Puts this server's claims on one shard's roster, and knows which of them the others have seen.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::Instant;

use super::{Book, Pin, Pinned};
use crate::{
    model::{Name, Names},
    script::{Claim, Contact, pack_all},
};

struct Listed {
    names: Names,
    length: Duration,
    /// It is dead once the book has dropped the claim. A claim that has been widened lives on while it is
    /// pinned: every copy of the roster has either it or its successor.
    pin: Weak<Pinned>,
    since: Instant,
    /// The first of this announcer's revisions that had it.
    revision: u64,
    /// A version of the roster that has it.
    version: Option<u64>,
}

pub struct Announcer {
    shard: usize,
    listed: Vec<Listed>,
    /// Of the book, when it was last read.
    book_revision: u64,
    packed: Bytes,
    /// Rises with each change of `packed`.
    revision: u64,
    /// As last reported in this epoch: the revision that the roster has, and the version that all have seen.
    stored: u64,
    announced: u64,
    /// The version of the roster in which this server last reported.
    enrolled: u64,
}

impl Announcer {
    pub fn new(shard: usize) -> Self {
        Self {
            shard,
            listed: Vec::new(),
            book_revision: 0,
            packed: Bytes::new(),
            revision: 1,
            stored: 0,
            announced: 0,
            enrolled: 0,
        }
    }

    pub fn refresh(&mut self, book: &Book, now: Instant) {
        if self.book_revision == book.revision() {
            return;
        }
        self.book_revision = book.revision();
        let own: Vec<_> =
            book.entries().iter().filter(|it| it.shard.is_none_or(|shard| shard == self.shard)).collect();
        let claims: Vec<_> = own.iter().map(|entry| Claim::new(&entry.names, entry.length)).collect();
        let packed = pack_all(&claims);
        if packed != self.packed {
            self.packed = packed;
            self.revision += 1;
        }
        self.listed.retain(|listed| listed.pin.strong_count() > 0);
        for entry in own {
            let pin = Arc::downgrade(&entry.pin);
            if !self.listed.iter().any(|listed| listed.pin.ptr_eq(&pin)) {
                let names = entry.names.clone();
                self.listed.push(Listed {
                    names,
                    length: entry.length,
                    pin,
                    since: now,
                    revision: self.revision,
                    version: None,
                });
            }
        }
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The claims, if the roster lacks them as they are now.
    pub fn unsent(&self) -> Option<Bytes> {
        (self.stored != self.revision).then(|| self.packed.clone())
    }

    pub fn adds_claims(&self) -> bool {
        self.listed.iter().any(|listed| listed.revision > self.stored)
    }

    pub fn enter_epoch(&mut self) {
        self.stored = 0;
        self.announced = 0;
        self.listed.iter_mut().for_each(|listed| listed.version = None);
    }

    /// `since` is the version in which this server's entry last changed. Returns whether the roster has
    /// just got a claim.
    pub fn take_in(&mut self, contact: &Contact, since: u64) -> bool {
        // A server that was counted gone may have been dropped from some copies, with its claims.
        let has_enrolled_anew = contact.enrolled != self.enrolled;
        self.enrolled = contact.enrolled;
        self.stored = contact.claims;
        self.announced = contact.announced;
        let mut has_added = false;
        for listed in &mut self.listed {
            if listed.revision > contact.claims {
                listed.version = None;
            } else if listed.version.is_none() || has_enrolled_anew {
                listed.version = Some(since);
                has_added = true;
            }
        }
        has_added
    }

    fn is_seen(&self, listed: &Listed) -> bool {
        listed.version.is_some_and(|version| version <= self.announced)
    }

    pub fn are_all_seen(&self) -> bool {
        self.listed.iter().all(|listed| self.is_seen(listed) || listed.pin.strong_count() == 0)
    }

    /// Of the claims on the name that have been seen, the shortest that lasts `length`, or else the longest.
    pub fn best(&self, name: &Name, length: Duration) -> Option<(Duration, Pin)> {
        let usable = self
            .listed
            .iter()
            .filter(|it| self.is_seen(it) && it.pin.strong_count() > 0 && it.names.has(name));
        let best = usable.min_by_key(|listed| (listed.length < length, listed.length.abs_diff(length)))?;
        Some((best.length, best.pin.upgrade()?))
    }

    /// Since when a claim that would cover this has been waiting to be seen.
    pub fn waiting_since(&self, name: &Name, length: Duration) -> Option<Instant> {
        let covering = self.listed.iter().filter(|listed| listed.length >= length && listed.names.has(name));
        covering.filter(|listed| listed.pin.strong_count() > 0).map(|listed| listed.since).min()
    }
}
