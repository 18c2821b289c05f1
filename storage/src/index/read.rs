//! Reads a lane through the index's layers.

use std::ops::Range;

use super::Index;
use super::lane_delta::LaneDelta;
use crate::state::page;
use crate::{Body, BodyRef, Entry, LaneId, Page, Read, Result, append_to_body};

/// Gathers entries up to a read's limits.
struct Selection<'a> {
    read: &'a Read,
    entries: Vec<Entry>,
    bytes: usize,
    /// The first entry that did not fit.
    next: Option<u64>,
}

impl Selection<'_> {
    /// Offers entries as the `layers` above them leave them, and returns whether it wants more.
    fn offer(&mut self, entries: impl Iterator<Item = Entry>, layers: &[&LaneDelta]) -> bool {
        let read = self.read;
        let wanted = entries.filter(|entry| read.offsets.contains(&entry.offset));
        let revise = |entry| layers.iter().try_fold(entry, |entry, layer| layer.revise(entry));
        for entry in wanted.filter_map(revise) {
            self.bytes += entry.body.len as usize;
            let is_full = self.entries.len() >= read.max_entries || self.bytes > read.max_bytes;
            if is_full && !self.entries.is_empty() {
                self.next = Some(entry.offset);
                return false;
            }
            self.entries.push(entry);
        }
        true
    }
}

impl Index {
    /// Sees all that was applied, synced or not. Every body is checked against its checksum.
    pub fn read(&mut self, read: &Read) -> Result<Page> {
        let Selection { entries, next, .. } = self.select(read)?;
        let refs: Vec<BodyRef> = entries.iter().map(|entry| entry.body).collect();
        let mut bodies = Vec::with_capacity(refs.len());
        self.segments.read(&refs, |_, bytes| {
            append_to_body(bodies.push_mut(Body::with_capacity(bytes.len())), bytes)
        })?;
        let entries = entries.into_iter().zip(bodies).collect();
        Ok(Page { entries, next: next.unwrap_or(read.offsets.end) })
    }

    /// An offset within `offsets` that parts the entries which are `is_before` from those that
    /// follow them and are not. It bisects, and reads no body.
    pub fn partition_point(
        &self,
        lane: LaneId,
        Range { mut start, mut end }: Range<u64>,
        is_before: impl Fn(&Entry) -> bool,
    ) -> Result<u64> {
        while start < end {
            let middle = start.midpoint(end);
            let read = Read { lane, offsets: middle..end, max_entries: 1, max_bytes: 0 };
            match self.select(&read)?.entries.first() {
                Some(entry) if is_before(entry) => start = entry.offset + 1,
                _ => end = middle,
            }
        }
        Ok(start)
    }

    fn select<'a>(&self, read: &'a Read) -> Result<Selection<'a>> {
        let frozen = self.checkpoint.as_ref().map(|checkpoint| &checkpoint.frozen);
        let deltas = frozen.into_iter().chain([&self.delta]);
        let layers: Vec<_> = deltas.filter_map(|delta| delta.lanes.get(&read.lane)).collect();
        // Skips what was removed from the front, which may be millions of entries.
        let start = |layers: &[&LaneDelta]| {
            layers.iter().try_fold(read.offsets.start, |offset, layer| layer.next_kept(offset))
        };

        let mut selection = Selection { read, entries: Vec::new(), bytes: 0, next: None };
        if let Some(start) = start(&layers).filter(|_| self.census.lanes.contains_key(&read.lane)) {
            for stored in self.table.pages(read.lane, page::number(start)) {
                let (number, bytes) = stored?;
                if page::start(number) >= read.offsets.end {
                    break;
                } else if !selection.offer(self.table.entries(number, &bytes)?.into_iter(), &layers)
                {
                    return Ok(selection);
                }
            }
        }
        for (depth, layer) in layers.iter().enumerate() {
            let above = &layers[depth + 1..];
            if let Some(start) = start(above)
                && !selection.offer(layer.appended(start..read.offsets.end), above)
            {
                break;
            }
        }
        Ok(selection)
    }
}
