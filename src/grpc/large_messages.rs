//! Bounds the memory that large requests take while they arrive, which is before any other check.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::Frame;
use tokio::sync::OwnedSemaphorePermit;
use tonic::{Status, body::Body};

use crate::{limits::MESSAGE_BYTES, lock::Quota};

/// Smaller ones are bounded by flow control.
const LARGE_BYTES: usize = 256 << 10;
const HEADER_BYTES: usize = 5;

/// A request's body, which follows gRPC's framing to see how long each message will be.
pub struct Metered {
    body: Body,
    quota: Arc<Quota>,
    header: [u8; HEADER_BYTES],
    header_read: usize,
    message_left: usize,
    /// It is kept until more is read, by when the message has been decoded.
    held: Option<OwnedSemaphorePermit>,
}

impl Metered {
    pub fn wrap(body: Body, quota: Arc<Quota>) -> Body {
        Body::new(Self {
            body,
            quota,
            header: [0; HEADER_BYTES],
            header_read: 0,
            message_left: 0,
            held: None,
        })
    }

    fn follow(&mut self, mut bytes: &[u8]) -> Result<(), Status> {
        while let Some(&next) = bytes.first() {
            if self.message_left > 0 {
                let skipped = self.message_left.min(bytes.len());
                (bytes, self.message_left) = (&bytes[skipped..], self.message_left - skipped);
                continue;
            }
            self.header[self.header_read] = next;
            (bytes, self.header_read) = (&bytes[1..], (self.header_read + 1) % HEADER_BYTES);
            if self.header_read == 0 {
                let [_, length @ ..] = self.header;
                let length = u32::from_be_bytes(length);
                (self.message_left, self.held) = (length as usize, None);
                // tonic refuses those above the limit by itself.
                if (LARGE_BYTES..=MESSAGE_BYTES).contains(&self.message_left) {
                    self.held = Some(self.quota.take_many(length)?);
                }
            }
        }
        Ok(())
    }
}

impl http_body::Body for Metered {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if self.message_left == 0 {
            self.held = None;
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(task));
        Poll::Ready(frame.map(|frame| {
            let frame = frame?;
            frame.data_ref().map_or(Ok(()), |bytes| self.follow(bytes))?;
            Ok(frame)
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
