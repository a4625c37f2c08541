//! Listing locks a page at a time.

use std::{collections::HashSet, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures_util::future::try_join_all;

use super::Locks;
use crate::{
    limits::MESSAGE_BYTES,
    model::{Error, LockState, Name, Result},
    store::{Done, wire::Op},
};

/// A page looks at about 64 fields in each step.
const STEPS_PER_PAGE: usize = 200;
const READS_AT_ONCE: usize = 8;
/// Leaves room for the page token. One lock alone may be larger, and still fits.
const PAGE_BYTES: usize = MESSAGE_BYTES * 3 / 4;

/// Where a listing stands. HSCAN cannot stop in the middle of a step, so the names that a page
/// had no room for travel in the token.
#[derive(Debug, Default, PartialEq)]
pub struct PageToken {
    shard: usize,
    epoch: u64,
    cursor: u64,
    found: Vec<Name>,
}

impl PageToken {
    pub fn encode(&self) -> String {
        let position = format!("{} {} {}", self.shard, self.epoch, self.cursor);
        let lines: Vec<_> =
            [position.as_str()].into_iter().chain(self.found.iter().map(Name::as_str)).collect();
        BASE64_URL_SAFE_NO_PAD.encode(lines.join("\n"))
    }

    pub fn decode(token: &str) -> Result<Self> {
        match token {
            "" => Ok(Self::default()),
            _ => Self::parse(token)
                .ok_or_else(|| Error::bad_field("page_token", "must come from the previous page")),
        }
    }

    fn parse(token: &str) -> Option<Self> {
        const MOST_NAMES: usize = 1000;
        let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
        let mut lines = text.split('\n');
        let mut numbers = lines.next()?.split(' ').map(|number| number.parse::<u64>().ok());
        let mut number = || numbers.next().flatten();
        let (shard, epoch, cursor) = (number()?.try_into().ok()?, number()?, number()?);
        let found: Vec<_> =
            lines.take(MOST_NAMES + 1).map(|name| Name::new(name).ok()).collect::<Option<_>>()?;
        (found.len() <= MOST_NAMES).then_some(Self { shard, epoch, cursor, found })
    }
}

/// No less than its size in a response.
fn weight(state: &LockState) -> usize {
    let holders = state.holders.iter().map(|holder| 2 * holder.details.0.len() + 96);
    state.name.as_str().len() + 32 + holders.sum::<usize>()
}

impl Locks {
    /// Shows only names that start with `prefix` and are `visible`.
    pub async fn list(
        &self,
        prefix: &str,
        size: usize,
        mut at: PageToken,
        visible: impl Fn(&Name) -> bool,
    ) -> Result<(Vec<LockState>, Option<PageToken>)> {
        let _quota = self.lists.take()?;
        let (mut page, mut seen, mut bytes, mut steps) = (Vec::new(), HashSet::new(), 0, 0);
        let wanted = |name: &Name| name.as_str().starts_with(prefix) && visible(name);
        at.found.retain(wanted);
        let shards = self.store.shards().max(1);
        while page.len() < size {
            if at.found.is_empty() {
                if at.shard >= shards || steps == STEPS_PER_PAGE {
                    break;
                }
                steps += 1;
                self.scan(&mut at, prefix).await?;
                at.found.retain(|name| wanted(name) && seen.insert(name.clone()));
                continue;
            }
            let names = at.found.iter().rev().take(READS_AT_ONCE.min(size - page.len()));
            for state in try_join_all(names.map(|name| self.read(name, 0, Duration::ZERO))).await? {
                bytes += weight(&state);
                if bytes > PAGE_BYTES && !page.is_empty() {
                    return Ok((page, Some(at)));
                }
                at.found.pop();
                page.extend((!state.is_unused()).then_some(state));
            }
        }
        let has_more = at.shard < shards || !at.found.is_empty();
        Ok((page, has_more.then_some(at)))
    }

    async fn scan(&self, at: &mut PageToken, prefix: &str) -> Result<()> {
        let step = Op::Scan { epoch: at.epoch, cursor: at.cursor, prefix: prefix.into() };
        let Done::Names { epoch, cursor, names } = self.store.scan(at.shard, step).await? else {
            return Err(Error::RedisDown);
        };
        *at = PageToken { shard: at.shard + usize::from(cursor == 0), epoch, cursor, found: names };
        Ok(())
    }
}
