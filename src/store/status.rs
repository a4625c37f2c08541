//! What an operator wants to know. Where Redis does not answer, it is what this server last knew.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use tokio::time::{Instant, timeout};

use super::{Store, board::explain};
use crate::{
    model::{ServerId, in_words},
    redis::preflight::eviction_trouble,
    script::{Contact, MARGIN, Member, Nothing, Op, Stage, State},
    shard::{Condition, Done, Job},
};

const PATIENCE: Duration = Duration::from_millis(700);

#[derive(Default)]
pub struct Status {
    pub server: Option<ServerId>,
    pub topology: &'static str,
    /// Each with its number of shards.
    pub primaries: BTreeMap<String, u32>,
    pub open_shards: u32,
    pub paused_shards: u32,
    pub down_shards: u32,
    pub pause: Option<PauseStatus>,
    pub servers: Vec<ServerStatus>,
    pub troubles: Vec<String>,
}

/// A pause, or the long wait that follows one.
pub struct PauseStatus {
    pub cause: &'static str,
    pub explanation: &'static str,
    /// At the most, for every caller and for those with the longest ttls.
    pub left: Duration,
    pub long_wait_left: Duration,
}

/// The worst on any shard counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ServerState {
    Live,
    Gone,
    Missing,
}

pub struct ServerStatus {
    pub id: ServerId,
    pub state: ServerState,
    pub is_awaited: bool,
    pub is_forgotten: bool,
    pub host: String,
    pub version: String,
    /// `None` if it has not called in this epoch, or Redis is away.
    pub silent_for: Option<Duration>,
    pub leases: u64,
    pub grace: Duration,
    pub reach: Duration,
}

fn is_missing(member: &Member) -> bool {
    member.lost_at > 0 && !member.is_forgotten && member.has_long_reach()
}

impl ServerStatus {
    /// `contact` comes with the shard's epoch and contact clock.
    fn new(member: &Member, contact: Option<(&Contact, u64, i64)>) -> Self {
        let (host, version) = member.host_and_version();
        let current = contact.filter(|(contact, epoch, _)| contact.epoch == *epoch);
        let is_absent = contact.is_some() && current.is_none();
        let state = match member.state {
            _ if is_missing(member) => ServerState::Missing,
            State::Live if is_absent && !member.is_forgotten => ServerState::Missing,
            State::Live if !is_absent => ServerState::Live,
            _ => ServerState::Gone,
        };
        Self {
            id: member.server(),
            state,
            is_awaited: is_missing(member) || contact.is_some_and(|(contact, ..)| contact.awaited),
            is_forgotten: member.is_forgotten,
            host,
            version,
            silent_for: current
                .map(|(contact, _, now)| Duration::from_micros((now - contact.heard).max(0) as u64)),
            leases: current.map_or(0, |(contact, ..)| contact.leases.into()),
            grace: member.grace,
            reach: member.reach,
        }
    }

    fn add(&mut self, other: &Self) {
        (self.state, self.reach) = (self.state.max(other.state), self.reach.max(other.reach));
        (self.is_awaited, self.leases) = (self.is_awaited || other.is_awaited, self.leases + other.leases);
        self.silent_for = self.silent_for.into_iter().chain(other.silent_for).min();
    }
}

impl Store {
    /// The pause that lasts longest, as last reported.
    pub fn pause(&self) -> Option<PauseStatus> {
        let pauses = self.slots().iter().filter_map(|slot| {
            let shard = slot.shard.lock();
            let (report, age) = shard.last_report(Instant::now());
            let is_paused = report.epoch > 0 && report.stage != Stage::Open;
            let left = if is_paused { report.pause_left().saturating_sub(age) } else { Duration::ZERO };
            let long_wait_left =
                Duration::from_micros(report.missing_until.saturating_sub(report.now)).saturating_sub(age);
            let (cause, explanation) = explain(report.cause);
            (is_paused || !long_wait_left.is_zero()).then_some(PauseStatus {
                cause,
                explanation,
                left,
                long_wait_left,
            })
        });
        pauses.max_by_key(|pause| (pause.left, pause.long_wait_left))
    }

    /// The servers on any shard's roster that pass the test.
    pub(super) fn count_servers(&self, test: fn(&Member) -> bool) -> usize {
        let mut ids = std::collections::BTreeSet::new();
        for slot in self.slots() {
            ids.extend(
                slot.shard.lock().members().iter().filter(|member| test(member)).map(|member| member.id),
            );
        }
        ids.len()
    }

    /// Sets the gauges that are worked out only when somebody looks.
    pub fn refresh_metrics(&self) {
        let left = self.pause().map_or(Duration::ZERO, |pause| pause.left.max(pause.long_wait_left));
        self.metrics.pause_remaining_seconds.set(left.as_secs_f64());
        self.metrics.missing_servers.set(self.count_servers(is_missing) as i64);
    }

    async fn servers_of(&self, index: usize) -> Vec<ServerStatus> {
        let roll =
            self.submit(index, Job::new(None, Op::Roll(Nothing {}), Instant::now()), |done| match done {
                Done::Roll { servers, contact, epoch } => Some((servers, epoch, contact)),
                _ => None,
            });
        match timeout(PATIENCE, roll).await {
            Ok(Ok((servers, epoch, now))) => servers
                .iter()
                .map(|(member, contact)| ServerStatus::new(member, Some((contact, epoch, now))))
                .collect(),
            _ => self.slots()[index]
                .shard
                .lock()
                .members()
                .iter()
                .map(|member| ServerStatus::new(member, None))
                .collect(),
        }
    }

    pub async fn status(&self) -> Status {
        let eviction = async { timeout(PATIENCE, eviction_trouble(&self.any_route()?.node)).await.ok()? };
        let (rolls, eviction) =
            tokio::join!(join_all((0..self.shards()).map(|index| self.servers_of(index))), eviction);
        let mut servers = BTreeMap::<ServerId, ServerStatus>::new();
        for server in rolls.into_iter().flatten() {
            servers.entry(server.id).and_modify(|known| known.add(&server)).or_insert(server);
        }
        let mut status = Status {
            server: Some(self.server),
            topology: self.topology.get().unwrap_or(&"unknown"),
            down_shards: self.slots().is_empty().into(),
            pause: self.pause(),
            servers: servers.into_values().collect(),
            troubles: self.board.complaint().into_iter().chain(eviction).collect(),
            ..Status::default()
        };
        for (index, slot) in self.slots().iter().enumerate() {
            match slot.shard.lock().condition() {
                Condition::Open => status.open_shards += 1,
                Condition::Paused | Condition::Announcing => status.paused_shards += 1,
                Condition::Down => status.down_shards += 1,
            }
            if let Some(route) = self.view.lock().route(index, Instant::now()) {
                *status.primaries.entry(route.node.address.to_string()).or_default() += 1;
            }
        }
        status.servers.sort_by(|a, b| (b.state, &a.host).cmp(&(a.state, &b.host)));
        status.troubles.extend(troubles_among(&status.servers));
        status
    }
}

fn troubles_among(servers: &[ServerStatus]) -> Vec<String> {
    let (live, mut troubles) =
        (servers.iter().filter(|server| server.state == ServerState::Live), Vec::new());
    let graces = live.clone().map(|server| server.grace);
    if let Some((least, most)) = graces.clone().min().zip(graces.max()).filter(|(least, most)| least != most)
    {
        troubles.push(format!(
            "the servers have different graces, from {} to {}. A pause that knows none of them lasts only for the \
             first that calls: give all the same --grace",
            in_words(least),
            in_words(most),
        ));
    }
    if live.clone().zip(live.clone().skip(1)).any(|(one, next)| one.version != next.version) {
        troubles.push("the servers run different releases".into());
    }
    for server in live.filter(|server| server.silent_for.is_some_and(|silence| silence > MARGIN)) {
        troubles.push(format!(
            "server {} has fallen silent. New servers and longer ttls wait until it counts as gone",
            server.id
        ));
    }
    for server in
        servers.iter().filter(|server| server.state == ServerState::Missing && server.reach > server.grace)
    {
        troubles.push(format!(
            "server {0} is missing, and its leases may last. If it and its clients are dead, run `lockside forget {0}`",
            server.id
        ));
    }
    troubles
}
