//! Sends all of a client's calls over one Pipeline stream, and reopens it when it breaks.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use foldhash::HashMap;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::{Channel, Error};
use crate::{
    limits::{ITEMS_PER_MESSAGE, MESSAGE_BYTES},
    proto::{
        self, PipelineCall, PipelineRequest, pipeline_call::Request, pipeline_reply::Result as Reply,
        pipeline_service_client::PipelineServiceClient,
    },
};

type Caller = oneshot::Sender<Result<Reply, Error>>;

/// Its channels hold no more than one or two entries for each call that the application has open.
pub struct Pipeline {
    orders: mpsc::UnboundedSender<Order>,
    next_id: AtomicI64,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Order {
    Call(i64, Request, Caller),
    Cancel(i64),
}

impl Pipeline {
    pub fn start(channel: Channel) -> Self {
        let (orders, inbox) = mpsc::unbounded_channel();
        tokio::spawn(drive(PipelineServiceClient::new(channel), inbox));
        Self { orders, next_id: AtomicI64::new(1) }
    }

    pub async fn call(&self, request: Request) -> Result<Reply, Error> {
        self.send(request)?.reply().await
    }

    pub fn send(&self, request: Request) -> Result<OpenCall, Error> {
        let (id, (caller, reply)) = (self.next_id.fetch_add(1, Relaxed), oneshot::channel());
        // The server would end the stream over it, and with it every other call.
        if request.encoded_len() > MESSAGE_BYTES / 4 {
            return Err(Error::Invalid("the request is far larger than any that is valid".into()));
        }
        let _ = self.orders.send(Order::Call(id, request, caller));
        Ok(OpenCall { id, reply })
    }

    /// The call is still answered, perhaps with a grant that was on its way.
    pub fn cancel(&self, call: &OpenCall) {
        let _ = self.orders.send(Order::Cancel(call.id));
    }
}

pub struct OpenCall {
    id: i64,
    reply: oneshot::Receiver<Result<Reply, Error>>,
}

impl OpenCall {
    pub async fn reply(&mut self) -> Result<Reply, Error> {
        (&mut self.reply).await.unwrap_or_else(|_| Err(Error::broken_stream()))
    }
}

async fn drive(mut stub: PipelineServiceClient<Channel>, mut inbox: mpsc::UnboundedReceiver<Order>) {
    while let Some(first) = inbox.recv().await {
        let (requests, outgoing) = mpsc::unbounded_channel();
        let mut stream = Stream { requests, open: HashMap::default() };
        stream.send([first]);
        let error = match stub.pipeline(UnboundedReceiverStream::new(outgoing)).await {
            Ok(replies) => stream.run(replies.into_inner(), &mut inbox).await,
            Err(status) => {
                // Those who queued up meanwhile would fare no better.
                stream.send(std::iter::from_fn(|| inbox.try_recv().ok()));
                status.into()
            }
        };
        for caller in stream.open.into_values() {
            let _ = caller.send(Err(error.clone()));
        }
    }
}

struct Stream {
    requests: mpsc::UnboundedSender<PipelineRequest>,
    open: HashMap<i64, Caller>,
}

impl Stream {
    async fn run(
        &mut self,
        mut replies: tonic::Streaming<proto::PipelineResponse>,
        inbox: &mut mpsc::UnboundedReceiver<Order>,
    ) -> Error {
        let (mut orders, mut has_client) = (Vec::new(), true);
        while has_client || !self.open.is_empty() {
            tokio::select! {
                count = inbox.recv_many(&mut orders, ITEMS_PER_MESSAGE), if has_client => {
                    has_client = count > 0;
                    self.send(orders.drain(..));
                }
                response = replies.message() => match response {
                    Ok(Some(response)) => response.replies.into_iter().for_each(|reply| self.answer(reply)),
                    Ok(None) => break,
                    Err(status) => return status.into(),
                },
            }
        }
        Error::broken_stream()
    }

    fn send(&mut self, orders: impl IntoIterator<Item = Order>) {
        let (mut calls, mut bytes) = (Vec::new(), 0);
        for order in orders {
            let (id, request) = match order {
                Order::Call(id, request, caller) => {
                    self.open.insert(id, caller);
                    (id, request)
                }
                Order::Cancel(id) => (id, Request::Cancel(true)),
            };
            bytes += request.encoded_len();
            calls.push(PipelineCall { id, request: Some(request) });
            if bytes > MESSAGE_BYTES / 4 || calls.len() == ITEMS_PER_MESSAGE {
                bytes = 0;
                let _ = self.requests.send(PipelineRequest { calls: std::mem::take(&mut calls) });
            }
        }
        if !calls.is_empty() {
            let _ = self.requests.send(PipelineRequest { calls });
        }
    }

    fn answer(&mut self, reply: proto::PipelineReply) {
        let Some(caller) = self.open.remove(&reply.id) else { return };
        let result = match reply.result {
            Some(Reply::Failure(failure)) => Err(failure.into()),
            result => result.ok_or_else(Error::broken_stream),
        };
        let _ = caller.send(result);
    }
}
