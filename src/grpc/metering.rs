//! Bounds the memory that a request takes before it is decoded, which is before any other check.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::Frame;
use tokio::sync::OwnedSemaphorePermit;
use tonic::{Status, body::Body};

use crate::{
    limits::{ITEMS_PER_MESSAGE, MESSAGE_BYTES},
    lock::{Memory, Quota},
    model::{Error, Result},
};

/// Smaller ones are bounded by flow control.
const LARGE_BYTES: usize = 256 << 10;
/// Decoded, a message of small labels takes this many times its size.
const GROWTH: usize = 16;
/// An empty item takes two bytes on the wire, and hundreds once decoded. Up to here, the check of the
/// field itself gives the better message.
const MOST_FIELDS: usize = 2 * ITEMS_PER_MESSAGE;
const HEADER_BYTES: usize = 5;

/// Counts the fields at the top of a protobuf message, as its bytes go by.
#[derive(Default)]
struct Fields {
    count: usize,
    expected: Expected,
    /// The varint that is being read, and how many of its bits have come.
    number: u64,
    bits: u32,
    to_skip: u64,
}

#[derive(Clone, Copy, Default)]
enum Expected {
    #[default]
    Key,
    Varint,
    Length,
}

impl Fields {
    fn follow(&mut self, mut bytes: &[u8]) {
        while let Some((&next, rest)) = bytes.split_first() {
            if self.to_skip > 0 {
                let skipped = self.to_skip.min(bytes.len() as u64);
                self.to_skip -= skipped;
                bytes = &bytes[skipped as usize..];
                continue;
            }
            bytes = rest;
            self.number |= u64::from(next & 0x7f).unbounded_shl(self.bits);
            self.bits = self.bits.saturating_add(7);
            if next < 0x80 {
                self.end_varint();
            }
        }
    }

    fn end_varint(&mut self) {
        let number = std::mem::take(&mut self.number);
        self.bits = 0;
        match std::mem::take(&mut self.expected) {
            Expected::Key => {
                self.count += 1;
                match number & 7 {
                    0 => self.expected = Expected::Varint,
                    1 => self.to_skip = 8,
                    2 => self.expected = Expected::Length,
                    5 => self.to_skip = 4,
                    _ => {}
                }
            }
            Expected::Length => self.to_skip = number,
            Expected::Varint => {}
        }
    }
}

/// A request's body, which follows gRPC's framing to see how long each message will be.
pub struct Metered {
    body: Body,
    quota: Arc<Quota>,
    memory: Arc<Memory>,
    header: [u8; HEADER_BYTES],
    header_read: usize,
    message_left: usize,
    fields: Fields,
    /// It is kept until more is read, by when the message has been decoded.
    held: Option<OwnedSemaphorePermit>,
}

impl Metered {
    pub fn wrap(body: Body, quota: Arc<Quota>, memory: Arc<Memory>) -> Body {
        Body::new(Self {
            body,
            quota,
            memory,
            header: [0; HEADER_BYTES],
            header_read: 0,
            message_left: 0,
            fields: Fields::default(),
            held: None,
        })
    }

    fn follow(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((&next, rest)) = bytes.split_first() {
            if self.message_left > 0 {
                let (part, rest) = bytes.split_at(self.message_left.min(bytes.len()));
                self.fields.follow(part);
                self.message_left -= part.len();
                bytes = rest;
                if self.fields.count > MOST_FIELDS {
                    return Err(Error::bad_field(
                        "a message",
                        format!("must have at most {ITEMS_PER_MESSAGE} items"),
                    ));
                }
                continue;
            }
            self.header[self.header_read] = next;
            self.header_read = (self.header_read + 1) % HEADER_BYTES;
            bytes = rest;
            if self.header_read == 0 {
                self.begin_message()?;
            }
        }
        Ok(())
    }

    fn begin_message(&mut self) -> Result<()> {
        let [_, length @ ..] = self.header;
        let length = u32::from_be_bytes(length);
        self.message_left = length as usize;
        self.fields = Fields::default();
        self.held = None;
        // tonic refuses those above the limit by itself.
        if (LARGE_BYTES..=MESSAGE_BYTES).contains(&self.message_left) {
            self.held = Some(self.quota.take_many(length)?);
            self.memory.check_reserve(GROWTH * self.message_left)?;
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
            if let Some(bytes) = frame.data_ref() {
                self.follow(bytes)?;
            }
            Ok(frame)
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

#[test]
fn fields_are_counted_however_the_bytes_are_cut() {
    use prost::Message;
    let request = crate::proto::HeartbeatRequest {
        lease_ids: vec!["x".repeat(200); 3],
        sequence: 1 << 40,
        ..Default::default()
    };
    for size in [1, 7, 1000] {
        let mut fields = Fields::default();
        request.encode_to_vec().chunks(size).for_each(|chunk| fields.follow(chunk));
        assert_eq!(fields.count, 4);
    }
}
