//! The task that moves one shard's bytes.

use std::{pin::pin, sync::Arc};

use tokio::time::{Instant, sleep_until};

use super::Store;
use crate::{
    redis::{Route, Trouble, Undelivered, deliver},
    shard::{Delivery, Primary, Setback, Shard},
};

pub(super) fn primary_of(route: &Route) -> Primary {
    Primary {
        number: route.number,
        replid: route.replid.clone(),
        term: route.term.clone(),
        address: route.address.clone(),
        vouched_at: route.vouched_at,
        vouched_since: route.vouched_since,
    }
}

impl Store {
    pub(super) async fn drive(self: Arc<Self>, index: usize, key: String) {
        let slot = &self.slots()[index];
        let mut alarm = pin!(sleep_until(Instant::now()));
        loop {
            if slot.shard.lock().gather(Instant::now()) {
                self.send_round(index, &key).await;
                continue;
            }
            let due = slot.shard.lock().due();
            // Moving a timer costs more than waking for nothing now and then.
            if let Some(due) = due.filter(|due| *due < alarm.deadline() || alarm.is_elapsed()) {
                alarm.as_mut().reset(due);
            }
            tokio::select! {
                biased;
                () = slot.wake.notified() => {}
                () = &mut alarm, if due.is_some() => {}
            }
        }
    }

    async fn send_round(&self, index: usize, key: &str) {
        let now = Instant::now();
        let route = self.view.lock().route(index, now).cloned();
        let batches =
            route.as_ref().and_then(|route| self.slots()[index].shard.lock().encode(primary_of(route), now));
        self.spread_new_prefix();
        let was_sent = batches.is_some();
        let outcome = match route.zip(batches) {
            Some((route, batches)) => deliver(&self.view, index, &route, key, &batches).await,
            None => Err(self.view.lock().trouble().into()),
        };
        self.update(index, |shard| {
            let now = Instant::now();
            let mut trouble = Trouble::Unsteady;
            match outcome {
                Ok(replies) => shard.on_replies(replies, now),
                Err(Undelivered::Broken(message)) => {
                    self.board.complain_of_script(&message);
                    return shard.on_nonsense(message, now);
                }
                Err(Undelivered::Lost { trouble: cause, timed_out }) => {
                    let setback = match (was_sent, timed_out) {
                        (false, _) => Setback::NotSent,
                        (true, true) => Setback::TimedOut,
                        (true, false) if cause.is_refusal() => Setback::Refused,
                        (true, false) => Setback::Lost,
                    };
                    shard.on_failure(setback, now);
                    trouble = cause;
                }
            }
            if shard.effects.gave_up {
                self.board.complain(&trouble);
            }
        });
    }

    /// A claim on a prefix goes to all shards at once, so that later names under it announce nothing.
    fn spread_new_prefix(&self) {
        if self.config.get().is_some_and(|config| config.claims.lock().take_new_prefix()) {
            (0..self.shards()).for_each(|index| self.tell(index, |shard| shard.catch_up(Instant::now())));
        }
    }

    /// Changes a shard from outside its task, which then looks whether a round is due.
    pub(super) fn tell(&self, index: usize, change: impl FnOnce(&mut Shard)) {
        if let Some(slot) = self.slots().get(index) {
            self.update(index, change);
            slot.wake.notify_one();
        }
    }

    /// Changes a shard, and carries out the effects.
    pub(super) fn update<T>(&self, index: usize, change: impl FnOnce(&mut Shard) -> T) -> T {
        let mut shard = self.slots()[index].shard.lock();
        let before = shard.condition();
        let outcome = change(&mut shard);
        // Before any caller hears of a lease, so that it can wait for just what has been recorded by then.
        if let Some(version) = self.recorder.record(index, shard.journal()) {
            shard.roster_was_written(version, Instant::now());
        }
        let (recorded, written) = self.recorder.progress();
        shard.follow_journal(recorded, written);
        if let Some((cause, left)) = shard.effects.pause.take() {
            self.board.note_pause(cause, left);
        }
        if std::mem::take(&mut shard.effects.has_new_roster) {
            self.board.note_missing(shard.members());
        }
        if shard.condition() != before {
            self.board.set(index, shard.condition());
        }
        let effects = &mut shard.effects;
        effects.gave_up = false;
        if std::mem::take(&mut effects.wants_poll) {
            self.poll_wanted.notify_one();
        }
        effects.notices.drain(..).for_each(|notice| self.listener.hear(notice));
        effects.deliveries.drain(..).for_each(Delivery::send);
        outcome
    }
}
