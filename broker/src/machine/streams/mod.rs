//! Streams: queues that reading does not consume. Each consumer has a reader, and credit,
//! acknowledgements and the hand-over of a delivery are those of any queue.

mod readers;
mod retention;

use std::num::NonZeroU64;

use troika_storage::Page;

use super::Core;
use super::commands::Caller;
use crate::connection::Taken;
use crate::keys::{ConsumerKey, QueueKey};
use crate::queue::Mark;
use crate::routing::Subject;
use crate::store::{Fetch, Purpose};
use crate::{QueueName, Refusal, RefusalKind};

/// A reader this near the end will soon be served from the tail, which is kept for it.
const NEAR_END_ENTRIES: u64 = 8 << 10;

impl Core {
    /// For commands that take a queue's messages from its head.
    pub(super) fn check_not_stream(&self, caller: Caller, name: &QueueName) -> Result<(), Refusal> {
        match self.find_queue(caller, name)? {
            Some(key) if self.queues[key].stream.is_some() => Err(RefusalKind::PreconditionFailed
                .because(format!(
                    "{} is a stream: it has no get, peek or purge. Read it from an offset",
                    self.locate_queue(key)
                ))),
            _ => Ok(()),
        }
    }

    /// Serves the readers in turn. Each leaves the line when it has no room, or nothing to read.
    pub(super) fn serve_stream(&mut self, key: QueueKey) {
        if std::mem::take(&mut self.queues[key].stream_mut().has_news) {
            for index in 0..self.queues[key].consumers.len() {
                self.wake_reader(self.queues[key].consumers[index]);
            }
        }
        while self.work > 0
            && let Some(&consumer) = self.queues[key].ready.front()
        {
            self.work -= 1;
            if self.take_bookmark(key, consumer) && !self.read_on(key, consumer) {
                self.starve(key);
            } else if self.work == 0 {
                self.queues[key].ready.rotate_left(1);
            } else {
                self.queues[key].ready.pop_front();
                self.consumers[consumer].reader_mut().is_idle = true;
            }
        }
        let queue = &mut self.queues[key];
        if queue.stream_mut().has_tail() {
            let near_end = queue.lanes[0].next_offset().saturating_sub(NEAR_END_ENTRIES);
            let readers =
                queue.consumers.iter().filter_map(|&it| self.consumers[it].reader.as_ref());
            let needed =
                readers.map(|reader| reader.cursor).filter(|&cursor| cursor >= near_end).min();
            queue.stream_mut().drop_tail_before(needed.unwrap_or(u64::MAX), &mut self.store);
        }
    }

    fn wake_reader(&mut self, key: ConsumerKey) {
        let consumer = &mut self.consumers[key];
        if std::mem::take(&mut consumer.reader_mut().is_idle) {
            self.queues[consumer.queue].ready.push_back(key);
        }
    }

    /// Delivers all that it can, and says whether the consumer has room left.
    fn read_on(&mut self, key: QueueKey, consumer_key: ConsumerKey) -> bool {
        let has_room = loop {
            let has_room = self.may_read(consumer_key);
            if !has_room || self.work == 0 || !self.read_one(key, consumer_key) {
                break has_room;
            }
        };
        let consumer = &mut self.consumers[consumer_key];
        let (connection, reader) = (consumer.connection, consumer.reader_mut());
        if !has_room && self.store.is_over_budget() {
            reader.drop_page(&mut self.store);
        }
        reader.shrink();
        if reader.is_fetching() && has_room {
            self.connections[connection].last_pager = consumer_key;
        }
        if let Some(bookmark) = self.queues[key].stream_mut().bookmarks.of(consumer_key) {
            bookmark.end = reader.position();
            bookmark.save(&mut self.store);
        }
        has_room
    }

    /// While memory is scarce, pages are kept only for a reader with room. A connection then reads
    /// one at a time, or most would be read for nothing.
    #[inline(always)]
    fn may_read(&self, key: ConsumerKey) -> bool {
        let consumer = &self.consumers[key];
        let waits_for_other = || {
            let other = self.connections[consumer.connection].last_pager;
            let reader = self.consumers.get(other).and_then(|other| other.reader.as_ref());
            other != key && reader.is_some_and(|reader| reader.is_fetching())
        };
        self.has_room(consumer)
            && !self.is_stalled(consumer)
            && !(self.store.is_over_budget() && waits_for_other())
    }

    /// False if there is no message at hand.
    #[inline(always)]
    fn read_one(&mut self, key: QueueKey, consumer_key: ConsumerKey) -> bool {
        let consumer = &mut self.consumers[consumer_key];
        let role = consumer.role;
        let (reader, queue) = (consumer.reader_mut(), &mut self.queues[key]);
        let stream = queue.stream.as_mut().expect("a stream");
        let keys = (key, consumer_key);
        let Some(item) = reader.next(keys, stream, &queue.lanes[0], &mut self.store) else {
            return false;
        };
        let message = item.message.as_ref().expect("a reader has whole messages");
        if let Some(selector) = &reader.selector {
            self.work = self.work.saturating_sub(super::consuming::SELECTOR_WORK);
            if !selector.accepts(&Subject::new(message, &self.dialects)) {
                return true;
            }
        }
        if !role.settles_at_once(message.qos())
            && let Some(bookmark) = stream.bookmarks.of(consumer_key)
        {
            bookmark.entrusted += 1;
            bookmark.unsettled.extend((!item.mark.has(Mark::REDELIVERED)).then_some(item.offset));
        }
        // An offset that a crash could give to another message must not be seen.
        let (offset, needs_sync) = (item.offset, !self.store.is_synced(stream.last_gate));
        let (mut sender, mut receiver) = self.way_to_consumer(consumer_key);
        let (mut delivery, gate) = sender.entrust(0, item, needs_sync, &mut receiver);
        delivery.stream_end = NonZeroU64::new(offset + 1);
        delivery.retained = false;
        sender.send(gate, delivery);
        true
    }

    /// Deliveries are settled or given back. The last of a cancelled consumer frees its bookmark.
    #[inline]
    pub(super) fn release_streamed(&mut self, key: QueueKey, consumer: ConsumerKey, count: u32) {
        let stream = self.queues[key].stream_mut();
        let Some(bookmark) = stream.bookmarks.of(consumer) else { return };
        bookmark.entrusted -= count;
        if bookmark.entrusted == 0 && !self.consumers.contains_key(consumer) {
            stream.has_news = true;
            self.mark_dirty(key);
        }
    }

    /// [`Core::save_bookmarks`] must follow within the same command.
    pub(super) fn settle_streamed(&mut self, key: QueueKey, consumer: ConsumerKey, offset: u64) {
        if let Some(bookmark) = self.queues[key].stream_mut().bookmarks.of(consumer) {
            bookmark.settle(offset);
            if self.moved_bookmarks.last() != Some(&(key, consumer)) {
                self.moved_bookmarks.push((key, consumer));
            }
        }
    }

    #[inline(always)]
    pub(super) fn save_bookmarks(&mut self) {
        while let Some((key, consumer)) = self.moved_bookmarks.pop() {
            let stream = self.queues.get_mut(key).and_then(|queue| queue.stream.as_mut());
            if let Some(bookmark) = stream.and_then(|stream| stream.bookmarks.of(consumer)) {
                bookmark.save(&mut self.store);
            }
        }
    }

    /// Only its own consumer gets it again.
    pub(super) fn return_streamed(&mut self, taken: &Taken) {
        if let Some(consumer) = self.consumers.get_mut(taken.consumer) {
            consumer.reader_mut().returned.insert(taken.item.offset);
            self.wake_reader(taken.consumer);
            self.mark_dirty(taken.queue);
        }
    }

    pub(super) fn absorb_streamed(&mut self, fetch: &Fetch, page: Page) {
        let (Purpose::Replay(key) | Purpose::Reread(key)) = fetch.purpose else {
            return self.cut(fetch.queue, page);
        };
        // The stream may have let go of it since it was first delivered.
        if fetch.purpose == Purpose::Reread(key) && page.entries.is_empty() {
            self.settle_streamed(fetch.queue, key, fetch.read.offsets.start);
            self.save_bookmarks();
        }
        let Some(consumer) = self.consumers.get(key) else { return };
        let (connection, has_room) = (consumer.connection, self.has_room(consumer));
        let reader = self.consumers[key].reader_mut();
        reader.absorb(fetch, page, &mut self.store);
        if !has_room && self.store.is_over_budget() || reader.wanted_name.is_some() {
            reader.drop_page(&mut self.store);
        }
        self.wake_reader(key);
        self.revive_consumers(connection);
    }
}
