//! Following a lock. All of a lock's watchers on this server share one task that reads it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{Stream, stream};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, watch},
    time::{Instant, sleep},
};

use super::Locks;
use crate::{
    metrics::Counted,
    model::{Error, HolderState, LockState, Name, Result},
};

/// A lock is read this often in case a note was lost, and each read asks for notes for longer.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const WATCH_FOR: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Watches {
    feeds: Mutex<HashMap<Name, Arc<Feed>>>,
}

#[derive(Default)]
struct Feed {
    latest: watch::Sender<Option<Reading>>,
    stale: Notify,
}

struct Reading {
    asked: Instant,
    state: Arc<LockState>,
    outline: Outline,
}

/// What counts as a change: renewals and waiters do not.
type Outline = Arc<[(u64, HolderState)]>;

impl Watches {
    pub fn refresh(&self, name: &Name) {
        if let Some(feed) = self.feeds.lock().get(name) {
            feed.stale.notify_one();
        }
    }

    pub fn refresh_all(&self, covers: &dyn Fn(&Name) -> bool) {
        let feeds = self.feeds.lock();
        feeds.iter().filter(|(name, _)| covers(name)).for_each(|(_, feed)| feed.stale.notify_one());
    }

    /// Under the same mutex as subscribing, so that no watcher joins a feed that is ending.
    fn retire_if_unwatched(&self, name: &Name, feed: &Feed) -> bool {
        let mut feeds = self.feeds.lock();
        feed.latest.is_closed() && feeds.remove(name).is_some()
    }
}

impl Locks {
    pub fn watch(self: &Arc<Self>, name: Name) -> Result<impl Stream<Item = Result<Arc<LockState>>> + use<>> {
        let quota = self.watchers.take()?;
        let mut feeds = self.audience.watches.feeds.lock();
        let feed = feeds.entry(name).or_insert_with_key(|name| {
            let feed = Arc::<Feed>::default();
            tokio::spawn(self.clone().supply(name.clone(), feed.clone()));
            feed
        });
        let watcher = Watcher {
            locks: self.clone(),
            readings: feed.latest.subscribe(),
            since: Instant::now(),
            sent: None,
            _held: (quota, Counted::new(&self.metrics.watchers)),
        };
        feed.stale.notify_one();
        Ok(stream::try_unfold(
            watcher,
            |mut watcher| async move { Ok(Some((watcher.next().await?, watcher))) },
        ))
    }

    async fn supply(self: Arc<Self>, name: Name, feed: Arc<Feed>) {
        while !self.audience.watches.retire_if_unwatched(&name, &feed) {
            let (asked, mut rest) = (Instant::now(), CHECK_INTERVAL);
            if let Ok(state) = self.read(&name, 0, WATCH_FOR).await {
                rest = state.next_change.map_or(rest, |change| change.min(rest));
                let outline = state.holders.iter().map(|holder| (holder.token, holder.state)).collect();
                feed.latest.send_replace(Some(Reading { asked, state: Arc::new(state), outline }));
            }
            tokio::select! {
                () = sleep(rest) => {}
                () = feed.stale.notified() => {}
                () = feed.latest.closed() => {}
            }
        }
    }
}

struct Watcher {
    locks: Arc<Locks>,
    readings: watch::Receiver<Option<Reading>>,
    since: Instant,
    sent: Option<Outline>,
    _held: (OwnedSemaphorePermit, Counted),
}

impl Watcher {
    async fn next(&mut self) -> Result<Arc<LockState>> {
        let is_news =
            |reading: &Reading| reading.asked >= self.since && self.sent.as_ref() != Some(&reading.outline);
        let news = self.readings.wait_for(|reading| reading.as_ref().is_some_and(is_news));
        let reading = self.locks.closing.run_until_cancelled(news).await.and_then(Result::ok);
        let reading = reading.as_deref().and_then(Option::as_ref).ok_or(Error::ShuttingDown)?;
        self.sent = Some(reading.outline.clone());
        Ok(reading.state.clone())
    }
}
