//! The `checkpoint` file: a summary, then every change that the checkpoint makes to the table.
//!
//! Renaming it into place commits the checkpoint. The table is changed only afterwards, in any
//! number of slices, and recovery repeats them if the table's stamp is still the one before.
//!
//! The file is a run of blocks: a length, a checksum, then the content. The first holds the
//! summary, and the last ends with the change to the stamp.

use std::ops::Range;

use super::table::{Change, Slot, Table};
use crate::disk::name::Name;
use crate::disk::volume::{File, Volume};
use crate::encoding::{Reader, checksum, put};
use crate::{Position, Result};

const BLOCK_HEADER_BYTES: u64 = 16;

#[derive(Clone, Default)]
pub struct Summary {
    /// Counts checkpoints. Number 0 is an empty directory's, and has no changes.
    pub number: u64,
    /// Replay starts here.
    pub position: Position,
    /// Of the table.
    pub generation: u64,
    /// What each segment held. The last was being written.
    pub spans: Vec<Range<Position>>,
}

impl Summary {
    fn encode(&self, out: &mut Vec<u8>) {
        let spans = self.spans.iter().flat_map(|span| [span.start, span.end]);
        for field in [self.number, self.position, self.generation].into_iter().chain(spans) {
            put(out, field);
        }
    }

    fn decode(bytes: &[u8]) -> Option<Summary> {
        let mut input = Reader(bytes);
        let (number, position, generation) = (input.integer()?, input.integer()?, input.integer()?);
        let mut spans = Vec::new();
        while !input.is_empty() {
            spans.push(input.integer()?..input.integer()?);
        }
        Some(Summary { number, position, generation, spans })
    }
}

pub struct ChangesetWriter {
    file: File,
    offset: u64,
    /// Kept until it is written, so that a full disk only delays it.
    block: Vec<u8>,
}

impl ChangesetWriter {
    /// The summary is the first block: `flush` before any `push`.
    pub fn create(volume: &Volume, summary: &Summary) -> Result<ChangesetWriter> {
        let mut block = Vec::new();
        summary.encode(&mut block);
        Ok(ChangesetWriter { file: volume.create(Name::NewCheckpoint)?, offset: 0, block })
    }

    pub fn push(&mut self, change: &Change<'_>) {
        self.block.extend_from_slice(&change.slot.encode());
        for len in [change.old_len, change.value.map(<[u8]>::len)] {
            put(&mut self.block, len.map_or(0, |len| len as u64 + 1));
        }
        self.block.extend_from_slice(change.value.unwrap_or_default());
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.block.len()
    }

    pub fn flush(&mut self, volume: &Volume) -> Result<()> {
        if !self.block.is_empty() {
            volume.make_room_for_slice(self.block.len())?;
            let header = [self.block.len() as u64, checksum(self.offset, &self.block)];
            let bytes = [header.map(u64::to_le_bytes).as_flattened(), &self.block].concat();
            self.file.write(self.offset, &bytes)?;
            self.offset += bytes.len() as u64;
            self.block.clear();
        }
        Ok(())
    }

    pub fn commit(&mut self, volume: &Volume) -> Result<()> {
        self.flush(volume)?;
        self.file.sync()?;
        volume.rename(Name::NewCheckpoint, Name::Checkpoint)
    }
}

pub struct ChangesetReader {
    file: File,
    offset: u64,
}

impl ChangesetReader {
    pub fn open(volume: &Volume) -> Result<(Summary, ChangesetReader)> {
        let mut reader = ChangesetReader { file: volume.open(Name::Checkpoint)?, offset: 0 };
        let block = reader.block()?;
        let summary = Summary::decode(&block);
        let summary = summary.ok_or_else(|| reader.file.damaged("its summary is malformed"))?;
        reader.offset += BLOCK_HEADER_BYTES + block.len() as u64;
        Ok((summary, reader))
    }

    /// Applies the next block to each of `tables`, and returns whether another follows.
    pub fn apply_block(&mut self, volume: &Volume, tables: &[&Table]) -> Result<bool> {
        let block = self.block()?;
        volume.make_room_for_slice(2 * tables.len() * block.len())?;
        let (mut input, mut has_more) = (Reader(&block), true);
        while !input.is_empty() {
            let change = decode_change(&mut input);
            let change = change.ok_or_else(|| self.file.damaged("a change is malformed"))?;
            tables.iter().try_for_each(|table| table.apply(&change))?;
            has_more = change.slot != Slot::Stamp;
        }
        self.offset += BLOCK_HEADER_BYTES + block.len() as u64;
        Ok(has_more)
    }

    /// Brings a table up to `summary` after a crash.
    pub fn catch_up(mut self, volume: &Volume, summary: &Summary, table: &Table) -> Result<()> {
        let (found, wanted) = (table.stamp()?.number, summary.number);
        if found + 1 == wanted {
            while self.apply_block(volume, &[table])? {}
        } else if found != wanted {
            return Err(table.damaged(format!("it holds checkpoint {found} in place of {wanted}")));
        }
        Ok(())
    }

    fn block(&self) -> Result<Vec<u8>> {
        let header = self.file.read(self.offset, BLOCK_HEADER_BYTES)?;
        let mut header = Reader(&header);
        if let (Some(len), Some(sum)) = (header.fixed64(), header.fixed64())
            && len <= self.file.size()?
        {
            let block = self.file.read(self.offset + BLOCK_HEADER_BYTES, len)?;
            if checksum(self.offset, &block) == sum {
                return Ok(block);
            }
        }
        Err(self.file.damaged(format!("the block at byte {} fails its checksum", self.offset)))
    }
}

fn decode_change<'a>(input: &mut Reader<'a>) -> Option<Change<'a>> {
    let slot = Slot::decode(input)?;
    let mut len = || Some(usize::try_from(input.integer()?).ok()?.checked_sub(1));
    let (old_len, len) = (len()?, len()?);
    let value = match len {
        Some(len) => Some(input.take(len)?),
        None => None,
    };
    Some(Change { slot, old_len, value })
}
