//! The faults, and how each is healed.

use std::{sync::Arc, time::Duration};

use lockside::{model::Name, redis::keys};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use redis::Value;
use tokio::time::sleep;

use crate::{
    checker::History,
    support::{Deployment, Host, Kind, Server, ms, until},
    workload::SLOW,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillServer,
    FreezeServer,
    KillPrimary,
    FreezePrimary,
    KillAnyNode,
    KillSentinel,
    FreezeSentinel,
    Flush,
    RestartEmpty,
    OldSnapshot,
    Evict,
    ForcedFailover,
    MoveSlot,
    LateRequests,
    LateReplies,
    LostReplies,
    IsolateServer,
    /// The primary is cut off together with one server, while the rest elect another.
    PrimaryWithServer,
    /// Of the primary's wall clock, either way.
    ClockStep,
    /// Each server in turn is stopped and started.
    RollingRestart,
}

use Fault::*;

/// These can be added to any other fault.
const LIGHT: [Fault; 5] = [KillServer, FreezeServer, LateRequests, LateReplies, LostReplies];

pub struct World {
    deployment: Deployment,
    servers: Vec<Server>,
    hosts: Vec<Host>,
    history: Arc<History>,
    random: StdRng,
    /// The node that the endpoint leads to.
    behind_endpoint: usize,
    to_cut: Vec<Host>,
}

impl World {
    pub fn new(
        deployment: Deployment,
        servers: Vec<Server>,
        hosts: Vec<Host>,
        history: Arc<History>,
        random: StdRng,
    ) -> Self {
        Self { deployment, servers, hosts, history, random, behind_endpoint: 0, to_cut: Vec::new() }
    }

    pub fn choose(&mut self) -> Vec<Fault> {
        let mut menu = vec![
            KillPrimary,
            FreezePrimary,
            KillAnyNode,
            Flush,
            RestartEmpty,
            OldSnapshot,
            Evict,
            ForcedFailover,
            IsolateServer,
        ];
        menu.extend(match self.deployment.kind {
            Kind::Endpoint => &[ForcedFailover][..],
            Kind::Sentinel => {
                &[KillSentinel, FreezeSentinel, PrimaryWithServer, PrimaryWithServer, PrimaryWithServer]
            }
            Kind::Cluster => &[MoveSlot, MoveSlot, PrimaryWithServer, PrimaryWithServer, PrimaryWithServer],
        });
        let light = &LIGHT[if self.servers.is_empty() { 2 } else { 0 }..];
        menu.extend(light);
        if !self.servers.is_empty() {
            menu.extend([ClockStep, ClockStep, RollingRestart]);
        }
        let extra = self.random.random_range(0..3);
        let mut faults: Vec<_> = light.sample(&mut self.random, extra).copied().collect();
        faults.extend(menu.choose(&mut self.random));
        // A step is safe if some server runs through it, which one other fault leaves certain.
        faults.drain(..if faults.contains(&ClockStep) { extra.saturating_sub(1) } else { 0 });
        faults
    }

    /// Injects the faults together, lets them last, heals everything and demands progress.
    pub async fn suffer(&mut self, faults: &[Fault]) {
        let (slot, primary) = self.pick_primary().await;
        let mut length = Duration::ZERO;
        for fault in faults {
            let server = self.random.random_range(0..self.hosts.len());
            let happened = self.inject(*fault, slot, primary, server).await;
            self.history.note(format!("{fault:?} (node {primary}, server {server})"), happened);
            length = length.max(ms(match fault {
                PrimaryWithServer => self.random.random_range(3000..9000),
                KillPrimary | FreezePrimary | ForcedFailover | IsolateServer => {
                    self.random.random_range(100..5000)
                }
                _ => self.random.random_range(50..2500),
            }));
        }
        sleep(length).await;
        self.heal().await;
        self.history.note("healed".into(), false);
        self.history.progress().await;
    }

    /// A primary that holds a lock which is nearly always taken, and that lock's slot.
    async fn pick_primary(&mut self) -> (u16, usize) {
        let name = *SLOW.choose(&mut self.random).unwrap();
        let slot = match self.servers.is_empty() {
            true => {
                self.deployment.nodes[0].redis.query(&format!("CLUSTER KEYSLOT {name}")).await.unwrap_or(0)
            }
            false => keys::slot_of(keys::shard_of(&Name::new(name).unwrap(), keys::CLUSTER_SHARDS)),
        };
        let find = async || match self.deployment.kind {
            Kind::Endpoint => Some(self.behind_endpoint),
            Kind::Sentinel => self.deployment.named_primary().await,
            Kind::Cluster => self.deployment.owner(slot).await,
        };
        (slot, until("there is a primary", find).await)
    }

    /// False if Redis refused, as it does a failover while another is under way.
    async fn inject(&mut self, fault: Fault, slot: u16, primary: usize, server: usize) -> bool {
        let Deployment { network, nodes, sentinels, .. } = &mut self.deployment;
        let (host, any_node, any_sentinel) =
            (self.hosts[server], self.random.random_range(0..nodes.len()), self.random.random_range(0..3));
        let redis = &mut nodes[primary].redis;
        match fault {
            KillServer => self.servers[server].kill(),
            FreezeServer => self.servers[server].freeze(),
            KillPrimary => redis.kill(),
            FreezePrimary => redis.freeze(),
            KillAnyNode => nodes[any_node].redis.kill(),
            KillSentinel => sentinels[any_sentinel].redis.kill(),
            FreezeSentinel => sentinels[any_sentinel].redis.freeze(),
            Flush => return redis.query::<Value>("FLUSHALL").await.is_ok(),
            RestartEmpty => {
                redis.kill();
                let _ = std::fs::remove_file(redis.path("dump.rdb"));
                redis.restart().await;
            }
            OldSnapshot => {
                let _ = redis.query::<Value>("SAVE").await;
                sleep(ms(self.random.random_range(50..800))).await;
                redis.restart().await;
            }
            Evict => {
                for setting in ["maxmemory-policy allkeys-random", "maxmemory 1", "maxmemory 0"] {
                    redis.run(&format!("CONFIG SET {setting}")).await;
                }
            }
            // Sentinels and a Cluster time each other by this clock, and may fail over for it.
            ClockStep => redis.set_clock_offset(
                *[-60.0, -8.0, -0.5, 0.0, 0.5, 8.0, 60.0].choose(&mut self.random).unwrap(),
            ),
            RollingRestart => {
                for server in &mut self.servers {
                    server.thaw();
                    server.signal(nix::sys::signal::Signal::SIGTERM);
                    if server.is_running() {
                        server.exit().await;
                    }
                    server.start();
                    sleep(ms(self.random.random_range(0..500))).await;
                }
            }
            ForcedFailover => return self.fail_over(primary, any_sentinel).await,
            MoveSlot => return self.move_slot(slot, primary).await,
            LateRequests => network.hold_requests(host),
            LateReplies => network.hold_replies(host),
            LostReplies => {
                network.hold_replies(host);
                self.to_cut.push(host);
            }
            IsolateServer => network.isolate([host]),
            PrimaryWithServer => {
                let minority = sentinels.get(any_sentinel).filter(|_| self.random.random_bool(0.5));
                network
                    .isolate([nodes[primary].host, host].into_iter().chain(minority.map(|node| node.host)));
            }
        }
        true
    }

    async fn fail_over(&mut self, primary: usize, sentinel: usize) -> bool {
        let Deployment { nodes, sentinels, endpoint, kind, .. } = &self.deployment;
        match kind {
            // The old primary stays up, with its connections, until the healing demotes it.
            Kind::Endpoint => {
                self.behind_endpoint = 1 - primary;
                let successor = &nodes[self.behind_endpoint].redis;
                successor.run("REPLICAOF NO ONE").await;
                successor.run("CONFIG REWRITE").await;
                endpoint.point_at(successor.port);
                true
            }
            Kind::Sentinel => {
                sentinels[sentinel].redis.query::<Value>("SENTINEL FAILOVER locks").await.is_ok()
            }
            Kind::Cluster => {
                let command =
                    if self.random.random_bool(0.5) { "CLUSTER FAILOVER FORCE" } else { "CLUSTER FAILOVER" };
                let follows = format!("master_port:{}\r", nodes[primary].gate.port);
                for node in nodes {
                    if node.redis.says("INFO replication", &follows).await {
                        return node.redis.query::<Value>(command).await.is_ok();
                    }
                }
                false
            }
        }
    }

    async fn move_slot(&mut self, slot: u16, from: usize) -> bool {
        // Slots 1, 5462 and 16383 never move, and so lead to the three primaries.
        let anchor = *[1, 5462, 16_383].choose(&mut self.random).unwrap();
        let halfway = sleep(ms(self.random.random_range(0..1500)));
        match self.deployment.owner(anchor).await {
            Some(to) if to != from => self.deployment.migrate(slot, from, to, halfway).await.is_ok(),
            _ => false,
        }
    }

    async fn heal(&mut self) {
        let deployment = &mut self.deployment;
        self.to_cut.drain(..).for_each(|host| deployment.network.cut(host));
        deployment.network.heal();
        for server in &mut self.servers {
            if server.is_running() { server.thaw() } else { server.start() }
        }
        for node in deployment.nodes.iter_mut().chain(&mut deployment.sentinels) {
            if node.redis.is_running() { node.redis.thaw() } else { node.redis.restart().await }
        }
        if deployment.kind == Kind::Endpoint {
            deployment.follow(1 - self.behind_endpoint, self.behind_endpoint).await;
        }
    }
}
