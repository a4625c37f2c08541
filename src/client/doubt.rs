//! Cleans up after an acquire that ends without knowing whether it was granted.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::{sleep, timeout};

use super::{Client, Error, belief::span, pipeline::OpenCall};
use crate::{
    limits::RETRY_DELAY,
    proto::{AcquireRequest, WithdrawRequest, pipeline_call::Request, pipeline_reply::Result as Reply},
};

/// How long a withdrawal is repeated if the request has no ttl. After the ttl it would achieve nothing.
const PATIENCE: Duration = Duration::from_secs(60);

/// The server takes back a grant that it could not send, but not one that was lost on the way. So when
/// this is dropped in doubt, it withdraws each request by its secret.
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

    /// Cancel-safe: dropped, it leaves the queue, or has its grant withdrawn.
    pub async fn ask(&self, request: AcquireRequest) -> Result<Reply, Error> {
        let mut asking = Asking { doubt: self, call: None };
        let reply = asking.call.insert(self.client.0.pipeline.send(Request::Acquire(request))?).reply().await;
        asking.call = None;
        reply
    }

    /// Notes how one try has ended. A repeat that is granted or refused would have found the grant.
    pub fn note<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        match &outcome {
            Err(error) if error.is_unreachable() => self.begin(),
            Ok(_) | Err(Error::Held(_)) => self.is_in_doubt.store(false, Relaxed),
            Err(_) => {}
        }
        outcome
    }
}

/// Any answer ends it: a server that cannot reach Redis keeps the withdrawal.
async fn withdraw(client: &Client, request: AcquireRequest) {
    let patience = request.ttl.map_or(PATIENCE, |ttl| span(Some(ttl)));
    let AcquireRequest { name, retry_secret, parent_lease_id, .. } = request;
    let request = WithdrawRequest { name, retry_secret, parent_lease_id };
    let must_repeat = |status| {
        let error = Error::from(status);
        error.is_unreachable() || error.reason() == Some("SHUTTING_DOWN")
    };
    let repeated = async {
        while client.stub().withdraw(request.clone()).await.is_err_and(must_repeat) {
            sleep(RETRY_DELAY).await;
        }
    };
    let _ = timeout(patience, repeated).await;
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let Some(mut call) = self.call.take() else { return };
        let client = self.doubt.client.clone();
        let requests = self.doubt.requests.to_vec();
        client.0.pipeline.cancel(&call);
        self.doubt.client.0.runtime.spawn(async move {
            let reply = call.reply().await;
            if reply.as_ref().is_ok() || reply.as_ref().is_err_and(Error::is_unreachable) {
                Doubt::new(&client, &requests).begin();
            }
        });
    }
}

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        if !self.is_in_doubt.load(Relaxed) {
            return;
        }
        for request in self.requests.iter().cloned() {
            let client = self.client.clone();
            let Ok(turn) = client.0.cleanups.clone().try_acquire_owned() else { return };
            self.client.0.runtime.spawn(async move {
                withdraw(&client, request).await;
                drop(turn);
            });
        }
    }
}
