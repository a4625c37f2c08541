//! `inspect`, `list` and `watch`.

use std::{
    collections::BTreeMap,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use clap::Args;

use super::{
    connect::{Connection, answer},
    output::{complain, lock_json, lock_text, locks_text, print, print_json, printable},
};
use crate::{
    Client, Error,
    limits::PAGE_SIZE,
    proto::{InspectRequest, ListRequest, LockState, WatchRequest},
};

pub async fn inspect(client: &Client, name: &str) -> Result<LockState, Error> {
    Ok(answer(client.stub().inspect(InspectRequest { name: name.into(), allow_incomplete: true }))
        .await?
        .lock
        .unwrap_or_default())
}

/// Show who holds a lock, who waits for it, and since when
#[derive(Args)]
#[command(after_help = "Example:\n  lockside inspect backup")]
pub struct Inspect {
    /// The lock's name
    name: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Inspect {
    pub async fn run(self) -> Result<ExitCode> {
        let lock = inspect(&self.connection.client()?, &self.name).await?;
        if self.json { print_json(&lock_json(&lock)) } else { print(lock_text(&lock)) }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// List the locks that are held or waited for
#[derive(Args)]
#[command(after_help = "Example:\n  lockside list orders/")]
pub struct List {
    /// Only names that start with this
    prefix: Option<String>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl List {
    pub async fn run(self) -> Result<ExitCode> {
        let (mut stub, mut locks) = (self.connection.client()?.stub(), BTreeMap::new());
        let mut request = ListRequest {
            prefix: self.prefix.unwrap_or_default(),
            page_size: PAGE_SIZE as i32,
            ..ListRequest::default()
        };
        loop {
            let page = answer(stub.list(request.clone())).await?;
            locks.extend(page.locks.into_iter().map(|lock| (lock.name.clone(), lock)));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        let locks: Vec<_> = locks.into_values().collect();
        if self.json {
            print_json(&locks.iter().map(lock_json).collect())
        } else {
            print(locks_text(&locks))
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Show a lock now, and whenever its holders change
#[derive(Args)]
#[command(after_help = "Example:\n  lockside watch leader --json")]
pub struct Watch {
    /// The lock's name
    name: String,
    /// Print one line of JSON for each state
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Watch {
    /// Once it has shown a state, it outlasts restarts of the server.
    pub async fn run(self) -> Result<ExitCode> {
        const RETRY_INTERVAL: Duration = Duration::from_millis(500);
        let (client, mut has_worked) = (self.connection.client()?, false);
        loop {
            let mut states = 0;
            let error = self.follow(&client, &mut states).await?;
            has_worked |= states > 0;
            if !(has_worked && error.is_transient()) {
                return Err(error.into());
            }
            if states > 0 {
                complain(format!("{}; reconnecting", printable(&error.to_string())));
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    /// Prints states until the stream fails, and returns why it did.
    async fn follow(&self, client: &Client, count: &mut u64) -> std::io::Result<Error> {
        let mut states = match answer(
            client.stub().watch(WatchRequest { name: self.name.clone(), report_progress: false }),
        )
        .await
        {
            Ok(states) => states,
            Err(error) => return Ok(error),
        };
        loop {
            let lock = match states.message().await {
                Ok(Some(response)) => response.lock.unwrap_or_default(),
                Ok(None) => return Ok(Error::Unavailable("the server ended the stream".into())),
                Err(status) => return Ok(status.into()),
            };
            *count += 1;
            let now = humantime::format_rfc3339_seconds(SystemTime::now());
            if self.json {
                print_json(&lock_json(&lock))
            } else {
                print(format!("{now} {}\n", lock_text(&lock)))
            }?;
        }
    }
}
