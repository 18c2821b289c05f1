//! A channel's consumers by id. Most have one, for which a tree would take a whole node.

use smallvec::SmallVec;

use crate::ConsumerId;
use crate::keys::ConsumerKey;

#[derive(Default)]
pub(crate) struct Roster(SmallVec<[(ConsumerId, ConsumerKey); 1]>);

impl Roster {
    fn search(&self, id: ConsumerId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&id, |&(id, _)| id)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, id: ConsumerId) -> Option<ConsumerKey> {
        self.search(id).ok().map(|index| self.0[index].1)
    }

    pub fn next_id(&self) -> ConsumerId {
        self.0.last().map_or(0, |(id, _)| id.wrapping_add(1))
    }

    pub fn insert(&mut self, id: ConsumerId, key: ConsumerKey) {
        match self.search(id) {
            Ok(index) => self.0[index].1 = key,
            Err(index) => self.0.insert(index, (id, key)),
        }
    }

    pub fn remove(&mut self, id: ConsumerId) {
        if let Ok(index) = self.search(id) {
            self.0.remove(index);
        }
    }

    /// In the order of their ids.
    pub fn keys(&self) -> impl Iterator<Item = ConsumerKey> {
        self.0.iter().map(|&(_, key)| key)
    }
}
