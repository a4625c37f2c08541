//! What a server gets back.

use super::*;

/// What the script made of a batch.
#[derive(Debug)]
pub enum Reply {
    /// The answers are for the first operations, in order. The rest were not run.
    Done(Box<Report>, Vec<Answer>),
    OtherEpoch(Box<Report>),
    Late(Box<Report>),
    Failed(Failure),
    Refused(WrongNode),
}

/// The state of the shard, in front of the answers.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub meta: Meta,
    /// The sender's.
    pub contact: Contact,
    pub news: News,
}

/// Why the script would not touch the shard at all.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum WrongNode {
    #[error("the node is no longer a primary")]
    NotPrimary,
    #[error("the connection leads to another Redis than the URL does")]
    OtherHistory,
    #[error("the locks are stored in a newer format: upgrade this server")]
    NewerFormat,
    #[error("the locks are being migrated from an older format")]
    OlderFormat,
    #[error(
        "the other servers of this namespace use another kind of --redis URL (the primary's own address, or \
         Sentinels), and the two cannot run together. To change the URL, stop all of them first"
    )]
    OtherAuthority,
    #[error("another server has seen the URL lead elsewhere, so this primary is shut out for a minute")]
    Left,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Lease(Record),
    Held(Refusal),
    Queued(Refusal),
    Recovering(Wait),
    State(LockPage),
    Found(Found),
    Roll(Roll),
    /// One that is all in its code.
    Bare(AnswerCode),
}

impl Report {
    fn take(bytes: &mut &[u8]) -> Option<Box<Self>> {
        Some(Box::new(Self {
            meta: Field::take(bytes)?,
            contact: Field::take(bytes)?,
            news: Field::take(bytes)?,
        }))
    }
}

impl Meta {
    pub fn is_waiting_out_a_move(&self) -> bool {
        !self.is_open() && matches!(self.url_move, super::Move::Unmarked | super::Move::Twice)
    }

    pub fn is_open(&self) -> bool {
        self.stage == Stage::Open
    }

    /// How long the pause can still last, unless a server stays away from a moved URL.
    pub fn pause_left(&self) -> Duration {
        self.opens_at.max(self.gap_contact + self.grace + MARGIN) - self.contact
    }
}

impl Reply {
    /// `None` if it is malformed.
    pub fn parse(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        Some(match Status::take(bytes)? {
            Status::Done => {
                let report = Report::take(bytes)?;
                let answers = std::iter::from_fn(|| (!bytes.is_empty()).then(|| Answer::take(bytes)));
                Self::Done(report, answers.collect::<Option<_>>()?)
            }
            Status::OtherEpoch => Self::OtherEpoch(Report::take(bytes)?),
            Status::Late => Self::Late(Report::take(bytes)?),
            Status::Failed => Self::Failed(Failure::take(bytes)?),
            Status::NotPrimary => Self::Refused(WrongNode::NotPrimary),
            Status::OtherHistory => Self::Refused(WrongNode::OtherHistory),
            Status::NewerFormat => Self::Refused(WrongNode::NewerFormat),
            Status::OlderFormat => Self::Refused(WrongNode::OlderFormat),
            Status::OtherAuthority => Self::Refused(WrongNode::OtherAuthority),
            Status::Left => Self::Refused(WrongNode::Left),
        })
    }
}

impl Answer {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(match AnswerCode::take(bytes)? {
            AnswerCode::Lease => Self::Lease(Field::take(bytes)?),
            AnswerCode::Held => Self::Held(Field::take(bytes)?),
            AnswerCode::Queued => Self::Queued(Field::take(bytes)?),
            AnswerCode::Recovering => Self::Recovering(Field::take(bytes)?),
            AnswerCode::State => Self::State(Field::take(bytes)?),
            AnswerCode::Found => Self::Found(Field::take(bytes)?),
            AnswerCode::Roll => Self::Roll(Field::take(bytes)?),
            code => Self::Bare(code),
        })
    }
}
