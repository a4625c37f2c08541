//! The one place where errors become statuses.

use std::{collections::HashMap, time::Duration};

use tonic::{Code, Status, metadata::MetadataValue};
use tonic_types::{ErrorDetails, StatusExt};

use super::outbound;
use crate::{model::Error, proto};

fn code_and_delay(error: &Error) -> (Code, Option<Duration>) {
    const SOON: Option<Duration> = Some(Duration::from_millis(250));
    match error {
        Error::LockHeld(_) => (Code::Aborted, None),
        Error::LeaseLost => (Code::NotFound, None),
        Error::BadRequest(_) => (Code::InvalidArgument, None),
        Error::Overloaded(_) => (Code::ResourceExhausted, SOON),
        Error::RedisDown | Error::ShuttingDown => (Code::Unavailable, SOON),
        // Not the whole pause: a lease may be restored at any moment, and its renewal is urgent.
        Error::Recovering(left) => (Code::Unavailable, Some((*left).min(Duration::from_secs(1)))),
        Error::BadCredentials(_) => (Code::Unauthenticated, None),
        Error::NotAllowed(_) => (Code::PermissionDenied, None),
        Error::Cancelled => (Code::Cancelled, None),
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let (code, delay) = code_and_delay(&error);
        let mut details = ErrorDetails::with_error_info(error.reason(), "lockside", HashMap::new());
        if delay.is_some() {
            details.set_retry_info(delay);
        }
        let mut status = Self::with_error_details(code, error.to_string(), details);
        status.metadata_mut().insert(proto::REASON_TRAILER, MetadataValue::from_static(error.reason()));
        status
    }
}

impl From<Error> for proto::PipelineFailure {
    fn from(error: Error) -> Self {
        let (code, delay) = code_and_delay(&error);
        Self {
            code: code.into(),
            reason: error.reason().into(),
            message: error.to_string(),
            retry_delay: delay.map(outbound::duration),
        }
    }
}
