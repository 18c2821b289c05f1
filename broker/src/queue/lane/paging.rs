//! Reads a lane's entries back from disk.

use std::ops::Range;

use troika_storage::{LaneId, Page, Read};

use super::Lane;
use crate::keys::{NEVER, QueueKey};
use crate::queue::{Item, Mark};
use crate::store::{Fetch, Purpose, Store};

/// Pages start small, since many lanes are only glanced at, and grow while a lane drains.
const PAGE_ENTRIES: Range<u16> = 8..4096;
const PAGE_BYTES_PER_ENTRY: usize = 1024;

/// Asks for one page at a time.
pub(in crate::queue) struct Pager {
    pub is_fetching: bool,
    entries: u16,
}

impl Default for Pager {
    fn default() -> Self {
        Self { is_fetching: false, entries: PAGE_ENTRIES.start }
    }
}

impl Pager {
    /// Gives the request, unless an earlier one is still on its way.
    pub fn fetch<'a>(
        &mut self,
        queue: QueueKey,
        lane: LaneId,
        offsets: Range<u64>,
        purpose: Purpose,
        store: &'a mut Store,
    ) -> Option<&'a mut Fetch> {
        if std::mem::replace(&mut self.is_fetching, true) {
            return None;
        }
        let most = if store.is_over_budget() { PAGE_ENTRIES.start * 8 } else { PAGE_ENTRIES.end };
        let max_entries = usize::from(self.entries.min(most));
        self.entries = (self.entries * 4).min(most);
        let read = Read { lane, offsets, max_entries, max_bytes: page_bytes(max_entries, store) };
        Some(store.fetches.push_mut(Fetch { queue, read, purpose, floor: None }))
    }

    /// Whether the next page should come while consumers are still busy with this much of the last.
    #[inline]
    pub fn is_low(&self, resident_bytes: usize, store: &Store) -> bool {
        resident_bytes < page_bytes(self.entries.into(), store) / 2
    }
}

#[inline]
fn page_bytes(entries: usize, store: &Store) -> usize {
    (entries * PAGE_BYTES_PER_ENTRY).min(store.lane_limit_bytes() / 2)
}

impl Lane {
    /// Asks for a page from `offset` on, unless one is on its way.
    pub fn fetch(&mut self, queue: QueueKey, purpose: Purpose, offset: u64, store: &mut Store) {
        let end = match purpose {
            Purpose::Bodies => self.stored_end,
            Purpose::Measure => self.unmeasured.end,
            _ => self.gap.end,
        };
        self.pager.fetch(queue, self.id, offset..end, purpose, store);
    }

    #[inline]
    pub fn read_ahead(&mut self, queue: QueueKey, store: &mut Store) {
        if self.has_gap() && self.pager.is_low(self.resident_bytes, store) {
            self.fetch(queue, Purpose::Head, self.gap.start, store);
        }
    }

    /// Goes on making `body_bytes` exact.
    pub fn measure(&mut self, queue: QueueKey, store: &mut Store) {
        if !self.unmeasured.is_empty() {
            self.fetch(queue, Purpose::Measure, self.unmeasured.start, store);
        }
    }

    /// Takes in what [`Lane::fetch`] asked for. A selector pulls the items that it `wants`.
    pub fn absorb(
        &mut self,
        fetch: &Fetch,
        page: Page,
        mut wants: impl FnMut(&Item) -> bool,
        store: &mut Store,
    ) {
        self.pager.is_fetching = false;
        let mut found = Vec::with_capacity(page.entries.len());
        let measures = matches!(fetch.purpose, Purpose::Head | Purpose::Measure);
        for (entry, body) in page.entries {
            let mut item = Item::from_stored(entry, body);
            if measures && self.unmeasured.contains(&item.offset) {
                let envelope_bytes = entry.body.len - item.body_bytes;
                self.body_bytes = self.body_bytes.saturating_sub(envelope_bytes.into());
            }
            if fetch.purpose == Purpose::Bodies {
                self.fill_body(item, store);
            } else if fetch.purpose != Purpose::Measure
                && self.gap.contains(&item.offset)
                && !self.pulled.contains_key(&item.offset)
                && (fetch.purpose == Purpose::Head || wants(&item))
            {
                if item.offset < self.redelivered_end {
                    item.mark.set(Mark::REDELIVERED);
                }
                found.push(item);
            }
        }
        if measures {
            self.unmeasured.start = self.unmeasured.start.max(page.next);
        }
        self.gap_len -= found.len() as u64;
        if fetch.purpose == Purpose::Head {
            self.gap.start = self.gap.start.max(page.next);
        } else {
            self.pulled.extend(found.iter().map(|item| (item.offset, false)));
        }
        // Any later page is read after the removal of what is finished now.
        self.pulled.retain(|offset, is_finished| !*is_finished && self.gap.contains(offset));
        if self.gap_len == 0 || self.gap.is_empty() {
            self.close_gap();
        }
        if found.iter().any(|item| item.expiry != NEVER) && self.has_gap() {
            self.gap_expiry = 0;
        }
        self.merge(found, store);
    }

    fn fill_body(&mut self, read: Item, store: &mut Store) {
        let index = self.index_of(read.offset);
        if let Some(item) = self.items.get_mut(index)
            && item.offset == read.offset
            && item.message.is_none()
        {
            let bytes = read.resident_bytes() - item.resident_bytes();
            item.message = read.message;
            self.resident_bytes += bytes;
            store.resident_bytes += bytes;
        }
    }
}
