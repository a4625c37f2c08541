use std::time::Duration;

use super::{Details, Error, Mode, Name, name::Quoted};

/// Why a holder keeps a lock taken. A holder with several leases shows the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HolderState {
    Active,
    Revoked,
    Lingering,
}

/// A holder as anyone may see it. Times are microseconds since 1970, by Redis's clock.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub details: Details,
    pub mode: Mode,
    pub token: u64,
    pub acquired_us: u64,
    pub ends_us: u64,
    pub state: HolderState,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Waiter {
    pub details: Details,
    pub mode: Mode,
    pub since_us: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LockState {
    pub name: Name,
    pub holders: Vec<Holder>,
    pub waiter_count: u32,
    pub waiters: Vec<Waiter>,
    /// How long until a holder goes or changes state, if nobody calls.
    pub next_change: Option<Duration>,
    /// It was read during a pause.
    pub is_incomplete: bool,
}

impl LockState {
    /// Puts the oldest holder first, and shows one that has re-entered only once.
    pub fn sort_holders(&mut self) {
        self.holders.sort_by_key(|holder| (holder.token, holder.acquired_us));
        self.holders.dedup_by(|reentry, first| {
            let is_same = reentry.token == first.token;
            if is_same {
                first.ends_us = first.ends_us.max(reentry.ends_us);
                first.state = first.state.min(reentry.state);
            }
            is_same
        });
    }

    pub fn is_unused(&self) -> bool {
        self.holders.is_empty() && self.waiter_count == 0
    }
}

impl Error {
    pub fn held(name: &Name, holder: Option<&Holder>) -> Self {
        let message = match holder {
            Some(Holder { details, token, .. }) => {
                format!("lock {name} is held by {} (token {token})", Quoted(&details.owner()))
            }
            None => format!("lock {name} is being handed to an earlier waiter"),
        };
        Self::LockHeld(message, holder.cloned().map(Box::new))
    }
}
