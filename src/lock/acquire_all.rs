//! Taking several locks, all or none.
//!
//! A caller first tries all of its locks at once, without waiting. If some are taken it starts over, and
//! takes them in name order, so no two callers wait for each other. Until it has them
//! all it only reserves each for a few seconds at a time, so a server that dies leaves none taken.

use std::{pin::pin, time::Duration};

use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until, timeout};

use super::{
    Grant, Locks,
    acquire::{WITHDRAWAL_PATIENCE, deadline_of},
    attempt::Attempt,
};
use crate::model::{Error, Lease, Request, Result};

const RESERVATION: Duration = Duration::from_secs(3);
const START_OVER_DELAY: Duration = Duration::from_millis(20);

/// Why a round did not get every lock.
enum Setback {
    Final(Error),
    /// A reservation ran out, most likely during an outage.
    Lapsed(Error),
}

impl Locks {
    /// Cancel-safe. The grants are in the order of the requests.
    pub async fn acquire_all(&self, requests: Vec<Request>, wait: Duration) -> Result<Vec<Grant>> {
        let deadline = deadline_of(wait);
        let mut order: Vec<usize> = (0..requests.len()).collect();
        order.sort_by_key(|&i| &requests[i].name);
        let mut is_first_try = true;
        loop {
            let attempts = order.iter().map(|&i| Attempt::new(self, requests[i].clone()));
            let mut attempts = attempts.collect::<Result<Vec<_>>>()?;
            let outcome = match is_first_try {
                true => self.take_at_once(&mut attempts).await,
                false => self.take_in_order(&mut attempts, deadline).await,
            };
            let setback = match outcome {
                Ok(mut leases) => {
                    for lease in &mut leases {
                        self.await_journal(lease).await?;
                    }
                    let grants =
                        leases.into_iter().zip(attempts).map(|(lease, attempt)| Grant { lease, attempt });
                    let mut grants: Vec<_> = order.iter().zip(grants).collect();
                    grants.sort_by_key(|(position, _)| **position);
                    return Ok(grants.into_iter().map(|(_, grant)| grant).collect());
                }
                Err(setback) => setback,
            };
            let withdrawals = join_all(attempts.iter_mut().filter_map(|attempt| attempt.withdraw()));
            let _ = timeout(WITHDRAWAL_PATIENCE, withdrawals).await;
            let resume_at = Instant::now() + START_OVER_DELAY;
            match setback {
                // Of two callers that have stood in each other's way, one wins in name order.
                Setback::Lapsed(_) if is_first_try => is_first_try = false,
                Setback::Lapsed(_) if deadline.is_some_and(|end| resume_at < end) => {
                    sleep_until(resume_at).await
                }
                Setback::Lapsed(error) | Setback::Final(error) => return Err(error),
            }
        }
    }

    async fn take_at_once(&self, attempts: &mut [Box<Attempt>]) -> Result<Vec<Lease>, Setback> {
        attempts.iter_mut().for_each(|attempt| attempt.reserve_for(Some(RESERVATION)));
        self.ask_again(attempts).await?;
        attempts.iter_mut().for_each(|attempt| attempt.reserve_for(None));
        self.ask_again(attempts).await
    }

    async fn take_in_order(
        &self,
        attempts: &mut [Box<Attempt>],
        deadline: Option<Instant>,
    ) -> Result<Vec<Lease>, Setback> {
        let mut renew_at = Instant::now() + RESERVATION;
        for taken in 0..attempts.len() {
            let (reserved, rest) = attempts.split_at_mut(taken);
            rest[0].reserve_for(Some(RESERVATION));
            let mut next = pin!(self.obtain(&mut rest[0], deadline));
            let lease = loop {
                tokio::select! {
                    biased;
                    lease = &mut next => break lease.map_err(Setback::Final)?,
                    () = sleep_until(renew_at), if taken > 0 => {
                        let leases = self.ask_again(reserved).await?;
                        renew_at = leases.iter().map(renewal_time).min().unwrap_or(renew_at);
                    }
                }
            };
            renew_at = renew_at.min(renewal_time(&lease));
        }
        attempts.iter_mut().for_each(|attempt| attempt.reserve_for(None));
        self.ask_again(attempts).await
    }

    /// Never waits, so asking out of order cannot deadlock.
    async fn ask_again(&self, attempts: &mut [Box<Attempt>]) -> Result<Vec<Lease>, Setback> {
        let leases = join_all(attempts.iter_mut().map(|attempt| self.obtain(attempt, None))).await;
        leases.into_iter().collect::<Result<_>>().map_err(|error| match error {
            Error::LockHeld(..) | Error::RedisDown | Error::Recovering(_) => Setback::Lapsed(error),
            _ => Setback::Final(error),
        })
    }
}

fn renewal_time(lease: &Lease) -> Instant {
    let now = Instant::now();
    now + (lease.deadline - now).min(RESERVATION) / 3
}
