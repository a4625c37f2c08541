//! `run`: flock(1) across hosts.

use std::{
    ffi::OsString,
    io::{IsTerminal, Write, stderr},
    path::Path,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Args;
use nix::{
    sys::signal::{SigSet, Signal, killpg, raise},
    unistd::getpgrp,
};
use tokio::{
    sync::mpsc,
    time::{sleep, sleep_until, timeout},
};

use super::{
    connect::Connection,
    exit::HELD,
    inspect::inspect,
    nesting::{Outer, enter},
    output::{complain, holders_in_short, printable, rough},
    supervisor::{Ending, Order, PASSED_ON, Supervisor},
    terms::Terms,
};
use crate::{Client, Error, Guard, client::describe};

/// How long it bears with an absent server or Redis, beyond a --wait.
const PATIENCE: Duration = Duration::from_secs(30);
const RELEASE_PATIENCE: Duration = Duration::from_secs(3);
const EXAMPLES: &str = "\
Examples:
  lockside run migrations -- ./migrate.sh                      wait for the lock
  lockside run nightly --wait 0s --min-hold 5m -- ./report.sh  from cron, on one host of many
  lockside run encoder --max-holders 4 -- ./encode.sh a.mp4    at most four at once

The command gets LOCKSIDE_FENCING_TOKEN. If the lock is in doubt, it and all its descendants get
SIGTERM and then SIGKILL before anyone else can have the lock. So does whatever it leaves running
when it ends. Inside the command, `run` on the same lock re-enters it.

Exit status: the command's, or 75 someone else holds the lock, 74 the lock was lost,
69 the service is unavailable, 126 or 127 the command could not start.";

/// Run a command under a lock, waiting for it like flock(1)
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    #[command(flatten)]
    terms: Terms,
    /// The exit status when someone else holds the lock
    #[arg(long, value_name = "STATUS", default_value_t = HELD)]
    conflict_exit_code: u8,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    connection: Connection,
}

impl Run {
    pub async fn run(self) -> Result<ExitCode> {
        let mut signals = catch_signals()?;
        let client = self.connection.builder()?.patience(PATIENCE).build()?;
        let mut outer = Outer::all();
        let program = self.command.first().and_then(|program| Path::new(program).file_name()?.to_str());
        let lock = self.terms.lock(describe(program, std::process::id() as i32));
        let acquire = async { client.acquire(enter(&client, &self.terms, lock, &outer).await?).await };
        let acquired = tokio::select! {
            acquired = acquire => acquired,
            never = show_wait(&client, &self.terms.name) => match never {},
            error = obey(&mut signals) => return Err(error.into()),
        };
        let guard = match acquired {
            // Under cron this is the usual outcome on every host but one, and no reason for mail.
            Err(Error::Held(message)) => {
                if stderr().is_terminal() {
                    complain(printable(&message));
                }
                return Ok(self.conflict_exit_code.into());
            }
            acquired => acquired?,
        };
        outer.push(Outer::new(&self.terms, &guard));
        let outcome = self.supervise(&guard, &outer, &mut signals).await;
        let has_started = outcome.as_ref().is_ok_and(|(_, ending)| *ending != Some(Ending::NeverStarted));
        match timeout(RELEASE_PATIENCE, async {
            if has_started { guard.release().await } else { guard.give_back().await }
        })
        .await
        {
            Ok(Ok(()) | Err(Error::Lost)) => {}
            _ => complain("could not release the lock; it is free once its ttl has run out"),
        }
        let (status, ending) = outcome?;
        if let Some(Ending::Interrupted { by_terminal }) = ending {
            // A shell stops its script only if it has had the signal itself, and its child has died of it.
            // The terminal sent it to the command's group alone.
            if by_terminal {
                killpg(getpgrp(), Signal::SIGINT)?;
            }
            raise(Signal::SIGINT).and(SigSet::from(Signal::SIGINT).thread_unblock())?;
        }
        Ok(status)
    }

    async fn supervise(
        &self,
        guard: &Guard,
        outer: &[Outer],
        signals: &mut mpsc::Receiver<Signal>,
    ) -> Result<(ExitCode, Option<Ending>)> {
        let mut deadline = guard.deadline().ok_or(Error::Lost)?;
        let ttl = deadline - Instant::now();
        let (notice, margin) =
            ((ttl / 5).min(Duration::from_secs(5)), (ttl / 10).min(Duration::from_secs(1)));
        let token = guard.token().to_string();
        let mut supervisor = Supervisor::start(&self.command, notice, |process| {
            process.env("LOCKSIDE_FENCING_TOKEN", token).envs([Outer::variable(outer)]);
        })?;
        supervisor.send(&Order::kill_at(deadline - margin)?).await;
        let mut is_held = true;
        loop {
            let order = tokio::select! {
                biased;
                status = supervisor.wait() => return status,
                () = sleep_until((deadline - margin / 2).into()) => {
                    supervisor.kill();
                    return supervisor.wait().await;
                }
                Some(signal) = signals.recv() => Order::Signal(signal),
                renewed = guard.deadline_after(deadline), if is_held => {
                    (is_held, deadline) = (renewed.is_some(), renewed.unwrap_or(deadline));
                    if is_held { Order::kill_at(deadline - margin)? } else { Order::Lost }
                }
            };
            supervisor.send(&order).await;
        }
    }
}

/// Blocks the signals and takes them on a thread. Unlike a handler, that leaves the command
/// ignoring whatever `run` was told to ignore, as under nohup.
fn catch_signals() -> Result<mpsc::Receiver<Signal>> {
    let (set, (sender, receiver)) = (SigSet::from_iter(PASSED_ON), mpsc::channel(PASSED_ON.len()));
    set.thread_block()?;
    std::thread::spawn(move || while set.wait().is_ok_and(|signal| sender.blocking_send(signal).is_ok()) {});
    Ok(receiver)
}

/// Lets each signal do what it would have done. The server clears up after a caller that dies.
async fn obey(signals: &mut mpsc::Receiver<Signal>) -> nix::Error {
    while let Some(signal) = signals.recv().await {
        let set = SigSet::from(signal);
        if let Err(error) = raise(signal).and(set.thread_unblock()).and(set.thread_block()) {
            return error;
        }
    }
    std::future::pending().await
}

/// On a terminal, keeps one line up to date until it is dropped.
async fn show_wait(client: &Client, name: &str) -> std::convert::Infallible {
    struct Line;
    impl Drop for Line {
        fn drop(&mut self) {
            let _ = write!(stderr(), "\r\x1b[K");
        }
    }
    if !stderr().is_terminal() {
        return std::future::pending().await;
    }
    let started = Instant::now();
    sleep(Duration::from_millis(300)).await;
    let _line = Line;
    loop {
        let obstacle = match inspect(client, name, false).await {
            Ok((lock, _)) => {
                format!("held by {}, {} in the queue", holders_in_short(&lock), lock.waiter_count)
            }
            Err(error) => error.to_string(),
        };
        let text = printable(&format!("waited {} for {name}: {obstacle}", rough(started.elapsed())));
        // With wrapping off, a long line cannot scroll the screen.
        let _ = write!(stderr(), "\r\x1b[K\x1b[?7llockside: {text}\x1b[?7h");
        sleep(Duration::from_secs(1)).await;
    }
}
