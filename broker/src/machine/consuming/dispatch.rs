//! Matches the messages of a queue with the consumers that have room for them.

use troika_storage::Page;

use crate::connection::{Consumer, Cursor, Role};
use crate::keys::{ConsumerKey, QueueKey};
use crate::machine::Core;
use crate::machine::publishing::Death;
use crate::queue::{Item, Next};
use crate::routing::Subject;
use crate::store::{Fetch, Purpose};

/// Reading a message's properties costs about as much as this many entries.
pub(crate) const SELECTOR_WORK: usize = 16;

/// A lane's priority, and an index into it.
pub(crate) type Place = (u8, usize);

impl Core {
    #[inline]
    pub fn mark_dirty(&mut self, key: QueueKey) {
        if !std::mem::replace(&mut self.queues[key].is_dirty, true) {
            self.dirty.push_back(key);
        }
    }

    /// Serves dirty queues until there is none or the slice is over.
    pub fn dispatch(&mut self) {
        while self.work > 0
            && let Some(key) = self.dirty.pop_front()
        {
            if let Some(queue) = self.queues.get_mut(key) {
                queue.is_dirty = false;
                self.serve(key);
            }
        }
    }

    pub(super) fn serve(&mut self, key: QueueKey) {
        self.serve_consumers(key);
        self.trim(key);
        if self.work == 0 {
            return self.mark_dirty(key);
        }
        self.work -= 1;
        self.schedule(key);
    }

    /// Delivers what can be, and drops nothing, so it is safe in the middle of a publish.
    pub fn serve_consumers_now(&mut self, key: QueueKey) {
        if self.queues[key].lanes.iter().all(|lane| lane.deadline() >= self.now) && !self.is_serving
        {
            self.serve_consumers(key);
            self.mark_dirty(key);
        }
    }

    fn serve_consumers(&mut self, key: QueueKey) {
        let queue = &self.queues[key];
        if queue.ready.is_empty() && queue.stream.is_none() || !queue.scans.is_empty() {
            return;
        }
        self.is_serving = true;
        if queue.session.is_some() {
            self.serve_session(key);
        } else if queue.stream.is_some() {
            self.serve_stream(key);
        } else {
            self.serve_in_turn(key);
        }
        self.is_serving = false;
    }

    fn serve_in_turn(&mut self, key: QueueKey) {
        // Consumers that have room, and whose selectors find nothing.
        let mut idle = Vec::new();
        while self.work > 0
            && let queue = &self.queues[key]
            && queue.len() > 0
            && let Some(&consumer_key) = queue.ready.front()
        {
            let consumer = &self.consumers[consumer_key];
            if !self.has_room(consumer) || self.is_stalled(consumer) {
                self.starve(key);
                continue;
            }
            let (is_selective, role) = (consumer.selection.is_some(), consumer.role);
            let place = match is_selective {
                true => self.select(key, consumer_key),
                false => self.queues[key].front(key, &mut self.store),
            };
            match place {
                Some(place) if self.drop_if_expired(key, place) => continue,
                Some(place) if self.drop_if_denied(key, place) => continue,
                Some(place) => match role {
                    Role::Member(options) => {
                        self.deliver_to_member(key, place, consumer_key, options)
                    }
                    _ => self.deliver(place, consumer_key),
                },
                None if self.queues[key].selector_count == 0 => break,
                None => {
                    idle.extend(self.queues[key].ready.pop_front());
                    continue;
                }
            }
            let queue = &mut self.queues[key];
            if let (false, Some((priority, _))) = (is_selective, place) {
                queue.lanes[usize::from(priority)].read_ahead(key, &mut self.store);
            }
            if queue.ready.len() > 1 {
                queue.ready.pop_front();
                self.line_up(key, consumer_key);
            }
        }
        idle.into_iter().for_each(|consumer| self.line_up(key, consumer));
    }

    /// Takes the first consumer out of line until its connection's next turn finds it room.
    pub fn starve(&mut self, key: QueueKey) {
        let consumer = self.queues[key].ready.pop_front().expect("the one being served");
        self.connections[self.consumers[consumer].connection].starved.push(consumer);
    }

    /// A message that expires this very moment is still delivered, so a life of 0 means "only if
    /// a consumer is ready".
    #[inline(always)]
    pub fn drop_if_expired(&mut self, key: QueueKey, (priority, index): Place) -> bool {
        let lane = &mut self.queues[key].lanes[usize::from(priority)];
        let is_expired = lane.item(index).deadline() < self.now;
        if is_expired {
            let item = lane.take(index, &mut self.store);
            self.discard(key, priority, &item, Death::Expired);
        }
        is_expired
    }

    /// The first message that the consumer's selector wants. It looks at each message once.
    fn select(&mut self, key: QueueKey, consumer: ConsumerKey) -> Option<Place> {
        let selection = self.consumers[consumer].selection.as_mut()?;
        let lanes = &mut self.queues[key].lanes;
        selection.cursors.resize(lanes.len(), Cursor::default());
        for (priority, (lane, cursor)) in
            lanes.iter_mut().zip(&mut selection.cursors).enumerate().rev()
        {
            loop {
                self.work = self.work.saturating_sub(1);
                match lane.seek(cursor.checked, cursor.fetched, Purpose::Select(consumer)) {
                    Next::At(_) if self.work == 0 => return None,
                    Next::At(index) => {
                        self.work = self.work.saturating_sub(SELECTOR_WORK);
                        let Item { message, offset, .. } = lane.item(index);
                        if selection
                            .selector
                            .accepts(&Subject::new(message.as_ref()?, &self.dialects))
                        {
                            return Some((priority as u8, index));
                        }
                        cursor.checked = offset + 1;
                    }
                    Next::Fetch(purpose, offset) => {
                        lane.fetch(key, purpose, offset, &mut self.store);
                        return None;
                    }
                    Next::Nothing => break,
                }
            }
        }
        None
    }

    /// Takes in a page that a lane asked for.
    pub fn absorb(&mut self, fetch: &Fetch, page: Page) {
        match self.queues.get(fetch.queue).map(|queue| queue.stream.is_some()) {
            Some(true) => self.absorb_streamed(fetch, page),
            Some(false) => self.absorb_queued(fetch, page),
            None => return,
        }
        self.mark_dirty(fetch.queue);
        self.work = crate::machine::SLICE_WORK;
        self.dispatch();
    }

    fn absorb_queued(&mut self, fetch: &Fetch, page: Page) {
        let queue = &mut self.queues[fetch.queue];
        let (_, priority) = crate::queue::split_lane_id(fetch.read.lane);
        let mut selector = None;
        if let Purpose::Select(consumer) = fetch.purpose
            && let Some(Consumer { selection: Some(selection), .. }) =
                self.consumers.get_mut(consumer)
        {
            selection.cursors[usize::from(priority)].fetched = page.next;
            selector = Some(&selection.selector);
        }
        let wants = |item: &Item| {
            let subject =
                item.message.as_ref().map(|message| Subject::new(message, &self.dialects));
            selector.zip(subject).is_some_and(|(selector, subject)| selector.accepts(&subject))
        };
        queue.lane_mut(priority).absorb(fetch, page, wants, &mut self.store);
    }
}
