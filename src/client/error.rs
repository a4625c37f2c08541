use tonic::{Code, Status};

use crate::proto;

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Someone else had the lock for as long as the call waited. The message names a holder.
    #[error("{0}")]
    Held(String),
    /// The lease has ended, was revoked, or could not be renewed in time.
    #[error("the lease has ended, was revoked, or could not be renewed in time")]
    Lost,
    /// A field or setting is not valid.
    #[error("{0}")]
    Invalid(String),
    /// The server does not accept these credentials, or does not let them do this.
    #[error("{0}")]
    Denied(String),
    /// The server or Redis is at a limit.
    #[error("{0}")]
    Overloaded(String),
    /// Grants are paused because Redis may have lost data.
    #[error("{0}")]
    Recovering(String),
    /// The server or Redis could not be reached, so the outcome is unknown.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    fn new(code: Code, reason: &str, message: String) -> Self {
        match code {
            Code::Aborted => Self::Held(message),
            Code::NotFound => Self::Lost,
            Code::InvalidArgument | Code::OutOfRange | Code::Unimplemented => Self::Invalid(message),
            Code::Unauthenticated | Code::PermissionDenied => Self::Denied(message),
            Code::ResourceExhausted => Self::Overloaded(message),
            _ if reason == "RECOVERING" => Self::Recovering(message),
            _ => Self::Unavailable(message),
        }
    }

    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Overloaded(_) | Self::Recovering(_) | Self::Unavailable(_))
    }

    pub(super) fn broken_stream() -> Self {
        Self::Unavailable("the server ended the stream without an answer".into())
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let reason = status.metadata().get(proto::REASON_TRAILER).and_then(|reason| reason.to_str().ok());
        // A transport error says what happened only in its innermost cause.
        let cause = std::iter::successors(std::error::Error::source(&status), |error| error.source()).last();
        let message = cause
            .map_or_else(|| status.message().into(), |cause| format!("cannot reach the server: {cause}"));
        Self::new(status.code(), reason.unwrap_or_default(), message)
    }
}

impl From<proto::PipelineFailure> for Error {
    fn from(failure: proto::PipelineFailure) -> Self {
        Self::new(failure.code.into(), &failure.reason, failure.message)
    }
}
