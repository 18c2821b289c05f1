//! One lane's changes, as a layer over its older entries.
//!
//! An entry is appended above every live one, so the layer splits the lane at `floor`: from there
//! up it holds the entries themselves, and below it holds removals and marks. Laying it over
//! entries that already show its effect changes nothing, so reads need not know how far a
//! checkpoint has come.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use crate::state::page;
use crate::{BodyRef, Entry};

/// With its share of a B-tree's node.
const MAP_ITEM_BYTES: usize = 40;

pub struct LaneDelta {
    floor: u64,
    /// No appended entry is at or above this. It spares each append a look at the one before.
    ceiling: u64,
    /// In order. One removed from the middle stays for a while, with no body; the ends are live.
    appended: VecDeque<Entry>,
    dead: usize,
    /// The start and the end of ranges that do not touch.
    removed: BTreeMap<u64, u64>,
    removed_offsets: u64,
    marks: BTreeMap<u64, u64>,
}

impl Default for LaneDelta {
    fn default() -> LaneDelta {
        LaneDelta {
            floor: u64::MAX,
            ceiling: 0,
            appended: VecDeque::new(),
            dead: 0,
            removed: BTreeMap::new(),
            removed_offsets: 0,
            marks: BTreeMap::new(),
        }
    }
}

fn is_dead(entry: &Entry) -> bool {
    entry.body.position == 0
}

impl LaneDelta {
    #[inline]
    pub fn append(&mut self, entry: Entry) {
        if entry.offset < self.ceiling
            && self.appended.back().is_some_and(|last| last.offset >= entry.offset)
        {
            // Only in a repair: the removal that freed this offset was in a batch that is lost.
            self.remove(entry.offset..u64::MAX);
        }
        self.floor = self.floor.min(entry.offset);
        self.ceiling = entry.offset + 1;
        self.appended.push_back(entry);
    }

    pub fn remove(&mut self, offsets: Range<u64>) {
        if offsets.start < self.floor {
            self.remove_older(offsets.start..offsets.end.min(self.floor));
        }
        let (from, to) = (self.index(offsets.start), self.index(offsets.end));
        if from == 0 && self.dead == 0 {
            self.appended.drain(..to);
            return;
        }
        for entry in self.appended.range_mut(from..to).filter(|entry| !is_dead(entry)) {
            entry.body = BodyRef::default();
            self.dead += 1;
        }
        while self.appended.pop_front_if(|entry| is_dead(entry)).is_some()
            || self.appended.pop_back_if(|entry| is_dead(entry)).is_some()
        {
            self.dead -= 1;
        }
        if self.dead > self.appended.len() / 2 {
            self.appended.retain(|entry| !is_dead(entry));
            self.dead = 0;
        }
    }

    pub fn mark(&mut self, offset: u64, mark: u64) {
        if offset < self.floor {
            self.marks.insert(offset, mark);
        } else if let Some(entry) = self.appended.get_mut(self.index(offset))
            && entry.offset == offset
        {
            entry.mark = mark;
        }
    }

    /// What has become of an older entry.
    #[inline]
    pub fn revise(&self, mut entry: Entry) -> Option<Entry> {
        if self.next_kept(entry.offset) != Some(entry.offset) {
            return None;
        }
        if let Some(&mark) = self.marks.get(&entry.offset) {
            entry.mark = mark;
        }
        Some(entry)
    }

    /// What has become of a page.
    pub fn revise_page(&self, number: u64, old: &[Entry]) -> Vec<Entry> {
        let kept = old.iter().filter_map(|entry| self.revise(*entry));
        kept.chain(self.appended(page::start(number)..page::start(number + 1))).collect()
    }

    /// The first offset from `offset` on at which an older entry would still be live.
    #[inline]
    pub fn next_kept(&self, offset: u64) -> Option<u64> {
        let removal = self.removed.range(..=offset).next_back();
        Some(removal.map_or(offset, |(_, &end)| end.max(offset))).filter(|kept| *kept < self.floor)
    }

    /// The first offset from `offset` on at which an older entry would be removed or marked.
    pub fn next_revised(&self, offset: u64) -> Option<u64> {
        if self.removed.range(..=offset).next_back().is_some_and(|(_, &end)| end > offset) {
            return Some(offset);
        }
        let next = |map: &BTreeMap<u64, u64>| map.range(offset..).next().map(|(&start, _)| start);
        next(&self.removed).into_iter().chain(next(&self.marks)).min()
    }

    /// The live entries appended within `offsets`.
    pub fn appended(&self, offsets: Range<u64>) -> impl Iterator<Item = Entry> {
        let from = self.appended.range(self.index(offsets.start)..).copied();
        from.take_while(move |entry| entry.offset < offsets.end).filter(|entry| !is_dead(entry))
    }

    /// At least the number of older entries that were removed.
    pub fn removed_offsets(&self) -> u64 {
        self.removed_offsets
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.appended.capacity() * size_of::<Entry>()
            + (self.removed.len() + self.marks.len()) * MAP_ITEM_BYTES
    }

    /// The place of the first appended entry at or above `offset`.
    #[inline]
    fn index(&self, offset: u64) -> usize {
        let (Some(first), Some(last)) = (self.appended.front(), self.appended.back()) else {
            return 0;
        };
        let len = self.appended.len();
        if offset <= first.offset {
            return 0;
        } else if offset > last.offset {
            return len;
        }
        // Most lanes have no holes, or have them only behind a few entries that are held up.
        let guess = (len - 1).saturating_sub((last.offset - offset).try_into().unwrap_or(len));
        if self.appended[guess].offset == offset {
            return guess;
        }
        self.appended.partition_point(|entry| entry.offset < offset)
    }

    fn remove_older(&mut self, Range { mut start, mut end }: Range<u64>) {
        while let Some((&other_start, &other_end)) = self.removed.range(..=end).next_back()
            && other_end >= start
        {
            self.removed.remove(&other_start);
            self.removed_offsets -= other_end - other_start;
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        self.removed.insert(start, end);
        self.removed_offsets += end - start;
    }
}
