//! `acquire`, `extend` and `release`, for shell scripts.

use std::{
    io::{IsTerminal, stderr},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;

use super::{
    connect::Connection,
    exit::LOST,
    nesting::{Outer, enter},
    output::{complain, print, print_json, rough},
    terms::Terms,
};
use crate::{Error, client::describe_process};

fn seconds_until(deadline: Option<Instant>) -> f64 {
    deadline.map_or(0.0, |deadline| (deadline - Instant::now()).as_secs_f64())
}

/// The process that called this one. In a `$(...)` with a pipe or a list, that is a subshell which ends
/// with it, and whose output is a pipe of its own; then the shell above it is meant.
fn caller() -> u32 {
    let output_of = |pid: &str| std::fs::read_link(format!("/proc/{pid}/fd/1")).ok();
    let above_subshell = |pid: &u32| {
        const FORKED_WITHOUT_EXEC: u32 = 0x40;
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let (parent, flags) = (fields.get(1)?, fields.get(6)?.parse::<u32>().ok()?);
        let is_substitution =
            flags & FORKED_WITHOUT_EXEC != 0 && output_of(&pid.to_string()) != output_of(parent);
        parent.parse().ok().filter(|_| is_substitution)
    };
    std::iter::successors(Some(std::os::unix::process::parent_id()), above_subshell)
        .take(8)
        .last()
        .unwrap_or(0)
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
        // This process ends at once. The script that called it is the holder.
        let lock = self
            .terms
            .lock(describe_process(caller() as i32))
            .unrenewed()
            .wait(self.terms.wait.unwrap_or_default());
        let client = self.connection.client()?;
        let guard = client.acquire(enter(&client, &self.terms, lock, &Outer::all()).await?).await?;
        if self.terms.ttl.is_none() && stderr().is_terminal() {
            let left = rough(Duration::from_secs_f64(seconds_until(guard.deadline()).round()));
            complain(format!(
                "the lease lasts only {left}, and nothing renews it. Give --ttl, or use `lockside run`"
            ));
        }
        let printed = match self.json {
            true => print_json(&json!({
                "id": guard.lease_id(), "name": guard.name(), "fencing_token": guard.token(),
                "expires_in_seconds": seconds_until(guard.deadline()),
            })),
            false => print(guard.lease_id()),
        };
        if let Err(error) = printed {
            guard.give_back().await?;
            return Err(anyhow!(
                "released the lock again, because its lease id could not be written: {error}"
            ));
        }
        guard.leave();
        Ok(ExitCode::SUCCESS)
    }
}

fn lease_id(text: &str) -> Result<&str, Error> {
    match text.trim() {
        id if id.starts_with("ls1_") => Ok(id),
        "" => Err(Error::Invalid("the lease id is empty: did `lockside acquire` fail?".into())),
        _ => Err(Error::Invalid(
            "this takes the lease id that `lockside acquire` printed, not a lock's name. To take a lock \
             from its holder, use `lockside revoke NAME --all`"
                .into(),
        )),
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
        let deadline = self.connection.client()?.extend(lease_id(&self.lease_id)?, self.ttl).await?;
        if self.json {
            print_json(&json!({ "expires_in_seconds": seconds_until(Some(deadline)) }))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// End a lease
#[derive(Args)]
#[command(
    after_help = "Example:\n  lockside release --check \"$lease\" || echo 'the lease ran out during the work'"
)]
pub struct Release {
    /// From `lockside acquire`
    lease_id: String,
    /// Exit with 74 if it had ended already, so that the work was not protected to its end
    #[arg(long)]
    check: bool,
    /// Print whether it was still running, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Release {
    pub async fn run(self) -> Result<ExitCode> {
        let released = self.connection.client()?.release(lease_id(&self.lease_id)?).await?;
        if self.json {
            print_json(&json!({ "released": released }))?;
        } else if !released {
            complain("the lease had already ended");
        }
        Ok(if self.check && !released { LOST.into() } else { ExitCode::SUCCESS })
    }
}
