//! Copies the table into a fresh database, since sled's file hardly ever shrinks.
//!
//! Checkpoints go on meanwhile, and change both. The copy takes over when it is whole, and the old
//! database goes once a checkpoint names the new one.

use super::Index;
use crate::Result;
use crate::disk::name::Name;
use crate::state::table::Table;

/// How many times the live state sled's file may be. A fresh copy is already about half that.
const SIZE_RATIO: u64 = 8;

pub struct Compaction {
    pub target: Table,
    cursor: Vec<u8>,
}

/// How the last copy came out.
#[derive(Default)]
pub struct Copied {
    live_bytes: u64,
    file_bytes: u64,
}

impl Index {
    pub(super) fn consider_compaction(&mut self) -> Result<()> {
        let (live, slack) = (self.census.live_bytes, self.volume.options.state_slack_bytes);
        // However large an empty database is, a fresh copy is never copied again at once.
        let fresh = if live >= self.copied.live_bytes / 2 { self.copied.file_bytes } else { 0 };
        let allowed = (slack + SIZE_RATIO * live).max(2 * fresh);
        if self.compaction.is_none()
            && self.table.size()? > allowed
            // A copy is a luxury: it must not take the last of the disk.
            && self.volume.free_bytes()? > SIZE_RATIO * live + self.volume.options.reserve_bytes / 4
        {
            let target = Table::create(&self.volume, self.table.generation + 1)?;
            self.compaction = Some(Compaction { target, cursor: Vec::new() });
        }
        Ok(())
    }

    /// Does one slice. No checkpoint may be in progress.
    pub(super) fn advance_compaction(&mut self) -> Result<()> {
        let Some(Compaction { target, cursor }) = &mut self.compaction else { return Ok(()) };
        let bytes = self.volume.options.slice_bytes();
        self.volume.make_room_for_slice(bytes)?;
        if !self.table.copy(target, cursor, bytes)? {
            self.copied = Copied { live_bytes: self.census.live_bytes, file_bytes: target.size()? };
            self.table = target.clone();
            self.compaction = None;
        }
        Ok(())
    }

    pub(super) fn abandon_compaction(&mut self) -> Result<()> {
        let generation = self.compaction.take().map(|compaction| compaction.target.generation);
        generation.map_or(Ok(()), |generation| self.volume.remove(Name::State { generation }))
    }
}
