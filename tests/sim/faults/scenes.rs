//! Histories that need so many things to coincide that they are staged. Their beliefs are judged
//! like any others.

use std::ops::Range;

use lockside::model::Mode;

use super::{Faults, ServerFault};
use crate::{
    clients::{Granted, request},
    deployment::Topology,
    history::{Belief, Promise},
    world::{MS, SECOND},
};

impl Faults {
    /// Plays one, while nothing else goes on.
    pub async fn play_a_scene(&self) {
        let plan = &self.world.plan;
        if plan.hosts > 1 && plan.topology != Topology::Cluster {
            self.all_grant().await;
            let (others, last) = (0..plan.hosts - 1, plan.hosts - 1);
            match self.world.one_in(2) {
                true => self.a_newcomer_works_unseen(others, last).await,
                false => self.a_lease_outlives_its_server(last).await,
            }
        }
    }

    /// The client believes until its deadline, whatever happens.
    async fn take(&self, host: usize, lock: &'static str, ttl: u64, wait: u64) -> Option<(Granted, usize)> {
        let (world, asked, mode) = (&self.world, self.world.now(), Mode::Exclusive);
        let lease = world.acquire(host, vec![request(lock, mode, ttl)], wait);
        let lease = world.timeout(wait + 50 * MS, lease).await??.ok()?.pop()?;
        let (from, until, token) = (world.now(), lease.deadline(asked, world.now()), lease.token);
        let beliefs = &mut world.history.borrow_mut().beliefs;
        let promise = Promise::Always;
        beliefs.push(Belief { lock, mode, is_reentry: false, promise, token, host, asked, from, until });
        Some((lease, beliefs.len() - 1))
    }

    /// The others are away too briefly to lose their standing, and Redis forgets all that it did.
    async fn a_newcomer_works_unseen(&self, others: Range<usize>, newcomer: usize) {
        let (world, grace) = (&self.world, self.world.plan.grace);
        self.stop(newcomer).await;
        self.begin(ServerFault::Replace, newcomer, false);
        let earlier = self.take(0, "renewed", grace, SECOND).await;
        world.sleep(grace / 2).await;
        let (_, primary) = self.pick_primary();
        let snapshot = world.network().deployment.nodes[primary].data.clone();
        others.clone().for_each(|host| self.begin(ServerFault::Isolate, host, false));
        self.end(ServerFault::Replace, newcomer);
        self.note(format!("server {newcomer} starts while the others are away"), true);
        world.sleep(100 * MS).await;
        if let Some((lease, belief)) = earlier
            && let asked = world.now()
            && let Some(Some(Ok(lease))) =
                world.timeout(50 * MS, world.extend(newcomer, &lease.id, None)).await
        {
            world.history.borrow_mut().beliefs[belief].until = lease.deadline(asked, world.now());
        }
        self.take(newcomer, "granted", grace, 50 * MS).await;

        self.begin(ServerFault::Replace, newcomer, false);
        world.network().deployment.nodes[primary].saved = snapshot;
        self.restart(primary, async {}).await;
        self.note(format!("server {newcomer} dies, and node {primary} restarts from a snapshot"), true);
        others.for_each(|host| self.end(ServerFault::LostReplies, host));
        let rivals = ["renewed", "granted"].map(|lock| self.take(0, lock, grace, 2 * grace));
        futures_util::future::join_all(rivals).await;
        self.end(ServerFault::Replace, newcomer);
    }

    /// Its server dies before there is a copy, and the data goes once that server is off the roster.
    async fn a_lease_outlives_its_server(&self, host: usize) {
        let (world, pause) = (&self.world, self.world.plan.full_pause());
        let Some((lease, belief)) = self.take(host, "orphan", 5 * pause, SECOND).await else { return };
        self.begin(ServerFault::Replace, host, false);
        self.note(format!("server {host} dies"), true);
        world.sleep(pause + 4 * SECOND).await;
        world.change(|network| network.deployment.nodes.iter_mut().for_each(|node| node.data.clear()));
        self.note("every node is flushed".into(), true);
        self.take(0, "orphan", 5 * pause, SECOND).await;
        world.history.borrow_mut().beliefs[belief].until = world.now() + 1;
        world.sleep(MS).await;
        world.release(0, &lease.id).await;
        self.end(ServerFault::Replace, host);
    }
}
