//! The faults. Each heals by itself after a while, and several are at work at once.

use std::{cell::Cell, rc::Rc, sync::Arc};

use lockside::{
    model::{Name, ServerId},
    redis::keys::shard_of,
    store::ServerState,
};

use crate::{
    clients::{LOCKS, Signals},
    deployment::{CLUSTER_KEYS, Topology},
    host::Stillness,
    network::Link,
    world::{MS, SECOND, WITNESS, World},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum ServerFault {
    Crash,
    Stop,
    /// It comes back without its state folder.
    Replace,
    PowerCut,
    Freeze,
    Suspend,
    LateRequests,
    LateReplies,
    LostReplies,
    Isolate,
    SlowLink,
    Duplicates,
    LostNotes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum RedisFault {
    Flush,
    Evict,
    Full,
    RestartEmpty,
    OldSnapshot,
    Freeze,
    Failover,
    KillPrimary,
    /// The primary is cut off together with one server, while the rest elect another.
    Partition,
    KillOther,
    ReplaceSentinel,
    MoveSlot,
    ClockStep,
    Rollback,
}

const SERVER_FAULTS: [ServerFault; 13] = {
    use ServerFault::*;
    [
        SlowLink,
        Duplicates,
        LostNotes,
        Crash,
        Stop,
        LateRequests,
        LateReplies,
        LostReplies,
        Freeze,
        Isolate,
        Replace,
        PowerCut,
        Suspend,
    ]
};
/// How many of them hardly hold a server up, and how many a witness may suffer, briefly.
const LIGHT: usize = 3;
const MILD: usize = 10;

const REDIS_FAULTS: [RedisFault; 18] = {
    use RedisFault::*;
    [
        Flush,
        Flush,
        Evict,
        Full,
        RestartEmpty,
        OldSnapshot,
        Freeze,
        Failover,
        Failover,
        KillPrimary,
        Partition,
        Partition,
        KillOther,
        ReplaceSentinel,
        MoveSlot,
        ClockStep,
        ClockStep,
        Rollback,
    ]
};

pub struct Faults {
    world: Rc<World>,
    signals: Rc<Signals>,
    /// For each host, and last for Redis, whether a fault is at work on it.
    is_stricken: Vec<Cell<bool>>,
    /// The witness is left alone until then.
    witness_rests_until: Cell<u64>,
}

impl Faults {
    pub fn new(world: &Rc<World>, signals: &Rc<Signals>) -> Rc<Self> {
        let is_stricken = vec![Cell::new(false); world.plan.hosts + 1];
        Rc::new(Self {
            world: world.clone(),
            signals: signals.clone(),
            is_stricken,
            witness_rests_until: Cell::new(0),
        })
    }

    fn note(&self, event: String, is_fault: bool) {
        let mut history = self.world.history.borrow_mut();
        history.faults += u64::from(is_fault);
        history.events.push((self.world.now(), event));
    }

    pub async fn healed(&self) {
        while self.is_stricken.iter().any(Cell::get) {
            self.world.sleep(100 * MS).await;
        }
    }

    /// Strikes until there have been `count` faults.
    pub async fn inject(self: &Rc<Self>, count: u64) {
        let world = &self.world;
        while world.history.borrow().faults < count {
            match world.pick(0..24) {
                0 => self.rest().await,
                1 if world.plan.has_witness => self.roll_back().await,
                2..5 if world.plan.hosts > 1 => self.hide_a_newcomer().await,
                5..14 => self.strike_after_an_answer().await,
                _ => self.storm().await,
            }
            world.sleep(world.span(2 * SECOND)).await;
        }
        self.healed().await;
    }

    fn any<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.world.pick(0..choices.len())]
    }

    /// Anything, in quick succession.
    async fn storm(self: &Rc<Self>) {
        for _ in 0..self.world.pick(1..30) {
            match self.world.one_in(2) {
                true => self.strike_redis(self.any(&REDIS_FAULTS)),
                false => self.strike_server(
                    self.world.pick(0..self.world.plan.hosts),
                    self.any(&SERVER_FAULTS),
                    self.world.span(SECOND),
                ),
            }
            self.world.sleep(self.world.span(150 * MS)).await;
        }
    }

    /// Waits for the next answer of one kind, with light faults meanwhile, and says who gave it.
    async fn next(self: &Rc<Self>, answers: &Cell<(usize, u64)>, patience: u64) -> usize {
        let (world, since) = (&self.world, self.world.now());
        while answers.get().1 <= since && world.now() < since + patience {
            world.sleep(world.pick(MS..40 * MS)).await;
            if world.one_in(25) {
                self.strike_server(
                    world.pick(0..world.plan.hosts),
                    self.any(&SERVER_FAULTS[..LIGHT]),
                    world.span(SECOND),
                );
            }
        }
        answers.get().0
    }

    /// Uniform faults rarely lose the data and cut a server off just after it has answered, and then
    /// leave the others in peace for long enough to grant its locks.
    async fn strike_after_an_answer(self: &Rc<Self>) {
        let (world, pause) = (&self.world, self.world.plan.full_pause());
        let mut host = self.next(&self.signals.last_granted, 2 * pause).await;
        if world.one_in(2) {
            host = self.next(&self.signals.last_confirmed, SECOND).await;
        }
        self.strike_server(host, self.any(&SERVER_FAULTS[LIGHT..]), world.pick(0..3 * pause));
        if world.one_in(4) {
            // It counts as gone, and its leases are adopted.
            world.sleep(world.pick(0..pause + 3 * SECOND)).await;
        }
        for _ in 0..world.pick(1..=2) {
            self.strike_redis(self.any(&REDIS_FAULTS));
            self.next(&self.signals.last_granted, pause + 2 * SECOND).await;
        }
    }

    /// One server is away while another starts, answers and dies with the data. Then the first is back.
    async fn hide_a_newcomer(self: &Rc<Self>) {
        let (world, pause) = (&self.world, self.world.plan.full_pause());
        let (away, newcomer) = (world.plan.hosts - 1, world.pick(0..world.plan.hosts - 1));
        self.healed().await;
        if world.plan.has_witness || self.is_stricken[away].replace(true) {
            return;
        }
        self.begin(ServerFault::Isolate, away, false);
        self.note(format!("server {away} is away"), true);
        self.strike_server(newcomer, ServerFault::Replace, 0);
        world.sleep(50 * MS).await;
        self.next(
            if world.one_in(2) { &self.signals.last_granted } else { &self.signals.last_confirmed },
            2 * pause,
        )
        .await;
        self.strike_server(newcomer, ServerFault::Replace, pause);
        self.strike_redis(RedisFault::Flush);
        self.end(ServerFault::LostReplies, away);
        self.is_stricken[away].set(false);
        self.next(&self.signals.last_granted, pause + 2 * SECOND).await;
    }

    async fn all_grant(&self) {
        let is_open = async |host| {
            self.world
                .call(host, async |locks| *locks.store.ready().borrow() && locks.store.pause().is_none())
                .await
        };
        for host in 0..self.world.plan.hosts {
            for _ in 0..100 {
                if is_open(host).await == Some(true) {
                    break;
                }
                self.world.sleep(500 * MS).await;
            }
        }
    }

    /// Lets everything heal and notes the calm that follows, in which copies are made. Then it needs them.
    async fn rest(self: &Rc<Self>) {
        self.healed().await;
        self.world.sleep(2 * SECOND).await;
        self.all_grant().await;
        // A lost note that asked for a copy is sent again after the grace.
        self.world.sleep(self.world.plan.grace + SECOND).await;
        let from = self.world.now();
        // Holders take this for a fault, and so grow old.
        self.signals.redis_last_struck.set(from);
        self.world.sleep(2100 * MS).await;
        self.world.history.borrow_mut().calms.push((from, self.world.now()));
        self.strike_server(self.world.plan.hosts - 1, ServerFault::Isolate, 2 * self.world.plan.full_pause());
        self.strike_redis(RedisFault::Flush);
        self.next(&self.signals.last_granted, self.world.plan.full_pause() + SECOND).await;
    }

    /// Only a server that has called since the snapshot can notice, so all must have.
    async fn roll_back(self: &Rc<Self>) {
        self.healed().await;
        self.world.sleep(3500 * MS).await;
        let (_, primary) = self.pick_primary();
        let snapshot = self.world.network().deployment.nodes[primary].data.clone();
        self.world.sleep(1300 * MS + self.world.span(2 * SECOND)).await;
        self.world.change(|network| network.deployment.nodes[primary].data = snapshot);
        self.note(format!("{:?} of node {primary}", RedisFault::Rollback), true);
        self.signals.redis_last_struck.set(self.world.now());
        self.witness_rests_until.set(self.world.now() + 3 * SECOND);
        self.world.sleep(self.world.span(SECOND)).await;
    }

    fn strike_server(self: &Rc<Self>, host: usize, fault: ServerFault, length: u64) {
        let (world, rank) = (&self.world, SERVER_FAULTS.iter().position(|other| *other == fault).unwrap());
        let (is_witness, is_light) = (world.plan.has_witness && host == WITNESS, rank < LIGHT);
        let is_spared = is_witness && !is_light && world.now() < self.witness_rests_until.get();
        // A light fault leaves room for a grave one, which takes its place.
        if is_spared || self.is_stricken[host].get() {
            return;
        }
        self.is_stricken[host].set(!is_light);
        let (this, mut fault, mut length) = (self.clone(), fault, length);
        if is_witness && !is_light {
            (fault, length) = (if rank < MILD { fault } else { ServerFault::Crash }, length.min(600 * MS));
            self.witness_rests_until.set(world.now() + 5 * SECOND);
        }
        self.note(format!("{fault:?} of server {host} for {} ms", length / MS), true);
        self.begin(fault, host, is_witness);
        world.spawn(async move {
            if fault == ServerFault::Stop {
                this.stop(host).await;
            }
            this.world.sleep(length).await;
            if !is_light || !this.is_stricken[host].get() {
                this.end(fault, host);
                this.is_stricken[host].set(false);
            }
        });
    }

    fn begin(&self, fault: ServerFault, index: usize, is_witness: bool) {
        let (world, host) = (&self.world, &mut self.world.hosts.borrow_mut()[index]);
        let most_delay_us = world.span(if is_witness { 50 * MS } else { 500 * MS });
        let change = |change: &dyn Fn(&mut Link)| world.change(|network| change(&mut network.links[index]));
        match fault {
            ServerFault::Crash => host.server = None,
            ServerFault::Stop => {}
            ServerFault::Replace => (host.server, host.disk) = (None, Arc::default()),
            ServerFault::PowerCut => host.cut_power(),
            ServerFault::Freeze => host.stillness = Stillness::Frozen,
            ServerFault::Suspend => host.stillness = Stillness::Suspended,
            ServerFault::LateRequests => change(&|link| link.holds_requests = true),
            ServerFault::LateReplies | ServerFault::LostReplies => change(&|link| link.holds_replies = true),
            ServerFault::Isolate => change(&|link| link.side = 2),
            ServerFault::SlowLink => change(&|link| link.most_delay_us = most_delay_us),
            ServerFault::Duplicates => change(&|link| link.duplicates = true),
            ServerFault::LostNotes => change(&|link| link.drops_notes = true),
        }
    }

    /// As on SIGTERM. Half of those who may come back without their state folder do.
    async fn stop(&self, host: usize) {
        let world = &self.world;
        let leave = world.call(host, async |locks| {
            locks.close();
            locks.drained().await;
            locks.store.leave().await;
        });
        world.timeout(300 * MS, leave).await;
        let server = world.hosts.borrow_mut()[host].server.take();
        server.map(|server| server.locks).into_iter().for_each(|locks| locks.store.close_state());
        if !(world.plan.has_witness && host == WITNESS) && world.one_in(2) {
            world.hosts.borrow_mut()[host].disk = Arc::default();
        }
    }

    fn end(&self, fault: ServerFault, host: usize) {
        let cuts = u64::from(fault == ServerFault::LostReplies || self.world.one_in(8));
        self.world.change(|network| {
            network.links[host] =
                Link { incarnation: network.links[host].incarnation + cuts, ..Link::default() }
        });
        self.world.hosts.borrow_mut()[host].stillness = Stillness::Running;
        if self.world.hosts.borrow()[host].server.is_none() {
            self.world.start_server(host);
        }
    }

    /// The shard of a lock that is in use, and its primary.
    fn pick_primary(&self) -> (usize, usize) {
        let name = Name::new(LOCKS[self.world.pick(0..LOCKS.len())]).unwrap();
        let owners = &self.world.network().deployment.layout.owners;
        let shard = shard_of(&name, owners.len());
        (shard, owners[shard])
    }

    fn strike_redis(self: &Rc<Self>, fault: RedisFault) {
        let (plan, (shard, primary)) = (&self.world.plan, self.pick_primary());
        let witness_is_well = plan.has_witness
            && !self.is_stricken[WITNESS].get()
            && self.world.now() >= self.witness_rests_until.get();
        let fault = match fault {
            RedisFault::Partition if plan.topology == Topology::Endpoint => RedisFault::Failover,
            // With more than three, a replacement is safe only if the URL lists them all.
            RedisFault::ReplaceSentinel
                if plan.sentinels == 0 || plan.sentinels > 3 && !plan.lists_all_sentinels =>
            {
                RedisFault::Flush
            }
            RedisFault::MoveSlot if plan.topology != Topology::Cluster => RedisFault::RestartEmpty,
            RedisFault::ClockStep if !witness_is_well => RedisFault::OldSnapshot,
            RedisFault::Rollback => RedisFault::Flush,
            fault => fault,
        };
        let (this, redis) = (self.clone(), plan.hosts);
        self.signals.redis_last_struck.set(self.world.now());
        if let RedisFault::Flush | RedisFault::Evict | RedisFault::ClockStep = fault {
            return self.strike_at_once(fault, shard, primary);
        }
        if !self.is_stricken[redis].replace(true) {
            self.note(format!("{fault:?} of node {primary}"), true);
            self.world.spawn(async move {
                this.disturb(fault, shard, primary).await;
                this.spread_news().await;
                this.is_stricken[redis].set(false);
            });
        }
    }

    fn strike_at_once(&self, fault: RedisFault, shard: usize, primary: usize) {
        let world = &self.world;
        let step = [500 * MS, 1500 * MS, 8 * SECOND, 60 * SECOND, 3600 * SECOND][world.pick(0..5)] as i64
            * [-1, 1][world.pick(0..2)];
        self.note(
            format!(
                "{fault:?} of node {primary}{}",
                if fault == RedisFault::ClockStep { format!(" by {step} us") } else { "".into() }
            ),
            true,
        );
        world.change(|network| {
            let node = &mut network.deployment.nodes[primary];
            match fault {
                RedisFault::ClockStep => {
                    node.clock_offset_us += step;
                    self.witness_rests_until.set(world.now() + 3 * SECOND);
                }
                RedisFault::Evict if world.plan.topology == Topology::Cluster => {
                    drop(node.data.remove(CLUSTER_KEYS[shard].as_bytes()))
                }
                _ => node.data.clear(),
            }
        });
    }

    async fn disturb(&self, fault: RedisFault, shard: usize, primary: usize) {
        let (world, most) =
            (&self.world, if self.world.one_in(5) { 2 * self.world.plan.full_pause() } else { 1500 * MS });
        let (length, data_nodes) = (world.span(most), world.network().deployment.data_nodes());
        let nodes = data_nodes + world.plan.sentinels;
        let sentinel = (nodes > data_nodes).then(|| world.pick(data_nodes..nodes));
        let change = |node: usize, change: &dyn Fn(&mut crate::deployment::Node)| {
            world.change(|network| change(&mut network.deployment.nodes[node]))
        };
        match fault {
            RedisFault::Full | RedisFault::Freeze => {
                let set = |is_on| {
                    change(primary, &|node| {
                        *if fault == RedisFault::Full { &mut node.is_full } else { &mut node.is_frozen } =
                            is_on
                    })
                };
                set(true);
                world.sleep(length).await;
                set(false);
            }
            RedisFault::RestartEmpty | RedisFault::OldSnapshot => {
                if fault == RedisFault::RestartEmpty || world.one_in(2) {
                    change(primary, &|node| {
                        node.saved = if fault == RedisFault::OldSnapshot {
                            node.data.clone()
                        } else {
                            Default::default()
                        }
                    });
                    world.sleep(if fault == RedisFault::OldSnapshot { world.span(SECOND) } else { 0 }).await;
                }
                self.restart(primary, async { world.sleep(length).await }).await;
            }
            RedisFault::KillOther => {
                self.restart(sentinel.unwrap_or_else(|| world.pick(0..nodes)), world.sleep(length)).await
            }
            RedisFault::ReplaceSentinel => {
                let sentinel = sentinel.unwrap();
                self.restart(sentinel, world.sleep(length)).await;
                let id = world.change(|network| network.deployment.new_id());
                change(sentinel, &|node| {
                    (node.id, node.peers, node.incarnation) = (id, Default::default(), node.incarnation + 1)
                });
                world.change(|network| {
                    (data_nodes..nodes).for_each(|other| network.deployment.gossip(sentinel, other))
                });
            }
            RedisFault::Failover => self.fail_over(primary, length).await,
            RedisFault::KillPrimary => {
                self.restart(primary, async {
                    world.sleep(length).await;
                    self.fail_over(primary, 0).await
                })
                .await
            }
            RedisFault::Partition => self.partition(primary, data_nodes..nodes, length).await,
            RedisFault::MoveSlot => self.move_slot(shard, primary, length).await,
            _ => unreachable!("{fault:?} takes no time"),
        }
    }

    async fn restart(&self, index: usize, meanwhile: impl Future<Output = ()>) {
        self.world.change(|network| network.deployment.nodes[index].is_up = false);
        meanwhile.await;
        self.world.change(|network| {
            let (is_data_node, id) = (index < network.deployment.data_nodes(), network.deployment.new_id());
            let node = &mut network.deployment.nodes[index];
            (node.is_up, node.incarnation, node.data) = (true, node.incarnation + 1, node.saved.clone());
            node.id = if is_data_node { id } else { node.id };
        });
    }

    /// The old primary goes on taking writes for `length`.
    async fn fail_over(&self, old: usize, length: u64) {
        let world = &self.world;
        let new = world.change(|network| {
            let primaries = &network.deployment.layout.primaries;
            let replica = (0..primaries.len()).find(|node| primaries[*node] == old && *node != old)?;
            network.deployment.promote(replica);
            Some(replica)
        });
        let Some(new) = new else { return };
        self.note(format!("node {new} is promoted"), false);
        let nodes = world.network().deployment.nodes.len();
        for node in (0..nodes).filter(|node| *node != old) {
            world.sleep(world.span(500 * MS)).await;
            world.change(|network| network.deployment.gossip(node, new));
        }
        world.sleep(length).await;
    }

    async fn partition(&self, primary: usize, sentinels: std::ops::Range<usize>, length: u64) {
        let (world, host) = (&self.world, self.signals.last_confirmed.get().0);
        let takes_host = !(world.plan.has_witness && host == WITNESS || self.is_stricken[host].replace(true));
        let minority =
            sentinels.clone().cycle().skip(world.pick(0..5)).take(world.pick(0..=sentinels.len() / 2));
        world.change(|network| {
            minority.chain([primary]).for_each(|node| network.deployment.nodes[node].side = 1);
            network.links[host].side = if takes_host { 1 } else { network.links[host].side };
        });
        world.sleep(world.span(2 * SECOND)).await;
        self.fail_over(primary, length + world.span(2 * world.plan.full_pause())).await;
        world.change(|network| network.deployment.nodes.iter_mut().for_each(|node| node.side = 0));
        if takes_host {
            self.end(ServerFault::Isolate, host);
            self.is_stricken[host].set(false);
        }
    }

    async fn move_slot(&self, shard: usize, from: usize, length: u64) {
        let (world, owners) = (&self.world, self.world.network().deployment.layout.owners.clone());
        let (to, key) = (owners[world.pick(0..owners.len())], CLUSTER_KEYS[shard].as_bytes());
        if to == from {
            return;
        }
        world.change(|network| {
            let deployment = &mut network.deployment;
            let hash = deployment.nodes[from].data.remove(key);
            deployment.nodes[to].data.remove(key);
            deployment.nodes[to].data.extend(hash.map(|hash| (key.to_vec(), hash)));
            deployment.migrating = Some((shard, to));
        });
        world.sleep(length).await;
        world.change(|network| {
            let deployment = &mut network.deployment;
            (deployment.layout.owners[shard], deployment.layout.version, deployment.migrating) =
                (to, deployment.layout.version + 1, None);
            [from, to].into_iter().for_each(|node| deployment.nodes[node].layout = deployment.layout.clone());
        });
        world.sleep(world.span(SECOND)).await;
    }

    /// Redis heals: all its nodes hear who is primary, and an old one becomes a replica.
    async fn spread_news(&self) {
        self.world.change(|network| {
            let nodes = network.deployment.nodes.len();
            (0..nodes).for_each(|node| (0..nodes).for_each(|other| network.deployment.gossip(node, other)));
        });
        // Servers must have seen one primary go before another comes back.
        self.world.sleep(self.world.span(500 * MS)).await;
    }

    /// Replicas lag by a little, at random.
    pub async fn replicate(self: Rc<Self>) {
        loop {
            self.world.sleep(self.world.span(2 * SECOND)).await;
            let deployment = &mut self.world.network().deployment;
            (0..deployment.data_nodes()).for_each(|node| deployment.gossip(node, node));
        }
    }

    /// What an operator does once the clients of the missing servers are dead.
    pub async fn forget_the_missing(&self) {
        self.world
            .call(WITNESS, async |locks| {
                let servers = locks.store.status().await.servers;
                let missing: Vec<ServerId> =
                    servers.iter().filter(|it| it.state == ServerState::Missing).map(|it| it.id).collect();
                for server in missing {
                    let _ = locks.forget(server).await;
                }
            })
            .await;
    }
}
