//! Between the script's layouts and the model's types.

use std::time::Duration;

use super::{Field, LeaseKey, Member, ModeCode, Note, Place, Record, Terms};
use crate::model::{self, Details, Holder, HolderState, Mode, Name, ServerId, Waiter};

pub const REVOKED: u8 = 1;
pub const RELEASED: u8 = 2;

fn mode(code: ModeCode, limit: u32) -> Mode {
    match code {
        ModeCode::Exclusive => Mode::Exclusive,
        ModeCode::Shared => Mode::Shared,
        ModeCode::Semaphore => Mode::Semaphore(limit),
    }
}

impl From<model::LeaseKey> for LeaseKey {
    fn from(model::LeaseKey { key, serial }: model::LeaseKey) -> Self {
        Self { key, serial }
    }
}

impl Terms {
    pub fn new(terms: &model::Terms, reserve_for: Duration) -> Self {
        let (mode, limit) = match terms.mode {
            Mode::Exclusive => (ModeCode::Exclusive, 0),
            Mode::Shared => (ModeCode::Shared, 0),
            Mode::Semaphore(limit) => (ModeCode::Semaphore, limit),
        };
        let details = terms.details.0.clone();
        Self { mode, limit, ttl: terms.ttl, reserve_for, min_hold: terms.min_hold, details }
    }
}

impl Record {
    pub fn lease(&self) -> model::LeaseKey {
        model::LeaseKey { key: self.key, serial: self.serial }
    }

    /// When the lease stops keeping its lock taken, unless it came through a loss.
    pub fn ends(&self) -> u64 {
        match self.marks & RELEASED {
            0 => self.expires.max(self.hold_until),
            _ => self.hold_until,
        }
    }

    pub fn state(&self, now: u64) -> HolderState {
        match self.marks {
            0 if self.expires > now => HolderState::Active,
            REVOKED if self.expires > now => HolderState::Revoked,
            _ => HolderState::Lingering,
        }
    }

    /// `offset` is shard time less Redis's clock.
    pub fn holder(&self, now: u64, offset: i64) -> Holder {
        Holder {
            details: Details(self.details.clone()),
            mode: mode(self.mode, self.limit),
            token: self.token,
            acquired_us: self.acquired.saturating_sub_signed(offset),
            ends_us: self.ends().saturating_sub_signed(offset),
            state: self.state(now),
        }
    }
}

impl Place {
    pub fn waiter(&self, offset: i64) -> Option<Waiter> {
        let terms = Terms::take(&mut &self.terms[..])?;
        let (details, since_us) = (Details(terms.details), self.since.saturating_sub_signed(offset));
        Some(Waiter { details, mode: mode(terms.mode, terms.limit), since_us })
    }
}

impl Member {
    /// Whether it may have confirmed leases that outlast a full pause.
    pub fn has_long_reach(&self) -> bool {
        self.reach > self.grace
    }

    pub fn server(&self) -> ServerId {
        ServerId(self.id)
    }

    pub fn host_and_version(&self) -> (String, String) {
        let about = String::from_utf8_lossy(&self.about);
        let (host, version) = about.rsplit_once('\n').unwrap_or((&about, ""));
        (host.into(), version.into())
    }
}

impl Note {
    pub fn name(&self) -> Option<Name> {
        Name::from_bytes(self.field.get(1..)?)
    }

    pub fn lease(&self) -> Option<(Name, Record)> {
        Some((self.name()?, Record::take(&mut &self.record[..])?))
    }
}
