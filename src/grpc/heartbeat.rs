//! One Heartbeat stream. It reads on only while few of its renewals are unanswered.

use std::collections::VecDeque;

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, FuturesOrdered},
};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use tonic::{Status, Streaming};

use super::{Api, Responses, auth::Role, caller::Caller, inbound::check_count};
use crate::{
    lock::{Beat, Heartbeat},
    model::{Error, Result},
    proto::{HeartbeatRequest, HeartbeatResponse},
};

/// These share a round trip to Redis. A client's requests may be many and small.
const RENEWALS_AT_ONCE: usize = 4000;
const REQUESTS_AT_ONCE: usize = 64;

/// Gives a request's outcome, its sequence, and when it was received.
type Renewal = BoxFuture<'static, Result<(Beat, i64, Instant), Status>>;

struct Beats {
    api: Api,
    caller: Caller,
    /// `None` once they have ended, or one was bad.
    requests: Option<Streaming<HeartbeatRequest>>,
    heartbeat: Heartbeat,
    under_way: FuturesOrdered<Renewal>,
    /// How many leases each of those has.
    sizes: VecDeque<usize>,
    _quota: OwnedSemaphorePermit,
}

impl Api {
    pub(super) fn beats(
        &self,
        caller: Caller,
        requests: Streaming<HeartbeatRequest>,
    ) -> Result<Responses<HeartbeatResponse>> {
        let beats = Beats {
            api: self.clone(),
            caller,
            requests: Some(requests),
            heartbeat: self.locks.heartbeat(),
            under_way: FuturesOrdered::new(),
            sizes: VecDeque::new(),
            _quota: self.duplex_streams.take()?,
        };
        let next =
            |mut beats: Beats| async move { Ok(beats.next().await?.map(|response| (response, beats))) };
        Ok(stream::try_unfold(beats, next).boxed())
    }
}

impl Beats {
    async fn next(&mut self) -> Result<Option<HeartbeatResponse>, Status> {
        while self.requests.is_some() || !self.under_way.is_empty() {
            let has_room =
                self.sizes.len() < REQUESTS_AT_ONCE && self.sizes.iter().sum::<usize>() < RENEWALS_AT_ONCE;
            let request = tokio::select! {
                biased;
                () = self.api.locks.closing.cancelled() => return Err(Error::ShuttingDown.into()),
                Some(done) = self.under_way.next() => {
                    let (beat, sequence, received) = done?;
                    self.sizes.pop_front();
                    return Ok(Some(self.api.beat(&beat, sequence, received)));
                }
                beat = self.heartbeat.losses() => return Ok(Some(self.api.beat(&beat, 0, Instant::now()))),
                Some(request) = async { Some(self.requests.as_mut()?.message().await) }, if has_room => request?,
            };
            self.sizes.extend(request.as_ref().map(|request| request.lease_ids.len()));
            match request.map(|request| self.start(request)) {
                Some(Ok(beat)) => self.under_way.push_back(beat),
                end => {
                    self.requests = None;
                    // The requests before a bad one still get their answers.
                    self.under_way
                        .extend(end.and_then(Result::err).map(|error| async { Err(error.into()) }.boxed()));
                }
            }
        }
        Ok(None)
    }

    fn start(&self, HeartbeatRequest { lease_ids, sequence }: HeartbeatRequest) -> Result<Renewal> {
        let received = Instant::now();
        check_count("lease_ids", lease_ids.len())?;
        let ids = lease_ids.into_iter().map(|id| self.api.ids.decode("lease_ids", &id));
        let mut ids = ids.collect::<Result<Vec<_>>>()?;
        // A prefix that the auth file has taken away must not cost the client its other leases.
        let denied: Vec<_> =
            ids.extract_if(.., |id| self.caller.check(Role::Lock, &id.name).is_err()).collect();
        if let ([], [first, ..]) = (&ids[..], &denied[..]) {
            self.caller.check(Role::Lock, &first.name)?;
        }
        let beat = self.heartbeat.beat(ids).map(move |mut beat| {
            beat.lost.extend(denied);
            Ok((beat, sequence, received))
        });
        Ok(beat.boxed())
    }
}
