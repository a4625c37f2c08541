use std::time::Duration;

use tokio::time::Instant;

/// One reading of Redis's clock, pinned to this server's. Pinned to when the batch was sent,
/// it makes things end early on this clock; pinned to the reply, it understates Redis's.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub at: Instant,
    pub redis_us: u64,
}

impl Moment {
    /// When Redis's clock reads `redis_us`.
    pub fn local(&self, redis_us: u64) -> Instant {
        let apart = Duration::from_micros(redis_us.abs_diff(self.redis_us));
        match redis_us >= self.redis_us {
            true => self.at + apart,
            false => self.at.checked_sub(apart).unwrap_or(self.at),
        }
    }

    /// What Redis's clock reads at `instant`.
    pub fn redis(&self, instant: Instant) -> u64 {
        let (later, earlier) = (instant - self.at, self.at - instant);
        (self.redis_us + later.as_micros() as u64).saturating_sub(earlier.as_micros() as u64)
    }
}
