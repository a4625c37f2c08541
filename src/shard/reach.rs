//! The longest ttl that this server has lately been asked for.

use std::time::Duration;

use tokio::time::Instant;

pub struct Demand {
    window: Duration,
    window_end: Instant,
    /// In this window and the one before.
    asked: [Duration; 2],
    /// Only a lock's oldest waiter keeps asking, so a queued ttl counts until no call is queued.
    queued: Duration,
    has_queued: bool,
}

impl Demand {
    pub fn new(window: Duration, now: Instant) -> Self {
        Self {
            window,
            window_end: now + window,
            asked: [Duration::ZERO; 2],
            queued: Duration::ZERO,
            has_queued: false,
        }
    }

    pub fn asked(&mut self, ttl: Duration) {
        self.asked[0] = self.asked[0].max(ttl);
    }

    pub fn queued(&mut self, ttl: Duration) {
        (self.queued, self.has_queued) = (self.queued.max(ttl), true);
    }

    pub fn longest(&mut self, now: Instant) -> Duration {
        if now >= self.window_end {
            (self.asked, self.window_end) = ([Duration::ZERO, self.asked[0]], now + self.window);
            if !std::mem::take(&mut self.has_queued) {
                self.queued = Duration::ZERO;
            }
        }
        self.asked[0].max(self.asked[1]).max(self.queued)
    }
}
