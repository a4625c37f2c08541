use std::time::Duration;

use bytes::BufMut;

use super::{Pack, Record, pack_mode};
use crate::model::{Key, LeaseKey, Name, Terms};

/// The fields are explained in `lua/batch.lua`.
#[derive(Clone, Debug, Default)]
pub struct Header<'a> {
    pub server: u64,
    pub sequence: u64,
    pub epoch: u64,
    pub deadline_us: u64,
    pub vouched_at_us: u64,
    pub token_floor: u64,
    pub pause: Duration,
    pub silence: Duration,
    pub present: bool,
    pub new_redis: bool,
    pub replid: &'a str,
    pub term: &'a str,
    pub channels: &'a str,
}

/// One try at a lock.
#[derive(Clone, Debug)]
pub struct Ask {
    pub key: Key,
    /// Tells this call from others with the same key.
    pub attempt: u64,
    pub waits: bool,
    pub parent: Option<LeaseKey>,
    pub terms: Terms,
    /// Makes the grant last only this long, with no min_hold yet.
    pub reserve_for: Option<Duration>,
}

/// One of `lua/ops/`.
#[derive(Clone, Debug)]
pub enum Op {
    Acquire(Ask),
    Release(LeaseKey),
    Extend { lease: LeaseKey, ttl: Option<Duration> },
    Withdraw { key: Key, attempt: u64, private: bool },
    Reconcile { record: Record, as_of_us: u64 },
    Revoke { token: u64, force: bool },
    Inspect { waiters: u16, watch_for: Duration },
    Scan { epoch: u64, cursor: u64, prefix: String },
    Sweep,
}

/// Operations, packed for one script call.
#[derive(Default)]
pub struct Batch {
    ops: Vec<u8>,
    fields: Vec<u8>,
    field_ends: Vec<usize>,
}

/// Rounded up, so that nothing lasts shorter than was asked.
fn millis(span: Duration) -> u32 {
    span.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u32::MAX)
}

fn put_lease(out: &mut Vec<u8>, lease: &LeaseKey) {
    out.put_slice(&lease.key.0);
    out.put_number(lease.serial);
}

fn put_ask(out: &mut Vec<u8>, ask: &Ask) {
    const TERMS_HEAD_BYTES: usize = 19;
    let Terms { mode, ttl, min_hold, details } = &ask.terms;
    let (mode, limit) = pack_mode(*mode);
    out.put_slice(&ask.key.0);
    out.put_number(ask.attempt);
    out.put_u8(ask.waits.into());
    out.put_u8(if ask.parent.is_some() { 24 } else { 0 });
    if let Some(parent) = &ask.parent {
        put_lease(out, parent);
    }
    out.put_u16_le((TERMS_HEAD_BYTES + details.0.len()) as u16);
    out.put_u8(mode);
    out.put_u32_le(limit);
    out.put_u32_le(millis(*ttl));
    out.put_u32_le(millis(ask.reserve_for.unwrap_or(*ttl)));
    out.put_u32_le(if ask.reserve_for.is_some() { 0 } else { millis(*min_hold) });
    out.put_long(&details.0);
}

impl Batch {
    pub fn push(&mut self, name: Option<&Name>, op: &Op) {
        self.fields.put_u8(b'l');
        self.fields.put_slice(name.map_or("", Name::as_str).as_bytes());
        self.field_ends.push(self.fields.len());
        let out = &mut self.ops;
        match op {
            Op::Acquire(ask) => {
                out.put_u8(1);
                put_ask(out, ask);
            }
            Op::Release(lease) => {
                out.put_u8(2);
                put_lease(out, lease);
            }
            Op::Extend { lease, ttl } => {
                out.put_u8(3);
                put_lease(out, lease);
                out.put_u32_le(ttl.map_or(0, millis));
            }
            Op::Withdraw { key, attempt, private } => {
                out.put_u8(4);
                out.put_slice(&key.0);
                out.put_number(*attempt);
                out.put_u8((*private).into());
            }
            Op::Reconcile { record, as_of_us } => {
                out.put_u8(5);
                out.put_number(*as_of_us);
                out.put_slice(record.bytes());
            }
            Op::Revoke { token, force } => {
                out.put_u8(6);
                out.put_number(*token);
                out.put_u8((*force).into());
            }
            Op::Inspect { waiters, watch_for } => {
                out.put_u8(7);
                out.put_u16_le(*waiters);
                out.put_u32_le(millis(*watch_for));
            }
            Op::Scan { epoch, cursor, prefix } => {
                out.put_u8(8);
                out.put_number(*epoch);
                out.put_short(cursor.to_string().as_bytes());
                out.put_long(prefix.as_bytes());
            }
            Op::Sweep => out.put_u8(9),
        }
    }

    /// `verb` and `script` are EVAL and the source, or EVALSHA and its hash.
    pub fn command(&self, verb: &str, script: &str, key: &str, header: &Header) -> redis::Cmd {
        let mut head = Vec::with_capacity(160);
        let Header { server, sequence, epoch, deadline_us, vouched_at_us, token_floor, .. } = *header;
        for number in [server, sequence, epoch, deadline_us, vouched_at_us, token_floor] {
            head.put_number(number);
        }
        head.put_u32_le(millis(header.pause));
        head.put_u32_le(millis(header.silence));
        head.put_u8(header.present.into());
        head.put_u8(header.new_redis.into());
        head.put_short(header.replid.as_bytes());
        head.put_short(header.term.as_bytes());
        head.put_long(header.channels.as_bytes());

        let bytes = 256 + script.len() + self.ops.len() + self.fields.len();
        let mut command = redis::Cmd::with_capacity(6 + self.field_ends.len(), bytes);
        command.arg(verb).arg(script).arg("1").arg(key).arg(head).arg(&self.ops);
        let mut start = 0;
        for &end in &self.field_ends {
            command.arg(&self.fields[start..end]);
            start = end;
        }
        command
    }
}
