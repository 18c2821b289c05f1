//! The offsets that a stream keeps for its named readers.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use crate::keys::{ConsumerKey, Id};
use crate::store::Store;
use crate::store::rows::{self, ReaderName};

#[derive(Default)]
pub(crate) struct Bookmarks {
    all: BTreeMap<Id, Bookmark>,
    by_name: BTreeMap<ReaderName, Id>,
    /// It outlasts a consumer, whose deliveries can be acknowledged after a cancel.
    by_consumer: HashMap<ConsumerKey, Id>,
    /// How many each user has named.
    counts: HashMap<String, usize>,
}

pub(crate) struct Bookmark {
    id: Id,
    row: rows::Bookmark,
    pub consumer: ConsumerKey,
    /// Its consumer has been given, or has passed over, all below this.
    pub end: u64,
    /// In order.
    pub unsettled: VecDeque<u64>,
    /// Deliveries that its consumer's channel may still settle. No other reader may have them.
    pub entrusted: u32,
}

impl Bookmark {
    pub fn offset(&self) -> u64 {
        self.unsettled.front().copied().unwrap_or(self.end)
    }

    #[inline]
    pub fn settle(&mut self, offset: u64) {
        if self.unsettled.pop_front_if(|first| *first == offset).is_none()
            && let Ok(index) = self.unsettled.binary_search(&offset)
        {
            self.unsettled.remove(index);
        }
    }

    pub fn save(&mut self, store: &mut Store) {
        if self.offset() != self.row.offset {
            self.row.offset = self.offset();
            store.put(self.id, &self.row);
        }
    }
}

impl Bookmarks {
    /// Those that a user named.
    pub fn chosen_by<'a>(&'a self, user: &'a str) -> impl Iterator<Item = (&'a str, &'a Bookmark)> {
        let first = ReaderName::Chosen { user: user.into(), name: String::new() };
        self.by_name.range(first..).map_while(move |(name, id)| match name {
            ReaderName::Chosen { user: own, name } if own == user => {
                Some((&name[..], &self.all[id]))
            }
            _ => None,
        })
    }

    pub fn count(&self, user: &str) -> usize {
        self.counts.get(user).copied().unwrap_or(0)
    }

    pub fn names(&self) -> impl Iterator<Item = &ReaderName> {
        self.by_name.keys()
    }

    pub fn named(&self, name: &ReaderName) -> Option<&Bookmark> {
        self.by_name.get(name).map(|id| &self.all[id])
    }

    #[inline]
    pub fn of(&mut self, consumer: ConsumerKey) -> Option<&mut Bookmark> {
        self.all.get_mut(self.by_consumer.get(&consumer)?)
    }

    pub fn add(&mut self, id: Id, row: rows::Bookmark) {
        self.by_name.insert(row.name.clone(), id);
        if let Some(user) = row.name.user() {
            *self.counts.entry(user.into()).or_default() += 1;
        }
        let (consumer, unsettled, entrusted) = Default::default();
        self.all.insert(id, Bookmark { id, consumer, end: row.offset, unsettled, entrusted, row });
    }

    /// Gives it to `consumer`, which is to read from the offset that this returns.
    pub fn hand_over(&mut self, name: &ReaderName, consumer: ConsumerKey) -> Option<u64> {
        let bookmark = self.all.get_mut(self.by_name.get(name)?)?;
        self.by_consumer.remove(&std::mem::replace(&mut bookmark.consumer, consumer));
        self.by_consumer.insert(consumer, bookmark.id);
        (bookmark.end, bookmark.unsettled) = (bookmark.offset(), VecDeque::new());
        Some(bookmark.end)
    }

    /// Gives its id, if there was one.
    pub fn remove(&mut self, name: &ReaderName) -> Option<Id> {
        let bookmark = self.all.remove(&self.by_name.remove(name)?)?;
        self.by_consumer.remove(&bookmark.consumer);
        if let Some(user) = name.user() {
            *self.counts.get_mut(user)? -= 1;
        }
        Some(bookmark.id)
    }
}
