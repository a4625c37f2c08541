//! What a server knows of shard time, by its own clock.

use std::time::Duration;

use tokio::time::Instant;

use crate::script::CLOCK_TOLERANCE;

/// Clocks may run at rates that differ by one part in this many.
const DRIFT: u32 = 1000;

pub fn at_least(span: Duration) -> Duration {
    span - span / DRIFT
}

pub fn at_most(span: Duration) -> Duration {
    span.saturating_add(span / DRIFT)
}

pub fn micros(span: Duration) -> u64 {
    span.as_micros() as u64
}

/// A count of microseconds that runs on from a moment of this server's clock.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub at: Instant,
    pub us: u64,
}

impl Moment {
    pub fn earliest(&self, then: Instant) -> u64 {
        (self.us + micros(at_least(then - self.at))).saturating_sub(micros(at_most(self.at - then)))
    }

    fn latest(&self, then: Instant) -> u64 {
        self.us + micros(at_most(then - self.at))
    }
}

/// Each reply pins shard time between the moments of sending and receiving. This is what all
/// replies since the last step have in common.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub low: Moment,
    high: Moment,
}

impl Clock {
    pub fn new(sent: Instant, received: Instant, reading: u64) -> Self {
        Self { low: Moment { at: received, us: reading }, high: Moment { at: sent, us: reading } }
    }

    /// How far `other` is ahead of this, if by more than noise.
    pub fn step_to(&self, other: &Self) -> Option<Duration> {
        let ahead = Duration::from_micros(other.low.us.saturating_sub(self.high.latest(other.low.at)));
        (ahead > CLOCK_TOLERANCE).then_some(ahead)
    }

    /// Takes in a later pin. Where the two disagree, it believes that one.
    pub fn narrow(&mut self, other: Self) {
        let now = other.low.at;
        let (low, high) =
            (self.low.earliest(now).max(other.low.us), self.high.latest(now).min(other.high.latest(now)));
        *self = if low > high {
            other
        } else {
            Self { low: Moment { at: now, us: low }, high: Moment { at: now, us: high } }
        };
    }
}

#[test]
fn a_step_that_hides_in_a_slow_reply_shows_in_the_next() {
    let start = Instant::now();
    let at = |ms| start + Duration::from_millis(ms);
    let mut clock = Clock::new(at(0), at(1), 1_000_000);
    let slow = Clock::new(at(100), at(900), 1_500_000);
    assert_eq!(clock.step_to(&slow), None);
    clock.narrow(Clock::new(at(100), at(900), 1_100_000));
    assert!(clock.step_to(&Clock::new(at(1000), at(1001), 2_400_000)).is_some());
}
