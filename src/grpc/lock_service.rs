//! `lockside.v1.LockService`.

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use tonic::{Request, Response, Status, Streaming};
use tracing::info;

use super::{Api, Responses, auth::Role, caller::Caller, inbound::check_count, outbound, tally::Method};
use crate::{
    limits::{DEFAULT_PAGE_SIZE, NAME_BYTES, PAGE_SIZE},
    lock::{Grant, Heartbeat, PageToken},
    model::{Error, Lease, Name, Result},
    proto::{self, lock_service_server::LockService},
};

type Answer<T> = Result<Response<T>, Status>;

impl Api {
    /// Authenticates, counts and answers one call.
    pub(super) async fn serve<In, Out, F>(
        &self,
        method: &Method,
        request: Request<In>,
        handle: impl FnOnce(Caller, In) -> F,
    ) -> Answer<Out>
    where
        F: Future<Output = Result<Out>>,
    {
        let caller = self.caller(&request);
        let tally = method.start(caller.received);
        let result = match caller.rights() {
            Ok(_) => handle(caller, request.into_inner()).await,
            Err(error) => Err(error),
        };
        Ok(Response::new(tally.finish(result)?))
    }

    pub(super) async fn take(&self, caller: &Caller, request: proto::AcquireRequest) -> Result<Grant> {
        let (checked, wait) = self.request(caller, &request)?;
        drop(request);
        self.locks.acquire(checked, wait).await
    }

    pub(super) async fn end(&self, caller: &Caller, request: proto::ReleaseRequest) -> Result<bool> {
        self.locks.release(&self.lease_id(caller, "lease_id", &request.lease_id)?).await
    }

    pub(super) async fn renew(&self, caller: &Caller, request: proto::ExtendRequest) -> Result<Lease> {
        let id = self.lease_id(caller, "lease_id", &request.lease_id)?;
        self.locks.extend(&id, self.ttl(request.ttl)?).await
    }

    fn lease_now(&self, lease: &Lease, caller: &Caller) -> proto::Lease {
        self.lease(lease, caller.received, Instant::now())
    }
}

#[tonic::async_trait]
impl LockService for Api {
    async fn acquire(&self, request: Request<proto::AcquireRequest>) -> Answer<proto::AcquireResponse> {
        self.serve(&self.tallies.acquire, request, |caller, request| async move {
            let lease = self.take(&caller, request).await?.report();
            Ok(proto::AcquireResponse { lease: Some(self.lease_now(&lease, &caller)) })
        })
        .await
    }

    async fn acquire_all(
        &self,
        request: Request<proto::AcquireAllRequest>,
    ) -> Answer<proto::AcquireAllResponse> {
        self.serve(&self.tallies.acquire_all, request, |caller, request| async move {
            let (requests, wait) = self.requests(&caller, &request)?;
            let grants = self.locks.acquire_all(requests, wait).await?;
            let leases = grants.into_iter().map(|grant| self.lease_now(&grant.report(), &caller));
            Ok(proto::AcquireAllResponse { leases: leases.collect() })
        })
        .await
    }

    async fn release(&self, request: Request<proto::ReleaseRequest>) -> Answer<proto::ReleaseResponse> {
        self.serve(&self.tallies.release, request, |caller, request| async move {
            Ok(proto::ReleaseResponse { released: self.end(&caller, request).await? })
        })
        .await
    }

    async fn extend(&self, request: Request<proto::ExtendRequest>) -> Answer<proto::ExtendResponse> {
        self.serve(&self.tallies.extend, request, |caller, request| async move {
            let lease = self.renew(&caller, request).await?;
            Ok(proto::ExtendResponse { lease: Some(self.lease_now(&lease, &caller)) })
        })
        .await
    }

    type HeartbeatStream = Responses<proto::HeartbeatResponse>;

    async fn heartbeat(
        &self,
        request: Request<Streaming<proto::HeartbeatRequest>>,
    ) -> Answer<Self::HeartbeatStream> {
        self.serve(&self.tallies.heartbeat, request, |caller, requests| async move {
            let _quota = self.sessions.take()?;
            let beats =
                Beats { api: self.clone(), caller, requests, heartbeat: self.locks.heartbeat(), _quota };
            let next =
                |mut beats: Beats| async move { Ok(beats.next().await?.map(|response| (response, beats))) };
            Ok(stream::try_unfold(beats, next).boxed())
        })
        .await
    }

    type KeepAliveStream = Responses<proto::KeepAliveResponse>;

    async fn keep_alive(&self, request: Request<proto::KeepAliveRequest>) -> Answer<Self::KeepAliveStream> {
        self.serve(&self.tallies.keep_alive, request, |caller, request| async move {
            let (api, id) = (self.clone(), self.lease_id(&caller, "lease_id", &request.lease_id)?);
            let responses = self.locks.keep_alive(id)?.map(move |lease| {
                let lease = lease?;
                caller.check(Role::Lock, &lease.id.name)?;
                Result::Ok(proto::KeepAliveResponse { lease: Some(api.lease_now(&lease, &caller)) })
            });
            Ok(responses.map_err(|error: Error| error.into()).boxed())
        })
        .await
    }

    async fn inspect(&self, request: Request<proto::InspectRequest>) -> Answer<proto::InspectResponse> {
        self.serve(&self.tallies.inspect, request, |caller, request| async move {
            let state = self.locks.inspect(&caller.name(Role::Read, &request.name)?).await?;
            Ok(proto::InspectResponse { lock: Some(outbound::lock_state(&state)) })
        })
        .await
    }

    async fn list(&self, request: Request<proto::ListRequest>) -> Answer<proto::ListResponse> {
        self.serve(&self.tallies.list, request, |caller, request| async move {
            let size = match usize::try_from(request.page_size) {
                Err(_) => return Err(Error::bad_field("page_size", "must not be negative")),
                Ok(0) => DEFAULT_PAGE_SIZE,
                Ok(size) => size.min(PAGE_SIZE),
            };
            if request.prefix.len() > NAME_BYTES {
                return Err(Error::bad_field("prefix", format!("must be at most {NAME_BYTES} bytes")));
            }
            let rights = caller.rights()?;
            rights.iter().try_for_each(|rights| rights.check_listing(&request.prefix))?;
            let visible = |name: &Name| rights.iter().all(|rights| rights.covers(name.as_str()));
            let from = PageToken::decode(&request.page_token)?;
            let (page, next) = self.locks.list(&request.prefix, size, from, visible).await?;
            Ok(proto::ListResponse {
                locks: page.iter().map(outbound::lock_state).collect(),
                next_page_token: next.map(|next| next.encode()).unwrap_or_default(),
            })
        })
        .await
    }

    type WatchStream = Responses<proto::WatchResponse>;

    async fn watch(&self, request: Request<proto::WatchRequest>) -> Answer<Self::WatchStream> {
        self.serve(&self.tallies.watch, request, |caller, request| async move {
            let responses = self.locks.watch(caller.name(Role::Read, &request.name)?)?.map(move |state| {
                let state = state?;
                caller.check(Role::Read, &state.name)?;
                Result::Ok(proto::WatchResponse { lock: Some(outbound::lock_state(&state)) })
            });
            Ok(responses.map_err(|error: Error| error.into()).boxed())
        })
        .await
    }

    async fn revoke(&self, request: Request<proto::RevokeRequest>) -> Answer<proto::RevokeResponse> {
        self.serve(&self.tallies.revoke, request, |caller, request| async move {
            let proto::RevokeRequest { name, fencing_token, force } = request;
            let (api, name) = (self.clone(), Name::new(&name)?);
            let token = u64::try_from(fencing_token).ok().filter(|token| (1..1 << 53).contains(token));
            let token = token.ok_or_else(|| Error::bad_field("fencing_token", "must be a holder's token, from Inspect"))?;
            // In a task of its own, so that hanging up does not avoid the audit line.
            let audited = tokio::spawn(async move {
                let outcome = async {
                    caller.check(Role::Admin, &name)?;
                    api.locks.revoke(&name, token, force).await
                };
                let outcome = outcome.await;
                let client = caller.rights().ok().flatten().map(|rights| rights.client.clone());
                let result = outcome.as_ref().map_or_else(Error::reason, |revoked| if *revoked { "revoked" } else { "no such holder" });
                info!(target: "audit", lock = name.as_str(), token, force, client, from = caller.peer.address, result, "revoke");
                outcome
            });
            Ok(proto::RevokeResponse { revoked: audited.await.map_err(|_| Error::ShuttingDown)?? })
        })
        .await
    }

    async fn get_info(&self, request: Request<proto::GetInfoRequest>) -> Answer<proto::GetInfoResponse> {
        self.serve(&self.tallies.get_info, request, |_, _| async move {
            Ok(proto::GetInfoResponse {
                version: env!("CARGO_PKG_VERSION").into(),
                namespace: self.namespace.clone(),
                default_ttl: Some(outbound::duration(self.ttls.default)),
                max_ttl: Some(outbound::duration(self.ttls.max)),
                grace: Some(outbound::duration(self.ttls.grace)),
            })
        })
        .await
    }
}

/// One Heartbeat stream. It reads a request only when the last response has been taken.
struct Beats {
    api: Api,
    caller: Caller,
    requests: Streaming<proto::HeartbeatRequest>,
    heartbeat: Heartbeat,
    _quota: OwnedSemaphorePermit,
}

impl Beats {
    async fn next(&mut self) -> Result<Option<proto::HeartbeatResponse>, Status> {
        let request = tokio::select! {
            biased;
            () = self.api.locks.closing.cancelled() => return Err(Error::ShuttingDown.into()),
            beat = self.heartbeat.losses() => return Ok(Some(self.api.beat(&beat, 0, Instant::now()))),
            request = self.requests.message() => request?,
        };
        let Some(proto::HeartbeatRequest { lease_ids, sequence }) = request else { return Ok(None) };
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
        let mut beat = self.heartbeat.beat(ids).await;
        beat.lost.extend(denied);
        Ok(Some(self.api.beat(&beat, sequence, received)))
    }
}
