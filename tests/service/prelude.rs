//! What most of these tests need.

pub use std::time::Instant;

pub use lockside::proto::*;

pub use crate::support::{Server, *};

pub fn lasting(name: &str, millis: u64) -> AcquireRequest {
    AcquireRequest { ttl: span(millis), ..request(name) }
}

pub fn shared(name: &str) -> AcquireRequest {
    AcquireRequest { mode: Mode::Shared.into(), ..request(name) }
}

pub fn permit(name: &str, max_holders: i32) -> AcquireRequest {
    AcquireRequest { mode: Mode::Semaphore.into(), max_holders, ..request(name) }
}

/// The same secret each time, and so a repeat of the same call.
pub fn repeatable(name: &str) -> AcquireRequest {
    AcquireRequest { retry_secret: "0123456789abcdef-secret".into(), ..request(name) }
}

pub async fn granted(
    waiter: impl Future<Output = Result<Result<Lease, tonic::Status>, tokio::task::JoinError>>,
) -> Lease {
    soon(waiter).await.unwrap().unwrap()
}

pub async fn single() -> (Redis, Server) {
    let redis = Redis::start(&[]).await;
    let server = Server::start(&redis.url(), &[]).await;
    (redis, server)
}

/// One server behind a link that can fail, and one that is not.
pub struct Linked {
    pub redis: Redis,
    pub network: Network,
    pub host: Host,
    pub far: Server,
    pub near: Server,
    _gate: Gate,
}

pub async fn linked() -> Linked {
    let (redis, network) = (Redis::start(&[]).await, Network::default());
    let (host, gate) = (network.host(), network.gate(network.host(), redis.port).await);
    let urls = (gate.url(host), redis.url());
    let (far, near) = tokio::join!(Server::start(&urls.0, &[]), Server::start(&urls.1, &[]));
    Linked { redis, network, host, far, near, _gate: gate }
}

/// Reads a stream to its end, and says how it ended.
pub async fn ending<T>(mut stream: tonic::Streaming<T>) -> String {
    soon(async {
        loop {
            match stream.message().await {
                Ok(Some(_)) => {}
                end => return reason(&end),
            }
        }
    })
    .await
}

/// Sends the calls over a Pipeline, numbered from 0.
pub fn send_all(
    stream: &tokio::sync::mpsc::UnboundedSender<PipelineRequest>,
    calls: impl IntoIterator<Item = AcquireRequest>,
) {
    let calls = calls
        .into_iter()
        .zip(0..)
        .map(|(call, id)| PipelineCall { id, request: Some(pipeline_call::Request::Acquire(call)) });
    for chunk in calls.collect::<Vec<_>>().chunks(500) {
        stream.send(PipelineRequest { calls: chunk.to_vec() }).unwrap();
    }
}

pub async fn replies(stream: &mut tonic::Streaming<PipelineResponse>, count: usize) -> Vec<PipelineReply> {
    let mut replies = Vec::new();
    while replies.len() < count {
        replies.extend(soon(stream.message()).await.unwrap().unwrap().replies);
    }
    replies
}

pub fn failure(reply: &PipelineReply) -> Option<&PipelineFailure> {
    let Some(pipeline_reply::Result::Failure(failure)) = &reply.result else { return None };
    Some(failure)
}

/// Takes them all, and fails the test if any is refused.
pub async fn take_all(server: &Server, calls: impl IntoIterator<Item = AcquireRequest>) {
    let ((requests, mut responses), calls) = (server.pipeline().await, Vec::from_iter(calls));
    let count = calls.len();
    send_all(&requests, calls.into_iter().map(|call| AcquireRequest { wait: span(60_000), ..call }));
    assert_eq!(replies(&mut responses, count).await.iter().find_map(failure), None);
}
