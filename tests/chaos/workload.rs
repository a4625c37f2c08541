//! Clients of every kind of lock.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lockside::{Client, Guard, Lock, proto::RevokeRequest};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    checker::{Belief, History, Mode},
    support::{Server, ms},
};

/// Held briefly, so that there are many grants; or for long, so that faults find them held.
pub const BUSY: [&str; 8] = ["busy-0", "busy-1", "busy-2", "busy-3", "busy-4", "busy-5", "busy-6", "busy-7"];
pub const SLOW: [&str; 4] = ["slow-0", "slow-1", "slow-2", "slow-3"];
const PERMITS: usize = 2;
/// The ttl of the first two slow locks, which outlasts a full pause.
const LONG_TTL: Duration = Duration::from_secs(8);

#[derive(Clone, Copy)]
pub enum Role {
    Busy,
    Slow,
    Permit,
    ReadWrite,
    Transfer,
}

impl Role {
    pub fn hold(self, random: &mut StdRng) -> Duration {
        match self {
            Self::Busy | Self::Transfer => ms(random.random_range(0..4)),
            Self::Slow => ms(random.random_range(200..1500)),
            Self::Permit | Self::ReadWrite => ms(random.random_range(0..150)),
        }
    }
}

pub fn start(servers: &[Server], history: &Arc<History>, seed: u64) -> JoinSet<()> {
    use Role::*;
    let roles = [Busy, Busy, Busy, Busy, Slow, Slow, Slow, Permit, Permit, ReadWrite, ReadWrite, Transfer];
    let cast = servers.iter().flat_map(|server| roles.map(|role| (server.client.clone(), role)));
    let actor = |((client, role), number)| {
        Actor { client, role, history: history.clone(), random: StdRng::seed_from_u64(seed << 8 | number) }
            .act()
    };
    cast.zip(0u64..).map(actor).collect()
}

struct Actor {
    client: Client,
    role: Role,
    history: Arc<History>,
    random: StdRng,
}

impl Actor {
    async fn act(mut self) {
        while !self.history.is_stopped() {
            // Some calls are dropped while they wait, or while their grant is on its way.
            let patience =
                if self.random.random_ratio(1, 20) { ms(self.random.random_range(0..5)) } else { ms(8000) };
            let asked = Instant::now();
            let Ok(Ok(grants)) = timeout(patience, self.acquire()).await else {
                sleep(ms(5)).await;
                continue;
            };
            let hold = self.role.hold(&mut self.random);
            let holds = grants.into_iter().map(|(lock, mode, guard)| {
                let fate = self.random.random_range(0..if hold > ms(4) { 20 } else { 2000 });
                hold_and_record(&self.client, &self.history, (lock, mode, asked), guard, hold, fate)
            });
            futures_util::future::join_all(holds.collect::<Vec<_>>()).await;
        }
    }

    async fn acquire(&mut self) -> Result<Vec<(&'static str, Mode, Guard)>, lockside::Error> {
        let wait = if self.random.random_ratio(1, 10) { ms(0) } else { ms(3000) };
        let (name, mode) = match self.role {
            Role::Busy => (*BUSY.choose(&mut self.random).unwrap(), Mode::Exclusive),
            Role::Slow => (*SLOW.choose(&mut self.random).unwrap(), Mode::Exclusive),
            Role::Permit => ("permits", Mode::Semaphore(PERMITS)),
            Role::ReadWrite => {
                ("document", if self.random.random_ratio(1, 4) { Mode::Exclusive } else { Mode::Shared })
            }
            Role::Transfer => {
                let names: Vec<_> = BUSY.sample(&mut self.random, 2).copied().collect();
                let guards = self.client.acquire_all(names.clone(), Some(wait)).await?;
                return Ok(names
                    .into_iter()
                    .zip(guards)
                    .map(|(name, guard)| (name, Mode::Exclusive, guard))
                    .collect());
            }
        };
        let lock = match mode {
            Mode::Shared => Lock::new(name).shared(),
            Mode::Semaphore(limit) => Lock::new(name).semaphore(limit as u32),
            _ if SLOW[..2].contains(&name) => Lock::new(name).ttl(LONG_TTL),
            _ if self.random.random_ratio(1, 200) => Lock::new(name).min_hold(ms(50)),
            _ => Lock::new(name),
        };
        Ok(vec![(name, mode, self.client.acquire(lock.wait(wait)).await?)])
    }
}

/// Works for `hold`, and records until when the guard vouched for the lock.
async fn believe(
    history: &History,
    (lock, mode, asked): (&'static str, Mode, Instant),
    guard: &Guard,
    hold: Duration,
    abandon: bool,
) {
    let from = Instant::now();
    let Some(mut deadline) = guard.deadline() else { return };
    let read = history.read_counter(lock, guard.token()).filter(|_| mode == Mode::Exclusive);
    let follow = async {
        while let Some(later) = guard.deadline_after(deadline).await {
            deadline = later;
        }
    };
    let still_held = timeout(hold, follow).await.is_err();
    let until = if abandon && still_held { deadline } else { deadline.min(Instant::now()) };
    history.believed(Belief { lock, mode, token: guard.token(), asked, from, until });
    // It writes even if it has lost the lock, as a stalled process would. The fence must hold.
    tokio::time::sleep_until((from + hold).into()).await;
    read.into_iter().for_each(|value| history.write_counter(lock, guard.token(), value + 1));
}

async fn hold_and_record(
    client: &Client,
    history: &History,
    grant: (&'static str, Mode, Instant),
    guard: Guard,
    hold: Duration,
    fate: u32,
) {
    let (lock, mode, _) = grant;
    let side_show = async {
        match fate {
            1 => drop(
                timeout(
                    hold,
                    client.stub().revoke(RevokeRequest {
                        name: lock.into(),
                        fencing_token: guard.token() as i64,
                        force: false,
                    }),
                )
                .await,
            ),
            2..6 if mode == Mode::Exclusive => {
                let asked = Instant::now();
                if let Ok(Ok(inner)) =
                    timeout(hold, client.acquire(Lock::new(lock).within(&guard).try_once())).await
                {
                    believe(history, (lock, Mode::Reentry, asked), &inner, hold / 2, false).await;
                }
            }
            _ => {}
        }
    };
    // One fate is to walk away and believe until the deadline, as a client that is cut off does.
    tokio::join!(believe(history, grant, &guard, hold, fate == 0), side_show);
    if fate == 0 {
        guard.leave();
    }
}
