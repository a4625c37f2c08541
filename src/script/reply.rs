//! What a server gets back.

use super::*;

/// What the script made of a batch.
#[derive(Debug)]
pub enum Reply {
    /// The answers are for the first operations, in order. The rest were not run.
    Done(Report, Vec<Answer>),
    OtherEpoch(Report),
    Late(Report),
    Failed(Failure),
    Refused(WrongNode),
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
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Lease(Record),
    Held(Refusal),
    Queued(Refusal),
    Recovering(Wait),
    Announcing(Wait),
    State(LockPage),
    Names(Names),
    Roll(Roll),
    /// One that is all in its code.
    Bare(AnswerCode),
}

impl Report {
    /// How long the pause can still last, if there is one.
    pub fn pause_left(&self) -> Duration {
        Duration::from_micros((self.opens_at - self.contact).max(0) as u64)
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
            AnswerCode::Announcing => Self::Announcing(Field::take(bytes)?),
            AnswerCode::State => Self::State(Field::take(bytes)?),
            AnswerCode::Names => Self::Names(Field::take(bytes)?),
            AnswerCode::Roll => Self::Roll(Field::take(bytes)?),
            code => Self::Bare(code),
        })
    }
}
