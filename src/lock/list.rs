//! Listing locks a page at a time.

use std::collections::{HashMap, HashSet};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures_util::future::try_join_all;

use super::Locks;
use crate::{
    limits::MESSAGE_BYTES,
    model::{Error, LockState, Name, Result},
    script::{Inspect, Scan},
};

/// A page looks at about 128 fields in each step.
const STEPS_PER_PAGE: usize = 100;
const READS_AT_ONCE: usize = 128;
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

pub struct ListFilter<'a> {
    pub prefix: &'a str,
    pub contended_only: bool,
    pub allow_incomplete: bool,
}

#[derive(Default)]
pub struct Page {
    pub locks: Vec<LockState>,
    pub next: Option<PageToken>,
    /// Some of it was read during a pause.
    pub is_incomplete: bool,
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

impl Locks {
    /// Shows only names that pass the filter and are `visible`.
    pub async fn list(
        &self,
        filter: ListFilter<'_>,
        size: usize,
        mut at: PageToken,
        visible: impl Fn(&Name) -> bool,
    ) -> Result<Page> {
        let _quota = self.lists.take()?;
        let mut page = Page::default();
        let mut seen = HashSet::new();
        // The states that came with the last step.
        let mut known = HashMap::new();
        let mut bytes = 0;
        let mut steps = 0;
        let wanted = |name: &Name| name.as_str().starts_with(filter.prefix) && visible(name);
        let inspect = Inspect { allow_incomplete: filter.allow_incomplete, ..Inspect::default() };
        at.found.retain(wanted);
        let shards = self.store.shards().max(1);
        while page.locks.len() < size {
            self.memory.check()?;
            if at.found.is_empty() {
                if at.shard >= shards || steps == STEPS_PER_PAGE {
                    break;
                }
                steps += 1;
                page.is_incomplete |= self.scan(&mut at, &mut known, &filter).await?;
                at.found.retain(|name| wanted(name) && seen.insert(name.clone()));
                continue;
            }
            let names = at.found.iter().rev().take(READS_AT_ONCE.min(size - page.locks.len()));
            let reads = names.map(|name| {
                let state = known.remove(name);
                let inspect = inspect.clone();
                async move {
                    match state {
                        Some(state) => Ok(state),
                        None => self.read(name, inspect).await,
                    }
                }
            });
            let reads: Vec<_> = reads.collect();
            for state in try_join_all(reads).await? {
                bytes += state.weight();
                if bytes > PAGE_BYTES && !page.locks.is_empty() {
                    return Ok(Page { next: Some(at), ..page });
                }
                at.found.pop();
                page.is_incomplete |= state.is_incomplete;
                let is_shown =
                    if filter.contended_only { state.waiter_count > 0 } else { !state.is_unused() };
                page.locks.extend(is_shown.then_some(state));
            }
        }
        let has_more = at.shard < shards || !at.found.is_empty();
        Ok(Page { next: has_more.then_some(at), ..page })
    }

    /// Says whether the shard is paused.
    async fn scan(
        &self,
        at: &mut PageToken,
        known: &mut HashMap<Name, LockState>,
        filter: &ListFilter<'_>,
    ) -> Result<bool> {
        let ListFilter { prefix, contended_only, allow_incomplete } = *filter;
        let cursor = at.cursor.to_string().into();
        let prefix = prefix.to_owned().into();
        let step = self
            .store
            .scan(at.shard, Scan { epoch: at.epoch, cursor, prefix, contended_only, allow_incomplete })
            .await?;
        *at = PageToken {
            shard: at.shard + usize::from(step.cursor == 0),
            epoch: step.epoch,
            cursor: step.cursor,
            found: step.locks.iter().map(|(name, _)| name.clone()).collect(),
        };
        *known = step.locks.into_iter().filter_map(|(name, state)| Some((name, state?))).collect();
        Ok(step.is_incomplete)
    }
}
