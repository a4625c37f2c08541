//! The jobs that wait for a shard's next round.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use super::{Job, Priority};
use crate::{
    limits::{OPEN_ACQUIRES, QUEUED_CALLS, QUEUED_RENEWALS},
    model::Error,
};

/// Of this many jobs in a row, a quarter are ordinary ones if any wait.
const TURN: usize = 32;
const UNHURRIED_DELAY: Duration = Duration::from_millis(1);
/// A new call is refused if the one at the front has waited this long.
const LONGEST_BACKLOG: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Inbox {
    urgent: VecDeque<Job>,
    ordinary: VecDeque<Job>,
    /// Whether any job here should go at once.
    is_pressing: bool,
}

impl Inbox {
    fn lane(&mut self, job: &Job) -> &mut VecDeque<Job> {
        if job.is_urgent() { &mut self.urgent } else { &mut self.ordinary }
    }

    /// Why there is no room for the job, if there is none.
    pub fn refusal(&mut self, job: &Job) -> Option<Error> {
        let limit = if job.is_urgent() { QUEUED_RENEWALS } else { QUEUED_CALLS };
        let lane = self.lane(job);
        // Only a storm of cancels takes a lane this far.
        if lane.len() >= limit + OPEN_ACQUIRES && !job.is_urgent() {
            lane.retain(|job| !job.is_abandoned());
        }
        match lane.front() {
            _ if job.priority == Priority::Admitted => None,
            _ if lane.len() >= limit => Some(Error::over_limit("calls waiting for Redis", limit)),
            Some(first)
                if !job.is_urgent() && lane.len() > TURN && job.since - first.since > LONGEST_BACKLOG =>
            {
                Some(Error::Overloaded("calls come faster than Redis answers them".into()))
            }
            _ => None,
        }
    }

    pub fn push(&mut self, job: Job) {
        self.is_pressing |= job.priority != Priority::Unhurried;
        self.lane(&job).push_back(job);
    }

    /// Puts jobs that are not done back in front, in their order.
    pub fn put_back(&mut self, jobs: impl DoubleEndedIterator<Item = Job>) {
        for job in jobs.rev() {
            self.is_pressing = true;
            self.lane(&job).push_front(job);
        }
    }

    /// When the next round is due for the sake of these jobs.
    pub fn due(&self) -> Option<Instant> {
        let first = self.urgent.front().or(self.ordinary.front())?;
        Some(if self.is_pressing { first.since } else { first.since + UNHURRIED_DELAY })
    }

    /// Holders come first, but never starve the rest.
    pub fn take(&mut self, most: usize) -> impl Iterator<Item = Job> {
        let mut turn = 0;
        let jobs = std::iter::from_fn(move || {
            turn += 1;
            let job = match turn % TURN < TURN * 3 / 4 {
                true => self.urgent.pop_front().or_else(|| self.ordinary.pop_front()),
                false => self.ordinary.pop_front().or_else(|| self.urgent.pop_front()),
            };
            self.is_pressing &= !(self.urgent.is_empty() && self.ordinary.is_empty());
            job
        });
        jobs.filter(|job| !job.is_abandoned()).take(most)
    }

    /// Gives back the room that a burst took.
    pub fn shrink(&mut self) {
        self.urgent.shrink_to(TURN);
        self.ordinary.shrink_to(TURN);
    }
}
