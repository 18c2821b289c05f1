//! What a grouped query remembers, and when each part of it is due.
//!
//! Keys are visited in the order of (time due, serial), and one cursor in that order tells which
//! windows have been emitted. Closing a window therefore changes no stored pane.

mod clock;
mod group;
mod groups;
mod placement;
mod storage;

use std::collections::BTreeMap;

use clock::{BEGINNING, Clock, END};
pub(crate) use group::Group;
use group::Pane;
use groups::Groups;
pub(crate) use groups::Id;
use placement::Placement;
use troika_expressions::Scalar;

use crate::plan::{Grouping, Window};

/// New keys leave one part in this many of the limit, so that known keys can go on.
const RESERVE_PARTS: usize = 8;

/// A time at which something is due, and the serial of the key.
pub(crate) type Turn = (i64, u64);

pub(crate) struct State {
    pub groups: Groups,
    limit_bytes: usize,
    clock: Clock,
    schedule: BTreeMap<Turn, Id>,
    /// Every earlier turn has been taken.
    cursor: Turn,
    stored_progress: storage::Progress,
}

/// A row on its way into the state.
pub(crate) struct Entry<'a> {
    pub key: &'a [u8],
    /// Zero unless the window is on event time.
    pub time: i64,
    pub arrival: i64,
    /// One for each aggregate.
    pub values: &'a [Scalar<'a>],
}

pub(crate) enum Refusal {
    Ahead,
    Late { watermark: i64 },
    Full { limit_bytes: usize },
}

impl State {
    pub fn new(grouping: &Grouping, limit_bytes: usize) -> Self {
        Self {
            groups: Groups::new(grouping),
            limit_bytes,
            clock: Clock::new(grouping.timing, grouping.time.is_some()),
            schedule: BTreeMap::new(),
            cursor: (BEGINNING, 0),
            stored_progress: storage::NO_PROGRESS,
        }
    }

    /// Counts a row in all of its windows, or in none. Gives its key's id.
    #[inline]
    pub fn add(&mut self, grouping: &Grouping, entry: &Entry<'_>) -> Result<Id, Refusal> {
        let time = match grouping.window.is_timed() {
            true => self.clock.observe(entry.time, entry.arrival).ok_or(Refusal::Ahead)?,
            false => 0,
        };
        let known = self.groups.find(entry.key);
        let group = known.map(|id| &self.groups.all[id]);
        let Placement { index, span, is_new } =
            Placement::find(grouping, group, time, self.clock.watermark)?;
        let replaces = matches!(grouping.window, Window::LastRows(rows) if index == rows);
        self.check_room(grouping, entry, known.is_none(), is_new && !replaces)?;
        self.clock.end_silence();

        let groups = &mut self.groups;
        let id = known.unwrap_or_else(|| {
            let serial = groups.take_serial();
            groups.insert(entry.key, serial)
        });
        if is_new {
            let (serial, totals) = (groups.take_serial(), group::empty(&grouping.aggregates));
            groups.insert_pane(
                id,
                index,
                Pane { span, totals, serial, is_changed: true, is_stored: false },
            );
        } else if let Window::Session { .. } = grouping.window {
            let panes = &mut groups.all[id].panes;
            let session = &mut panes[index].span;
            *session = session.start.min(span.start)..session.end.max(span.end);
            if panes.get(index + 1).is_some_and(|next| next.span.start < span.end) {
                groups.join(&grouping.aggregates, id, index);
            }
        }
        groups.add(&grouping.aggregates, (id, index), time, entry.values);
        if replaces {
            groups.remove_pane(id, 0);
        } else if is_new {
            self.reschedule(grouping, id);
        }
        Ok(id)
    }

    #[inline]
    fn check_room(
        &self,
        grouping: &Grouping,
        entry: &Entry<'_>,
        is_new_key: bool,
        is_new_pane: bool,
    ) -> Result<(), Refusal> {
        let (used, limit_bytes) = (self.groups.bytes, self.limit_bytes);
        let fits = if is_new_key {
            let cost = Groups::key_cost(entry.key) + self.groups.pane_cost();
            used + cost <= limit_bytes - limit_bytes / RESERVE_PARTS
        } else if is_new_pane {
            used + self.groups.pane_cost() <= limit_bytes
        } else {
            let mut values = grouping.aggregates.iter().zip(entry.values);
            used < limit_bytes || !values.any(|(aggregate, value)| aggregate.kind.can_grow(value))
        };
        if fits { Ok(()) } else { Err(Refusal::Full { limit_bytes }) }
    }

    /// The time up to which a key's windows have been emitted.
    pub fn emitted_until(&self, id: Id) -> i64 {
        self.cursor.0 - i64::from(self.groups.all[id].serial >= self.cursor.1)
    }

    /// A session that grows keeps its turn, which then finds nothing to do.
    fn reschedule(&mut self, grouping: &Grouping, id: Id) {
        let after = self.emitted_until(id);
        let group = &mut self.groups.all[id];
        let due = group.panes.front().and_then(|oldest| match grouping.window {
            Window::Hop(hop) => {
                let expiry = expiry(grouping, oldest);
                Some(group.next_window(hop, after).map_or(expiry, |end| end.min(expiry)))
            }
            Window::Session { .. } => Some(expiry(grouping, oldest)),
            Window::Unbounded | Window::LastRows(_) => None,
        });
        if due != group.due {
            if let Some(old) = std::mem::replace(&mut group.due, due) {
                self.schedule.remove(&(old, group.serial));
            }
            self.schedule.extend(due.map(|due| ((due, group.serial), id)));
        }
    }

    /// The first turn from `from` on, if the watermark has reached it.
    pub fn due_turn(&self, from: Option<Turn>) -> Option<(Turn, Id)> {
        let (turn, id) = match from {
            Some(from) => self.schedule.range(from..).next()?,
            None => self.schedule.first_key_value()?,
        };
        (turn.0 <= self.clock.watermark).then_some((*turn, *id))
    }

    /// Whether any turn at `time` has been taken.
    pub fn has_begun(&self, time: i64) -> bool {
        self.cursor.0 >= time
    }

    /// Drops the panes that are of no more use after this turn, and finds the key's next.
    pub fn end_turn(&mut self, grouping: &Grouping, (time, serial): Turn, id: Id) {
        self.cursor = (time, serial + 1);
        let has_expired = |pane: &Pane| expiry(grouping, pane) <= time;
        while self.groups.all[id].panes.front().is_some_and(has_expired) {
            self.groups.remove_pane(id, 0);
        }
        self.reschedule(grouping, id);
        if self.groups.all[id].panes.is_empty() {
            self.groups.remove(id);
        }
    }

    pub fn tick(&mut self, now: i64) {
        self.clock.tick(now, self.next_due());
    }

    #[inline]
    pub fn note_arrival(&mut self, arrival: i64) {
        if let Some(since) = self.clock.note_arrival(arrival) {
            self.clock.pass(since..arrival, self.next_due());
        }
    }

    pub fn next_tick(&self) -> Option<i64> {
        self.next_due().map(|due| self.clock.next_tick(due))
    }

    fn next_due(&self) -> Option<i64> {
        self.schedule.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn finish(&mut self) {
        self.clock.watermark = END;
    }

    pub fn watermark(&self) -> Option<i64> {
        Some(self.clock.watermark).filter(|watermark| *watermark > BEGINNING)
    }
}

/// When a pane of a timed window is of no more use.
fn expiry(grouping: &Grouping, pane: &Pane) -> i64 {
    match grouping.window {
        Window::Hop(hop) => hop.last_end(pane.span.start) + grouping.timing.lateness,
        _ => pane.span.end,
    }
}
