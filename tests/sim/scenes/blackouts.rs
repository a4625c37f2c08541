//! There is no primary, or the voters cannot hear it.

use super::{FULL_PAUSE, GRACE, Held, Stage, exclusive, scenes};
use crate::{
    faults::ServerFault::*,
    history::Rule,
    world::{MS, SECOND},
};

scenes! {
    Sentinel with 2: a_holder_rides_out_an_election,
    Cluster with 2: holders_ride_out_a_clusters_election,
    Sentinel with 2: the_voters_cannot_hear_a_primary_that_the_servers_can,
    Sentinel with 2: a_server_is_cut_off_with_one_voter,
    Sentinel with 2: the_primary_answers_between_two_polls,
    Sentinel with 2: a_server_that_was_cut_off_meets_a_blackout,
    Sentinel with 2: a_suspended_server_wakes_in_a_blackout,
    Sentinel with 2: the_primary_is_back_but_not_for_the_renewing_server,
    Sentinel with 2: a_blackout_begins_during_a_pause,
    Sentinel with 2: a_blackout_begins_while_a_silence_is_counted,
    Sentinel with 2: a_lease_is_revoked_just_before_a_blackout,
}

impl Stage {
    fn deafen_voters(&self, is_deaf: bool) {
        self.note(if is_deaf { "the voters cannot hear the primary" } else { "the voters hear the primary" });
        self.world
            .change(|network| network.deployment.nodes.iter_mut().for_each(|node| node.is_deaf = is_deaf));
    }

    /// Server 0 has a holder, and server 1 a rival.
    async fn contested(&self, lock: &'static str) -> Option<Held> {
        let held = self.take(0, lock, GRACE).await?;
        self.keep_renewing(0, &held);
        self.send_rival(1, lock, 20 * GRACE);
        self.sleep(3 * SECOND).await;
        Some(held)
    }

    async fn kill_the_primary_for(&self, election: u64) {
        self.replicate();
        let old = self.primary();
        self.note("the primary is killed");
        self.world.change(|network| network.deployment.nodes[old].is_up = false);
        self.sleep(election).await;
        self.faults.fail_over(old, 0).await;
    }
}

async fn a_holder_rides_out_an_election(stage: Stage) -> Option<()> {
    let held = stage.contested("leader").await?;
    stage.kill_the_primary_for(118 * SECOND).await;
    stage.take(1, "other", GRACE).await?;
    stage.sleep(2 * FULL_PAUSE).await;
    stage.must_believe(&held)
}

async fn holders_ride_out_a_clusters_election(stage: Stage) -> Option<()> {
    let mut held = Vec::new();
    for lock in ["a", "b", "c", "d", "e", "f"] {
        held.push(stage.take(0, lock, GRACE).await?);
        stage.keep_renewing(0, held.last()?);
        stage.sleep(500 * MS).await;
    }
    stage.kill_the_primary_for(18 * SECOND).await;
    for lock in ["g", "h", "i", "j", "k", "l"] {
        stage.take(1, lock, GRACE).await?;
    }
    held.iter().try_for_each(|held| stage.must_believe(held))
}

async fn the_voters_cannot_hear_a_primary_that_the_servers_can(stage: Stage) -> Option<()> {
    let held = stage.contested("leader").await?;
    stage.deafen_voters(true);
    stage.sleep(4 * SECOND).await;
    let granted = stage.rival(1, "other", 3 * GRACE).await;
    stage.world.demand(granted.is_none(), Rule::Exclusion, || "a grant in a blackout".into())?;
    stage.deafen_voters(false);
    stage.sleep(2 * FULL_PAUSE).await;
    stage.must_believe(&held)
}

async fn a_server_is_cut_off_with_one_voter(stage: Stage) -> Option<()> {
    stage.contested("leader").await?;
    stage.world.change(|network| {
        network.links[0].side = 1;
        network.deployment.nodes[2].side = 1;
    });
    stage.sleep(3 * GRACE).await;
    Some(())
}

/// The voters hear it for a moment now and then, which server 0 is too slow to see.
async fn the_primary_answers_between_two_polls(stage: Stage) -> Option<()> {
    stage.contested("leader").await?;
    stage.strike(0, KeptFromData);
    stage.deafen_voters(true);
    stage.sleep(2 * SECOND).await;
    for _ in 0..20 {
        stage.strike(0, Freeze);
        stage.deafen_voters(false);
        stage.sleep(300 * MS).await;
        stage.deafen_voters(true);
        stage.world.change(|network| {
            let now = network.now_us;
            let pings = network.deployment.nodes.iter_mut().flat_map(|node| node.pings.values_mut());
            pings.for_each(|ping| *ping = (now, now));
        });
        stage.sleep(600 * MS).await;
        stage.world.hosts.borrow_mut()[0].stillness = crate::host::Stillness::Running;
        stage.world.change(|network| {
            let now = network.now_us;
            let pings = network.deployment.nodes.iter_mut().flat_map(|node| node.pings.values_mut());
            pings.for_each(|ping| *ping = (now - 600 * MS, now - 600 * MS));
        });
        stage.sleep(400 * MS).await;
    }
    Some(())
}

/// By then it has been counted gone, so the next pause would not await it.
async fn a_server_that_was_cut_off_meets_a_blackout(stage: Stage) -> Option<()> {
    let held = stage.take(0, "leader", 3 * GRACE).await?;
    stage.strike(0, KeptFromData);
    stage.sleep(2 * GRACE).await;
    stage.deafen_voters(true);
    stage.sleep(5 * SECOND).await;
    let renewed = stage.renew(0, &held).await;
    stage.world.demand(renewed.is_none(), Rule::Exclusion, || "a renewal without standing".into())
}

/// Its own clock says that its lease is running. A client that has asked again and again takes its word.
async fn a_suspended_server_wakes_in_a_blackout(stage: Stage) -> Option<()> {
    let held = stage.take(0, "leader", GRACE).await?;
    stage.strike(0, Suspend);
    let later = stage.rival(1, "leader", 2 * GRACE).await?;
    stage.keep_renewing(1, &later);
    stage.deafen_voters(true);
    stage.sleep(2 * SECOND).await;
    stage.heal(0);
    stage.strike(0, KeptFromData);
    stage.sleep(4 * SECOND).await;
    let renewed = stage.world.extend(0, &held.lease.id, None).await?;
    stage.world.demand(renewed.is_err(), Rule::Exclusion, || "a lease that had ended was renewed".into())
}

async fn the_primary_is_back_but_not_for_the_renewing_server(stage: Stage) -> Option<()> {
    let held = stage.contested("leader").await?;
    stage.deafen_voters(true);
    stage.strike(0, KeptFromData);
    // The second blackout follows the first so closely that the lease is never written back.
    for rest in [2 * SECOND, 3 * GRACE] {
        stage.deafen_voters(true);
        stage.sleep(2 * GRACE).await;
        stage.renew(0, &held).await;
        stage.must_believe(&held)?;
        stage.deafen_voters(false);
        stage.sleep(rest).await;
    }
    Some(())
}

async fn a_blackout_begins_during_a_pause(stage: Stage) -> Option<()> {
    let held = stage.contested("leader").await?;
    stage.renew(0, &held).await?;
    stage.strike(0, KeptFromData);
    stage.flush();
    stage.sleep(4 * SECOND).await;
    stage.deafen_voters(true);
    stage.sleep(2 * GRACE).await;
    stage.renew(0, &held).await?;
    stage.deafen_voters(false);
    stage.sleep(3 * GRACE).await;
    Some(())
}

/// The data goes before the lease that server 0 has renewed by itself has ended.
async fn a_blackout_begins_while_a_silence_is_counted(stage: Stage) -> Option<()> {
    let held = stage.contested("leader").await?;
    stage.renew(0, &held).await?;
    stage.strike(0, KeptFromData);
    stage.sleep(5 * SECOND).await;
    stage.deafen_voters(true);
    stage.sleep(2 * GRACE).await;
    stage.renew(0, &held).await?;
    stage.deafen_voters(false);
    stage.sleep(9 * SECOND).await;
    stage.flush();
    stage.send_rival(1, "leader", 2 * FULL_PAUSE);
    stage.sleep(GRACE).await;
    stage.take_within(1, "other", exclusive("other", GRACE), FULL_PAUSE).await.map(drop)
}

/// Through another server, whose note is lost.
async fn a_lease_is_revoked_just_before_a_blackout(stage: Stage) -> Option<()> {
    let held = stage.contested("leader").await?;
    stage.renew(0, &held).await?;
    stage.link(0, |link| link.drops_notes = true);
    stage.strike(0, KeptFromData);
    let (name, token) = (held.lease.id.name.clone(), held.lease.token);
    stage.world.call(1, async move |locks| locks.revoke(&name, token, false).await).await?.ok()?;
    stage.deafen_voters(true);
    stage.sleep(2 * GRACE).await;
    stage.must_believe(&held)?;
    stage.deafen_voters(false);
    stage.heal(0);
    stage.sleep(GRACE / 2).await;
    stage.world.demand(!stage.believes(&held), Rule::Progress, || "the revoked lease goes on".into())
}
