//! Writes the shards' journals to the state file.

use std::time::Duration;

use super::Store;
use crate::{
    script::{Member, State},
    shard::{Config, Journal},
};

/// A rewrite goes out in pieces of about this size.
const CHUNK_BYTES: usize = 64 << 10;

/// Passes a file's new entries to the function that it is given, a chunk at a time.
pub type Rewriter<'a> = dyn FnMut(&mut dyn FnMut(&[u8])) + 'a;

/// A file that fails must see to it that no successor trusts it.
pub trait StateFile: Send {
    /// `sync` asks that it outlive a power cut.
    fn append(&mut self, entries: &[u8], sync: bool);

    /// Whether most of it is outdated.
    fn wants_rewrite(&self) -> bool;

    /// Replaces it, all or nothing, with what `write` passes on.
    fn rewrite(&mut self, write: &mut Rewriter);

    /// Notes that nothing follows, so that it can be trusted after a reboot too.
    fn close(&mut self);
}

pub(super) struct Recorder {
    file: Option<Box<dyn StateFile>>,
    /// With the highest reach on any shard.
    own: Member,
    predecessors: Vec<u64>,
    reaches: Vec<Duration>,
}

impl Recorder {
    pub fn new(file: Option<Box<dyn StateFile>>) -> Self {
        Self { file, own: Member::default(), predecessors: Vec::new(), reaches: Vec::new() }
    }

    pub fn begin(&mut self, config: &Config) {
        let Config { server: id, grace, .. } = *config;
        self.own = Member {
            id,
            state: State::Live,
            grace,
            reach: grace,
            about: config.about.clone(),
            ..Member::default()
        };
        (self.predecessors, self.reaches) = (config.predecessors.clone(), vec![grace; config.shards]);
    }

    pub fn record(&mut self, shard: usize, journal: &mut Journal) {
        let before = self.own.reach;
        if let Some(reach) = journal.new_reach.take() {
            self.reaches[shard] = reach;
            self.own.reach = self.reaches.iter().copied().max().unwrap_or(reach);
        }
        if self.own.reach != before {
            journal.servers(&self.own, &self.predecessors);
        }
        if let Some(file) = self.file.as_mut().filter(|_| !journal.bytes.is_empty()) {
            file.append(&journal.bytes, self.own.reach > before);
        }
        journal.bytes.clear();
        journal.bytes.shrink_to(CHUNK_BYTES);
    }

    pub fn wants_rewrite(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.wants_rewrite())
    }

    pub fn close(&mut self) {
        // Before `begin` the file is still the last server's.
        if let Some(mut file) = self.file.take().filter(|_| self.own.id != 0) {
            file.close();
        }
    }
}

impl Store {
    pub(super) fn rewrite_state(&self) {
        let shards: Vec<_> = self.slots().iter().map(|slot| slot.shard.lock()).collect();
        let Recorder { file: Some(file), own, predecessors, .. } = &mut *self.recorder.lock() else { return };
        file.rewrite(&mut |write| {
            let mut journal = Journal::new(self.started);
            journal.servers(own, predecessors);
            for shard in &shards {
                shard.write_all(&mut journal, |journal| {
                    if journal.bytes.len() >= CHUNK_BYTES {
                        write(&journal.bytes);
                        journal.bytes.clear();
                    }
                });
            }
            write(&journal.bytes);
        });
    }
}
