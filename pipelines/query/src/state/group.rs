//! The state of one key: its panes, and the merging of panes into a window.

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

use crate::aggregate::Accumulator;
use crate::plan::{Aggregate, Hop};

/// Windows of fewer panes are merged afresh each time.
pub(super) const MIN_SLIDING_PANES: usize = 8;

/// One accumulator for each aggregate of the statement.
pub(crate) type Totals = Box<[Accumulator]>;

pub(super) fn empty(aggregates: &[Aggregate]) -> Totals {
    aggregates.iter().map(|aggregate| Accumulator::new(aggregate.kind)).collect()
}

pub(super) fn merge(aggregates: &[Aggregate], totals: &mut Totals, later: &Totals) {
    for ((total, later), aggregate) in totals.iter_mut().zip(later).zip(aggregates) {
        total.merge(aggregate.kind, later);
    }
}

/// The rows of one key in a slice of time, in one session, or at one row number. It is the unit
/// that is stored.
pub(crate) struct Pane {
    pub span: Range<i64>,
    pub totals: Totals,
    pub(super) serial: u64,
    pub(super) is_changed: bool,
    pub(super) is_stored: bool,
}

pub(crate) struct Group {
    pub key: SmallVec<[u8; 24]>,
    /// In order, and never overlapping.
    pub panes: VecDeque<Pane>,
    /// Orders the keys of one window, the same way after a restart.
    pub(super) serial: u64,
    /// Its place in the schedule.
    pub(super) due: Option<i64>,
    /// No pane that starts before this has changed. `None` if none has.
    pub(super) changed_from: Option<i64>,
    pub(super) slider: Option<Box<Slider>>,
}

/// Partial results that let a window slide in constant time, as in a queue made of two stacks.
pub(super) struct Slider {
    /// The latest window.
    pub span: Range<i64>,
    /// For each pane before `middle`, oldest last: its start, and the totals from it to `middle`.
    older: Vec<(i64, Totals)>,
    middle: i64,
    /// The totals from `middle` on.
    newer: Totals,
}

impl Group {
    /// From its first pane to its last.
    pub fn span(&self) -> Option<Range<i64>> {
        Some(self.panes.front()?.span.start..self.panes.back()?.span.end)
    }

    /// The index of the first pane that starts at `start` or later.
    #[inline]
    pub fn index_from(&self, start: i64) -> usize {
        match self.panes.back() {
            Some(last) if last.span.start == start => self.panes.len() - 1,
            Some(last) if last.span.start > start => {
                self.panes.partition_point(|pane| pane.span.start < start)
            }
            _ => self.panes.len(),
        }
    }

    /// The end of its first window that ends after `time` and has a row.
    pub fn next_window(&self, hop: Hop, time: i64) -> Option<i64> {
        let end = hop.first_end(time);
        let pane = self.panes.get(self.index_from(end - hop.size))?;
        Some(end.max(hop.first_end(pane.span.start)))
    }

    pub fn panes_in(
        &self,
        span: &Range<i64>,
    ) -> impl DoubleEndedIterator<Item = &Pane> + ExactSizeIterator + use<'_> {
        self.panes.range(self.index_from(span.start)..self.index_from(span.end))
    }

    pub fn totals(&self, aggregates: &[Aggregate], span: &Range<i64>) -> Totals {
        let mut totals = empty(aggregates);
        self.panes_in(span).for_each(|pane| merge(aggregates, &mut totals, &pane.totals));
        totals
    }

    /// The same as [`Self::totals`], and quick if `span` is a little later than the last time.
    /// Tells how many merges it took, roughly.
    pub(super) fn sliding_totals(
        &mut self,
        aggregates: &[Aggregate],
        span: &Range<i64>,
    ) -> (Totals, usize) {
        let reusable = self.slider.take().filter(|slider| {
            (slider.span.start..slider.middle).contains(&span.start) && slider.span.end <= span.end
        });
        let merges = if reusable.is_some() { 1 } else { self.panes_in(span).len() };
        let mut slider = match reusable {
            Some(slider) => slider,
            None if self.panes.len() < MIN_SLIDING_PANES => {
                return (self.totals(aggregates, span), merges);
            }
            None => Box::new(self.new_slider(aggregates, span)),
        };
        while slider.older.pop_if(|(start, _)| *start < span.start).is_some() {}
        for pane in self.panes_in(&(slider.span.end..span.end)) {
            merge(aggregates, &mut slider.newer, &pane.totals);
        }
        slider.span = span.clone();
        let mut totals =
            slider.older.last().map_or_else(|| empty(aggregates), |older| older.1.clone());
        merge(aggregates, &mut totals, &slider.newer);
        self.slider = Some(slider);
        (totals, merges)
    }

    fn new_slider(&self, aggregates: &[Aggregate], span: &Range<i64>) -> Slider {
        let mut older = Vec::<(i64, Totals)>::with_capacity(self.panes_in(span).len());
        for pane in self.panes_in(span).rev() {
            let mut totals = pane.totals.clone();
            if let Some((_, later)) = older.last() {
                merge(aggregates, &mut totals, later);
            }
            older.push((pane.span.start, totals));
        }
        Slider { span: span.clone(), older, middle: span.end, newer: empty(aggregates) }
    }
}
