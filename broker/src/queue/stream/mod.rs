//! What a stream has that other queues do not. Reading takes nothing out of its lane, which is
//! wholly on disk. Readers that keep up share a tail in memory, and the others have a page each.
//!
//! Along the lane, arrival times and the bytes that came before an entry only grow, so storage can
//! find a time, or the point at which to cut, by bisection.

mod bookmarks;
mod reader;

use std::collections::VecDeque;

pub(crate) use bookmarks::Bookmarks;
pub(crate) use reader::Reader;

use super::{Arrival, Item, Lane, Mark};
use crate::keys::{NEVER, Time};
use crate::store::{Gate, Store};

#[derive(Default)]
pub(crate) struct Stream {
    /// The newest messages, with no hole.
    tail: VecDeque<Item>,
    tail_bytes: usize,
    /// Of all that ever came.
    pub end_bytes: u64,
    /// No message came earlier than the one, or later than the other.
    pub oldest: Time,
    pub newest: Time,
    /// The batch that holds the last message.
    pub last_gate: Gate,
    /// `end_bytes` as it was when storage was asked where to cut, until it answers.
    pub cutting: Option<u64>,
    pub last_cut: Time,
    pub bookmarks: Bookmarks,
    /// A message has come or a bookmark is free, so readers that were idle may not be.
    pub has_news: bool,
}

impl Stream {
    pub fn push(
        &mut self,
        lane: &mut Lane,
        arrival: &mut Arrival<'_>,
        now: Time,
        is_read: bool,
        store: &mut Store,
    ) {
        (self.newest, self.has_news) = (self.newest.max(now), true);
        if lane.len() == 0 {
            self.oldest = self.newest;
        }
        let mark = Mark::default().with_arrival(self.newest);
        let offset = lane.push_to_disk(arrival, self.end_bytes, mark, store);
        self.end_bytes += arrival.message.size_bytes() as u64;
        self.last_gate = store.open_gate();
        if !is_read {
            return self.drop_tail_before(u64::MAX, store);
        }
        let (message, body_bytes) = (Some(arrival.message.clone()), arrival.body_bytes);
        let item = Item { offset, message, position: 0, expiry: NEVER, mark, body_bytes };
        self.tail_bytes += item.resident_bytes();
        store.resident_bytes += item.resident_bytes();
        self.tail.push_back(item);
        while self.tail_bytes > store.lane_limit_bytes() {
            self.drop_tail_before(self.tail[0].offset + 1, store);
        }
    }

    pub fn has_tail(&self) -> bool {
        !self.tail.is_empty()
    }

    #[inline]
    fn in_tail(&self, offset: u64) -> Option<&Item> {
        self.tail.get(offset.checked_sub(self.tail.front()?.offset)? as usize)
    }

    pub fn drop_tail_before(&mut self, offset: u64, store: &mut Store) {
        while let Some(item) = self.tail.pop_front_if(|item| item.offset < offset) {
            self.tail_bytes -= item.resident_bytes();
            store.resident_bytes -= item.resident_bytes();
        }
        if self.tail.is_empty() {
            self.tail.shrink_to(KEPT_SLOTS);
        }
    }
}

/// Room that an empty tail or page keeps.
const KEPT_SLOTS: usize = 16;
