//! Streams: queues that reading does not consume. Each consumer has a reader, and credit,
//! acknowledgements and the hand-over of a delivery are those of any queue.

mod readers;
mod retention;

use std::num::NonZeroU64;

use troika_storage::Page;

use super::Core;
use super::commands::Caller;
use crate::connection::{Consumer, Taken};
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

    /// Serves each reader that may have room once, in turn.
    pub(super) fn serve_stream(&mut self, key: QueueKey) {
        for _ in 0..self.queues[key].ready.len() {
            if self.work == 0 {
                return;
            }
            self.work -= 1;
            let consumer = self.queues[key].ready[0];
            if !self.take_bookmark(key, consumer) || self.read_on(key, consumer) {
                self.queues[key].ready.rotate_left(1);
            } else {
                self.starve(key);
            }
        }
        let queue = &mut self.queues[key];
        let near_end = queue.lanes[0].next_offset().saturating_sub(NEAR_END_ENTRIES);
        let readers = queue.consumers.iter().filter_map(|&it| self.consumers[it].reader.as_ref());
        let needed = readers.map(|reader| reader.cursor).filter(|&cursor| cursor >= near_end).min();
        queue.stream_mut().drop_tail_before(needed.unwrap_or(u64::MAX), &mut self.store);
    }

    /// Delivers all that it can, and says whether the consumer has room left.
    fn read_on(&mut self, key: QueueKey, consumer_key: ConsumerKey) -> bool {
        let has_room = loop {
            let consumer = &self.consumers[consumer_key];
            let has_room = self.has_room(consumer) && !self.is_stalled(consumer);
            if !has_room || self.work == 0 || !self.read_one(key, consumer_key) {
                break has_room;
            }
        };
        let reader = self.consumers[consumer_key].reader_mut();
        reader.shrink();
        if let Some(bookmark) = self.queues[key].stream_mut().bookmarks.of(consumer_key) {
            bookmark.end = reader.position();
            bookmark.save(&mut self.store);
        }
        has_room
    }

    /// False if there is no message at hand.
    #[inline(always)]
    fn read_one(&mut self, key: QueueKey, consumer_key: ConsumerKey) -> bool {
        let consumer = &mut self.consumers[consumer_key];
        let Consumer { connection, channel, id, role, .. } = *consumer;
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
            && !item.mark.has(Mark::REDELIVERED)
            && let Some(bookmark) = stream.bookmarks.of(consumer_key)
        {
            bookmark.unsettled.push_back(item.offset);
        }
        // An offset that a crash could give to another message must not be seen.
        let (offset, needs_sync) = (item.offset, !self.store.is_synced(stream.last_gate));
        let (mut delivery, gate) =
            self.entrust((key, 0), item, needs_sync, channel, consumer_key, role);
        delivery.consumer = id;
        delivery.stream_end = NonZeroU64::new(offset + 1);
        delivery.retained = false;
        self.send_delivery(connection, gate, delivery);
        true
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
        if let Some(consumer) = self.consumers.get_mut(key) {
            consumer.reader_mut().absorb(fetch, page, &mut self.store);
        }
    }
}
