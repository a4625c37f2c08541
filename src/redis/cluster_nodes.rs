//! One node's picture of its Cluster, from CLUSTER NODES, and the count of such pictures.

use std::ops::RangeInclusive;

use super::{
    Address,
    keys::{CLUSTER_SHARDS, slot_of},
    view::majority,
};

#[derive(Clone, Default)]
pub struct ClusterNodes {
    pub members: Vec<ClusterNode>,
}

#[derive(Clone)]
pub struct ClusterNode {
    pub id: String,
    by_ip: Address,
    by_name: Option<Address>,
    flags: Vec<String>,
    config_epoch: u64,
    slots: Vec<RangeInclusive<u16>>,
}

impl ClusterNodes {
    /// `asked` stands in for the address of a node that has not yet learnt its own.
    pub fn parse(text: &str, asked: &Address) -> Self {
        Self { members: text.lines().filter_map(|line| ClusterNode::parse(line, asked)).collect() }
    }

    pub fn myself(&self) -> Option<&str> {
        Some(&self.members.iter().find(|member| member.has("myself"))?.id)
    }

    pub fn member(&self, id: &str) -> Option<&ClusterNode> {
        self.members.iter().find(|member| member.id == id)
    }

    fn primaries(&self) -> impl Iterator<Item = &ClusterNode> {
        self.members.iter().filter(|member| member.has("master") && !member.slots.is_empty())
    }

    /// The primaries. One alone would vouch for itself after a takeover, and one of two cannot
    /// be outvoted, so below three their replicas vote too.
    pub fn voters(&self) -> Vec<&ClusterNode> {
        match self.primaries().count() {
            0..3 => self
                .members
                .iter()
                .filter(|member| !member.has("handshake") && !member.has("noaddr"))
                .collect(),
            _ => self.primaries().collect(),
        }
    }

    fn owner(&self, slot: u16) -> Option<&str> {
        Some(&self.primaries().find(|member| member.slots.iter().any(|range| range.contains(&slot)))?.id)
    }

    /// Rises with every failover that the node has heard of.
    pub fn age(&self) -> u64 {
        self.primaries().map(|member| member.config_epoch).max().unwrap_or(0)
    }
}

impl ClusterNode {
    /// `id ip:port@bus[,hostname[,...]] flags primary ping pong config-epoch link slots...`
    fn parse(line: &str, asked: &Address) -> Option<Self> {
        let mut words = line.split(' ');
        let (id, endpoint, flags) = (words.next()?, words.next()?, words.next()?);
        let config_epoch = words.nth(3)?.parse().ok()?;
        let (ip, port) = endpoint.split('@').next()?.rsplit_once(':')?;
        let port = port.parse().ok()?;
        let hostname = endpoint.split(',').nth(1).filter(|name| !name.is_empty());
        let range = |word: &str| {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        Some(Self {
            id: id.into(),
            by_ip: match ip {
                "" if flags.contains("myself") => asked.clone(),
                _ => Address::Tcp(ip.into(), port),
            },
            by_name: hostname.map(|name| Address::Tcp(name.into(), port)),
            flags: flags.split(',').map(Into::into).collect(),
            config_epoch,
            slots: words.skip(1).filter_map(range).collect(),
        })
    }

    fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|set| set == flag)
    }

    /// A host name if it announces one, as that is what its certificate will have.
    pub fn address(&self) -> &Address {
        self.by_name.as_ref().unwrap_or(&self.by_ip)
    }

    pub fn addresses(&self) -> Vec<Address> {
        self.by_name.iter().chain([&self.by_ip]).cloned().collect()
    }

    pub fn is_sound_primary(&self) -> bool {
        self.has("master") && !self.has("fail") && !self.has("fail?")
    }
}

/// What a majority of the voters says.
pub struct Verdict<'a> {
    /// The most recent of the pictures.
    pub newest: &'a ClusterNodes,
    /// For each shard, its slot's owner.
    pub owners: Vec<Option<&'a ClusterNode>>,
    pub sound_primaries: Vec<&'a ClusterNode>,
}

/// `pictures` are from distinct nodes.
pub fn count(pictures: &[ClusterNodes]) -> Option<Verdict<'_>> {
    let newest = pictures.iter().max_by_key(|picture| (picture.age(), picture.voters().len()))?;
    // A replaced primary still takes itself for a voter; the newest picture knows better.
    let electorate = newest.voters();
    let may_vote =
        |picture: &&ClusterNodes| electorate.iter().any(|voter| Some(&*voter.id) == picture.myself());
    let ballots: Vec<_> = pictures.iter().filter(may_vote).collect();
    let voters = pictures.iter().map(|picture| picture.voters().len()).max()?;
    let owner = |slot| {
        let votes: Vec<_> = ballots.iter().filter_map(|picture| picture.owner(slot)).collect();
        newest.member(majority(&votes, voters)?)
    };
    let is_sound = |member: &&ClusterNode| {
        let finds_sound =
            |picture: &&&ClusterNodes| picture.member(&member.id).is_some_and(ClusterNode::is_sound_primary);
        ballots.iter().filter(finds_sound).count() * 2 > voters
    };
    let (owners, sound_primaries) =
        ((0..CLUSTER_SHARDS).map(slot_of).map(owner), newest.members.iter().filter(is_sound));
    Some(Verdict { newest, owners: owners.collect(), sound_primaries: sound_primaries.collect() })
}
