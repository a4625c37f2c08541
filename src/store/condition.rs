//! The state of every shard, for health checks, metrics and the log. The log has one line when
//! the first shard is affected and one when the last is back, not 64 of each.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::{info, warn};

use super::wire::Cause;
use crate::metrics::Metrics;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    Starting,
    Down,
    Paused,
    Open,
}

pub(super) struct Board {
    shards: Mutex<Shards>,
    ready: watch::Sender<bool>,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct Shards {
    conditions: Vec<Condition>,
    all_have_opened: bool,
    last_complaint: Option<String>,
}

impl Shards {
    fn count(&self, wanted: Condition) -> usize {
        self.conditions.iter().filter(|condition| **condition == wanted).count()
    }
}

fn explain(cause: Cause) -> (&'static str, &'static str) {
    match cause {
        Cause::Empty => ("empty", "Redis has no record of these locks: it is new, or has lost its data"),
        Cause::OtherHistory => {
            ("history", "Redis has restarted, failed over or moved a slot, and may have lost leases")
        }
        Cause::RolledBack => ("rollback", "an earlier primary is back, without the latest leases"),
        Cause::Silence => {
            ("silence", "no server has used this Redis lately, so its address may have led to another")
        }
    }
}

impl Board {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        for cause in [Cause::Empty, Cause::OtherHistory, Cause::RolledBack, Cause::Silence] {
            // A counter that starts at 0 makes the first pause visible to rate().
            metrics.pauses.get_or_create(&[("cause", explain(cause).0)]).inc_by(0);
        }
        let board = Self { shards: Mutex::default(), ready: watch::Sender::new(false), metrics };
        board.resize(1);
        board
    }

    pub fn ready(&self) -> watch::Receiver<bool> {
        self.ready.subscribe()
    }

    pub fn resize(&self, shards: usize) {
        self.shards.lock().conditions = vec![Condition::Starting; shards];
        self.set(0, Condition::Starting);
    }

    /// Logs a trouble once, however often it comes up.
    pub fn complain(&self, reason: &str) {
        let mut shards = self.shards.lock();
        if shards.last_complaint.as_deref() != Some(reason) {
            warn!("{reason}. Calls get REDIS_DOWN, and the server keeps trying");
            shards.last_complaint = Some(reason.into());
        }
    }

    pub fn note_pause(&self, cause: Cause, left: Duration) {
        let (label, explanation) = explain(cause);
        self.metrics.pauses.get_or_create(&[("cause", label)]).inc();
        if self.shards.lock().count(Condition::Paused) == 0 {
            let seconds = left.as_secs_f64().round();
            warn!(
                "{explanation}. Grants pause for {seconds} s, so that no lock is given twice; holders can renew"
            );
        }
    }

    pub fn set(&self, shard: usize, condition: Condition) {
        let mut shards = self.shards.lock();
        shards.conditions[shard] = condition;
        let (open, paused) = (shards.count(Condition::Open), shards.count(Condition::Paused));
        let down = shards.conditions.len() - open - paused;
        for (state, count) in [("open", open), ("paused", paused), ("down", down)] {
            self.metrics.shards.get_or_create(&[("state", state)]).set(count as i64);
        }
        if down == 0 && shards.last_complaint.take().is_some() {
            info!("Redis is reachable");
        }
        if open == shards.conditions.len() {
            info!("granting locks");
            shards.all_have_opened = true;
        }
        let ready = shards.all_have_opened && open + paused > 0;
        self.ready.send_if_modified(|was| std::mem::replace(was, ready) != ready);
    }
}
