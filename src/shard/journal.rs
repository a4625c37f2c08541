//! What a server writes down for its successor: its copies of the rosters, a floor for tokens, and
//! its long leases. Later entries replace earlier ones. Times count from the server's start.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use tokio::time::Instant;

use super::clock::micros;
use crate::{
    model::{LeaseKey, Name},
    script::{self, Field, Member, Record, State, unpack_all},
};

const SERVERS: u8 = 1;
const SHARD: u8 = 2;
const LEASE: u8 = 3;
const ENDED: u8 = 4;
const CONTACT: u8 = 5;
const MOST_PREDECESSORS: usize = 64;

#[derive(Default)]
pub struct ShardEntry {
    pub index: u8,
    pub shards: u8,
    pub epoch: u64,
    pub roster: Bytes,
    pub time: i64,
    pub token_floor: i64,
    /// The contact clock at the last entry. A shard that shows less has been rolled back.
    pub contact: i64,
}

pub struct LeaseEntry {
    pub name: Name,
    pub record: Record,
    pub epoch: u64,
    pub expires_in: i64,
    pub is_copy: bool,
}

/// Entries that have yet to be written.
pub struct Journal {
    pub started: Instant,
    pub bytes: Vec<u8>,
    /// A higher reach must outlive a power cut. Leases need only outlive the process.
    pub new_reach: Option<Duration>,
}

impl Journal {
    pub fn new(started: Instant) -> Self {
        Self { started, bytes: Vec::new(), new_reach: None }
    }

    pub fn has_news(&self) -> bool {
        !self.bytes.is_empty() || self.new_reach.is_some()
    }

    pub fn since_start(&self, then: Instant) -> i64 {
        micros(then - self.started) as i64 - micros(self.started - then) as i64
    }

    /// The writer, with its reach, and those whose leases it has inherited.
    pub fn servers(&mut self, own: &Member, predecessors: &[u64]) {
        let out = &mut self.bytes;
        SERVERS.put(out);
        own.put(out);
        (predecessors.len() as u32).put(out);
        predecessors.iter().for_each(|id| id.put(out));
    }

    pub fn shard(&mut self, entry: &ShardEntry) {
        let out = &mut self.bytes;
        out.extend([SHARD, entry.index, entry.shards]);
        entry.epoch.put(out);
        entry.roster.put(out);
        entry.time.put(out);
        entry.token_floor.put(out);
        entry.contact.put(out);
    }

    pub fn contact(&mut self, index: u8, contact: i64) {
        self.bytes.extend([CONTACT, index]);
        contact.put(&mut self.bytes);
    }

    pub fn lease(&mut self, name: &Name, record: &Record, epoch: u64, expires_in: i64, is_copy: bool) {
        let out = &mut self.bytes;
        LEASE.put(out);
        (name.as_str().len() as u32).put(out);
        out.extend_from_slice(name.as_str().as_bytes());
        record.put(out);
        epoch.put(out);
        expires_in.put(out);
        is_copy.put(out);
    }

    pub fn ended(&mut self, lease: LeaseKey) {
        ENDED.put(&mut self.bytes);
        script::LeaseKey::from(lease).put(&mut self.bytes);
    }
}

/// What an earlier server's journal leaves, with its times counted from now.
#[derive(Default)]
pub struct Inheritance {
    /// Servers that have certainly stopped, and all of whose long leases are here.
    pub predecessors: Vec<u64>,
    pub shards: BTreeMap<u8, ShardEntry>,
    pub leases: BTreeMap<LeaseKey, LeaseEntry>,
}

impl Inheritance {
    /// `age` is the time since that server started. Unless `is_whole`, it may be running elsewhere,
    /// or its last entries may be lost: then this is only a witness, and its leases are only copies.
    pub fn read(mut bytes: &[u8], age: Duration, is_whole: bool) -> Option<Self> {
        let (mut found, mut writer, bytes, age) = (Self::default(), None, &mut bytes, micros(age) as i64);
        while let Some(kind) = u8::take(bytes) {
            match kind {
                SERVERS => {
                    writer = Some(Member::take(bytes)?);
                    found.predecessors =
                        (0..u32::take(bytes)?).map(|_| u64::take(bytes)).collect::<Option<_>>()?;
                }
                SHARD => {
                    let (index, shards, epoch) = (u8::take(bytes)?, u8::take(bytes)?, u64::take(bytes)?);
                    let (roster, time, token_floor) =
                        (Bytes::take(bytes)?, i64::take(bytes)? + age, i64::take(bytes)? + age);
                    let contact = i64::take(bytes)?;
                    let entry = ShardEntry { index, shards, epoch, roster, time, token_floor, contact };
                    found.shards.insert(index, entry);
                }
                CONTACT => {
                    let (index, contact) = (u8::take(bytes)?, i64::take(bytes)?);
                    found.shards.entry(index).and_modify(|shard| shard.contact = contact);
                }
                LEASE => {
                    let (name, record) = (Name::from_bytes(&Bytes::take(bytes)?)?, Record::take(bytes)?);
                    let (epoch, expires_in, is_copy) =
                        (u64::take(bytes)?, i64::take(bytes)? - age, bool::take(bytes)?);
                    found.leases.insert(
                        record.lease(),
                        LeaseEntry { name, record, epoch, expires_in, is_copy: is_copy || !is_whole },
                    );
                }
                ENDED => {
                    let script::LeaseKey { key, serial } = Field::take(bytes)?;
                    found.leases.remove(&LeaseKey { key, serial });
                }
                _ => return None,
            }
        }
        let writer = writer?;
        let rosters = found.shards.values().map(|shard| unpack_all::<Member>(&shard.roster));
        let mut rosters = rosters.collect::<Option<Vec<_>>>()?;
        if is_whole {
            found.predecessors.retain(|id| rosters.iter().flatten().any(|member| member.id == *id));
            found.predecessors.truncate(MOST_PREDECESSORS);
            found.predecessors.insert(0, writer.id);
            return Some(found);
        }
        found.predecessors.clear();
        for (shard, members) in found.shards.values_mut().zip(&mut rosters) {
            members.retain(|member| member.id != writer.id);
            members.push(Member { state: State::Live, ..writer.clone() });
            shard.roster = members.iter().flat_map(script::pack).collect();
        }
        Some(found)
    }
}
