//! The task that moves one shard's bytes.

use std::{pin::pin, sync::Arc};

use tokio::time::{Instant, sleep_until};

use super::Store;
use crate::{
    redis::{Trouble, Undelivered, deliver},
    shard::{Delivery, Primary, Shard},
};

impl Store {
    pub(super) async fn drive(self: Arc<Self>, index: usize, key: String) {
        let (slot, mut alarm) = (&self.slots()[index], pin!(sleep_until(Instant::now())));
        loop {
            if slot.shard.lock().gather(Instant::now()) {
                self.send_round(index, &key).await;
                if self.recorder.lock().wants_rewrite() {
                    self.rewrite_state();
                }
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
        let batches = route.as_ref().and_then(|route| {
            let primary = Primary {
                replid: route.replid.clone(),
                term: route.term.clone(),
                vouched_at: route.vouched_at,
            };
            self.slots()[index].shard.lock().encode(primary, now)
        });
        let (outcome, was_sent) = match route.zip(batches) {
            Some((route, batches)) => (deliver(&self.view, index, &route, key, &batches).await, true),
            None => (Err(self.view.lock().trouble().into()), false),
        };
        self.update(index, |shard| {
            let (now, mut trouble) = (Instant::now(), Trouble::Unsteady);
            match outcome {
                Ok(replies) => shard.on_replies(replies, now),
                Err(Undelivered::Broken(message)) => {
                    self.board.complain_of_script(&message);
                    return shard.on_nonsense(message, now);
                }
                Err(Undelivered::Lost { trouble: cause, timed_out }) => {
                    shard.on_failure(was_sent, timed_out, now);
                    trouble = cause;
                }
            }
            if shard.effects.gave_up {
                self.board.complain(&trouble);
            }
        });
    }

    /// Changes a shard from outside its task, which then looks whether a round is due.
    pub(super) fn tell(&self, index: usize, change: impl FnOnce(&mut Shard)) {
        if let Some(slot) = self.slots().get(index) {
            self.update(index, change);
            slot.wake.notify_one();
        }
    }

    /// Changes a shard, and carries out the effects.
    fn update(&self, index: usize, change: impl FnOnce(&mut Shard)) {
        let mut shard = self.slots()[index].shard.lock();
        let before = shard.condition();
        change(&mut shard);
        if shard.journal().has_news() {
            self.recorder.lock().record(index, shard.journal());
        }
        if let Some((cause, left)) = shard.effects.pause.take() {
            self.board.note_pause(cause, left);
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
    }
}
