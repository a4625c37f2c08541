use std::{cmp::Reverse, collections::BTreeMap, process::ExitCode};

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{
    connect::{Connection, answer},
    output::{INCOMPLETE, complain, lock_json, locks_text, print, print_json, time},
};
use crate::{
    limits::PAGE_SIZE,
    proto::{ListRequest, LockState},
};

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Name,
    /// Most first
    Waiters,
    /// Longest held first
    Age,
}

/// List the locks that are held or waited for
#[derive(Args)]
#[command(after_help = "Examples:\n  lockside list orders/\n  lockside list --contended --sort waiters")]
pub struct List {
    /// Only names that start with this
    prefix: Option<String>,
    /// Only locks that have waiters
    #[arg(long)]
    contended: bool,
    /// The order of the list
    #[arg(long, value_name = "BY", default_value = "name")]
    sort: Order,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl List {
    pub async fn run(self) -> Result<ExitCode> {
        let (client, mut locks, mut is_incomplete) = (self.connection.client()?, BTreeMap::new(), false);
        let mut request = ListRequest {
            prefix: self.prefix.unwrap_or_default(),
            page_size: PAGE_SIZE as i32,
            page_token: String::new(),
            allow_incomplete: true,
            contended_only: self.contended,
        };
        loop {
            let page = answer(&client, client.stub().list(request.clone())).await?;
            locks.extend(page.locks.into_iter().map(|lock| (lock.name.clone(), lock)));
            (is_incomplete, request.page_token) = (is_incomplete || page.incomplete, page.next_page_token);
            if request.page_token.is_empty() {
                break;
            }
        }
        let mut locks: Vec<_> = locks.into_values().collect();
        match self.sort {
            Order::Name => {}
            Order::Waiters => locks.sort_by_key(|lock| Reverse(lock.waiter_count)),
            Order::Age => locks.sort_by_key(|lock| {
                Reverse(lock.holders.first().map(|holder| Reverse(time(holder.acquire_time))))
            }),
        }
        let as_json = |lock: &LockState| {
            let mut json = lock_json(lock);
            json["incomplete"] = is_incomplete.into();
            json
        };
        if self.json { print_json(&locks.iter().map(as_json).collect()) } else { print(locks_text(&locks)) }?;
        if is_incomplete {
            complain(INCOMPLETE);
        } else if locks.is_empty() && request.prefix.contains('*') {
            complain(
                "the prefix is taken literally and is no pattern: leave out the * and whatever follows it",
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}
