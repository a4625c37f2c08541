//! One node's picture of its Cluster, from CLUSTER NODES.

use std::ops::RangeInclusive;

use super::Address;

#[derive(Clone, Default)]
pub struct Roster {
    pub members: Vec<Member>,
}

#[derive(Clone)]
pub struct Member {
    pub id: String,
    by_ip: Address,
    by_name: Option<Address>,
    flags: Vec<String>,
    config_epoch: u64,
    slots: Vec<RangeInclusive<u16>>,
}

impl Roster {
    /// `asked` stands in for the address of a node that has not yet learnt its own.
    pub fn parse(text: &str, asked: &Address) -> Self {
        Self { members: text.lines().filter_map(|line| Member::parse(line, asked)).collect() }
    }

    pub fn myself(&self) -> Option<&str> {
        Some(&self.members.iter().find(|member| member.has("myself"))?.id)
    }

    pub fn member(&self, id: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.votes())
    }

    pub fn owner(&self, slot: u16) -> Option<&str> {
        Some(&self.voters().find(|member| member.slots.iter().any(|range| range.contains(&slot)))?.id)
    }

    /// Rises with every failover that the node has heard of.
    pub fn age(&self) -> u64 {
        self.voters().map(|member| member.config_epoch).max().unwrap_or(0)
    }
}

impl Member {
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

    pub fn votes(&self) -> bool {
        self.has("master") && !self.slots.is_empty()
    }

    pub fn is_sound_primary(&self) -> bool {
        self.has("master") && !self.has("fail") && !self.has("fail?")
    }
}
