//! What an earlier server's journal leaves, with its times counted from now.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use tokio::time::Instant;

use super::{CONTACT, ENDED, LEASE, SERVERS, SHARD, format_1};
use crate::{
    model::{LeaseKey, Name},
    script::{self, ContactTime, Field, Member, Record, ShardTime, at_least, at_most, micros, unpack_all},
    shard::time::Window,
};

const MOST_PREDECESSORS: usize = 64;

#[derive(Default)]
pub struct ShardEntry {
    pub index: u8,
    pub shards: u8,
    pub epoch: u64,
    pub roster: Bytes,
    pub settled: u64,
    /// Shard time is at least this.
    pub time: ShardTime,
    pub token_floor: u64,
    /// The contact clock at the last entry. A shard that shows less has been rolled back.
    pub contact: ContactTime,
}

pub struct LeaseEntry {
    pub name: Name,
    pub record: Record,
    /// On the scale of the record's times, it is now between these two.
    pub earliest: ShardTime,
    pub latest: ShardTime,
    /// What is left of the promise, if the reader must answer for it.
    pub promised_for: Option<Duration>,
}

impl LeaseEntry {
    pub fn time(&self, now: Instant) -> Window {
        Window { at: now, earliest: self.earliest, latest: self.latest }
    }
}

#[derive(Default)]
pub struct Inheritance {
    /// Servers that have certainly stopped, and all of whose long leases are here. The writer is first.
    pub predecessors: Vec<u64>,
    pub shards: BTreeMap<u8, ShardEntry>,
    pub leases: BTreeMap<LeaseKey, LeaseEntry>,
}

/// The time from a moment of the writer's to the reader's start.
pub(super) fn since(moment: i64, age: Duration) -> Duration {
    Duration::from_micros(micros(age).saturating_sub(moment).max(0) as u64)
}

/// The other way round.
pub(super) fn until(moment: i64, age: Duration) -> Duration {
    Duration::from_micros(moment.saturating_sub(micros(age)).max(0) as u64)
}

impl Inheritance {
    /// `age` is the time since the writer started. Unless `is_whole`, it may be running elsewhere, or its
    /// last entries may be lost. Then the reader is only a witness. `None` if the entries are malformed.
    pub fn read(format: u32, bytes: &[u8], age: Duration, is_whole: bool) -> Option<Self> {
        let mut found =
            if format == 1 { format_1::read(bytes, age)? } else { Self::read_entries(bytes, age)? };
        let writer = *found.predecessors.first()?;
        let mut listed = Vec::new();
        for shard in found.shards.values() {
            listed.extend(unpack_all::<Member>(&shard.roster)?.iter().map(|member| member.id));
        }
        found.predecessors.retain(|id| *id == writer || listed.contains(id));
        found.predecessors.truncate(MOST_PREDECESSORS);
        if !is_whole {
            found.predecessors.clear();
            found.leases.values_mut().for_each(|lease| lease.promised_for = None);
        }
        Some(found)
    }

    fn read_entries(mut bytes: &[u8], age: Duration) -> Option<Self> {
        let mut found = Self::default();
        while let Some(kind) = u8::take(&mut bytes) {
            let length = u32::take(&mut bytes)? as usize;
            found.read_entry(kind, &mut bytes.split_off(..length)?, age)?;
        }
        Some(found)
    }

    fn read_entry(&mut self, kind: u8, bytes: &mut &[u8], age: Duration) -> Option<()> {
        match kind {
            SERVERS => {
                self.predecessors = vec![u64::take(bytes)?];
                self.predecessors.extend(unpack_all::<u64>(&Bytes::take(bytes)?)?);
            }
            SHARD => {
                let index = u8::take(bytes)?;
                let shards = u8::take(bytes)?;
                let passed = at_least(since(i64::take(bytes)?, age));
                let entry = ShardEntry {
                    index,
                    shards,
                    epoch: u64::take(bytes)?,
                    roster: Bytes::take(bytes)?,
                    settled: u64::take(bytes)?,
                    time: ShardTime::take(bytes)? + passed,
                    token_floor: u64::take(bytes)? + micros(passed) as u64,
                    contact: ContactTime::take(bytes)?,
                };
                self.shards.insert(index, entry);
            }
            CONTACT => {
                let (index, contact) = Field::take(bytes)?;
                self.shards.entry(index).and_modify(|shard| shard.contact = contact);
            }
            LEASE => {
                let name = Name::from_bytes(&Bytes::take(bytes)?)?;
                let record = Record::take(bytes)?;
                let passed = since(i64::take(bytes)?, age);
                let earliest = ShardTime::take(bytes)? + at_least(passed);
                let latest = ShardTime::take(bytes)? + at_most(passed);
                let (has_promise, promised_until) = <(bool, i64)>::take(bytes)?;
                let promised_for = has_promise.then(|| until(promised_until, at_least(age)));
                self.leases
                    .insert(record.lease(), LeaseEntry { name, record, earliest, latest, promised_for });
            }
            ENDED => {
                self.leases.remove(&LeaseKey::from(&script::LeaseKey::take(bytes)?));
            }
            _ => {}
        }
        Some(())
    }
}
