//! Finds one claim that can take the place of several, as a database escalates row locks.

use std::time::Duration;

use crate::model::Names;

/// A wider claim replaces at least this many.
const GROUP: usize = 8;
/// Fewer letters than this may be common by chance.
const SHORTEST_WORD: usize = 3;

/// The shortest claims go first, as they hold others up least. `None` if no group has anything in
/// common, unless one `must` be found.
pub fn widen(claims: &[(&Names, Duration)], must: bool) -> Option<(Names, Duration)> {
    let mut claims = claims.to_vec();
    claims.sort_by_key(|(_, length)| *length);
    let mut candidates = Vec::new();
    for same_length in claims.chunk_by(|a, b| a.1 == b.1) {
        candidates.extend(same_length.iter().map(|(names, _)| *names));
        candidates.sort();
        if let Some(names) = by_prefix(&candidates).or_else(|| by_size(&candidates)) {
            return Some((names, same_length[0].1));
        }
    }
    let group = claims.get(..GROUP).filter(|_| must)?;
    let shortest = group.iter().map(|(names, _)| names.shortest).min()?;
    let longest = group.iter().map(|(names, _)| names.longest).max()?;
    Some((Names { prefix: String::new(), shortest, longest }, group.last()?.1))
}

fn by_prefix(sorted: &[&Names]) -> Option<Names> {
    let stems =
        sorted.windows(GROUP).map(|group| stem(common_start(&group[0].prefix, &group[GROUP - 1].prefix)));
    stems.filter(|stem| !stem.is_empty()).max_by_key(|stem| stem.len()).map(Names::under)
}

/// Random names have no prefix, but they do have a length.
fn by_size(candidates: &[&Names]) -> Option<Names> {
    let has_size = |names: &Names, size: usize| names.shortest == size && names.longest == size;
    let is_common = |size: &usize| candidates.iter().filter(|names| has_size(names, *size)).count() >= GROUP;
    let size = candidates.iter().map(|names| names.longest).find(is_common)?;
    Some(Names { prefix: String::new(), shortest: size, longest: size })
}

fn common_start<'a>(one: &'a str, other: &str) -> &'a str {
    let same = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    &one[..one.floor_char_boundary(same)]
}

/// `order/1000` to `order/1007` have `order/100` in common, and the next name may lack it.
fn stem(common: &str) -> &str {
    let up_to_separator = common.trim_end_matches(char::is_alphanumeric);
    let word = common.trim_end_matches(char::is_numeric);
    match up_to_separator {
        "" if word.len() >= SHORTEST_WORD => word,
        stem => stem,
    }
}
