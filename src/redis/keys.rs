//! The names of keys and channels, and which shard a lock lives in. All of it is stored format.

use std::collections::HashMap;

use redis::cluster_routing::Slot;
use sha2::{Digest, Sha256};

use crate::model::Name;

pub const CLUSTER_SHARDS: usize = 64;
const SLOTS_PER_SHARD: usize = 16_384 / CLUSTER_SHARDS;

/// The slot of a Cluster's shard: the middle of its equal share.
pub fn slot_of(shard: usize) -> u16 {
    (shard * SLOTS_PER_SHARD + SLOTS_PER_SHARD / 2) as u16
}

/// Each shard's key. On a Cluster, it has the lowest number that puts it in the shard's slot.
pub fn shard_keys(namespace: &str, shards: usize) -> Vec<String> {
    // About 80,000 numbers reach all 64 slots.
    const MOST_TRIES: u32 = 100_000_000;
    let key = |number: u32| format!("lockside:{{{namespace}:{number}}}");
    let mut keys = vec![key(0); shards];
    if shards > 1 {
        let mut missing: HashMap<_, _> = (0..shards).map(|i| (Slot::new(slot_of(i)), i)).collect();
        for key in (0..MOST_TRIES).map(key) {
            match missing.remove(&Some(Slot::for_key(&key))) {
                Some(shard) => keys[shard] = key,
                None if missing.is_empty() => break,
                None => {}
            }
        }
    }
    keys
}

pub fn shard_of(name: &Name, shards: usize) -> usize {
    match shards {
        1 => 0,
        _ => usize::from(Sha256::digest(name.as_str())[0]) % shards,
    }
}

/// A server's channel is this and its number; everyone's is this and 0.
pub fn channel_prefix(namespace: &str) -> String {
    format!("lockside:{namespace}:")
}
