//! `top`: what is happening, live.

mod screen;
mod snapshot;

use std::{
    io::{IsTerminal, stdout},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use ratatui::{
    DefaultTerminal,
    crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers},
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use self::{screen::Screen, snapshot::Snapshot};
use super::{connect::Connection, inspect::inspect, output::print, serve::stop_signal};
use crate::{Client, proto::LockState};

const REFRESH_INTERVAL: Duration = Duration::from_secs(2);

/// Show the most contended and longest-held locks, rates, waits and servers, live
#[derive(Args)]
#[command(
    after_help = "Examples:\n  lockside top\n  lockside top orders/ --once\n\nKeys: arrows choose a lock, tab the next list, q quits."
)]
pub struct Top {
    /// Only names that start with this
    prefix: Option<String>,
    /// Print the lists once, as it does when the output is not a terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    connection: Connection,
}

enum Update {
    Snapshot(Box<Result<Snapshot, crate::Error>>),
    Lock(LockState),
    Input(Event),
}

impl Top {
    pub async fn run(self) -> Result<ExitCode> {
        let (client, prefix) = (self.connection.client()?, self.prefix.unwrap_or_default());
        let first = Snapshot::take(&client, &prefix).await?;
        if self.once || !stdout().is_terminal() {
            print(first.text())?;
            return Ok(ExitCode::SUCCESS);
        }
        let (stop, mut terminal) = (stop_signal()?, ratatui::try_init()?);
        let outcome = tokio::select! {
            () = stop => Ok(()),
            outcome = show(&mut terminal, client, prefix, Screen::new(first)) => outcome,
        };
        ratatui::restore();
        outcome.map(|()| ExitCode::SUCCESS)
    }
}

async fn show(
    terminal: &mut DefaultTerminal,
    client: Client,
    prefix: String,
    mut screen: Screen,
) -> Result<()> {
    let ((sender, mut updates), (chosen, choices)) = (mpsc::channel(16), watch::channel(None));
    tokio::spawn(fetch(client, prefix, choices, sender.clone()));
    std::thread::spawn(move || {
        while event::read().is_ok_and(|event| sender.blocking_send(Update::Input(event)).is_ok()) {}
    });
    loop {
        chosen.send_if_modified(|name| std::mem::replace(name, screen.chosen()) != *name);
        terminal.draw(|frame| screen.draw(frame))?;
        match updates.recv().await {
            Some(Update::Snapshot(snapshot)) => screen.refresh(*snapshot),
            Some(Update::Lock(lock)) => screen.lock = Some(lock),
            Some(Update::Input(Event::Key(KeyEvent { code, modifiers, .. }))) => match code {
                KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                KeyCode::Char('c') if modifiers == KeyModifiers::CONTROL => return Ok(()),
                KeyCode::Down | KeyCode::Char('j') => screen.move_row(1),
                KeyCode::Up | KeyCode::Char('k') => screen.move_row(-1),
                KeyCode::Tab | KeyCode::Right => screen.move_list(1),
                KeyCode::BackTab | KeyCode::Left => screen.move_list(2),
                _ => {}
            },
            Some(Update::Input(_)) => {}
            None => return Ok(()),
        }
    }
}

/// On a task of its own, so that keys work while the server is slow.
async fn fetch(
    client: Client,
    prefix: String,
    mut choices: watch::Receiver<Option<String>>,
    updates: mpsc::Sender<Update>,
) {
    let mut refresh_at = Instant::now() + REFRESH_INTERVAL;
    while !updates.is_closed() {
        tokio::select! {
            Ok(()) = choices.changed() => {}
            () = sleep_until(refresh_at) => {
                let _ = updates.send(Update::Snapshot(Snapshot::take(&client, &prefix).await.into())).await;
                refresh_at = Instant::now() + REFRESH_INTERVAL;
            }
        }
        let chosen = choices.borrow_and_update().clone();
        if let Some(name) = chosen
            && let Ok((lock, _)) = inspect(&client, &name, true).await
        {
            let _ = updates.send(Update::Lock(lock)).await;
        }
    }
}
