//! This server's waiters. Their order is kept in Redis; here they only sleep until there is news.
//!
//! Any waiter's question moves its lock's whole queue along. So one waiter for each lock, the
//! oldest here, asks regularly in case a note was lost, and the others cost nothing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use crate::model::{Lease, Name};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Lobby {
    rooms: Mutex<HashMap<Name, BTreeMap<u64, Seat>>>,
}

#[derive(Default)]
struct Seat {
    grant: Option<Box<Lease>>,
    ask_at: Option<Instant>,
    bell: Arc<Notify>,
}

impl Seat {
    fn ask_by(&mut self, at: Instant) {
        if self.ask_at.is_none_or(|planned| at < planned) {
            self.ask_at = Some(at);
            self.bell.notify_one();
        }
    }
}

pub struct Ticket<'a> {
    lobby: &'a Lobby,
    name: Name,
    attempt: u64,
    bell: Arc<Notify>,
}

pub enum Call {
    Granted(Lease),
    AskAgain,
    TimeIsUp,
}

impl Lobby {
    /// A waiter takes its seat before it first asks, so that no news can pass it by.
    pub fn seat(&self, name: &Name, attempt: u64) -> Ticket<'_> {
        let mut rooms = self.rooms.lock();
        let bell = rooms.entry(name.clone()).or_default().entry(attempt).or_default().bell.clone();
        Ticket { lobby: self, name: name.clone(), attempt, bell }
    }

    /// If the waiter has left, its withdrawal is on the way and takes the grant back.
    pub fn grant(&self, attempt: u64, lease: Lease) {
        if let Some(seat) = self.rooms.lock().get_mut(&lease.id.name).and_then(|room| room.get_mut(&attempt))
        {
            seat.grant = Some(Box::new(lease));
            seat.bell.notify_one();
        }
    }

    pub fn wake(&self, name: &Name, attempt: u64, after: Duration) {
        if let Some(seat) = self.rooms.lock().get_mut(name).and_then(|room| room.get_mut(&attempt)) {
            seat.ask_by(Instant::now() + after);
        }
    }

    /// Wakes each lock's waiters in their order of arrival.
    pub fn wake_all(&self, covers: &dyn Fn(&Name) -> bool) {
        let (now, mut rooms) = (Instant::now(), self.rooms.lock());
        for (_, room) in rooms.iter_mut().filter(|(name, _)| covers(name)) {
            room.values_mut().for_each(|seat| seat.ask_by(now));
        }
    }
}

impl Ticket<'_> {
    fn with_seat<T>(&self, act: impl FnOnce(&mut Seat, bool) -> T) -> Option<T> {
        let mut rooms = self.lobby.rooms.lock();
        let room = rooms.get_mut(&self.name)?;
        let is_oldest = room.keys().next() == Some(&self.attempt);
        Some(act(room.get_mut(&self.attempt)?, is_oldest))
    }

    /// Plans the next question, for when a holder runs out if that is before the regular check.
    pub fn plan(&self, next_end: Duration, even_if_not_oldest: bool) {
        self.with_seat(|seat, is_oldest| {
            if is_oldest || even_if_not_oldest {
                seat.ask_by(Instant::now() + next_end.min(CHECK_INTERVAL));
            }
        });
    }

    /// Cancel-safe.
    pub async fn next_call(&self, deadline: Instant) -> Call {
        loop {
            let (now, mut wake_at) = (Instant::now(), deadline);
            let call = self.with_seat(|seat, _| match seat.grant.take() {
                Some(lease) if lease.deadline > now => Some(Call::Granted(*lease)),
                _ if deadline <= now => Some(Call::TimeIsUp),
                Some(_) => Some(Call::AskAgain),
                None => {
                    wake_at = seat.ask_at.map_or(deadline, |at| at.min(deadline));
                    seat.ask_at.take_if(|at| *at <= now).map(|_| Call::AskAgain)
                }
            });
            if let Some(call) = call.flatten() {
                return call;
            }
            let _ = timeout_at(wake_at, self.bell.notified()).await;
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut rooms = self.lobby.rooms.lock();
        let Some(room) = rooms.get_mut(&self.name) else { return };
        let ask_at = room.remove(&self.attempt).and_then(|seat| seat.ask_at);
        match room.iter_mut().next() {
            None => drop(rooms.remove(&self.name)),
            Some((next, seat)) if *next > self.attempt => {
                seat.ask_by(ask_at.unwrap_or_else(|| Instant::now() + CHECK_INTERVAL));
            }
            Some(_) => {}
        }
    }
}
