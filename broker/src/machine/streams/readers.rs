//! Where a reader starts.

use crate::keys::{ConsumerKey, Id, QueueKey};
use crate::machine::Core;
use crate::machine::access::Charge;
use crate::machine::commands::Caller;
use crate::machine::topology::check_length;
use crate::queue::Reader;
use crate::routing::Selector;
use crate::store::rows::{self, ReaderName};
use crate::{Identity, QueueName, Refusal, RefusalKind, StreamRead, StreamStart};

impl Core {
    /// A reader if the queue is a stream. Without a name of its own, it goes by `default_name`.
    pub(in crate::machine) fn new_reader(
        &self,
        caller: Caller,
        key: QueueKey,
        read: Option<&StreamRead>,
        selector: Option<&str>,
        default_name: Option<ReaderName>,
    ) -> Result<Option<Box<Reader>>, Refusal> {
        let queue = &self.queues[key];
        let Some(stream) = &queue.stream else {
            let text = || format!("{} is no stream, so it has no offsets", self.locate_queue(key));
            return read.map_or(Ok(None), |_| Err(RefusalKind::PreconditionFailed.because(text())));
        };
        let name = read.and_then(|read| read.name.as_deref());
        let name = name.map(|name| self.reader_name(caller, name)).transpose()?.or(default_name);
        if let Some(name @ ReaderName::Chosen { user, .. }) = &name
            && stream.bookmarks.named(name).is_none()
        {
            self.check_subscriptions(stream.bookmarks.count(user))?;
            self.check_footprint(user)?;
        }

        let (first, next) = (queue.lanes[0].first_offset(), queue.lanes[0].next_offset());
        let (cursor, since) = match read.map_or(StreamStart::Next, |read| read.start) {
            StreamStart::First => (first, None),
            StreamStart::Last => (next.saturating_sub(1), None),
            StreamStart::Next => (next, None),
            StreamStart::Offset(offset) => (offset, None),
            StreamStart::Time(ms) => (first, Some(ms.saturating_sub_signed(self.wall_ahead_ms))),
            StreamStart::Ago(ms) => (first, Some(self.now.saturating_sub(ms))),
        };
        let mut reader = Box::<Reader>::default();
        (reader.cursor, reader.since) = (cursor.clamp(first, next), since.filter(|_| first < next));
        (reader.wanted_name, reader.selector) = (name, selector.map(Selector::parse).transpose()?);
        Ok(Some(reader))
    }

    fn reader_name(&self, caller: Caller, name: &str) -> Result<ReaderName, Refusal> {
        check_length("a reader", name)?;
        Ok(ReaderName::Chosen { user: self.user_of(caller).into(), name: name.into() })
    }

    pub(in crate::machine) fn user_of(&self, caller: Caller) -> &str {
        let identity = self.connections[caller.connection].identity.as_ref();
        identity.and_then(Identity::name).unwrap_or_default()
    }

    /// Whether the consumer may read: it has its bookmark, or needs none.
    #[inline]
    pub(in crate::machine) fn take_bookmark(
        &mut self,
        key: QueueKey,
        consumer: ConsumerKey,
    ) -> bool {
        let reader = self.consumers[consumer].reader.as_ref();
        let Some(name) = reader.and_then(|reader| reader.wanted_name.clone()) else { return true };
        let queue = &mut self.queues[key];
        let stream = queue.stream.as_mut().expect("a stream");
        let bookmark = stream.bookmarks.named(&name);
        if bookmark.is_some_and(|it| it.entrusted > 0 || self.consumers.contains_key(it.consumer)) {
            return false;
        }
        let reader = self.consumers[consumer].reader_mut();
        if reader.is_fetching() {
            return false;
        }
        if bookmark.is_none() {
            if reader.since.is_some() {
                reader.fetch((key, consumer), stream, &queue.lanes[0], &mut self.store);
                return false;
            }
            let row =
                rows::Bookmark { queue: queue.id, name: name.clone(), offset: reader.position() };
            let id = self.store.new_id();
            self.store.put(id, &row);
            self.add_bookmark(key, id, row);
        }
        let (queue, reader) = (&mut self.queues[key], self.consumers[consumer].reader_mut());
        // Only a repair leaves a bookmark beyond the end.
        let offset =
            queue.stream_mut().bookmarks.hand_over(&name, consumer).expect("it exists by now");
        reader.move_to(offset.min(queue.lanes[0].next_offset()), &mut self.store);
        reader.wanted_name = None;
        true
    }

    pub(in crate::machine) fn forget_offset(
        &mut self,
        caller: Caller,
        queue: &QueueName,
        name: &str,
    ) -> Result<(), Refusal> {
        if let Some(key) = self.find_queue(caller, queue)? {
            self.forget_bookmark(key, &self.reader_name(caller, name)?);
        }
        Ok(())
    }

    pub(in crate::machine) fn add_bookmark(&mut self, key: QueueKey, id: Id, row: rows::Bookmark) {
        // A repair can lose the deletion of an earlier one of that name.
        self.forget_bookmark(key, &row.name);
        self.charge_name(&row.name, Charge::Add);
        self.queues[key].stream_mut().bookmarks.add(id, row);
    }

    pub(in crate::machine) fn forget_bookmark(&mut self, key: QueueKey, name: &ReaderName) {
        if let Some(stream) = self.queues.get_mut(key).and_then(|queue| queue.stream.as_mut())
            && let Some(id) = stream.bookmarks.remove(name)
        {
            stream.has_news = true;
            self.store.delete::<rows::Bookmark>(id);
            self.charge_name(name, Charge::Remove);
            self.mark_dirty(key);
        }
    }

    pub(in crate::machine) fn forget_bookmarks(
        &mut self,
        key: QueueKey,
        which: impl Fn(&ReaderName) -> bool,
    ) {
        let names = self.queues[key].stream.iter().flat_map(|stream| stream.bookmarks.names());
        for name in names.filter(|name| which(name)).cloned().collect::<Vec<_>>() {
            self.forget_bookmark(key, &name);
        }
    }
}
