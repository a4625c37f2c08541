//! Until when a holder may believe in its lease, on its own monotonic clock.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::proto;

pub struct Belief {
    pub lease_id: String,
    /// `None` once the lease is lost or released, for good.
    deadline: Mutex<Option<Instant>>,
    pub changed: Notify,
}

/// The deadline of a lease whose request was sent just after `asked`, and which has just arrived.
pub fn deadline_of(lease: &proto::Lease, asked: Instant) -> Instant {
    // Over a wait of days, the server's clock can gain seconds on this one.
    let elapsed = span(lease.elapsed).min(asked.elapsed());
    asked.checked_add(elapsed.saturating_add(span(lease.expires_in))).unwrap_or(asked)
}

pub fn span(given: Option<prost_types::Duration>) -> Duration {
    given.and_then(|span| span.try_into().ok()).unwrap_or_default()
}

impl Belief {
    pub fn new(lease_id: String, deadline: Instant) -> Self {
        Self { lease_id, deadline: Mutex::new(Some(deadline)), changed: Notify::new() }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline.lock().filter(|deadline| Instant::now() < *deadline)
    }

    /// A renewal that comes after the deadline changes nothing: the work may have been stopped.
    pub fn renew(&self, until: Instant) {
        let mut deadline = self.deadline.lock();
        *deadline = deadline.filter(|old| Instant::now() < *old).map(|old| old.max(until));
        self.changed.notify_waiters();
    }

    /// Whether it was still believed in.
    pub fn end(&self) -> bool {
        let was_held = self.deadline.lock().take().is_some_and(|deadline| Instant::now() < deadline);
        self.changed.notify_waiters();
        was_held
    }
}

#[test]
fn a_fast_clock_on_the_server_does_not_lengthen_a_lease() {
    let seconds = |seconds| Some(prost_types::Duration { seconds, nanos: 0 });
    let lease = proto::Lease { elapsed: seconds(3600), expires_in: seconds(10), ..Default::default() };
    assert!(deadline_of(&lease, Instant::now()) <= Instant::now() + Duration::from_secs(10));
}
