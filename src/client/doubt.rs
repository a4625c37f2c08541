//! Cleans up after an acquire that ends without knowing whether it was granted.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use super::{Client, Error};
use crate::proto::{AcquireRequest, pipeline_call::Request, pipeline_reply::Result as Reply};

/// After this long the grant is left to run out.
const PATIENCE: Duration = Duration::from_secs(10);

/// The server takes back a grant that it could not send, but not one that was lost on the way. So
/// when this is dropped in doubt, it repeats each request, and gives back what comes.
pub struct Doubt<'a> {
    client: &'a Client,
    requests: &'a [AcquireRequest],
    is_in_doubt: AtomicBool,
}

impl<'a> Doubt<'a> {
    pub fn new(client: &'a Client, requests: &'a [AcquireRequest]) -> Self {
        Self { client, requests, is_in_doubt: false.into() }
    }

    pub fn begin(&self) {
        self.is_in_doubt.store(true, Relaxed);
    }

    /// Notes how one try has ended. A repeat that is answered would have found the grant.
    pub fn note<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        match outcome.as_ref().err().and_then(Error::reason) {
            Some("UNREACHABLE") => self.begin(),
            Some(_) => {}
            None => self.is_in_doubt.store(false, Relaxed),
        }
        outcome
    }
}

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        for request in self.requests.iter().filter(|_| self.is_in_doubt.load(Relaxed)) {
            let (client, request) =
                (self.client.clone(), AcquireRequest { min_hold: None, ..request.clone() });
            let Ok(turn) = client.0.cleanups.clone().try_acquire_owned() else { return };
            self.client.0.runtime.spawn(async move {
                let repeat = |_| client.0.pipeline.call(Request::Acquire(request.clone()));
                if let Ok(Reply::Acquire(granted)) = client.repeat(Some(PATIENCE), None, repeat).await {
                    let _ = client.end(&granted.lease.unwrap_or_default().id, true).await;
                }
                drop(turn);
            });
        }
    }
}
