//! The retained messages of one virtual host: a lane on disk, and a map by topic in memory.

mod values;

use std::ops::{Bound, RangeBounds};

use foldhash::HashSet;
use troika_storage::{LaneId, Record};

pub(crate) use self::values::Value;
use self::values::{Values, topic_of};
use crate::Message;
use crate::keys::{BindingKey, Time};
use crate::queue::{Arrival, Item, Mark};
use crate::routing::{Pattern, Trie};
use crate::store::Store;

pub(crate) struct Retained {
    lane: LaneId,
    next_offset: u64,
    values: Values,
    /// Of the values that are stored.
    pub bytes: u64,
    /// Where the next sweep starts.
    unswept: Vec<u8>,
}

/// Walks the values that a new binding matches, a slice at a time.
pub(crate) struct Scan {
    pub binding: BindingKey,
    pattern: Trie<()>,
    next: Bound<Vec<u8>>,
    end: Bound<Vec<u8>>,
    /// Later values reach the queue as live messages.
    before_offset: u64,
    /// Topics ahead of `next` whose values went early, so as to precede a live message.
    sent_early: HashSet<Vec<u8>>,
}

impl Scan {
    fn wants(&self, topic: &[u8], value: &Value) -> bool {
        let mut matches = false;
        self.pattern.visit(topic, true, |values| matches |= !values.is_empty());
        matches && value.offset < self.before_offset && !self.sent_early.contains(topic)
    }

    fn is_ahead(&self, topic: &[u8]) -> bool {
        RangeBounds::<[u8]>::contains(&self.range(), topic)
    }

    fn range(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (self.next.as_ref().map(Vec::as_slice), self.end.as_ref().map(Vec::as_slice))
    }
}

impl Retained {
    pub fn new(lane: LaneId) -> Self {
        Self { lane, next_offset: 0, values: Values::default(), bytes: 0, unswept: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn recover(&mut self, Item { offset, message, position, expiry, .. }: Item) {
        self.next_offset = offset + 1;
        let message = message.expect("just read");
        self.bytes += message.size_bytes() as u64;
        self.values.insert(Value { message, offset, position, expiry });
    }

    /// In the order of their topics, which are spelled with dots.
    pub fn starting(
        &self,
        start: Bound<&[u8]>,
    ) -> impl Iterator<Item = (Vec<u8>, &Value)> + use<'_> {
        self.values.starting(start).map(|value| (topic_of(&value.message), value))
    }

    pub fn get(&self, topic: &[u8]) -> Option<&Value> {
        self.values.get(topic)
    }

    pub fn holds(&self, message: &Message) -> bool {
        self.values.get(&topic_of(message)).is_some_and(|value| value.message == *message)
    }

    /// Replaces the topic's value. An empty body removes it.
    pub fn set(&mut self, arrival: &mut Arrival<'_>, store: &mut Store) {
        if arrival.body_bytes == 0 {
            return self.remove(&topic_of(arrival.message), store);
        }
        let (offset, expiry) = (self.next_offset, arrival.expiry);
        self.next_offset += 1;
        if !arrival.is_transient {
            let entry = arrival.store(store, offset, expiry, Mark::default());
            store.pending.record(Record::Append { lane: self.lane, entry });
            self.bytes += arrival.message.size_bytes() as u64;
        }
        let value =
            Value { message: arrival.message.clone(), offset, position: arrival.position, expiry };
        let old = self.values.insert(value);
        self.forget(old, store);
    }

    fn remove(&mut self, topic: &[u8], store: &mut Store) {
        let old = self.values.remove(topic);
        self.forget(old, store);
    }

    pub fn delete(mut self, store: &mut Store) {
        let values = std::mem::take(&mut self.values);
        values.starting(Bound::Unbounded).for_each(|value| self.forget(Some(value.clone()), store));
    }

    fn forget(&mut self, value: Option<Value>, store: &mut Store) {
        if let Some(Value { offset, position: 1.., message, .. }) = value {
            self.bytes -= message.size_bytes() as u64;
            store.pending.record(Record::Remove { lane: self.lane, offsets: offset..offset + 1 });
        }
    }

    /// Removes the expired among `limit` values from where the last sweep ended.
    pub fn sweep(&mut self, limit: usize, now: Time, store: &mut Store) {
        let mut values = self.values.starting(Bound::Included(&self.unswept));
        let expired = values.by_ref().take(limit).filter(|value| value.expiry <= now);
        let expired: Vec<_> = expired.map(|value| topic_of(&value.message)).collect();
        self.unswept = values.next().map(|value| topic_of(&value.message)).unwrap_or_default();
        drop(values);
        expired.iter().for_each(|topic| self.remove(topic, store));
    }

    /// `None` if there is plainly nothing to find.
    pub fn scan(&self, binding: BindingKey, pattern: &Pattern) -> Option<Scan> {
        let (start, end) = pattern.bounds();
        let (first, _) = self.starting(Bound::Included(&start)).next()?;
        end.as_ref().is_none_or(|end| first < *end).then_some(())?;
        let mut trie = Trie::default();
        trie.edit(pattern, |values| values.push(()));
        Some(Scan {
            binding,
            pattern: trie,
            next: Bound::Included(start),
            end: end.map_or(Bound::Unbounded, Bound::Excluded),
            before_offset: self.next_offset,
            sent_early: HashSet::default(),
        })
    }

    /// Looks at up to `limit` values. Gives those that match, and how many it looked at.
    pub fn advance(&self, scan: &mut Scan, limit: usize) -> (Vec<Value>, usize) {
        let (mut found, mut seen, mut last) = (Vec::new(), 0, None);
        let values = self.starting(scan.range().0).take_while(|(topic, _)| scan.is_ahead(topic));
        for (topic, value) in values.take(limit) {
            found.extend(scan.wants(&topic, value).then(|| value.clone()));
            (seen, last) = (seen + 1, Some(topic));
        }
        if let Some(last) = last {
            scan.next = Bound::Excluded(last);
        }
        (found, seen)
    }

    /// The value that the scan still owes for the topic of `live`.
    pub fn advance_early(&self, scan: &mut Scan, live: &Message) -> Option<Value> {
        let topic = topic_of(live);
        let value = self.values.get(&topic)?;
        (scan.is_ahead(&topic) && scan.wants(&topic, value)).then(|| {
            scan.sent_early.insert(topic);
            value.clone()
        })
    }
}
