//! Following a lock. All of a lock's watchers on this server share one task that reads it,
//! and then keeps it up to date from the notes of its changes.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, watch},
    time::{Instant, sleep_until, timeout},
};

use super::{Locks, quota::STREAM_BYTES};
use crate::{
    metrics::Counted,
    model::{Change, Error, HolderState, LockState, Name, Result},
    script::Inspect,
};

/// Redis is asked this often whether a note was lost, and each time for notes for longer.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Beyond this many that have not been applied, the lock is read again.
const MOST_CHANGES: usize = 256;
const WATCH_FOR: Duration = Duration::from_secs(4);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
/// A state that no read has confirmed for this long is unknown.
const STALE_AFTER: Duration = Duration::from_millis(2500);
/// A stream without progress reports ends when Redis has not answered for this long.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(4);

/// One state for all of a lock's watchers, who also share its encoding.
pub struct Shared {
    pub state: LockState,
    pub encoded: OnceLock<Bytes>,
}

pub enum Update {
    State(Arc<Shared>),
    /// The last state still stands.
    Current,
    Unknown,
}

#[derive(Default)]
pub struct Watches {
    feeds: Mutex<HashMap<Name, Arc<Feed>>>,
}

#[derive(Default)]
struct Feed {
    latest: watch::Sender<Option<Reading>>,
    stale: Notify,
    news: Mutex<News>,
    /// When Redis was last asked and answered, if only that it is paused.
    answered: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct News {
    changes: Vec<Change>,
    must_read: bool,
}

/// A lock with a holder for each lease, and when one of them goes or changes state by itself.
struct Known {
    state: LockState,
    changes_at: Option<Instant>,
}

impl Known {
    /// False if some change in between has been missed.
    fn apply(&mut self, change: Change, now: Instant) -> bool {
        if change.after != self.state.change {
            return change.number <= self.state.change;
        }
        self.changes_at = self.changes_at.into_iter().chain(change.next_change.map(|left| now + left)).min();
        self.state.apply(change);
        true
    }
}

impl Feed {
    fn read_again(&self) {
        self.news.lock().must_read = true;
        self.stale.notify_one();
    }

    fn publish(&self, known: &Known, asked: Instant) {
        let mut state = known.state.clone();
        state.sort_holders();
        let outline = state.holders.iter().map(|holder| (holder.token, holder.state)).collect();
        self.latest.send_replace(Some(Reading {
            asked,
            state: Arc::new(Shared { state, encoded: OnceLock::new() }),
            outline,
        }));
    }
}

struct Reading {
    asked: Instant,
    state: Arc<Shared>,
    outline: Outline,
}

/// What counts as a change: renewals and waiters do not.
type Outline = Arc<[(u64, HolderState)]>;

impl Watches {
    pub fn hear(&self, name: &Name, change: Option<Change>) {
        let Some(feed) = self.feeds.lock().get(name).cloned() else { return };
        match change.filter(|_| feed.news.lock().changes.len() < MOST_CHANGES) {
            Some(change) => {
                feed.news.lock().changes.push(change);
                feed.stale.notify_one();
            }
            None => feed.read_again(),
        }
    }

    pub fn refresh_all(&self, covers: &dyn Fn(&Name) -> bool) {
        self.feeds.lock().iter().filter(|(name, _)| covers(name)).for_each(|(_, feed)| feed.read_again());
    }

    /// Under the same mutex as subscribing, so that no watcher joins a feed that is ending.
    fn retire_if_unwatched(&self, name: &Name, feed: &Feed) -> bool {
        let mut feeds = self.feeds.lock();
        feed.latest.is_closed() && feeds.remove(name).is_some()
    }
}

impl Locks {
    pub fn watch(
        self: &Arc<Self>,
        name: Name,
        reports_progress: bool,
    ) -> Result<impl Stream<Item = Result<Update>> + use<>> {
        let quota = self.watchers.take()?;
        self.memory.charge(STREAM_BYTES)?;
        let mut feeds = self.listeners.watches.feeds.lock();
        let feed = feeds.entry(name).or_insert_with_key(|name| {
            let feed = Arc::<Feed>::default();
            tokio::spawn(self.clone().supply(name.clone(), feed.clone()));
            feed
        });
        let watcher = Watcher {
            locks: self.clone(),
            readings: feed.latest.subscribe(),
            feed: feed.clone(),
            reports_progress,
            since: Instant::now(),
            sent: None,
            _held: (quota, Counted::new(&self.metrics.watchers)),
        };
        feed.read_again();
        Ok(stream::try_unfold(
            watcher,
            |mut watcher| async move { Ok(Some((watcher.next().await?, watcher))) },
        ))
    }

    async fn supply(self: Arc<Self>, name: Name, feed: Arc<Feed>) {
        let mut known = None::<Known>;
        let mut asked = Instant::now();
        let mut check_at = asked;
        while !self.listeners.watches.retire_if_unwatched(&name, &feed) {
            let now = Instant::now();
            let news = std::mem::take(&mut *feed.news.lock());
            known.take_if(|known| {
                let is_due = known.changes_at.is_some_and(|at| at <= now);
                news.must_read || is_due || !news.changes.into_iter().all(|change| known.apply(change, now))
            });
            if known.is_none() || check_at <= now {
                check_at = now + CHECK_INTERVAL;
                let unless_change = known.as_ref().map_or(0, |known| known.state.change);
                let outcome = self
                    .read_leases(&name, Inspect { watch_for: WATCH_FOR, unless_change, ..Inspect::default() })
                    .await;
                if matches!(outcome, Ok(_) | Err(Error::Recovering(..))) {
                    *feed.answered.lock() = Some(now);
                }
                match outcome {
                    Ok(Some(state)) => {
                        let changes_at =
                            state.next_change.map(|left| Instant::now() + left.max(Duration::from_millis(1)));
                        known = Some(Known { state, changes_at });
                    }
                    Ok(None) => {}
                    Err(_) => known = None,
                }
                asked = now;
            }
            if let Some(known) = &known {
                feed.publish(known, asked);
            }
            let changes_at = known.as_ref().and_then(|known| known.changes_at);
            tokio::select! {
                biased;
                () = sleep_until(changes_at.map_or(check_at, |at| at.min(check_at))) => {}
                () = feed.stale.notified() => {}
                () = feed.latest.closed() => {}
            }
        }
    }
}

struct Watcher {
    locks: Arc<Locks>,
    readings: watch::Receiver<Option<Reading>>,
    feed: Arc<Feed>,
    reports_progress: bool,
    since: Instant,
    sent: Option<Outline>,
    _held: (OwnedSemaphorePermit, Counted),
}

impl Watcher {
    async fn next(&mut self) -> Result<Update> {
        loop {
            if let Ok(state) = timeout(PROGRESS_INTERVAL, self.next_state()).await {
                return state.map(Update::State);
            }
            if self.reports_progress {
                let is_fresh = |reading: &Reading| reading.asked.elapsed() < STALE_AFTER;
                if self.sent.is_some() && self.readings.borrow().as_ref().is_some_and(is_fresh) {
                    return Ok(Update::Current);
                }
                // The next reading is news even if nothing has changed.
                self.since = self.since.max(Instant::now() - STALE_AFTER);
                self.sent = None;
                return Ok(Update::Unknown);
            }
            let answered = self.feed.answered.lock().map_or(self.since, |at| at.max(self.since));
            if answered.elapsed() > OUTAGE_PATIENCE {
                return Err(Error::RedisDown);
            }
        }
    }

    /// Cancel-safe.
    async fn next_state(&mut self) -> Result<Arc<Shared>> {
        let is_news =
            |reading: &Reading| reading.asked >= self.since && self.sent.as_ref() != Some(&reading.outline);
        let news = self.readings.wait_for(|reading| reading.as_ref().is_some_and(is_news));
        let reading = self.locks.closing.run_until_cancelled(news).await.and_then(Result::ok);
        let reading = reading.as_deref().and_then(Option::as_ref).ok_or(Error::ShuttingDown)?;
        self.sent = Some(reading.outline.clone());
        Ok(reading.state.clone())
    }
}
