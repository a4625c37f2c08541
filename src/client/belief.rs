//! Until when a holder may believe in its lease, on its own monotonic clock.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::proto;

pub struct Belief {
    pub lease_id: String,
    /// `None` once the lease is lost or released, for good.
    deadline: Mutex<Option<Deadline>>,
    pub changed: Notify,
}

/// `Instant` stands still while the machine is suspended, so there is a second reading that does not.
#[derive(Clone, Copy)]
struct Deadline {
    at: Instant,
    since_boot: Duration,
}

#[cfg(target_os = "linux")]
fn since_boot() -> Duration {
    nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Into::into)
}

#[cfg(not(target_os = "linux"))]
fn since_boot() -> Duration {
    Duration::ZERO
}

impl Deadline {
    fn new(at: Instant) -> Self {
        Self { at, since_boot: since_boot() + (at - Instant::now()) }
    }

    fn is_ahead(&self) -> bool {
        Instant::now() < self.at && since_boot() < self.since_boot
    }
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
        Self { lease_id, deadline: Mutex::new(Some(Deadline::new(deadline))), changed: Notify::new() }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline.lock().filter(Deadline::is_ahead).map(|deadline| deadline.at)
    }

    /// A renewal that comes after the deadline changes nothing: the work may have been stopped.
    pub fn renew(&self, until: Instant) {
        let mut deadline = self.deadline.lock();
        *deadline = deadline
            .filter(Deadline::is_ahead)
            .map(|old| if until > old.at { Deadline::new(until) } else { old });
        self.changed.notify_waiters();
    }

    /// Whether it was still believed in.
    pub fn end(&self) -> bool {
        let was_held = self.deadline.lock().take().is_some_and(|deadline| deadline.is_ahead());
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
