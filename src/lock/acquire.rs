//! Taking one lock, at once or by waiting for it.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{Grant, Locks, attempt::Attempt, lobby::Call};
use crate::{
    metrics::Counted,
    model::{Error, Lease, Request, Result},
    store::Done,
};

/// How long a call that gives up waits to see its place removed, before it answers anyway.
pub(super) const WITHDRAWAL_PATIENCE: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_hours(24 * 365 * 100);

/// When a wait ends; `None` for a call that tries once.
pub(super) fn deadline_of(wait: Duration) -> Option<Instant> {
    (!wait.is_zero()).then(|| Instant::now() + wait.min(LONGEST_WAIT))
}

impl Locks {
    /// Cancel-safe: neither this future nor its grant leaves anything behind when dropped.
    pub async fn acquire(&self, request: Request, wait: Duration) -> Result<Grant> {
        let mut attempt = Attempt::new(self, request)?;
        let lease = self.obtain(&mut attempt, deadline_of(wait)).await?;
        Ok(Grant { lease, attempt })
    }

    pub(super) async fn obtain(&self, attempt: &mut Attempt, deadline: Option<Instant>) -> Result<Lease> {
        if self.closing.is_cancelled() {
            return Err(Error::ShuttingDown);
        }
        match deadline {
            // Boxed, so that a call that tries once does not pay for the larger future.
            Some(deadline) => Box::pin(self.wait_for(attempt, deadline)).await,
            None => match attempt.ask(false).await? {
                Done::Lease(lease) => Ok(lease),
                Done::Held(holder) => Err(Error::held(&attempt.name, holder.as_ref())),
                _ => Err(Error::RedisDown),
            },
        }
    }

    async fn wait_for(&self, attempt: &mut Attempt, deadline: Instant) -> Result<Lease> {
        let (_counted, since) = (Counted::new(&self.metrics.waiters), Instant::now());
        let ticket = self.audience.lobby.seat(&attempt.name, attempt.number());
        let mut has_waited = false;
        let outcome = loop {
            let obstacle = match attempt.ask(true).await {
                Ok(Done::Lease(lease)) => break Ok(lease),
                Ok(Done::Queued { holder, next_end, keep_asking }) => {
                    ticket.plan(next_end, keep_asking);
                    Ok(holder)
                }
                Ok(Done::Held(holder)) => break Err(Error::held(&attempt.name, holder.as_ref())),
                Ok(_) => break Err(Error::RedisDown),
                // The shard wakes every waiter when it reopens, but a reply that was merely too
                // slow does not close it.
                Err(error) if error.is_outage() => {
                    ticket.plan(Duration::MAX, error == Error::RedisDown);
                    Err(error)
                }
                Err(error) => break Err(error),
            };
            has_waited = true;
            match ticket.next_call(deadline).await {
                Call::Granted(lease) => break Ok(lease),
                Call::AskAgain if self.closing.is_cancelled() => break Err(Error::ShuttingDown),
                Call::AskAgain => {}
                Call::TimeIsUp => {
                    let last_known = obstacle
                        .map_or_else(|error| error, |holder| Error::held(&attempt.name, holder.as_ref()));
                    break Err(give_up(attempt).await.unwrap_or(last_known));
                }
            }
        };
        if has_waited {
            self.metrics.wait_seconds.observe(since.elapsed().as_secs_f64());
        }
        outcome
    }
}

/// Leaves the queue, and says what stands in the way now.
async fn give_up(attempt: &mut Attempt) -> Option<Error> {
    match timeout(WITHDRAWAL_PATIENCE, attempt.withdraw()?).await {
        Ok(Ok(Done::Held(holder))) => Some(Error::held(&attempt.name, Some(&holder?))),
        Ok(Err(failure)) => Some(failure.error),
        _ => None,
    }
}
