//! A checkpoint, from freezing the delta to the table's new stamp.

use std::mem;
use std::sync::Arc;

use super::Index;
use super::delta::Delta;
use super::fold::{Fold, Ledger};
use crate::Result;
use crate::disk::name::Name;
use crate::state::changeset::{ChangesetReader, ChangesetWriter, Summary};
use crate::state::table::{Change, Slot, Stamp};

pub struct Checkpoint {
    /// Reads still go through it until the table has all of it.
    pub frozen: Delta,
    summary: Summary,
    phase: Phase,
}

enum Phase {
    Folding(Fold, ChangesetWriter),
    Committing(ChangesetWriter),
    Applying(ChangesetReader),
}

#[derive(PartialEq)]
pub enum Progress {
    Made,
    /// It waits for the journal's sync, or for a backup to finish with the table.
    Blocked,
}

impl Index {
    pub(super) fn begin_checkpoint(&mut self) -> Result<()> {
        let summary = Summary {
            number: self.committed.number + 1,
            position: self.applied,
            generation: self.table.generation,
            spans: self.segments.spans(),
        };
        self.volume.make_room_for_slice(0)?;
        let changes = ChangesetWriter::create(&self.volume, &summary)?;
        let frozen = mem::take(&mut self.delta);
        let phase = Phase::Folding(Fold::new(&frozen, &self.census), changes);
        self.checkpoint = Some(Checkpoint { frozen, summary, phase });
        self.schedule.checkpoint_begun();
        Ok(())
    }

    /// Does one slice of the checkpoint in progress. A full disk only postpones the slice.
    pub(super) fn advance_checkpoint(&mut self) -> Result<Progress> {
        let Some(Checkpoint { frozen, summary, phase }) = &mut self.checkpoint else {
            return Ok(Progress::Made);
        };
        let volume = &*self.volume;
        match phase {
            Phase::Folding(fold, changes) => {
                changes.flush(volume)?;
                let (census, segments) = (&mut self.census, &mut self.segments);
                let mut ledger = Ledger { table: &self.table, census, segments, changes };
                for _ in 0..volume.options.slice_items {
                    if ledger.changes.unwritten_bytes() >= volume.options.slice_bytes() {
                        break;
                    } else if !fold.step(frozen, &mut ledger)? {
                        self.finish_folding();
                        break;
                    }
                }
            }
            Phase::Committing(changes) => {
                if self.synced < summary.position || Arc::strong_count(&self.table_pin) > 1 {
                    return Ok(Progress::Blocked);
                }
                changes.commit(volume)?;
                *phase = Phase::Applying(ChangesetReader::open(volume)?.1);
                let previous = mem::replace(&mut self.committed, summary.clone());
                self.segments.retire_dead(summary.position);
                if previous.generation != summary.generation {
                    self.segments.retire(Name::State { generation: previous.generation });
                }
            }
            Phase::Applying(changes) => {
                let copy = self.compaction.as_ref().map(|compaction| &compaction.target);
                let tables: Vec<_> = [&self.table].into_iter().chain(copy).collect();
                if !changes.apply_block(volume, &tables)? {
                    self.checkpoint = None;
                    self.checkpoints += 1;
                    self.schedule.checkpoint_finished();
                }
            }
        }
        Ok(Progress::Made)
    }

    fn finish_folding(&mut self) {
        self.checkpoint = self.checkpoint.take().map(|Checkpoint { frozen, summary, phase }| {
            let Phase::Folding(_, mut changes) = phase else { unreachable!("it was folding") };
            let Summary { number, position, .. } = summary;
            let stamp = Stamp { number, position, digest: self.census.digest }.encode();
            changes.push(&Change { slot: Slot::Stamp, old_len: None, value: Some(&stamp) });
            Checkpoint { frozen, summary, phase: Phase::Committing(changes) }
        });
    }
}
