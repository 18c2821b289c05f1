//! All keys with their panes. Every change goes through here, where it is counted towards the
//! limit and noted for the next commit.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;
use troika_expressions::Scalar;

use super::group::{self, Group, MIN_SLIDING_PANES, Pane, Totals};
use crate::aggregate::Accumulator;
use crate::plan::{Aggregate, Grouping, Window};

/// A group with its places in the index and in the schedule, and its first spare panes.
const GROUP_BYTES: usize = size_of::<Group>() + 64 + size_of::<Pane>();

/// An index into [`Groups::all`]. It does not survive a restart.
pub(crate) type Id = usize;

pub(crate) struct Groups {
    pub all: Slab<Group>,
    by_key: HashTable<Id>,
    hasher: RandomState,
    /// Sliding keeps a second set of totals for each pane, which is too dear for collections.
    slides: bool,
    /// What a pane costs before its accumulators grow.
    pane_bytes: usize,
    pub bytes: usize,
    pub(super) next_serial: u64,
    /// May name a group twice, or one that has gone.
    pub(super) changed: Vec<Id>,
    /// The serials of stored panes that have gone.
    pub(super) removed: Vec<u64>,
}

impl Groups {
    pub(super) fn new(grouping: &Grouping) -> Self {
        let panes = match grouping.window {
            Window::Hop(hop) if hop.slide < hop.size => (hop.size / hop.pane) as usize,
            Window::LastRows(rows) => rows,
            _ => 1,
        };
        let aggregates = &grouping.aggregates;
        let slides = panes >= MIN_SLIDING_PANES
            && !aggregates.iter().any(|aggregate| aggregate.kind.is_collection());
        let pane_bytes = size_of::<Pane>() + aggregates.len() * size_of::<Accumulator>();
        Self {
            all: Slab::new(),
            by_key: HashTable::new(),
            hasher: RandomState::default(),
            slides,
            pane_bytes: pane_bytes << u8::from(slides),
            bytes: 0,
            next_serial: 0,
            changed: Vec::new(),
            removed: Vec::new(),
        }
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<Id> {
        self.by_key.find(self.hasher.hash_one(key), |id| *self.all[*id].key == *key).copied()
    }

    pub(super) fn pane_cost(&self) -> usize {
        self.pane_bytes
    }

    pub(super) fn key_cost(key: &[u8]) -> usize {
        GROUP_BYTES + key.len()
    }

    pub(super) fn take_serial(&mut self) -> u64 {
        self.next_serial += 1;
        self.next_serial - 1
    }

    pub(super) fn insert(&mut self, key: &[u8], serial: u64) -> Id {
        self.bytes += Self::key_cost(key);
        let id = self.all.insert(Group {
            key: key.into(),
            panes: VecDeque::with_capacity(1),
            serial,
            due: None,
            changed_from: None,
            slider: None,
        });
        let hash = |id: &Id| self.hasher.hash_one(&*self.all[*id].key);
        self.by_key.insert_unique(hash(&id), id, hash);
        id
    }

    /// Removes a group that has no panes left.
    pub(super) fn remove(&mut self, id: Id) {
        let key = self.all.remove(id).key;
        self.bytes -= Self::key_cost(&key);
        if let Ok(entry) = self.by_key.find_entry(self.hasher.hash_one(&*key), |other| *other == id)
        {
            entry.remove();
        }
    }

    pub(super) fn insert_pane(&mut self, id: Id, index: usize, pane: Pane) {
        self.bytes += self.pane_bytes + heap_bytes(&pane.totals);
        self.all[id].panes.insert(index, pane);
    }

    pub(super) fn remove_pane(&mut self, id: Id, index: usize) -> Pane {
        let panes = &mut self.all[id].panes;
        let pane = panes.remove(index).expect("the pane was just looked at");
        if panes.capacity() > 4 * (panes.len() + 1) {
            panes.shrink_to(2 * panes.len());
        }
        self.bytes -= self.pane_bytes + heap_bytes(&pane.totals);
        self.removed.extend(pane.is_stored.then_some(pane.serial));
        pane
    }

    /// Adds a row's values to a pane.
    #[inline]
    pub(super) fn add(
        &mut self,
        aggregates: &[Aggregate],
        at: (Id, usize),
        time: i64,
        values: &[Scalar<'_>],
    ) {
        self.change(at, |totals| {
            for ((total, value), aggregate) in totals.iter_mut().zip(values).zip(aggregates) {
                total.add(aggregate.kind, time, value);
            }
        });
    }

    /// Makes one pane of a pane and the next.
    pub(super) fn join(&mut self, aggregates: &[Aggregate], id: Id, index: usize) {
        let later = self.remove_pane(id, index + 1);
        self.all[id].panes[index].span.end = later.span.end;
        self.change((id, index), |totals| group::merge(aggregates, totals, &later.totals));
    }

    #[inline]
    fn change(&mut self, (id, index): (Id, usize), change: impl FnOnce(&mut Totals)) {
        let group = &mut self.all[id];
        let pane = &mut group.panes[index];
        self.bytes -= heap_bytes(&pane.totals);
        change(&mut pane.totals);
        self.bytes += heap_bytes(&pane.totals);

        pane.is_changed = true;
        let start = pane.span.start;
        group.slider.take_if(|slider| start < slider.span.end);
        if group.changed_from.is_none() {
            self.changed.push(id);
        }
        group.changed_from = Some(group.changed_from.map_or(start, |from| from.min(start)));
    }

    /// The totals of the panes that start within `span`, and how many merges that took, roughly.
    pub fn totals(
        &mut self,
        aggregates: &[Aggregate],
        id: Id,
        span: &Range<i64>,
    ) -> (Totals, usize) {
        let group = &mut self.all[id];
        if self.slides {
            return group.sliding_totals(aggregates, span);
        }
        (group.totals(aggregates, span), group.panes_in(span).len())
    }
}

#[inline]
fn heap_bytes(totals: &Totals) -> usize {
    totals.iter().map(Accumulator::heap_bytes).sum()
}
