//! A channel's unacknowledged deliveries, by tag.

use std::collections::VecDeque;

use crate::keys::{ConsumerKey, QueueKey};
use crate::queue::Item;

/// An item that is out of its lane, and will be finished or put back.
pub(crate) struct Taken {
    pub queue: QueueKey,
    pub priority: u8,
    /// Null unless a consumer has it.
    pub consumer: ConsumerKey,
    pub item: Item,
}

/// Tags only grow. A settled one leaves a hole, and the front is never a hole.
#[derive(Default)]
pub(crate) struct Unacked {
    slots: VecDeque<(u64, Option<Taken>)>,
    len: usize,
}

impl Unacked {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn first_tag(&self) -> Option<u64> {
        self.slots.front().map(|(tag, _)| *tag)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Taken> {
        self.slots.iter().filter_map(|(_, taken)| taken.as_ref())
    }

    /// The oldest, unless its tag is above `last_tag`.
    #[inline]
    pub fn first(&self, last_tag: u64) -> Option<&Taken> {
        self.slots.front().filter(|(tag, _)| *tag <= last_tag)?.1.as_ref()
    }

    #[inline(always)]
    pub fn push(&mut self, tag: u64, taken: Taken) {
        self.slots.push_back((tag, Some(taken)));
        self.len += 1;
    }

    #[inline]
    fn slot(&mut self, tag: u64) -> Option<&mut Option<Taken>> {
        let guess = tag.checked_sub(self.first_tag()?)? as usize;
        let index = match self.slots.get(guess) {
            Some((found, _)) if *found == tag => guess,
            _ => self.slots.binary_search_by_key(&tag, |(tag, _)| *tag).ok()?,
        };
        Some(&mut self.slots[index].1)
    }

    #[inline]
    pub fn get_mut(&mut self, tag: u64) -> Option<&mut Taken> {
        self.slot(tag)?.as_mut()
    }

    #[inline(always)]
    pub fn remove(&mut self, tag: u64) -> Option<Taken> {
        if self.first_tag() == Some(tag) { self.remove_first(tag) } else { self.remove_later(tag) }
    }

    fn remove_later(&mut self, tag: u64) -> Option<Taken> {
        let taken = self.slot(tag)?.take()?;
        self.len -= 1;
        // One delivery that stays must not keep the holes of all that follow it.
        if self.slots.len() > 2 * self.len + 64 {
            self.slots.retain(|(_, slot)| slot.is_some());
        }
        Some(taken)
    }

    #[inline(always)]
    pub fn remove_first(&mut self, last_tag: u64) -> Option<Taken> {
        let (_, taken) = self.slots.pop_front_if(|(tag, _)| *tag <= last_tag)?;
        self.len -= 1;
        while self.slots.len() > self.len
            && self.slots.pop_front_if(|(_, slot)| slot.is_none()).is_some()
        {}
        taken
    }

    /// Removes the oldest, up to `last_tag`, for as long as `accept` does.
    #[inline(always)]
    pub fn remove_while(&mut self, last_tag: u64, mut accept: impl FnMut(&Taken) -> bool) {
        let mut end = 0;
        for (tag, slot) in &self.slots {
            match slot {
                Some(taken) if *tag <= last_tag && accept(taken) => self.len -= 1,
                Some(_) => break,
                None => {}
            }
            end += 1;
        }
        self.slots.drain(..end);
    }

    pub fn shrink(&mut self) {
        self.slots.shrink_to(2 * self.slots.len());
    }
}
