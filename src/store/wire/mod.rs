//! The script's arguments and replies. `lua/batch.lua` and the head of each `lua/ops/` file are
//! the other half. Whatever comes from Redis is checked here, and `None` means malformed.

mod record;
mod reply;
mod request;

use bytes::{Buf, BufMut};
pub use record::{RELEASED, REVOKED, Record};
pub use reply::{Answer, Cause, Note, NoteKind, Outcome, Refusal, Reply, Status};
pub use request::{Ask, Batch, Header, Op};

use crate::model::Mode;

/// Lua's numbers are doubles, which are exact up to here.
const EXACT: u64 = 1 << 53;

/// A random id that Lua can hold, with room to count up from it. Never 0.
pub fn random_id() -> u64 {
    rand::random_range(1..EXACT / 2)
}

trait Pack: BufMut {
    fn put_number(&mut self, number: u64) {
        self.put_f64_le(number as f64);
    }

    /// Callers pass only texts whose length a limit keeps within the prefix.
    fn put_short(&mut self, text: &[u8]) {
        self.put_u8(text.len() as u8);
        self.put_slice(text);
    }

    fn put_long(&mut self, text: &[u8]) {
        self.put_u16_le(text.len() as u16);
        self.put_slice(text);
    }
}

impl Pack for Vec<u8> {}

fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    Some((bytes.try_get_f64_le().ok()? as u64).min(EXACT))
}

fn take_long<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = bytes.try_get_u16_le().ok()?.into();
    bytes.split_off(..length)
}

fn pack_mode(mode: Mode) -> (u8, u32) {
    match mode {
        Mode::Exclusive => (1, 0),
        Mode::Shared => (2, 0),
        Mode::Semaphore(limit) => (3, limit),
    }
}

fn unpack_mode(code: u8, limit: u32) -> Option<Mode> {
    match code {
        1 => Some(Mode::Exclusive),
        2 => Some(Mode::Shared),
        3 => Some(Mode::Semaphore(limit)),
        _ => None,
    }
}
