//! The task that serves one shard. It has one batch in flight, and whatever arrives meanwhile
//! makes up the next. It alone touches the shard's ledger, which so follows Redis's order.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::{
    Context, Done, Moment, Notice,
    condition::Condition,
    inbox::Inbox,
    job::{self, Job, Occasion},
    keys,
    ledger::Ledger,
    link::{Link, LinkError},
    wire::{Answer, Batch, Note, NoteKind, Op, Record, Reply, Status},
};
use crate::model::{Error, Name};

const BATCH_SIZE: usize = 256;
/// A burst is split, so that Redis, the server and the clients each have a part to work on.
const BATCH_SIZE_AFTER_REST: usize = 32;
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// Waiters ask more often than this, so the server stays present for as long as it has any.
const PRESENCE_AFTER_ASKING: Duration = Duration::from_secs(2);
/// Tries in a row that achieve nothing before the callers are told.
const MAX_SETBACKS: u32 = 4;

pub(super) struct Worker {
    context: Arc<Context>,
    shard: usize,
    shards: usize,
    inbox: Arc<Inbox>,
    link: Link,
    ledger: Ledger,
    condition: Condition,
    setbacks: u32,
    callers_lead: bool,
    /// The script did not get through the last batch.
    was_cut_short: bool,
    /// The sweep doubles as the probe that lets an idle server notice a loss of data.
    sweep_at: Instant,
    present_until: Instant,
    session: u64,
    /// A batch may still be on its way to Redis, or have made grants that were never heard of.
    in_doubt: bool,
    /// Waiters may have lost their places, or have been turned away.
    waiters_must_ask: bool,
    /// Jobs that need a poll newer than this.
    awaiting_poll: Option<(Instant, Vec<Job>)>,
}

impl Worker {
    pub fn new(context: Arc<Context>, shard: usize, shards: usize, key: String, inbox: Arc<Inbox>) -> Self {
        Self {
            link: Link::new(context.clone(), shard, key),
            ledger: Ledger::new(context.settings.grace, context.metrics.clone()),
            context,
            shard,
            shards,
            inbox,
            condition: Condition::Starting,
            setbacks: 0,
            callers_lead: false,
            was_cut_short: false,
            sweep_at: Instant::now(),
            present_until: Instant::now(),
            session: 0,
            in_doubt: false,
            waiters_must_ask: true,
            awaiting_poll: None,
        }
    }

    pub async fn run(mut self) {
        let mut polls = self.context.topology.subscribe();
        let mut alarm = pin!(sleep_until(self.sweep_at));
        let (mut jobs, mut size) = (Vec::new(), BATCH_SIZE_AFTER_REST);
        loop {
            polls.mark_unchanged();
            self.gather(&mut jobs, size, Instant::now());
            if !jobs.is_empty() {
                self.deliver(&mut jobs).await;
                size = BATCH_SIZE;
                continue;
            }
            size = BATCH_SIZE_AFTER_REST;
            let next_check = self.ledger.next_check().filter(|_| self.condition != Condition::Down);
            let wake_at = next_check.map_or(self.sweep_at, |check| check.min(self.sweep_at));
            if wake_at < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(wake_at);
            }
            tokio::select! {
                biased;
                () = self.inbox.arrived.notified() => {}
                () = &mut alarm => {}
                _ = polls.changed(), if self.awaiting_poll.is_some() => {}
            }
        }
    }

    fn gather(&mut self, jobs: &mut Vec<Job>, size: usize, now: Instant) {
        for record in self.inbox.take_endings() {
            self.ledger.mark(&record.lease(), record.marks(), record.hold_until_us() == 0, now);
        }
        if self.condition == Condition::Down && now < self.sweep_at && !self.inbox.has_callers() {
            return;
        }
        let link = &self.link;
        let is_polled = |since: Instant| link.route().is_some_and(|route| route.vouched_at >= since);
        if let Some((_, ready)) = self.awaiting_poll.take_if(|(since, _)| is_polled(*since)) {
            self.put_back(ready, now);
        }
        let as_job = |(name, op)| Job::new(Some(name), op);
        jobs.extend(std::iter::from_fn(|| self.ledger.take_restore(now)).take(BATCH_SIZE).map(as_job));
        if self.ledger.is_restoring() {
            return;
        }
        if now >= self.sweep_at {
            jobs.push(Job::new(None, Op::Sweep));
        }
        // A script that runs out of time leaves the last jobs undone, so the two take turns in front.
        self.callers_lead = !self.callers_lead;
        if self.callers_lead {
            self.inbox.fill(jobs, size);
        }
        jobs.extend(std::iter::from_fn(|| self.ledger.take_check(now)).take(BATCH_SIZE / 4).map(as_job));
        self.inbox.fill(jobs, size);
    }

    async fn deliver(&mut self, jobs: &mut Vec<Job>) {
        if self.was_cut_short {
            job::group_by_lock(jobs);
        }
        let (mut batch, started) = (Batch::default(), Instant::now());
        for job in jobs.iter() {
            batch.push(job.name.as_ref(), &job.op);
            if matches!(&job.op, Op::Acquire(ask) if ask.waits) {
                self.present_until = started + PRESENCE_AFTER_ASKING;
            }
        }
        let outcome = self.link.exchange(&batch, self.in_doubt || started < self.present_until).await;
        self.inbox.set_stalled(outcome.as_ref().is_err_and(|error| error.timed_out));
        match outcome {
            Ok((reply, sent)) => {
                self.context.metrics.batch_size.observe(jobs.len() as f64);
                self.context.metrics.round_trip_seconds.observe(sent.elapsed().as_secs_f64());
                self.on_reply(jobs, reply, sent);
            }
            Err(error) => self.on_error(std::mem::take(jobs), error).await,
        }
    }

    fn on_reply(&mut self, jobs: &mut Vec<Job>, reply: Reply, sent: Instant) {
        if reply.epoch != self.link.epoch {
            self.enter_epoch(&reply);
        }
        if reply.status != Status::Done {
            self.put_back(std::mem::take(jobs), sent);
            self.setbacks += 1;
            if self.setbacks >= MAX_SETBACKS {
                self.give_up("Redis keeps losing the locks' data, or answers too late");
            }
            return;
        }
        let moment = Moment { at: sent, redis_us: reply.now_us };
        let occasion = Occasion { sent: moment, epoch: reply.epoch, pause_left: reply.pause_left };
        // A lock that has been handed on lies idle until its new holder knows, so they hear first.
        for Note { name, kind } in &reply.notes {
            if let NoteKind::Granted { attempt, record } = kind {
                let lease = occasion.lease(name, record);
                self.context.listener.hear(Notice::Granted { attempt: *attempt, lease });
            }
        }
        let (mut answers, mut unfinished) = (reply.answers.into_iter(), Vec::new());
        for job in jobs.drain(..) {
            match answers.next() {
                None | Some(Answer::Again) => unfinished.push(job),
                Some(Answer::AfterPoll) => self.await_poll(job),
                Some(answer) => self.settle(job, answer, &occasion),
            }
        }
        self.was_cut_short = !unfinished.is_empty();
        self.put_back(unfinished, sent);
        reply.notes.into_iter().for_each(|note| self.on_note(note, &occasion));

        (self.setbacks, self.in_doubt) = (0, false);
        if reply.session != 0 && std::mem::replace(&mut self.session, reply.session) != reply.session {
            self.waiters_must_ask = true;
        }
        if reply.pause_left.is_zero() {
            self.open();
        } else {
            self.sweep_at = self.sweep_at.min(Instant::now() + reply.pause_left);
            self.waiters_must_ask = true;
            self.set_condition(Condition::Paused);
        }
    }

    fn enter_epoch(&mut self, reply: &Reply) {
        self.link.epoch = reply.epoch;
        self.waiters_must_ask = true;
        if !reply.pause_left.is_zero() {
            self.context.board.note_pause(reply.cause, reply.pause_left);
            self.set_condition(Condition::Paused);
        }
        let leases = self.ledger.restore_into(reply.epoch);
        if leases > 0 {
            info!(shard = self.shard, leases, "restoring the leases that this server confirmed");
        }
    }

    fn open(&mut self) {
        self.set_condition(Condition::Open);
        if std::mem::take(&mut self.waiters_must_ask) {
            let covers = |name: &Name| keys::shard_of(name, self.shards) == self.shard;
            self.context.listener.hear(Notice::Reopened { covers: &covers });
        }
    }

    fn set_condition(&mut self, condition: Condition) {
        if std::mem::replace(&mut self.condition, condition) != condition {
            self.context.board.set(self.shard, condition);
        }
    }

    /// Brings the ledger up to date, and answers the caller.
    fn settle(&mut self, mut job: Job, answer: Answer, occasion: &Occasion) {
        let (now, metrics) = (occasion.sent.at, &self.context.metrics);
        let is_restore = |record: &Record| self.ledger.awaits_restoring(&record.lease(), occasion.epoch);
        match (&job.op, &answer) {
            (Op::Release(lease), _) => self.ledger.released(lease, occasion.sent),
            (Op::Extend { lease, .. }, Answer::Lost) => self.ledger.gone(lease, job.follower.as_ref(), now),
            (Op::Reconcile { record, .. }, Answer::Record(_)) if is_restore(record) => {
                metrics.restored_leases.inc();
            }
            (Op::Reconcile { record, as_of_us }, Answer::No | Answer::Lost) => {
                if is_restore(record) && record.marks() == 0 && record.expires_us() > *as_of_us {
                    metrics.lost_leases.inc();
                    let (lock, token) = (job.name.as_ref().map(Name::as_str), record.token());
                    warn!(lock, token, "a lease is lost: this server did not reach Redis during the pause");
                }
                self.ledger.gone(&record.lease(), None, now);
            }
            (_, Answer::Swept { next_in }) => self.sweep_at = Instant::now() + *next_in,
            _ => {}
        }
        let result = match (answer, &job.name) {
            (Answer::Record(record), Some(name)) => {
                let lease = occasion.lease(name, &record);
                self.ledger.remember(name, record, occasion.sent, occasion.epoch, job.follower.take());
                Ok(Done::Lease(lease))
            }
            (answer, name) => occasion.interpret(name.as_ref(), answer),
        };
        job.finish(result);
    }

    fn on_note(&mut self, Note { name, kind }: Note, occasion: &Occasion) {
        match kind {
            NoteKind::Granted { record, .. } | NoteKind::Ended(record) => {
                self.ledger.remember(&name, record, occasion.sent, occasion.epoch, None)
            }
            NoteKind::Wake { attempt, after } => {
                self.context.listener.hear(Notice::Wake { name, attempt, after })
            }
            NoteKind::Changed => self.context.listener.hear(Notice::Changed(name)),
        }
    }

    fn await_poll(&mut self, mut job: Job) {
        job.sent = true;
        self.awaiting_poll.get_or_insert_with(|| (Instant::now(), Vec::new())).1.push(job);
        self.context.topology.request_poll();
    }

    /// Every operation is idempotent, so a batch whose fate is unknown is simply sent again.
    async fn on_error(&mut self, mut jobs: Vec<Job>, error: LinkError) {
        self.context.metrics.redis_errors.inc();
        if error.sent {
            jobs.iter_mut().for_each(|job| job.sent = true);
            (self.in_doubt, self.waiters_must_ask) = (true, true);
        }
        self.put_back(jobs, Instant::now());
        self.setbacks += MAX_SETBACKS / 2;
        if error.timed_out {
            self.give_up(&error.reason);
            self.sweep_at = Instant::now();
        } else if self.setbacks >= MAX_SETBACKS {
            self.give_up(&error.reason);
        } else {
            self.context.topology.refresh().await;
        }
    }

    /// Fails every call in hand. Withdrawals stay until Redis is back.
    fn give_up(&mut self, reason: &str) {
        let now = Instant::now();
        self.context.board.complain(reason);
        self.set_condition(Condition::Down);
        (self.setbacks, self.waiters_must_ask, self.sweep_at) = (0, true, now + RETRY_INTERVAL);
        if let Some((_, jobs)) = self.awaiting_poll.take() {
            self.put_back(jobs, now);
        }
        let mut jobs = self.inbox.take_all();
        jobs.iter_mut().for_each(|job| job.finish(Err(Error::RedisDown)));
        jobs.retain(|job| matches!(job.op, Op::Withdraw { .. }));
        self.inbox.put_back(jobs.into_iter());
    }

    /// The ledger takes its own jobs back, to make them anew from what it knows by then.
    fn put_back(&mut self, mut jobs: Vec<Job>, now: Instant) {
        jobs.retain(|job| {
            match &job.op {
                Op::Reconcile { record, .. } if record.epoch() == self.link.epoch => {
                    self.ledger.schedule(record.lease(), now);
                }
                Op::Reconcile { record, .. } => self.ledger.restore_again(record.lease()),
                Op::Sweep => {}
                _ => return true,
            }
            false
        });
        self.inbox.put_back(jobs.into_iter());
    }
}
