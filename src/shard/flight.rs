//! The round that is being made or is in flight, and how large the next may be.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::Job;

const BATCH_SIZE: usize = 256;
/// A burst is split, so that Redis, the server and the clients each have a part to work on.
const BATCH_SIZE_AFTER_REST: usize = 32;
const MOST_BATCHES: usize = 16;
/// A round has one batch for each of these that the last one spent on the link. That fills a long
/// link. A short one stays at one batch, so that Redis and the server work at once.
const TIME_PER_BATCH: Duration = Duration::from_millis(2);
/// This much of a round's time for each operation is put down to work, and not to the link.
const TIME_PER_OPERATION: Duration = Duration::from_micros(20);

/// A primary as a poll named it.
#[derive(Clone)]
pub struct Primary {
    /// Changes when the primary does.
    pub number: u64,
    pub replid: Bytes,
    pub term: Bytes,
    pub address: Bytes,
    /// The start of that poll, and the end of the first one since the last break in vouches.
    pub vouched_at: Instant,
    pub vouched_since: Instant,
}

/// How a round went out.
#[derive(Clone)]
pub struct Departure {
    pub at: Instant,
    pub primary: Primary,
    /// That of its first batch.
    pub sequence: u64,
}

pub struct Flight {
    pub jobs: Vec<Job>,
    /// How many of them each batch has.
    pub batch_size: usize,
    pub departure: Option<Departure>,
    /// Of the last batch that was made.
    last_sequence: u64,
    link_time: Duration,
    /// Whether the shard had nothing to send before this round.
    is_after_rest: bool,
    /// Flips with each round that has two kinds of job to put in front.
    turn: bool,
}

impl Flight {
    pub fn new() -> Self {
        Self {
            jobs: Vec::new(),
            batch_size: BATCH_SIZE,
            departure: None,
            last_sequence: 0,
            link_time: Duration::ZERO,
            is_after_rest: true,
            turn: false,
        }
    }

    pub fn has_ever_left(&self) -> bool {
        self.last_sequence > 0
    }

    pub fn take_turn(&mut self) -> bool {
        self.turn = !self.turn;
        self.turn
    }

    pub fn rest(&mut self) {
        self.is_after_rest = true;
    }

    /// Returns how many jobs the next round may have.
    pub fn plan(&mut self, may_be_several: bool, may_split: bool) -> usize {
        let batches = (self.link_time.div_duration_f32(TIME_PER_BATCH) as usize).clamp(1, MOST_BATCHES);
        let is_after_rest = std::mem::take(&mut self.is_after_rest);
        let splits = may_split && is_after_rest && batches == 1;
        self.batch_size = if splits { BATCH_SIZE_AFTER_REST } else { BATCH_SIZE };
        self.batch_size * if may_be_several { batches } else { 1 }
    }

    /// Returns the sequence of the first batch.
    pub fn depart(&mut self, primary: Primary, now: Instant) -> u64 {
        let sequence = self.last_sequence + 1;
        self.last_sequence += self.jobs.len().div_ceil(self.batch_size) as u64;
        self.departure = Some(Departure { at: now, primary, sequence });
        sequence
    }

    pub fn land(&mut self, now: Instant) -> Option<Departure> {
        let departure = self.departure.take()?;
        let took = now - departure.at;
        // A large round says little about the link, so what a small one has shown stands.
        let at_least = took.saturating_sub(TIME_PER_OPERATION * self.jobs.len() as u32);
        self.link_time = self.link_time.clamp(at_least, took);
        Some(departure)
    }
}
