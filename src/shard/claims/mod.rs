//! [claim] A server confirms a lease or a `min_hold` beyond the grace only under a claim that every
//! running server has seen. The [`Book`] has the claims of all shards, and each shard's [`Announcer`]
//! knows which of them have been seen there.

mod announcer;
mod book;
mod widening;

use std::sync::{Arc, OnceLock};

pub use announcer::Announcer;
pub use book::Book;

/// While a lease holds one, its claim stays in the book, or else a wider one that has taken its place.
pub type Pin = Arc<Pinned>;

#[derive(Debug, Default)]
pub struct Pinned {
    successor: OnceLock<Pin>,
}
