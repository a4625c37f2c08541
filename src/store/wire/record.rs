use std::time::Duration;

use bytes::Bytes;

use super::{EXACT, unpack_mode};
use crate::model::{Details, Holder, HolderState, Key, LeaseKey, Mode};

pub const REVOKED: u8 = 1;
pub const RELEASED: u8 = 2;

// Offsets in the format of `lua/records.lua`.
const MODE: usize = 0;
const MARKS: usize = 1;
const KEY: usize = 2;
const SERIAL: usize = 18;
const TOKEN: usize = 26;
const ACQUIRED: usize = 42;
const EXPIRES: usize = 50;
const HOLD_UNTIL: usize = 58;
const EPOCH: usize = 66;
const TTL_MS: usize = 82;
const LIMIT: usize = 86;
const DETAILS_LENGTH: usize = 90;
const DETAILS: usize = 92;

/// One lease as Redis stores it. It stays packed, because a server mostly keeps it to hand it
/// back. Times are microseconds by Redis's clock.
#[derive(Clone, PartialEq)]
pub struct Record(Box<[u8]>);

impl Record {
    fn length_at(bytes: &[u8]) -> Option<usize> {
        unpack_mode(*bytes.get(MODE)?, 0)?;
        let details = u16::from_le_bytes(*bytes.get(DETAILS_LENGTH..)?.first_chunk()?);
        Some(DETAILS + usize::from(details))
    }

    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        (Self::length_at(&bytes)? == bytes.len()).then(|| Self(bytes.into()))
    }

    pub fn parse_all(mut bytes: &[u8]) -> Option<Vec<Self>> {
        let mut records = Vec::new();
        while !bytes.is_empty() {
            let length = Self::length_at(bytes)?;
            records.push(Self(bytes.split_off(..length)?.into()));
        }
        Some(records)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn array<const N: usize>(&self, at: usize) -> [u8; N] {
        let mut array = [0; N];
        array.copy_from_slice(&self.0[at..at + N]);
        array
    }

    fn number(&self, at: usize) -> u64 {
        (f64::from_le_bytes(self.array(at)) as u64).min(EXACT)
    }

    fn set_number(&mut self, at: usize, number: u64) {
        self.0[at..at + 8].copy_from_slice(&(number as f64).to_le_bytes());
    }

    pub fn lease(&self) -> LeaseKey {
        LeaseKey { key: Key(self.array(KEY)), serial: self.number(SERIAL) }
    }

    pub fn token(&self) -> u64 {
        self.number(TOKEN)
    }

    pub fn acquired_us(&self) -> u64 {
        self.number(ACQUIRED)
    }

    pub fn expires_us(&self) -> u64 {
        self.number(EXPIRES)
    }

    pub fn hold_until_us(&self) -> u64 {
        self.number(HOLD_UNTIL)
    }

    pub fn epoch(&self) -> u64 {
        self.number(EPOCH)
    }

    pub fn ttl(&self) -> Duration {
        Duration::from_millis(u32::from_le_bytes(self.array(TTL_MS)).into())
    }

    pub fn marks(&self) -> u8 {
        self.0[MARKS]
    }

    /// When the lease stops keeping its lock taken.
    pub fn ends_us(&self) -> u64 {
        match self.marks() & RELEASED {
            0 => self.expires_us().max(self.hold_until_us()),
            _ => self.hold_until_us(),
        }
    }

    pub fn state(&self, now_us: u64) -> HolderState {
        match self.marks() {
            0 if self.expires_us() > now_us => HolderState::Active,
            REVOKED if self.expires_us() > now_us => HolderState::Revoked,
            _ => HolderState::Lingering,
        }
    }

    pub fn holder(&self, now_us: u64) -> Holder {
        let limit = u32::from_le_bytes(self.array(LIMIT));
        Holder {
            details: Details(Bytes::copy_from_slice(&self.0[DETAILS..])),
            mode: unpack_mode(self.0[MODE], limit).unwrap_or(Mode::Exclusive),
            token: self.token(),
            acquired_us: self.acquired_us(),
            ends_us: self.ends_us(),
            state: self.state(now_us),
        }
    }

    pub fn set_epoch(&mut self, epoch: u64) {
        self.set_number(EPOCH, epoch);
    }

    pub fn mark(&mut self, marks: u8) {
        self.0[MARKS] |= marks;
    }

    pub fn waive_min_hold(&mut self) {
        self.set_number(HOLD_UNTIL, 0);
    }
}

impl std::fmt::Debug for Record {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Record(token {}, marks {})", self.token(), self.marks())
    }
}
