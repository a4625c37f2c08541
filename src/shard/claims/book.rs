//! The claims that this server wants.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Pin, widening::widen};
use crate::model::{Name, Names};

/// Above this many, some are widened into one if their names have something in common.
const MANY: usize = 32;
/// Above this many, some are widened whatever their names.
const MOST: usize = 64;
/// Above this many, a caller that renews gets a claim that can be widened cheaply.
const FEW: usize = 16;
/// That is one of this length.
const RENEWAL_UNDER_PREFIX: Duration = Duration::from_secs(60);
/// A longer name is claimed by its start and its length, which keeps the roster small.
const NAME_BYTES: usize = 128;
/// How many graces a claim stays after its last use, if no lease pins it.
const GRACES_FOR_A_NAME: u32 = 3;
const GRACES_FOR_A_PREFIX: u32 = 30;

pub struct Entry {
    pub names: Names,
    pub length: Duration,
    /// The shard that it is for, or `None` for all.
    pub shard: Option<usize>,
    pub pin: Pin,
    used_at: Instant,
}

impl Entry {
    /// A much longer claim would do too. But if short leases kept it in use, it would stay for good.
    fn suits(&self, name: &Name, length: Duration) -> bool {
        length <= self.length && self.length / 2 <= length && self.names.has(name)
    }

    fn is_pinned(&self) -> bool {
        Arc::strong_count(&self.pin) > 1
    }
}

pub struct Book {
    grace: Duration,
    /// Invariant: there are at most `MOST`.
    entries: Vec<Entry>,
    /// Rises with every change.
    revision: u64,
    has_new_prefix: bool,
}

impl Book {
    pub fn new(grace: Duration) -> Self {
        Self { grace, entries: Vec::new(), revision: 0, has_new_prefix: false }
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Whether all shards should announce their claims now.
    pub fn take_new_prefix(&mut self) -> bool {
        std::mem::take(&mut self.has_new_prefix)
    }

    /// How much of its ttl a caller that renews gets at a time.
    pub fn length_for_renewal(&self, name: &Name, ttl: Duration) -> Duration {
        let brief = ttl.min(RENEWAL_UNDER_PREFIX);
        let has_own = self.entries.iter().any(|entry| entry.shard.is_some() && entry.suits(name, ttl));
        let has_brief = self.entries.iter().any(|entry| entry.suits(name, brief));
        if has_own || self.entries.len() < FEW && !has_brief { ttl } else { brief }
    }

    /// Sees to it that some claim covers the name for that long.
    pub fn want(&mut self, name: &Name, length: Duration, shard: usize, now: Instant) -> Pin {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.suits(name, length)) {
            entry.used_at = now;
            return entry.pin.clone();
        }
        let text = name.as_str();
        let prefix = text[..text.floor_char_boundary(NAME_BYTES)].to_owned();
        let names = Names { prefix, shortest: text.len(), longest: text.len() };
        let shard = names.only().map(|_| shard);
        // Each claim that is replaced stays linked to its successor, so the steps must not be small.
        let replaced = self.entries.iter().filter(|entry| entry.names == names && entry.length < length);
        let length = replaced.map(|entry| entry.length * 5 / 4).fold(length, Duration::max);
        let pin = self.add(names, length, shard, length / 2, now);
        if self.entries.len() > MANY {
            let claims: Vec<_> = self.entries.iter().map(|entry| (&entry.names, entry.length)).collect();
            if let Some((names, length)) = widen(&claims, self.entries.len() > MOST) {
                self.add(names, length, None, Duration::ZERO, now);
            }
        }
        pin
    }

    /// It takes the place of those that it covers, down to the length `shortest`.
    fn add(
        &mut self,
        names: Names,
        length: Duration,
        shard: Option<usize>,
        shortest: Duration,
        now: Instant,
    ) -> Pin {
        let pin = Pin::default();
        let is_covered =
            |entry: &mut Entry| names.has_all(&entry.names) && (shortest..=length).contains(&entry.length);
        for covered in self.entries.extract_if(.., is_covered) {
            let _ = covered.pin.successor.set(pin.clone());
        }
        self.entries.push(Entry { names, length, shard, pin: pin.clone(), used_at: now });
        self.revision += 1;
        self.has_new_prefix |= shard.is_none();
        pin
    }

    pub fn drop_idle(&mut self, now: Instant) {
        let grace = self.grace.max(Duration::from_secs(1));
        self.keep(|entry| {
            let graces = if entry.shard.is_some() { GRACES_FOR_A_NAME } else { GRACES_FOR_A_PREFIX };
            entry.is_pinned() || now < entry.used_at + grace * graces
        });
    }

    /// For a server that stops.
    pub fn drop_unpinned(&mut self) {
        self.keep(Entry::is_pinned);
    }

    fn keep(&mut self, is_needed: impl Fn(&Entry) -> bool) {
        let before = self.entries.len();
        self.entries.retain(is_needed);
        self.revision += u64::from(self.entries.len() < before);
    }

    /// Whether the pin keeps some claim here that covers the name.
    pub fn honours(&self, pin: &Pin, name: &Name) -> bool {
        let last = std::iter::successors(Some(pin), |pin| pin.successor.get()).last();
        let is_it = |entry: &&Entry| last.is_some_and(|last| Arc::ptr_eq(last, &entry.pin));
        self.entries.len() <= MOST
            && self.entries.iter().find(is_it).is_some_and(|entry| entry.names.has(name))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn claims_after(wanted: impl Iterator<Item = (String, u32)>) -> Vec<String> {
        let (mut book, now) = (Book::new(10 * SECOND), Instant::now());
        let mut pins = Vec::new();
        for (name, seconds) in wanted {
            let name = Name::new(&name).unwrap();
            pins.push((book.want(&name, seconds * SECOND, 0, now), name));
        }
        book.drop_unpinned();
        assert!(pins.iter().all(|(pin, name)| book.honours(pin, name)));
        book.entries.iter().map(|entry| format!("{} {}", entry.names, entry.length.as_secs())).collect()
    }

    #[test]
    fn the_shortest_ttls_widen_first_and_up_to_a_separator() {
        let orders = (1000..1100).map(|number| (format!("order/{number}"), 30));
        let claims = claims_after([("order/nightly".into(), 3600)].into_iter().chain(orders));
        assert_eq!(claims, ["\"order/nightly\" 3600", "names under \"order/\" 30"]);
    }

    #[test]
    fn random_names_widen_by_their_length() {
        let mut random = StdRng::seed_from_u64(1);
        let claims = claims_after((0..200).map(|_| (format!("{:032x}", random.random::<u128>()), 30)));
        assert_eq!(claims, ["all names of 32 bytes 30"]);
    }

    #[test]
    fn any_names_and_ttls_stay_covered_by_few_claims() {
        let mut random = StdRng::seed_from_u64(2);
        let wanted = (0..3000).map(|_| {
            let name =
                (0..random.random_range(1..300)).map(|_| ['a', 'é', '/', '7'][random.random_range(0..4)]);
            (name.collect::<String>(), random.random_range(11..100_000))
        });
        assert!(claims_after(wanted).len() <= MOST);
    }

    #[test]
    fn rising_ttls_make_a_short_chain_of_claims() {
        let (mut book, now, name) = (Book::new(10 * SECOND), Instant::now(), Name::new("job").unwrap());
        let first = book.want(&name, 300 * SECOND, 0, now);
        (301..10_000).for_each(|seconds| drop(book.want(&name, seconds * SECOND, 0, now)));
        assert!(std::iter::successors(Some(&first), |pin| pin.successor.get()).count() < 20);
    }

    #[test]
    fn one_long_call_does_not_keep_a_long_claim_for_good() {
        let (mut book, start, name) = (Book::new(10 * SECOND), Instant::now(), Name::new("job").unwrap());
        book.want(&name, 3600 * SECOND, 0, start);
        book.want(&name, 30 * SECOND, 0, start + 25 * SECOND);
        book.drop_idle(start + 31 * SECOND);
        assert_eq!(book.entries.iter().map(|entry| entry.length).collect::<Vec<_>>(), [30 * SECOND]);
    }
}
