//! `acquire`, `extend` and `release`, for shell scripts.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;

use super::{
    connect::Connection,
    output::{complain, print, print_json},
    terms::Terms,
};

fn seconds_until(deadline: Option<Instant>) -> f64 {
    deadline.map_or(0.0, |deadline| (deadline - Instant::now()).as_secs_f64())
}

/// Take a lock and print its lease id. It tries once unless given --wait, and nothing renews it
#[derive(Args)]
#[command(
    after_help = "Example:\n  lease=$(lockside acquire deploy --ttl 10m --wait 1m)\n  lockside release \"$lease\""
)]
pub struct Acquire {
    #[command(flatten)]
    terms: Terms,
    /// Print the fencing token too, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Acquire {
    pub async fn run(self) -> Result<ExitCode> {
        let lock = self.terms.lock().wait(self.terms.wait.unwrap_or_default());
        let guard = self.connection.client()?.acquire(lock).await?;
        let printed = match self.json {
            true => print_json(&json!({
                "id": guard.lease_id(), "name": guard.name(), "fencing_token": guard.token(),
                "expires_in_seconds": seconds_until(guard.deadline()),
            })),
            false => print(guard.lease_id()),
        };
        if let Err(error) = printed {
            guard.release().await?;
            return Err(anyhow!(
                "released the lock again, because its lease id could not be written: {error}"
            ));
        }
        guard.detach();
        Ok(ExitCode::SUCCESS)
    }
}

/// Renew a lease
#[derive(Args)]
#[command(after_help = "Example:\n  lockside extend \"$lease\" --ttl 5m || exit")]
pub struct Extend {
    /// From `lockside acquire`
    lease_id: String,
    /// It lasts at least this long from now [default: the ttl of its grant]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    /// Print how long it now lasts, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Extend {
    pub async fn run(self) -> Result<ExitCode> {
        let deadline = self.connection.client()?.extend(&self.lease_id, self.ttl).await?;
        if self.json {
            print_json(&json!({ "expires_in_seconds": seconds_until(Some(deadline)) }))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// End a lease. It is no error if it has ended already
#[derive(Args)]
#[command(after_help = "Example:\n  trap 'lockside release \"$lease\"' EXIT")]
pub struct Release {
    /// From `lockside acquire`
    lease_id: String,
    /// Print whether it was still running, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Release {
    pub async fn run(self) -> Result<ExitCode> {
        let released = self.connection.client()?.release(&self.lease_id).await?;
        if self.json {
            print_json(&json!({ "released": released }))?;
        } else if !released {
            complain("the lease had already ended");
        }
        Ok(ExitCode::SUCCESS)
    }
}
