use std::time::Duration;

use bytes::{Buf, Bytes};
use redis::Value;

use super::{EXACT, Record, take_long, take_number, unpack_mode};
use crate::model::{Details, Name, Waiter};

/// What the script made of a batch.
#[derive(Debug)]
pub enum Outcome {
    Reply(Reply),
    Refused(Refusal),
}

/// Why the script would not touch the shard at all.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the node is no longer a primary")]
    NotPrimary,
    #[error("the connection leads to another Redis than the URL does")]
    OtherHistory,
    #[error("the locks are stored in a newer format: upgrade this server")]
    NewerFormat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Done,
    OtherEpoch,
    Late,
}

/// Why the present epoch began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Empty,
    OtherHistory,
    RolledBack,
    Silence,
}

#[derive(Debug)]
pub struct Reply {
    pub status: Status,
    pub now_us: u64,
    pub epoch: u64,
    pub pause_left: Duration,
    pub cause: Cause,
    pub session: u64,
    pub last_token: u64,
    pub notes: Vec<Note>,
    /// For the first operations of the batch, in order. The rest were not run.
    pub answers: Vec<Answer>,
}

/// `Answer` in `lua/batch.lua`.
#[derive(Debug, PartialEq)]
pub enum Answer {
    Record(Record),
    No,
    Yes,
    Recovering,
    Lost,
    Full,
    OtherMode,
    NotReentrant,
    TooManyHolders,
    TooManyWaiters,
    Again,
    AfterPoll,
    Held(Option<Record>),
    Queued { holder: Option<Record>, next_end: Duration, keep_asking: bool },
    State { records: Vec<Record>, waiter_count: u32, waiters: Vec<Waiter> },
    Names { cursor: u64, names: Vec<Name> },
    Swept { next_in: Duration },
}

/// News of one lock, from a reply or by pub/sub.
#[derive(Debug, PartialEq)]
pub struct Note {
    pub name: Name,
    pub kind: NoteKind,
}

#[derive(Debug, PartialEq)]
pub enum NoteKind {
    Granted { attempt: u64, record: Record },
    Wake { attempt: u64, after: Duration },
    Ended(Record),
    Changed,
}

/// The items of an array reply, taken one at a time.
struct Items(std::vec::IntoIter<Value>);

impl Items {
    fn of(value: Value) -> Option<Self> {
        let Value::Array(items) = value else { return None };
        Some(Self(items.into_iter()))
    }

    fn number(&mut self) -> Option<u64> {
        let Value::Int(number) = self.0.next()? else { return None };
        u64::try_from(number).ok().filter(|number| *number <= EXACT)
    }

    fn micros(&mut self) -> Option<Duration> {
        self.number().map(Duration::from_micros)
    }

    fn bytes(&mut self) -> Option<Vec<u8>> {
        let Value::BulkString(bytes) = self.0.next()? else { return None };
        Some(bytes)
    }

    fn rest<T>(&mut self, take: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        std::iter::from_fn(|| (self.0.len() > 0).then(|| take(self))).collect()
    }

    fn waiter(&mut self) -> Option<Waiter> {
        let (since_us, terms) = (self.number()?, self.bytes()?);
        let mut terms = &terms[..];
        let mode = unpack_mode(terms.try_get_u8().ok()?, terms.try_get_u32_le().ok()?)?;
        let _durations = terms.split_off(..12)?;
        let details = Details(Bytes::copy_from_slice(take_long(&mut terms)?));
        Some(Waiter { details, mode, since_us })
    }
}

impl Outcome {
    pub fn parse(value: Value) -> Option<Self> {
        let mut items = Items::of(value)?;
        let status = match items.number()? {
            0 => Status::Done,
            1 => Status::OtherEpoch,
            2 => Status::Late,
            3 => return Some(Self::Refused(Refusal::NotPrimary)),
            4 => return Some(Self::Refused(Refusal::OtherHistory)),
            5 => return Some(Self::Refused(Refusal::NewerFormat)),
            _ => return None,
        };
        Some(Self::Reply(Reply {
            status,
            now_us: items.number()?,
            epoch: items.number()?,
            pause_left: items.micros()?,
            cause: match items.number()? {
                1 => Cause::Empty,
                2 => Cause::OtherHistory,
                3 => Cause::RolledBack,
                4 => Cause::Silence,
                _ => return None,
            },
            session: items.number()?,
            last_token: items.number()?,
            notes: Note::parse_all(&items.bytes()?)?,
            answers: Items::of(items.0.next()?)?.0.map(Answer::parse).collect::<Option<_>>()?,
        }))
    }
}

impl Answer {
    fn parse(value: Value) -> Option<Self> {
        Some(match value {
            Value::BulkString(bytes) => Self::Record(Record::parse(bytes)?),
            Value::Int(0) => Self::No,
            Value::Int(1) => Self::Yes,
            Value::Int(2) => Self::Recovering,
            Value::Int(3) => Self::Lost,
            Value::Int(4) => Self::Full,
            Value::Int(5) => Self::OtherMode,
            Value::Int(6) => Self::NotReentrant,
            Value::Int(7) => Self::TooManyHolders,
            Value::Int(8) => Self::TooManyWaiters,
            Value::Int(9) => Self::Again,
            Value::Int(10) => Self::AfterPoll,
            list => Self::parse_list(Items::of(list)?)?,
        })
    }

    fn parse_list(mut items: Items) -> Option<Self> {
        Some(match items.number()? {
            11 => Self::Held(Record::parse(items.bytes()?)),
            12 => Self::Queued {
                holder: Record::parse(items.bytes()?),
                next_end: items.micros()?,
                keep_asking: items.number()? == 1,
            },
            13 => Self::State {
                records: Record::parse_all(&items.bytes()?)?,
                waiter_count: items.number()?.try_into().ok()?,
                waiters: items.rest(Items::waiter)?,
            },
            14 => Self::Names {
                cursor: String::from_utf8(items.bytes()?).ok()?.parse().ok()?,
                names: items.rest(|items| Name::from_bytes(&items.bytes()?))?,
            },
            15 => Self::Swept { next_in: items.micros()? },
            _ => return None,
        })
    }
}

impl Note {
    pub fn parse_all(mut bytes: &[u8]) -> Option<Vec<Self>> {
        std::iter::from_fn(|| (!bytes.is_empty()).then(|| Self::take(&mut bytes))).collect()
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let code = bytes.try_get_u8().ok()?;
        let (attempt, after_us) = (take_number(bytes)?, take_number(bytes)?);
        let name = Name::from_bytes(take_long(bytes)?)?;
        let record = Record::parse(take_long(bytes)?.to_vec());
        let kind = match code {
            1 => NoteKind::Granted { attempt, record: record? },
            2 => NoteKind::Wake { attempt, after: Duration::from_micros(after_us) },
            3 => NoteKind::Ended(record?),
            4 => NoteKind::Changed,
            _ => return None,
        };
        Some(Self { name, kind })
    }
}
