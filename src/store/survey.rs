//! Asks every server what its callers are doing. That costs Redis one message from each, however
//! many locks there are.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Semaphore, mpsc},
    time::{Instant, timeout_at},
};

use super::Store;
use crate::{
    metrics::{HotLock, Interval},
    model::{Details, Name},
    redis::Node,
    script::{EVERYONE, Note, NoteKind, State, pack},
};

const PATIENCE: Duration = Duration::from_millis(400);
/// Locks in each list.
const SHOWN: usize = 20;
const ANSWERS_AT_ONCE: usize = 8;

/// What one server, or all that answered, have been doing.
#[derive(Default, Deserialize, Serialize)]
pub struct Survey {
    pub servers: u32,
    /// Newest last.
    pub intervals: Vec<Interval>,
    /// Locks with waiters now, and how many.
    pub queues: Vec<(String, u32)>,
    pub hot: Vec<HotLock>,
    pub longest_held: Vec<LongHold>,
}

#[derive(Deserialize, Serialize)]
pub struct LongHold {
    pub name: String,
    pub owner: String,
    pub held: Duration,
}

pub(super) struct Surveys {
    next: AtomicU64,
    open: Mutex<HashMap<u64, mpsc::Sender<Bytes>>>,
    answering: Arc<Semaphore>,
}

impl Default for Surveys {
    fn default() -> Self {
        Self {
            next: AtomicU64::new(1),
            open: Mutex::default(),
            answering: Arc::new(Semaphore::new(ANSWERS_AT_ONCE)),
        }
    }
}

impl Survey {
    fn add(&mut self, other: Self) {
        self.servers += other.servers;
        self.intervals.iter_mut().zip(&other.intervals).for_each(|(own, other)| own.add(other));
        for (name, waiters) in other.queues {
            match self.queues.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) => *known = known.saturating_add(waiters),
                None => self.queues.push((name, waiters)),
            }
        }
        for lock in other.hot {
            match self.hot.iter_mut().find(|known| known.name == lock.name) {
                Some(known) => known.add(&lock),
                None => self.hot.push(lock),
            }
        }
        self.longest_held.extend(other.longest_held);
    }

    fn keep_the_top(mut self) -> Self {
        self.queues.sort_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
        self.hot.sort_by_key(|lock| std::cmp::Reverse(lock.waited));
        self.longest_held.sort_by_key(|hold| std::cmp::Reverse(hold.held));
        let mut seen = std::collections::HashSet::new();
        self.longest_held.retain(|hold| seen.insert(hold.name.clone()));
        self.queues.truncate(SHOWN);
        self.hot.truncate(SHOWN);
        self.longest_held.truncate(SHOWN);
        self
    }
}

impl Store {
    /// Only names that start with one of the `prefixes` show.
    pub async fn survey(&self, prefixes: &[String]) -> Survey {
        let mut survey = self.own_survey(prefixes);
        let servers = self.count_servers(|member| member.state == State::Live);
        let Some(route) = self.any_route().filter(|_| servers > 1) else { return survey };
        let number = self.surveys.next.fetch_add(1, Relaxed);
        let (sender, mut answers) = mpsc::channel(servers);
        self.surveys.open.lock().retain(|_, sender| !sender.is_closed());
        self.surveys.open.lock().insert(number, sender);
        let payload = serde_json::to_vec(prefixes).unwrap_or_default().into();
        let deadline = Instant::now() + PATIENCE;
        let note =
            Note { kind: NoteKind::Survey, epoch: number, number: self.server.0, payload, ..Note::default() };
        let _ = timeout_at(deadline, publish(route.node, format!("{}{EVERYONE}", self.channels), note)).await;
        while (survey.servers as usize) < servers
            && let Ok(Some(answer)) = timeout_at(deadline, answers.recv()).await
        {
            serde_json::from_slice(&answer).into_iter().for_each(|other| survey.add(other));
        }
        survey.keep_the_top()
    }

    pub(super) fn hear_survey(&self, note: Note, node: &Arc<Node>) {
        if note.kind == NoteKind::Activity {
            self.surveys.open.lock().get(&note.epoch).map(|open| open.try_send(note.payload));
        } else if note.number != self.server.0
            && let Ok(prefixes) = serde_json::from_slice::<Vec<String>>(&note.payload)
            && let Ok(permit) = self.surveys.answering.clone().try_acquire_owned()
        {
            let payload = serde_json::to_vec(&self.own_survey(&prefixes)).unwrap_or_default().into();
            let channel = format!("{}{}", self.channels, note.number);
            let answer = publish(node.clone(), channel, Note { kind: NoteKind::Activity, payload, ..note });
            tokio::spawn(async move { (answer.await, permit) });
        }
    }

    fn own_survey(&self, prefixes: &[String]) -> Survey {
        let now = Instant::now();
        let has_prefix = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_shown = |name: &Name| has_prefix(name.as_str());
        let queues = self.listener.queues().into_iter().filter(|(name, _)| is_shown(name));
        let mut longest_held = Vec::new();
        for slot in self.slots() {
            let shard = slot.shard.lock();
            let (_, shard_time) = shard.last_report(now);
            let shown = shard.leases_in_use(has_prefix).filter(|(_, record)| record.expires > shard_time);
            longest_held.extend(shown.take(SHOWN).map(|(name, record)| LongHold {
                name: name.as_str().into(),
                owner: Details(record.details).owner(),
                held: shard_time - record.acquired,
            }));
        }
        let (intervals, hot) = self.metrics.activity.look_back(now, is_shown);
        let queues = queues.map(|(name, waiters)| (name.as_str().into(), waiters)).collect();
        Survey { servers: 1, intervals, queues, hot, longest_held }.keep_the_top()
    }
}

async fn publish(node: Arc<Node>, channel: String, note: Note) {
    let _ = node.send(redis::pipe().cmd("PUBLISH").arg(channel).arg(&pack(&note)[..])).await;
}
