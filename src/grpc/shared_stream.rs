//! Responses whose encoded messages are shared. tonic would encode each into a buffer of the
//! stream's own, so a crowded lock's watchers would each hold a copy of its state.

use std::sync::Arc;

use bytes::{BufMut, Bytes};
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use tonic::{
    Status,
    body::Body,
    codegen::http::{HeaderMap, Response},
};

use super::Responses;

/// In a response's extensions, it takes the place of the body.
#[derive(Clone)]
pub struct SharedStream(Arc<Mutex<Option<Responses<Bytes>>>>);

/// A message as gRPC frames it.
pub fn framed(message: &impl prost::Message) -> Bytes {
    let mut bytes = Vec::with_capacity(5 + message.encoded_len());
    bytes.put_u8(0);
    bytes.put_u32(message.encoded_len() as u32);
    let _ = message.encode(&mut bytes);
    bytes.into()
}

impl SharedStream {
    /// `messages` are framed, and end with a status.
    pub fn new(messages: Responses<Bytes>) -> Self {
        Self(Arc::new(Mutex::new(Some(messages))))
    }

    pub fn swap_in(mut response: Response<Body>) -> Response<Body> {
        let Some(messages) =
            response.extensions_mut().remove::<Self>().and_then(|shared| shared.0.lock().take())
        else {
            return response;
        };
        let frames = stream::unfold(Some(messages), |messages| async {
            let mut messages = messages?;
            Some(match messages.next().await.unwrap_or_else(|| Err(Status::ok(""))) {
                Ok(message) => (Ok(Frame::data(message)), Some(messages)),
                Err(status) => {
                    let mut trailers = HeaderMap::new();
                    (status.add_header(&mut trailers).map(|()| Frame::trailers(trailers)), None)
                }
            })
        });
        response.map(|_| Body::new(StreamBody::new(frames)))
    }
}
