//! Cleans up after an acquire that ends without knowing whether it was granted.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use super::{Client, Error, pipeline::OpenCall};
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

/// An acquire on the Pipeline, which is cancelled if this is dropped before the answer.
struct Asking<'a> {
    doubt: &'a Doubt<'a>,
    call: Option<OpenCall>,
}

impl<'a> Doubt<'a> {
    pub fn new(client: &'a Client, requests: &'a [AcquireRequest]) -> Self {
        Self { client, requests, is_in_doubt: false.into() }
    }

    pub fn begin(&self) {
        self.is_in_doubt.store(true, Relaxed);
    }

    /// Cancel-safe: dropped, it leaves the queue, or has its grant given back.
    pub async fn ask(&self, request: AcquireRequest) -> Result<Reply, Error> {
        let mut asking = Asking { doubt: self, call: None };
        let reply = asking.call.insert(self.client.0.pipeline.send(Request::Acquire(request))?).reply().await;
        asking.call = None;
        reply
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

async fn give_back(client: &Client, reply: Result<Reply, Error>) {
    if let Ok(Reply::Acquire(granted)) = reply {
        let _ = client.end(&granted.lease.unwrap_or_default().id, true).await;
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let Some(mut call) = self.call.take() else { return };
        let (client, requests) = (self.doubt.client.clone(), self.doubt.requests.to_vec());
        client.0.pipeline.cancel(&call);
        self.doubt.client.0.runtime.spawn(async move {
            let reply = Doubt::new(&client, &requests).note(call.reply().await);
            give_back(&client, reply).await;
        });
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
                give_back(&client, client.repeat(Some(PATIENCE), None, repeat).await).await;
                drop(turn);
            });
        }
    }
}
