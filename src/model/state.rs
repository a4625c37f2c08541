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
}

impl LockState {
    pub fn is_unused(&self) -> bool {
        self.holders.is_empty() && self.waiter_count == 0
    }
}

impl Error {
    pub fn held(name: &Name, holder: Option<&Holder>) -> Self {
        Self::LockHeld(match holder {
            Some(Holder { details, token, .. }) => {
                format!("lock {name} is held by {} (token {token})", Quoted(&details.owner()))
            }
            None => format!("lock {name} is being handed to an earlier waiter"),
        })
    }
}
