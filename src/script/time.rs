//! The clocks that Redis keeps, each in microseconds. A server's own clock is `Instant`.

use std::{
    ops::{Add, Sub},
    time::Duration,
};

use super::field::{Field, Kind};

macro_rules! clocks {
    ($($(#[$about:meta])* $name:ident;)*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub i64);

        impl Field for $name {
            const KIND: Kind = i64::KIND;

            fn put(&self, out: &mut Vec<u8>) {
                self.0.put(out);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                i64::take(bytes).map(Self)
            }
        }

        impl Add<Duration> for $name {
            type Output = Self;

            fn add(self, span: Duration) -> Self {
                Self(self.0.saturating_add(micros(span)))
            }
        }

        impl Sub<Duration> for $name {
            type Output = Self;

            fn sub(self, span: Duration) -> Self {
                Self(self.0.saturating_sub(micros(span)))
            }
        }

        /// Zero if `earlier` is later, as with `Instant`.
        impl Sub for $name {
            type Output = Duration;

            fn sub(self, earlier: Self) -> Duration {
                Duration::from_micros(self.0.saturating_sub(earlier.0).max(0) as u64)
            }
        }
    )*};
}

clocks! {
    /// Redis's own wall clock, since 1970.
    RedisTime;
    /// Redis's clock plus an offset that takes its steps out. 0 stands for "none".
    ShardTime;
    /// It runs only while servers call, and measures silences and pauses.
    ContactTime;
}

pub fn micros(span: Duration) -> i64 {
    i64::try_from(span.as_micros()).unwrap_or(i64::MAX)
}

impl ShardTime {
    pub const NONE: Self = Self(0);

    /// `offset` is shard time less Redis's clock.
    pub fn on_redis_clock(self, offset: i64) -> RedisTime {
        RedisTime(self.0.saturating_sub(offset))
    }
}
