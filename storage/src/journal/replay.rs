//! Reads a segment back, and tells a torn tail from damage.

use super::batch::{HEADER_BYTES, Header};
use crate::disk::name::Name;
use crate::disk::volume::{File, Volume};
use crate::{Error, Position, Result};

const READ_AHEAD_BYTES: u64 = 1 << 20;
static BLANK: [u8; 4096] = [0; _];

/// What lies at the reader's position.
pub enum Found<'a> {
    /// A batch that was written whole. If its bodies are not whole now, they have been damaged.
    Batch { records: &'a [u8], bodies_whole: bool },
    /// Synced bytes that cannot be read. The reader has moved past them.
    Damage,
    /// The end of the segment, or the start of a torn tail.
    End,
}

pub struct SegmentReader {
    file: File,
    base: Position,
    salt: u64,
    /// Where the file ends.
    limit: Position,
    window: Vec<u8>,
    window_start: Position,
    pub position: Position,
    /// All before this is known to have been synced.
    pub synced: Position,
}

impl SegmentReader {
    /// Reads from `position`. The caller knows that all before `synced` was synced.
    pub fn open(volume: &Volume, base: u64, salt: u64, position: u64, synced: u64) -> Result<Self> {
        let file = volume.open(Name::Journal { base, salt })?;
        let limit = base + file.size()?;
        let window = Vec::new();
        Ok(SegmentReader { file, base, salt, limit, window, window_start: 0, position, synced })
    }

    pub fn next(&mut self) -> Result<Found<'_>> {
        let start = self.position;
        if let Some(header) = self.header(start)?.filter(|header| header.end() <= self.limit) {
            let content = start + HEADER_BYTES as u64;
            let verified = header.verify(self.bytes(content, header.end())?);
            if let Some(bodies_whole) = verified.map(|verified| verified.bodies_whole) {
                if !bodies_whole && !self.was_synced(start)? {
                    return Ok(Found::End);
                }
                self.position = header.end();
                self.synced = self.synced.max(header.synced);
                let records = self.bytes(content + header.body_bytes, header.end())?;
                return Ok(Found::Batch { records, bodies_whole });
            }
        }
        if !self.was_synced(start)? {
            return Ok(Found::End);
        }
        let next = self.next_header(start + 1)?;
        self.position = next.map_or(self.synced, |header| header.position.min(self.synced));
        Ok(Found::Damage)
    }

    pub fn damaged(&self, position: Position) -> Error {
        let offset = position - self.base;
        self.file.damaged(format!("the batch at byte {offset} was synced, but cannot be read"))
    }

    /// Erases the tail, and makes all before it durable.
    pub fn settle(mut self) -> Result<()> {
        // After a failed sync the kernel's cache can show bytes that it will never write again.
        let mut from = self.synced.max(self.base);
        while from < self.position {
            let to = self.position.min(from + READ_AHEAD_BYTES);
            let bytes = self.bytes(from, to)?.to_vec();
            self.file.write(from - self.base, &bytes)?;
            from = to;
        }
        self.file.truncate(self.position - self.base)?;
        self.file.sync()
    }

    /// Whether the caller or any later batch says so.
    fn was_synced(&mut self, position: Position) -> Result<bool> {
        let mut from = position + 1;
        while self.synced <= position {
            let Some(header) = self.next_header(from)? else { return Ok(false) };
            if header.synced > position {
                self.synced = header.synced;
            }
            from = header.end();
        }
        Ok(true)
    }

    fn header(&mut self, position: Position) -> Result<Option<Header>> {
        let (end, salt) = (position + HEADER_BYTES as u64, self.salt);
        if end > self.limit {
            return Ok(None);
        }
        Ok(Header::decode(self.bytes(position, end)?, position, salt))
    }

    fn next_header(&mut self, mut from: Position) -> Result<Option<Header>> {
        let salt = self.salt;
        while from + HEADER_BYTES as u64 <= self.limit {
            let block = self.bytes(from, self.limit.min(from + BLANK.len() as u64))?;
            let starts = block.len() - HEADER_BYTES + 1;
            if block != &BLANK[..block.len()] {
                let decode = |at| Header::decode(&block[at..], from + at as u64, salt);
                if let Some(header) = (0..starts).find_map(decode) {
                    return Ok(Some(header));
                }
            }
            from += starts as u64;
        }
        Ok(None)
    }

    fn bytes(&mut self, start: Position, end: Position) -> Result<&[u8]> {
        if start < self.window_start || end > self.window_start + self.window.len() as u64 {
            let len = (end - start).max(READ_AHEAD_BYTES).min(self.limit - start);
            self.window = self.file.read(start - self.base, len)?;
            self.window_start = start;
        }
        Ok(&self.window[(start - self.window_start) as usize..(end - self.window_start) as usize])
    }
}

/// The base and the salt of each segment among sorted `names`.
pub fn segments(names: &[Name]) -> Vec<(Position, u64)> {
    let parts = |name: &Name| match *name {
        Name::Journal { base, salt } => Some((base, salt)),
        _ => None,
    };
    names.iter().filter_map(parts).collect()
}
