//! Until when a holder may believe in its lease, on its own monotonic clock.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tracing::warn;

use crate::proto;

pub struct Belief {
    pub lease_id: String,
    pub name: String,
    pub token: u64,
    /// When its max_hold has certainly ended.
    max_until: Option<Instant>,
    state: Mutex<State>,
    pub changed: Notify,
}

/// It only ever moves down this list.
#[derive(Clone, Copy)]
enum State {
    Held(Deadline),
    /// It is lost, but its work may go on.
    Stopping,
    /// It is released, or handed to another process.
    Ended,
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
    pub fn new(lease: proto::Lease, deadline: Instant, max_hold: Option<Duration>) -> Self {
        Self {
            lease_id: lease.id,
            name: lease.name,
            token: lease.fencing_token as u64,
            max_until: max_hold.and_then(|max_hold| Instant::now().checked_add(max_hold)),
            state: State::Held(Deadline::new(deadline)).into(),
            changed: Notify::new(),
        }
    }

    fn current(&self) -> State {
        let state = *self.state.lock();
        match state {
            State::Held(deadline) if !deadline.is_ahead() => {
                // The server stops confirming a little before this clock would.
                let is_at_max_hold =
                    self.max_until.is_some_and(|until| until - deadline.at < Duration::from_secs(1));
                self.lose(if is_at_max_hold {
                    "its max_hold has ended"
                } else {
                    "no renewal got through in time"
                });
                *self.state.lock()
            }
            state => state,
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.current() {
            State::Held(deadline) => Some(deadline.at),
            State::Stopping | State::Ended => None,
        }
    }

    /// Whether the server should be told that the work goes on, so that nobody else gets the lock.
    pub fn is_stopping(&self) -> bool {
        matches!(self.current(), State::Stopping) && self.max_until.is_none_or(|until| Instant::now() < until)
    }

    /// A renewal that comes after the deadline changes nothing: the work may have been stopped.
    pub fn renew(&self, until: Instant) {
        if let State::Held(deadline) = &mut *self.state.lock()
            && deadline.is_ahead()
            && deadline.at < until
        {
            *deadline = Deadline::new(until);
        }
        self.changed.notify_waiters();
    }

    pub fn lose(&self, cause: &str) {
        let mut state = self.state.lock();
        if matches!(*state, State::Held(_)) {
            *state = State::Stopping;
            drop(state);
            warn!(lock = self.name, token = self.token, "a lease is lost: {cause}");
            self.changed.notify_waiters();
        }
    }

    /// Whether it was still believed in.
    pub fn end(&self) -> bool {
        let was_held = self.deadline().is_some();
        *self.state.lock() = State::Ended;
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
