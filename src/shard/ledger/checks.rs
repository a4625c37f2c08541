//! When Redis is asked about each lease.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use super::Number;

pub struct Checks {
    started: Instant,
    /// In nanoseconds since the start, which take half the memory of an `Instant`.
    due: BTreeSet<(u64, Number)>,
}

impl Checks {
    pub fn new(started: Instant) -> Self {
        Self { started, due: BTreeSet::new() }
    }

    fn key(&self, at: Instant, number: Number) -> (u64, Number) {
        (u64::try_from((at - self.started).as_nanos()).unwrap_or(u64::MAX), number)
    }

    pub fn len(&self) -> usize {
        self.due.len()
    }

    pub fn has(&self, at: Instant, number: Number) -> bool {
        self.due.contains(&self.key(at, number))
    }

    pub fn add(&mut self, at: Instant, number: Number) {
        self.due.insert(self.key(at, number));
    }

    pub fn remove(&mut self, at: Instant, number: Number) {
        self.due.remove(&self.key(at, number));
    }

    pub fn next(&self) -> Option<Instant> {
        self.due.first().map(|(at, _)| self.started + Duration::from_nanos(*at))
    }

    pub fn take_next(&mut self) -> Option<Number> {
        self.due.pop_first().map(|(_, number)| number)
    }
}
