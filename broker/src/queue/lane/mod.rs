//! The waiting messages of one queue at one priority, in the order of their offsets.
//!
//! A short lane is all in memory. A long one has a *gap*: a range of offsets whose entries are
//! only on disk. Items below the gap are its head, and items above it its tail, which lets a
//! consumer that catches up leave the disk behind. A selector may pull items out of the gap.

mod lease;
mod log;
mod paging;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use troika_storage::{LaneId, LaneSummary, Record};

use self::lease::Lease;
pub(super) use self::paging::Pager;
use super::{Arrival, Item, Mark};
use crate::keys::{NEVER, Time};
use crate::store::{Purpose, Store, rows};

/// A longer gap will not close soon, so a tail would be kept for nothing.
const TAIL_GAP_ENTRIES: u64 = 8 << 10;

pub(crate) struct Lane {
    id: LaneId,
    is_durable: bool,
    pager: Pager,
    items: VecDeque<Item>,
    resident_bytes: usize,
    gap: Range<u64>,
    gap_len: u64,
    /// When to read the gap's first entry, as it may have expired.
    gap_expiry: Time,
    /// Offsets that a selector took out of the gap, and whether each is finished with.
    pulled: BTreeMap<u64, bool>,
    next_offset: u64,
    stored_end: u64,
    /// Of the bodies that wait.
    pub body_bytes: u64,
    /// Recovered entries that count in `body_bytes` with their envelopes, until they are read.
    pub unmeasured: Range<u64>,
    lease: Lease,
    /// Since it was last idle. The more there were, the further the lease runs ahead.
    deliveries: u16,
    /// Entries on disk below this may have been delivered.
    redelivered_end: u64,
}

/// Where a lane's next message is.
pub(crate) enum Next {
    At(usize),
    Fetch(Purpose, u64),
    Nothing,
}

impl Lane {
    pub fn new(id: LaneId, is_durable: bool) -> Self {
        Self {
            id,
            is_durable,
            pager: Pager::default(),
            items: VecDeque::new(),
            resident_bytes: 0,
            gap: 0..0,
            gap_len: 0,
            gap_expiry: NEVER,
            pulled: BTreeMap::new(),
            next_offset: 0,
            stored_end: 0,
            body_bytes: 0,
            unmeasured: 0..0,
            lease: Lease::default(),
            redelivered_end: 0,
            deliveries: 0,
        }
    }

    /// With `look_for_expiry`, its head is read soon to learn when it expires.
    pub fn recover(&mut self, summary: &LaneSummary, look_for_expiry: bool) {
        (self.gap, self.gap_len) = (summary.offsets.clone(), summary.entries);
        self.gap_expiry = if look_for_expiry { 0 } else { NEVER };
        (self.body_bytes, self.unmeasured) = (summary.bytes, summary.offsets.clone());
        self.stored_end = summary.offsets.end;
        self.next_offset = self.next_offset.max(self.stored_end);
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.items.len() as u64 + self.gap_len
    }

    pub fn id(&self) -> LaneId {
        self.id
    }

    pub fn resident_bytes(&self) -> usize {
        self.resident_bytes
    }

    #[inline]
    pub fn next_offset(&self) -> u64 {
        self.next_offset
    }

    #[inline]
    pub fn item(&self, index: usize) -> &Item {
        &self.items[index]
    }

    /// No waiting message has a lower offset.
    #[inline]
    pub fn first_offset(&self) -> u64 {
        let in_memory = self.items.front().map_or(self.next_offset, |item| item.offset);
        if self.gap_len == 0 { in_memory } else { in_memory.min(self.gap.start) }
    }

    /// Adds a message, and keeps it in memory if there is room and it `is_wanted` soon.
    #[inline(always)]
    pub fn push(
        &mut self,
        arrival: &mut Arrival<'_>,
        expiry: Time,
        mark: Mark,
        is_wanted: bool,
        store: &mut Store,
    ) {
        let keep = (is_wanted || arrival.is_transient)
            && self.resident_bytes < store.lane_limit_bytes()
            && self.gap_len < TAIL_GAP_ENTRIES;
        if !keep {
            if arrival.is_transient {
                return;
            }
            self.spill_tail(store);
        }
        let offset = self.next_offset;
        self.next_offset += 1;
        self.body_bytes += u64::from(arrival.body_bytes);
        let mut position = 0;
        if !keep || self.is_durable && !arrival.is_transient {
            position = self.append(arrival, offset, expiry, mark, store);
        }
        if keep {
            let (message, body_bytes) = (Some(arrival.message.clone()), arrival.body_bytes);
            let item = Item { offset, message, position, expiry, mark, body_bytes };
            self.account(&item, store);
            self.items.push_back(item);
        } else {
            self.widen_gap(offset, expiry);
        }
    }

    #[inline(always)]
    fn append(
        &mut self,
        arrival: &mut Arrival<'_>,
        offset: u64,
        expiry: Time,
        mark: Mark,
        store: &mut Store,
    ) -> u64 {
        let entry = arrival.store(store, offset, expiry, mark);
        store.pending.record(Record::Append { lane: self.id, entry });
        self.stored_end = offset + 1;
        entry.body.position
    }

    #[inline(always)]
    fn account(&mut self, item: &Item, store: &mut Store) {
        self.resident_bytes += item.resident_bytes();
        store.resident_bytes += item.resident_bytes();
    }

    #[inline(always)]
    fn discount(&mut self, item: &Item, store: &mut Store) {
        self.resident_bytes -= item.resident_bytes();
        store.resident_bytes -= item.resident_bytes();
    }

    fn widen_gap(&mut self, offset: u64, expiry: Time) {
        if self.gap_len == 0 {
            self.gap = offset..offset;
        }
        self.gap = self.gap.start.min(offset)..self.gap.end.max(offset + 1);
        self.gap_len += 1;
        self.gap_expiry = self.gap_expiry.min(expiry);
    }

    fn close_gap(&mut self) {
        (self.gap, self.gap_len, self.gap_expiry) = (0..0, 0, NEVER);
        self.pulled.clear();
    }

    #[inline]
    pub fn has_gap(&self) -> bool {
        self.gap_len > 0
    }

    #[inline]
    pub fn spill_tail(&mut self, store: &mut Store) {
        if self.has_gap() && self.items.back().is_some_and(|item| item.offset >= self.gap.end) {
            self.spill(self.index_of(self.gap.end), store);
        }
    }

    fn spill(&mut self, from_index: usize, store: &mut Store) {
        for item in self.items.split_off(from_index) {
            self.discount(&item, store);
            match &item.message {
                _ if item.is_stored() => {}
                Some(message) if !self.is_durable => {
                    self.append(
                        &mut Arrival::new(message, 0),
                        item.offset,
                        item.expiry,
                        item.mark,
                        store,
                    );
                }
                // A transient message, which the journal must not hold.
                _ => {
                    self.body_bytes = self.body_bytes.saturating_sub(item.body_bytes.into());
                    continue;
                }
            }
            self.widen_gap(item.offset, item.expiry);
        }
    }

    /// Whether it has items that the disk has too, and none that expires before `soon`.
    #[inline]
    pub fn can_evict(&self, soon: Time) -> bool {
        self.is_durable
            && !self.pager.is_fetching
            && !self.items.is_empty()
            && self.deadline() > soon
    }

    /// Leaves memory. Nothing may be unacknowledged.
    pub fn evict(&mut self, soon: Time, store: &mut Store) {
        if self.can_evict(soon) {
            let deadline = self.deadline();
            self.spill(0, store);
            self.gap_expiry = if self.has_gap() { deadline } else { NEVER };
            self.pulled.clear();
            self.redelivered_end = self.lease.delivered_end;
            self.pager = Pager::default();
        }
    }

    /// Whether it holds on to room for more items than a quiet lane needs.
    #[inline]
    pub fn has_slack(&self) -> bool {
        self.items.capacity() > 4 * self.items.len() + 4
    }

    pub fn shrink(&mut self) {
        self.items.shrink_to_fit();
    }

    fn index_of(&self, offset: u64) -> usize {
        self.items.partition_point(|item| item.offset < offset)
    }

    #[inline(always)]
    pub fn front(&self) -> Next {
        match self.items.front() {
            Some(item) if !self.has_gap() || item.offset < self.gap.start => self.at(0),
            _ if self.has_gap() => Next::Fetch(Purpose::Head, self.gap.start),
            _ => Next::Nothing,
        }
    }

    /// The first item from `offset` on, for a selector that has seen the gap up to `fetched`.
    pub fn seek(&self, offset: u64, fetched: u64, purpose: Purpose) -> Next {
        let (index, unseen) = (self.index_of(offset), fetched.max(self.gap.start));
        let has_unseen = self.has_gap() && unseen < self.gap.end;
        match self.items.get(index) {
            Some(item) if !has_unseen || item.offset < unseen => self.at(index),
            _ if has_unseen => Next::Fetch(purpose, unseen),
            _ => Next::Nothing,
        }
    }

    #[inline(always)]
    fn at(&self, index: usize) -> Next {
        match &self.items[index] {
            Item { message: Some(_), .. } => Next::At(index),
            Item { offset, .. } => Next::Fetch(Purpose::Bodies, *offset),
        }
    }

    /// When the first message expires, or when to read it and find out.
    #[inline]
    pub fn deadline(&self) -> Time {
        match self.items.front() {
            Some(item) if !self.has_gap() || item.offset < self.gap.start => item.deadline(),
            _ => self.gap_expiry,
        }
    }

    /// Takes a waiting item out. It stays on disk until [`Lane::finish`].
    #[inline(always)]
    pub fn take(&mut self, index: usize, store: &mut Store) -> Item {
        let item = if index == 0 { self.items.pop_front() } else { self.items.remove(index) };
        let item = item.expect("the index comes from `Next::At`");
        self.discount(&item, store);
        self.body_bytes = match self.len() {
            0 => 0,
            _ => self.body_bytes.saturating_sub(item.body_bytes.into()),
        };
        item
    }

    #[inline(always)]
    pub fn finish(&mut self, item: &Item, store: &mut Store) {
        if item.is_stored() {
            self.remove(item.offset..item.offset + 1, store);
            if let Some(is_finished) = self.pulled.get_mut(&item.offset) {
                *is_finished = true;
            }
        }
    }

    #[inline(always)]
    fn remove(&self, offsets: Range<u64>, store: &mut Store) {
        store.pending.record(Record::Remove { lane: self.id, offsets });
    }

    pub fn store_mark(&self, item: &Item, store: &mut Store) {
        if item.is_stored() {
            store.pending.record(Record::Mark {
                lane: self.id,
                offset: item.offset,
                mark: item.mark.0,
            });
        }
    }

    /// Puts items that were taken back in their places.
    pub fn restore(&mut self, items: Vec<Item>, store: &mut Store) {
        self.body_bytes += items.iter().map(|item| u64::from(item.body_bytes)).sum::<u64>();
        self.merge(items, store);
    }

    fn merge(&mut self, mut items: Vec<Item>, store: &mut Store) {
        items.iter().for_each(|item| self.account(item, store));
        let Some(last) = items.iter().map(|item| item.offset).max() else { return };
        let index = self.index_of(last);
        if items.len() == 1 {
            return self.items.insert(index, items.remove(0));
        }
        items.extend(self.items.drain(..index));
        items.sort_by_key(|item| item.offset);
        items.into_iter().rev().for_each(|item| self.items.push_front(item));
    }

    /// Removes all that waits, and nothing that is unacknowledged.
    pub fn purge(&mut self, store: &mut Store) {
        for item in std::mem::take(&mut self.items) {
            self.discount(&item, store);
            self.finish(&item, store);
        }
        let mut start = self.gap.start;
        for end in self.pulled.keys().copied().chain([self.gap.end]) {
            self.remove(start..end, store);
            start = end + 1;
        }
        self.close_gap();
        self.body_bytes = 0;
    }

    pub fn delete(self, store: &mut Store) {
        store.resident_bytes -= self.resident_bytes;
        self.remove(0..self.stored_end, store);
        if self.lease.end > 0 {
            store.delete::<rows::Lease>(self.id);
        }
    }
}
