//! Replaces nearly dead segments with packed files, so that a few old messages pin little disk.
//!
//! A pass over the table marks the bodies that are still named, and checkpoints that run meanwhile
//! mark what they write. The marked bodies keep their positions, so no entry has to change.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use super::{Segment, Segments, packed};
use crate::disk::name::Name;
use crate::disk::volume::File;
use crate::state::table::{Slot, Table};
use crate::{BodyRef, Entry, Position, Result};

/// A segment is nearly dead when less than one part in this many is needed.
const SPARSE_RATIO: u64 = 4;

/// A packed file under this share of a segment joins its neighbour's, which keeps files few.
const SMALL_RATIO: u64 = 32;

/// Bounds the marks' memory to about 10 MB.
const MARKS_LIMIT: u64 = 300_000;

/// Marking reads every entry in the table, so a pass must give back this much for each.
const GAIN_PER_ENTRY_BYTES: u64 = 16;

pub struct Rewrite {
    /// Each becomes one file, and covers whole segments.
    groups: VecDeque<Range<Position>>,
    marks: BTreeSet<BodyRef>,
    /// Where marking goes on, until it is done.
    cursor: Option<Slot>,
    /// The first group's file, and its size so far.
    output: Option<(File, u64)>,
}

impl Rewrite {
    pub fn covers(&self, position: Position) -> bool {
        let index = self.groups.partition_point(|group| group.end <= position);
        self.groups.get(index).is_some_and(|group| group.contains(&position))
    }

    /// Once the pass is done, every body that can still be named has been marked.
    pub fn mark(&mut self, entries: &[Entry]) {
        if self.cursor.is_some() {
            for entry in entries {
                if self.covers(entry.body.position) {
                    self.marks.insert(entry.body);
                }
            }
        }
    }

    fn advance_marking(&mut self, table: &Table, from: Slot, pages: usize) -> Result<()> {
        for (count, stored) in table.scan(from).enumerate() {
            let (slot, bytes) = stored?;
            if count == pages {
                self.cursor = Some(slot);
                return Ok(());
            } else if let Slot::Page { number, .. } = slot {
                self.mark(&table.entries(number, &bytes)?);
            }
        }
        self.cursor = None;
        Ok(())
    }

    /// Takes the next marks below `end`, up to about `bytes` of bodies.
    fn take_marks(&mut self, end: Position, bytes: usize) -> Vec<BodyRef> {
        let (mut bodies, mut taken) = (Vec::new(), 0);
        while taken < bytes && self.marks.first().is_some_and(|body| body.position < end) {
            bodies.extend(self.marks.pop_first());
            // However small, a body may cost a read of its own.
            taken += bodies.last().map_or(0, |body| body.len as usize).max(256);
        }
        bodies
    }
}

/// Neighbouring segments that could share a packed file.
#[derive(Default)]
struct Group {
    span: Range<Position>,
    live_bytes: u64,
    gain_bytes: u64,
}

impl Segments {
    pub fn is_rewriting(&self) -> bool {
        self.rewrite.is_some()
    }

    /// Starts a rewrite if it is worth a pass over a table of `entries`.
    pub fn consider_rewrite(&mut self, covered: Position, entries: u64) -> Result<()> {
        let groups = self.sparse_groups(covered.min(self.head_base()));
        let worthwhile = match self.volume.is_tight()? {
            true => 1,
            false => (2 * self.volume.options.segment_bytes).max(entries * GAIN_PER_ENTRY_BYTES),
        };
        if groups.iter().map(|group| group.gain_bytes).sum::<u64>() >= worthwhile {
            // Only a pass's worth is taken: the rest is considered again afterwards.
            let mut marks = 0;
            let groups = groups.into_iter().map(|group| group.span).take_while(|span| {
                let has_room = marks < MARKS_LIMIT;
                let members = &self.list[self.members(span)];
                marks += members.iter().map(|member| member.usage.estimated_bodies()).sum::<u64>();
                has_room
            });
            let (groups, cursor) = (groups.collect(), Some(Slot::FIRST_PAGE));
            self.rewrite = Some(Rewrite { groups, marks: BTreeSet::new(), cursor, output: None });
        }
        Ok(())
    }

    fn sparse_groups(&self, limit: Position) -> Vec<Group> {
        let segment_bytes = self.volume.options.segment_bytes;
        let mut groups: Vec<Group> = Vec::new();
        let mut is_open = false;
        for segment in self.list.iter().take_while(|segment| segment.span.end <= limit) {
            let live_bytes = segment.usage.estimated_bytes();
            let is_sparse = live_bytes < segment.bytes / SPARSE_RATIO
                && segment.usage.entries <= segment.rewrite_below;
            if !is_sparse && segment.bytes >= segment_bytes / SMALL_RATIO {
                is_open = false;
                continue;
            }
            let has_room = |group: &Group| group.live_bytes < segment_bytes / SPARSE_RATIO;
            if !is_open || !groups.last().is_some_and(has_room) {
                groups.push(Group { span: segment.span.clone(), ..Group::default() });
            }
            if let Some(group) = groups.last_mut() {
                group.span.end = segment.span.end;
                group.live_bytes += live_bytes;
                group.gain_bytes += if is_sparse { segment.bytes - live_bytes } else { 0 };
            }
            is_open = true;
        }
        groups.retain(|group| group.gain_bytes > 0);
        groups
    }

    /// Does one slice. The table must hold the checkpoint at `covered`, with none in progress.
    /// After an error, the rewrite is gone.
    pub fn advance_rewrite(&mut self, table: &Table, covered: Position) -> Result<()> {
        let Some(mut rewrite) = self.rewrite.take() else { return Ok(()) };
        match (rewrite.cursor, rewrite.groups.front().cloned()) {
            (Some(from), _) => {
                rewrite.advance_marking(table, from, self.volume.options.slice_items)?
            }
            (None, Some(group)) => self.advance_packing(&mut rewrite, group)?,
            (None, None) => {
                self.retire_dead(covered);
                return Ok(());
            }
        }
        self.rewrite = Some(rewrite);
        Ok(())
    }

    pub fn abandon_rewrite(&mut self) -> Result<()> {
        self.rewrite = None;
        self.volume.remove(Name::NewPacked)
    }

    fn advance_packing(&mut self, rewrite: &mut Rewrite, group: Range<Position>) -> Result<()> {
        let (file, size) = match rewrite.output.take() {
            Some(output) => output,
            None => (self.volume.create(Name::NewPacked)?, 0),
        };
        let bodies = rewrite.take_marks(group.end, 2 * self.volume.options.slice_bytes());
        if bodies.is_empty() {
            file.sync()?;
            rewrite.groups.pop_front();
            return self.replace_group(group, size);
        }
        let mut items = Vec::new();
        self.read(&bodies, |body, bytes| packed::push(&mut items, body, bytes))?;
        self.volume.make_room_for_slice(items.len())?;
        file.write(size, &items)?;
        rewrite.output = Some((file, size + items.len() as u64));
        Ok(())
    }

    fn replace_group(&mut self, span: Range<Position>, bytes: u64) -> Result<()> {
        let members = self.members(&span);
        let serials = self.list[members.clone()].iter().map(|member| match *member.name {
            Name::Packed { serial, .. } => serial + 1,
            _ => 0,
        });
        let serial = serials.max().unwrap_or(0);
        let name = Name::Packed { base: span.start, end: span.end, serial };
        self.volume.rename(Name::NewPacked, name)?;

        let mut packed = Segment::new(name, span, bytes);
        self.list[members.clone()].iter().for_each(|member| packed.usage.absorb(&member.usage));
        // Or an estimate that is too low would have it rewritten again and again.
        packed.rewrite_below = packed.usage.entries / 2;
        let replaced: Vec<Segment> = self.list.splice(members, [packed]).collect();
        replaced.into_iter().for_each(|segment| self.retire_segment(segment));
        Ok(())
    }

    fn members(&self, span: &Range<Position>) -> Range<usize> {
        let index = |position| self.list.partition_point(|segment| segment.span.start < position);
        index(span.start)..index(span.end)
    }
}
