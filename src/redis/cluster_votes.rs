//! Counts the pictures that a Cluster's nodes have of it. It knows no socket and no clock.

use super::{
    Address,
    cluster_nodes::{ClusterNode, ClusterNodes},
    keys::{CLUSTER_SHARDS, slot_of},
    view::majority,
};

/// What a majority of the voters says.
pub struct Verdict<'a> {
    /// The most recent of the pictures.
    pub newest: &'a ClusterNodes,
    pub electorate: Vec<&'a ClusterNode>,
    /// The most voters that any picture has.
    pub size: usize,
    /// For each shard, its slot's owner.
    pub owners: Vec<Option<&'a ClusterNode>>,
    pub sound_primaries: Vec<&'a ClusterNode>,
}

/// `pictures` are from distinct nodes. `refused` are the addresses that have refused a connection.
pub fn count<'a>(pictures: &'a [ClusterNodes], refused: &[Address]) -> Option<Verdict<'a>> {
    let newest = pictures.iter().max_by_key(|picture| (picture.age(), picture.voters().len()))?;
    // A replaced primary still takes itself for a voter; the newest picture knows better.
    let electorate = newest.voters();
    let may_vote =
        |picture: &&ClusterNodes| electorate.iter().any(|voter| Some(&*voter.id) == picture.myself());
    let ballots: Vec<_> = pictures.iter().filter(may_vote).collect();
    let size = pictures.iter().map(|picture| picture.voters().len()).max()?;

    // Of two, the primary is one, so they can prove no blackout. Nothing rests on their pings, then, and
    // one may vouch alone while the other refuses connections, as that one is serving nobody.
    let is_pair = size == 2;
    let is_off = |voter: &&ClusterNode| refused.contains(voter.address());
    let deciding = if is_pair && electorate.iter().any(is_off) { 1 } else { size };
    let owner = |slot| {
        let hears = |owner: &&ClusterNode| is_pair || !owner.is_unheard();
        let votes: Vec<_> =
            ballots.iter().filter_map(|picture| Some(&picture.owner(slot).filter(hears)?.id)).collect();
        newest.member(majority(&votes, deciding)?)
    };
    let is_sound = |member: &&ClusterNode| {
        let finds_sound =
            |picture: &&&ClusterNodes| picture.member(&member.id).is_some_and(ClusterNode::is_sound_primary);
        ballots.iter().filter(finds_sound).count() * 2 > deciding
    };
    let owners = (0..CLUSTER_SHARDS).map(slot_of).map(owner).collect();
    let sound_primaries = newest.members.iter().filter(is_sound).collect();
    Some(Verdict { newest, electorate, size, owners, sound_primaries })
}
