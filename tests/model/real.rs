//! The real script on a real Redis, with a clock that the test sets.

use std::{sync::LazyLock, time::Duration};

use lockside::{
    model::{Details, Name, Terms},
    store::{
        script,
        wire::{Ask, Batch, Header, Note, Op, Outcome, Record, Reply},
    },
};
use redis::{Commands, Connection, Value};

use crate::rules::Call;

pub const KEY: &str = "shard";
static SOURCE: LazyLock<String> =
    LazyLock::new(|| script::assemble("local now = tonumber(redis.call('GET', 'clock'))"));

pub struct Real {
    pub redis: Connection,
    subscriber: Connection,
    sha: String,
}

fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

/// `record` goes with a call to reconcile.
pub fn op(call: &Call, record: Option<&Record>, now: u64) -> Op {
    match call.clone() {
        Call::Acquire(ask) => {
            let details = Details::new("owner", &Default::default()).unwrap();
            let terms =
                Terms { mode: ask.mode, ttl: micros(ask.ttl), min_hold: micros(ask.min_hold), details };
            let reserve_for = (ask.term != ask.ttl).then(|| micros(ask.term));
            Op::Acquire(Ask {
                key: ask.key,
                attempt: ask.attempt,
                waits: ask.waits,
                parent: ask.parent,
                terms,
                reserve_for,
            })
        }
        Call::Release(lease) => Op::Release(lease),
        Call::Extend(lease, ttl) => Op::Extend { lease, ttl: ttl.map(micros) },
        Call::Withdraw { key, attempt, private } => Op::Withdraw { key, attempt, private },
        Call::Reconcile(_) => Op::Reconcile { record: record.unwrap().clone(), as_of_us: now },
        Call::Revoke { token, force } => Op::Revoke { token, force },
        Call::Inspect { waiters } => {
            Op::Inspect { waiters: if waiters { 100 } else { 0 }, watch_for: Duration::ZERO }
        }
        Call::Sweep => Op::Sweep,
    }
}

impl Real {
    pub fn new(url: &str) -> Self {
        let connect = || redis::Client::open(url).unwrap().get_connection().unwrap();
        let (mut redis, mut subscriber) = (connect(), connect());
        redis::cmd("PSUBSCRIBE").arg("notes:*").exec(&mut subscriber).unwrap();
        let sha = redis::cmd("SCRIPT").arg("LOAD").arg(&*SOURCE).query(&mut redis).unwrap();
        Self { redis, subscriber, sha }
    }

    /// The reply, with the notes that were published added to its own.
    pub fn run(&mut self, now: u64, header: &Header, ops: &[(usize, Op)]) -> Reply {
        let mut batch = Batch::default();
        ops.iter().for_each(|(lock, op)| batch.push(Some(&Name::new(&lock.to_string()).unwrap()), op));
        let command =
            batch.command("EVALSHA", &self.sha, KEY, &Header { channels: "notes:", ..header.clone() });
        let mut pipe = redis::pipe();
        pipe.set("clock", now).ignore().add_command(command).publish("notes:end", "").ignore();
        let (value,): (Value,) = pipe.query(&mut self.redis).unwrap();
        let Some(Outcome::Reply(mut reply)) = Outcome::parse(value) else { panic!("the script refused") };
        loop {
            let message = redis::Msg::from_owned_value(self.subscriber.recv_response().unwrap()).unwrap();
            if message.get_channel_name() == "notes:end" {
                return reply;
            }
            reply.notes.extend(Note::parse_all(message.get_payload_bytes()).unwrap());
        }
    }

    pub fn snapshot(&mut self) -> Vec<u8> {
        redis::cmd("DUMP").arg(KEY).query(&mut self.redis).unwrap()
    }

    pub fn go_back_to(&mut self, snapshot: Option<&[u8]>) {
        self.redis.del::<_, ()>(KEY).unwrap();
        snapshot
            .into_iter()
            .for_each(|dump| redis::cmd("RESTORE").arg(KEY).arg(0).arg(dump).exec(&mut self.redis).unwrap());
    }
}
