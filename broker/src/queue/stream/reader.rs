//! One consumer's place in a stream.

use std::collections::{BTreeSet, VecDeque};

use troika_storage::Page;

use super::{KEPT_SLOTS, Stream};
use crate::keys::{ConsumerKey, NEVER, QueueKey, Time};
use crate::queue::lane::Pager;
use crate::queue::{Item, Lane, Mark};
use crate::routing::Selector;
use crate::store::rows::ReaderName;
use crate::store::{Fetch, Floor, Purpose, Store};

#[derive(Default)]
pub(crate) struct Reader {
    /// What follows its page.
    pub cursor: u64,
    /// It starts at this time, and has yet to learn the offset.
    pub since: Option<Time>,
    /// The bookmark that it has yet to take over.
    pub wanted_name: Option<ReaderName>,
    pub selector: Option<Selector>,
    /// What its consumer gave back. Each is read again.
    pub returned: BTreeSet<u64>,
    /// It had nothing to read, and is out of its queue's line.
    pub is_idle: bool,
    page: VecDeque<Item>,
    page_bytes: usize,
    pager: Pager,
}

impl Reader {
    /// Its next message, if that is at hand. Otherwise it is fetched.
    #[inline]
    pub fn next(
        &mut self,
        keys: (QueueKey, ConsumerKey),
        stream: &Stream,
        lane: &Lane,
        store: &mut Store,
    ) -> Option<Item> {
        let (queue, consumer) = keys;
        let is_repeat = |item: &Item| item.mark.has(Mark::REDELIVERED);
        if let Some(&offset) = self.returned.first()
            && !self.page.front().is_some_and(is_repeat)
        {
            let purpose = Purpose::Reread(consumer);
            self.pager.fetch(queue, lane.id(), offset..offset + 1, purpose, store);
            return None;
        }
        self.cursor = self.cursor.max(lane.first_offset());
        let live = stream.in_tail(self.cursor).filter(|_| self.since.is_none());
        if live.is_none() && self.pager.is_low(self.page_bytes, store) {
            self.fetch(keys, stream, lane, store);
        }
        if let Some(item) = self.page.pop_front() {
            self.page_bytes -= item.resident_bytes();
            store.resident_bytes -= item.resident_bytes();
            return Some(item);
        }
        let item = live.filter(|_| !self.pager.is_fetching)?.clone();
        self.cursor += 1;
        Some(item)
    }

    /// Asks for the page at its cursor, unless there is none or one is on its way.
    #[inline]
    pub fn fetch(
        &mut self,
        (queue, consumer): (QueueKey, ConsumerKey),
        stream: &Stream,
        lane: &Lane,
        store: &mut Store,
    ) {
        let (offsets, purpose) = (self.cursor..lane.next_offset(), Purpose::Replay(consumer));
        if !offsets.is_empty()
            && let Some(fetch) = self.pager.fetch(queue, lane.id(), offsets, purpose, store)
        {
            let now = stream.newest;
            fetch.floor = self.since.map(|arrived| Floor { arrived, bytes: 0, now });
        }
    }

    pub fn is_fetching(&self) -> bool {
        self.pager.is_fetching
    }

    /// Takes in what [`Reader::next`] asked for.
    pub fn absorb(&mut self, fetch: &Fetch, page: Page, store: &mut Store) {
        self.pager.is_fetching = false;
        let is_repeat = matches!(fetch.purpose, Purpose::Reread(_));
        if is_repeat {
            self.returned.remove(&fetch.read.offsets.start);
        } else {
            (self.cursor, self.since) = (page.next, None);
        }
        for (entry, body) in page.entries {
            let mut item = Item { position: 0, expiry: NEVER, ..Item::from_stored(entry, body) };
            self.page_bytes += item.resident_bytes();
            store.resident_bytes += item.resident_bytes();
            if is_repeat {
                item.mark.set(Mark::REDELIVERED);
                self.page.push_front(item);
            } else {
                self.page.push_back(item);
            }
        }
    }

    /// The first offset that it has not looked at.
    pub fn position(&self) -> u64 {
        let unseen = self.page.iter().find(|item| !item.mark.has(Mark::REDELIVERED));
        unseen.map_or(self.cursor, |item| item.offset)
    }

    /// Lets go of its page, and goes on from `offset`.
    pub fn move_to(&mut self, offset: u64, store: &mut Store) {
        store.resident_bytes -= std::mem::take(&mut self.page_bytes);
        self.page.clear();
        (self.cursor, self.since) = (offset, None);
    }

    /// Lets go of its page, to read it again later.
    pub fn drop_page(&mut self, store: &mut Store) {
        if !self.page.is_empty() && !self.pager.is_fetching {
            let repeats = self.page.iter().take_while(|item| item.mark.has(Mark::REDELIVERED));
            self.returned.extend(repeats.map(|item| item.offset));
            self.move_to(self.position(), store);
        }
    }

    pub fn shrink(&mut self) {
        if self.page.is_empty() && !self.pager.is_fetching {
            self.page.shrink_to(KEPT_SLOTS);
        }
    }
}
