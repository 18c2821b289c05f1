//! The index: what the journal's records add up to, and all the work that keeps it small.
//!
//! It has up to three layers: the table in sled, the frozen delta that a checkpoint is folding
//! into it, and the delta that takes new records.

mod checkpoint;
mod compaction;
pub mod delta;
mod fold;
pub mod lane_delta;
mod maintenance;
mod read;

use std::path::Path;
use std::sync::Arc;

use self::checkpoint::Checkpoint;
use self::compaction::{Compaction, Copied};
use self::delta::Delta;
use self::maintenance::Schedule;
use crate::disk::volume::Volume;
use crate::segments::Segments;
use crate::state::census::Census;
use crate::state::changeset::Summary;
use crate::state::table::Table;
use crate::{Backup, Key, Position, Result, Written};

/// How many checkpoints' worth of memory, and of journal, may wait before publishers should.
const BEHIND_MEMORY_RATIO: usize = 3;
const BEHIND_JOURNAL_RATIO: u64 = 8;

pub struct Index {
    table: Table,
    census: Census,
    segments: Segments,
    delta: Delta,
    applied: Position,
    synced: Position,
    committed: Summary,
    checkpoint: Option<Checkpoint>,
    checkpoints: u64,
    compaction: Option<Compaction>,
    copied: Copied,
    schedule: Schedule,
    /// Shared with a backup while it copies the table, which holds the next commit back.
    table_pin: Arc<()>,
    /// Last, so that the directory stays locked until sled has closed.
    volume: Arc<Volume>,
}

impl Index {
    /// `delta` holds the journal from `committed` to the end of `segments`, all of it synced.
    pub(crate) fn new(
        volume: Arc<Volume>,
        committed: Summary,
        table: Table,
        census: Census,
        segments: Segments,
        delta: Delta,
    ) -> Index {
        Index {
            applied: segments.end(),
            synced: segments.end(),
            table,
            census,
            segments,
            delta,
            committed,
            checkpoint: None,
            checkpoints: 0,
            compaction: None,
            copied: Copied::default(),
            schedule: Schedule::default(),
            table_pin: Arc::default(),
            volume,
        }
    }

    /// Takes in a batch. Batches come in the order in which they were written.
    pub fn apply(&mut self, written: Written) {
        let frozen = self.checkpoint.as_ref().map(|checkpoint| &checkpoint.frozen.rows);
        let may_be_stored = |key: &Key| {
            self.census.rows.contains(key) || frozen.is_some_and(|rows| rows.contains_key(key))
        };
        self.delta.add(&written.records, may_be_stored).expect("`Pending` encoded these records");
        self.segments.extend(written.segment, written.end);
        self.applied = written.end;
        self.synced(written.synced);
    }

    /// Takes in what [`Journal::sync`](crate::Journal::sync) returned.
    pub fn synced(&mut self, position: Position) {
        self.synced = self.synced.max(position);
    }

    /// Whether so much is unfolded that publishers should wait for [`maintain`](Index::maintain).
    pub fn is_behind(&self) -> bool {
        let options = &self.volume.options;
        self.delta.bytes >= BEHIND_MEMORY_RATIO * options.unfolded_bytes
            || self.applied - self.committed.position
                >= BEHIND_JOURNAL_RATIO * options.checkpoint_bytes
    }

    /// How many checkpoints were completed since start-up.
    pub fn checkpoints(&self) -> u64 {
        self.checkpoints
    }

    /// Fixes the moment of a backup: all that is applied and synced now. `destination` must be
    /// absent or empty.
    pub fn start_backup(&mut self, destination: &Path) -> Result<Backup> {
        let table = (self.table.clone(), self.table_pin.clone());
        let files = self.segments.pin(self.synced.min(self.applied));
        Backup::new(self.volume.clone(), self.committed.generation, table, files, destination)
    }
}
