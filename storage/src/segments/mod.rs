//! The files that hold bodies: which positions each covers, and when it can go.
//!
//! Usage counts the entries in the table only. That is enough: a body that no entry names at a
//! checkpoint can never be named again.

mod bodies;
mod packed;
mod rewrite;
mod usage;

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use self::packed::Fences;
use self::rewrite::Rewrite;
use self::usage::Usage;
use crate::disk::name::Name;
use crate::disk::volume::{File, Volume};
use crate::{BodyRef, Entry, Error, Position, Result};

/// A file that is neither removed nor reused while someone else holds this too.
pub type Pin = Arc<Name>;

struct Segment {
    name: Pin,
    span: Range<Position>,
    /// On disk.
    bytes: u64,
    usage: Usage,
    /// It is not rewritten while more entries than this need it.
    rewrite_below: u64,
    /// Of a packed file, once it has been read.
    fences: Option<Fences>,
}

impl Segment {
    fn new(name: Name, span: Range<Position>, bytes: u64) -> Segment {
        let (name, usage) = (Arc::new(name), Usage::default());
        Segment { name, span, bytes, usage, rewrite_below: u64::MAX, fences: None }
    }
}

pub struct Segments {
    volume: Arc<Volume>,
    /// In order, with gaps. The last is the one that the journal writes.
    list: Vec<Segment>,
    /// Where the last search ended, since neighbours in a lane mostly share a segment.
    recent: usize,
    open_files: HashMap<Name, File>,
    /// Needed no longer, with whether each could serve as a spare.
    retired: Vec<(Pin, bool)>,
    rewrite: Option<Rewrite>,
}

impl Segments {
    /// Takes the packed files among `names`, and the `journal` files that they do not replace.
    pub fn new(
        volume: Arc<Volume>,
        names: &[Name],
        journal: Vec<(Name, Range<Position>)>,
    ) -> Result<Segments> {
        let mut found: Vec<_> = journal
            .into_iter()
            .map(|(name, span)| Segment::new(name, span.clone(), span.end - span.start))
            .collect();
        for &name in names {
            if let Name::Packed { base, end, .. } = name {
                found.push(Segment::new(name, base..end, volume.open(name)?.size()?));
            }
        }
        // A crash can leave a rewritten file beside its replacement, which sorts before it.
        found.sort_by_key(|found| (found.span.start, Reverse((found.span.end, *found.name))));
        let mut list: Vec<Segment> = Vec::new();
        for segment in found {
            if list.last().is_none_or(|last| last.span.end <= segment.span.start) {
                list.push(segment);
            }
        }
        let open_files = HashMap::default();
        Ok(Segments { volume, list, recent: 0, open_files, retired: Vec::new(), rewrite: None })
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.list.iter().map(|segment| *segment.name)
    }

    pub fn spans(&self) -> Vec<Range<Position>> {
        self.list.iter().map(|segment| segment.span.clone()).collect()
    }

    pub fn head_base(&self) -> Position {
        self.list.last().map_or(0, |head| head.span.start)
    }

    pub fn end(&self) -> Position {
        self.list.last().map_or(0, |head| head.span.end)
    }

    /// Notes that the journal now ends at `end`, in the file `name`.
    pub fn extend(&mut self, name: Name, end: Position) {
        let base = self.end();
        match self.list.last_mut() {
            Some(head) if *head.name == name => {
                (head.span.end, head.bytes) = (end, end - head.span.start);
            }
            _ => self.list.push(Segment::new(name, base..end, end - base)),
        }
    }

    /// Notes a change to a page of the table.
    pub fn replace_entries(&mut self, old: &[Entry], new: &[Entry]) -> Result<()> {
        for entry in new {
            let index = self.find(entry.body)?;
            self.list[index].usage.add(entry.body);
        }
        for entry in old {
            let index = self.find(entry.body)?;
            self.list[index].usage.subtract(entry.body);
        }
        if let Some(rewrite) = &mut self.rewrite {
            rewrite.mark(new);
        }
        Ok(())
    }

    /// Retires what the checkpoint at `covered` has no use for. Usage must be that checkpoint's.
    pub fn retire_dead(&mut self, covered: Position) {
        let head_base = self.head_base();
        let is_dead = |segment: &mut Segment| {
            segment.usage.entries == 0
                && segment.span.start < head_base
                && segment.span.end <= covered
                && !self.rewrite.as_ref().is_some_and(|rewrite| rewrite.covers(segment.span.start))
        };
        let dead: Vec<Segment> = self.list.extract_if(.., is_dead).collect();
        dead.into_iter().for_each(|segment| self.retire_segment(segment));
    }

    /// Has a file removed in its turn.
    pub fn retire(&mut self, name: Name) {
        self.retired.push((Arc::new(name), false));
    }

    fn retire_segment(&mut self, segment: Segment) {
        self.open_files.remove(&*segment.name);
        let is_reusable = matches!(*segment.name, Name::Journal { .. })
            && segment.bytes <= self.volume.options.segment_bytes;
        self.retired.push((segment.name, is_reusable));
    }

    pub fn has_retired(&self) -> bool {
        !self.retired.is_empty()
    }

    /// Removes part of one retired file or keeps it as a spare, and returns whether there was one.
    pub fn remove_retired(&mut self) -> Result<bool> {
        let is_free = |(name, _): &(Pin, bool)| Arc::strong_count(name) == 1;
        let Some(index) = self.retired.iter().rposition(is_free) else { return Ok(false) };
        let (name, is_reusable) = self.retired.remove(index);
        let is_spare = is_reusable && !self.volume.is_tight()? && self.volume.offer_spare(*name)?;
        if !is_spare && !self.volume.remove_part(*name)? {
            self.retired.push((name, false));
        }
        Ok(true)
    }

    /// Every file up to `end`, with how many of its bytes that takes.
    pub fn pin(&self, end: Position) -> Vec<(Pin, u64)> {
        let needed = self.list.iter().take_while(|segment| segment.span.start <= end);
        let bytes = |segment: &Segment| match *segment.name {
            Name::Journal { base, .. } => segment.span.end.min(end) - base,
            _ => segment.bytes,
        };
        needed.map(|segment| (segment.name.clone(), bytes(segment))).collect()
    }

    /// Each file that an entry needs, with its span and how many of its bytes that takes.
    pub fn in_use(&self) -> impl Iterator<Item = (Name, Range<Position>, u64)> {
        let needed = self.list.iter().filter(|segment| segment.usage.entries > 0);
        needed.map(|segment| (*segment.name, segment.span.clone(), segment.bytes))
    }

    #[inline]
    fn find(&mut self, body: BodyRef) -> Result<usize> {
        let holds = |segment: &Segment| segment.span.contains(&body.position);
        if !self.list.get(self.recent).is_some_and(holds) {
            self.recent = self.list.partition_point(|segment| segment.span.end <= body.position);
            if !self.list.get(self.recent).is_some_and(holds) {
                let problem =
                    format!("the segment that held position {:x} is missing", body.position);
                return Err(Error::damaged(self.volume.root(), problem));
            }
        }
        Ok(self.recent)
    }
}
