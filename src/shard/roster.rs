//! This server's copy of the roster, and the duties that follow from it.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::{Config, clock::Moment};
use crate::script::{Adopt, Dismiss, Field, HandOver, Join, Member, Op, State};

pub struct RosterCopy {
    pub members: Vec<Member>,
    pub version: u64,
    /// Shard time in the epoch that it is from.
    pub time: Moment,
    /// If it is complete: the start of the poll that vouched for it, also by Redis's own clock.
    pub vouched: Option<Moment>,
    pub announced: Duration,
}

/// A scan for the long leases of a gone server.
pub struct Adoption {
    server: u64,
    since: u64,
    /// `None` once it is through.
    pub cursor: Option<Bytes>,
}

impl RosterCopy {
    pub fn empty(now: Instant) -> Self {
        Self {
            members: Vec::new(),
            version: 0,
            time: Moment { at: now, us: 0 },
            vouched: None,
            announced: Duration::ZERO,
        }
    }

    pub fn packed(&self) -> Bytes {
        let mut bytes = Vec::new();
        self.members.iter().for_each(|member| member.put(&mut bytes));
        bytes.into()
    }

    /// A server that was away for longer than the grace may have been counted gone, and so may have
    /// missed a newcomer.
    pub fn join(&self, grace: Duration, now: Instant) -> Join {
        let standing = self.vouched.filter(|vouched| now - vouched.at < grace);
        Join {
            roster: self.packed(),
            as_of: self.time.earliest(now),
            has_standing: standing.is_some(),
            vouched_at: standing.map_or(0, |vouched| vouched.us),
            announced: self.announced,
        }
    }

    fn live(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| member.state == State::Live)
    }

    /// Some live server, the same for the same `lot`.
    fn draw<'a>(mut servers: impl Iterator<Item = &'a Member> + Clone, lot: u64) -> Option<u64> {
        let count = servers.clone().count() as u64;
        Some(servers.nth(lot.checked_rem(count)? as usize)?.id)
    }

    /// Who should be asked to keep a copy of this server's lease, if nobody does.
    pub fn new_keeper(&self, own_id: u64, keeper: u64, serial: u64) -> Option<u64> {
        let others = self.live().filter(|member| member.id != own_id);
        others.clone().all(|member| member.id != keeper).then(|| Self::draw(others, serial))?
    }

    /// The next step in taking over from the servers whose state folder this one has.
    pub fn succession(&self, config: &Config) -> Option<Op> {
        self.members.iter().filter(|member| config.predecessors.contains(&member.id)).find_map(|member| {
            match member.state {
                State::Live => Some(Op::Dismiss(Dismiss { server: member.id, is_clear: false })),
                _ if member.has_long_reach() => {
                    Some(Op::HandOver(HandOver { server: member.id, since: 0, is_successor: true }))
                }
                _ => None,
            }
        })
    }

    /// The next step in adopting long leases. Each gone server falls to one live one by lot.
    pub fn adoption(&self, own_id: u64, under_way: &mut Option<Adoption>) -> Option<Op> {
        let is_mine = |member: &&Member| {
            let is_orphan = member.state == State::Gone && member.has_long_reach() && member.lost_at == 0;
            is_orphan && Self::draw(self.live(), member.id) == Some(own_id)
        };
        let mut orphans = self.members.iter().filter(is_mine);
        let goes_on = |member: &&Member| {
            under_way.as_ref().is_some_and(|it| (it.server, it.since) == (member.id, member.since))
        };
        let current = orphans.clone().find(goes_on);
        under_way.take_if(|_| current.is_none());
        let member = current.or_else(|| orphans.next())?;
        let (server, since) = (member.id, member.since);
        Some(match &under_way.get_or_insert(Adoption { server, since, cursor: Some("0".into()) }).cursor {
            Some(cursor) => Op::Adopt(Adopt { cursor: cursor.clone(), grace: member.grace }),
            None => Op::HandOver(HandOver { server, since, is_successor: false }),
        })
    }
}
