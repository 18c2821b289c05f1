//! The rows of windows that have closed.

use std::cmp::Ordering;
use std::ops::Range;

use troika_expressions::Scalar;

use super::output::Rendered;
use super::row::{Row, Summary};
use super::{BASE_TIME_MS, Program};
use crate::codec::Reader;
use crate::plan::{Grouping, Hop, Ranking, Window};
use crate::state::{Id, State, Turn};
use crate::{Fault, Host, Rejection};

/// Merging this many panes counts as much against a budget as one window does.
const PANES_PER_WINDOW: usize = 8;
/// And so do this many bytes of a row.
const BYTES_PER_WINDOW: usize = 4096;

/// What it took to give some rows.
#[derive(Default)]
pub(super) struct Cost {
    pub merged_panes: usize,
    pub row_bytes: usize,
}

impl Cost {
    fn in_windows(&self) -> usize {
        self.merged_panes / PANES_PER_WINDOW + self.row_bytes / BYTES_PER_WINDOW
    }
}

/// The best rows of a window whose keys have not all been seen yet. Finding them changes no state,
/// so a restart just starts again.
#[derive(Default)]
pub(super) struct Leaders {
    next: Option<Turn>,
    /// Best first: the values to order by, then the key's, and the row.
    rows: Vec<(Vec<Scalar<'static>>, Rendered)>,
}

pub(super) struct Windows<'a> {
    pub program: &'a Program,
    pub grouping: &'a Grouping,
    pub state: &'a mut State,
    pub cost: &'a mut Cost,
}

impl Windows<'_> {
    /// Tells whether more are due.
    pub fn close(
        &mut self,
        budget: usize,
        leaders: &mut Leaders,
        rendered: &mut Rendered,
        host: &mut dyn Host,
    ) -> bool {
        let (meter, mut turns) = (&self.program.meter, 0);
        while let Some((turn, id)) = self.state.due_turn(None) {
            if turns + self.cost.in_windows() >= budget.max(1) || turns > 0 && meter.is_notable() {
                return true;
            }
            turns += 1;
            meter.restart(BASE_TIME_MS);
            if let Some(ranking) = &self.grouping.ranking {
                if !self.state.has_begun(turn.0) {
                    let next =
                        self.state.due_turn(leaders.next).filter(|(next, _)| next.0 == turn.0);
                    if let Some(((end, serial), id)) = next {
                        leaders.next = Some((end, serial + 1));
                        self.visit(id, end, host, |row| leaders.consider(ranking, row));
                        self.report_overwork(host);
                        continue;
                    }
                    std::mem::take(leaders).rows.iter().for_each(|(_, row)| row.send(host));
                }
            } else {
                self.emit(id, turn.0, rendered, host);
                self.report_overwork(host);
            }
            self.state.end_turn(self.grouping, turn, id);
        }
        false
    }

    /// Emits again the windows that a late row has changed.
    pub fn update(
        &mut self,
        hop: Hop,
        id: Id,
        time: i64,
        rendered: &mut Rendered,
        host: &mut dyn Host,
    ) {
        let last = hop.last_end(time).min(self.state.emitted_until(id));
        for end in (hop.first_end(time)..=last).step_by(hop.slide as usize) {
            self.emit(id, end, rendered, host);
        }
    }

    fn emit(&mut self, id: Id, end: i64, rendered: &mut Rendered, host: &mut dyn Host) {
        let mut has_row = false;
        self.visit(id, end, host, |row| {
            rendered.render(row);
            has_row = true;
        });
        if has_row && self.program.meter.check().is_ok() {
            self.cost.row_bytes += rendered.json.len();
            rendered.send(host);
        }
    }

    fn report_overwork(&self, host: &mut dyn Host) {
        if let Err(overwork) = self.program.meter.check() {
            let reason = &format!("a window has no row: {overwork}");
            host.reject(Rejection { fault: Fault::Destination, reason, row: Some(b"{}") });
        }
    }

    /// Shows the row of a key's window that ends at `end`, if there is one that `HAVING` lets by.
    fn visit(&mut self, id: Id, end: i64, host: &dyn Host, show: impl FnOnce(&Row<'_, '_>)) {
        let Program { meter, query, .. } = self.program;
        let Some(span) = self.span(id, end).filter(|_| meter.allows(query.plan.steps)) else {
            return;
        };
        let groups = &mut self.state.groups;
        let (totals, merges) = groups.totals(&self.grouping.aggregates, id, &span);
        self.cost.merged_panes += merges.saturating_sub(1);
        let summary = Summary { key: &groups.all[id].key, totals: &totals, span };
        let row = Row::of_summary(self.program, host, &summary);
        if row.passes(self.grouping.having) {
            show(&row);
        }
    }

    fn span(&self, id: Id, end: i64) -> Option<Range<i64>> {
        let group = &self.state.groups.all[id];
        match self.grouping.window {
            Window::Hop(hop) => {
                (group.next_window(hop, end - 1)? == end).then_some(end - hop.size..end)
            }
            _ => Some(group.panes.front()?.span.clone()).filter(|session| session.end == end),
        }
    }
}

impl Leaders {
    fn consider(&mut self, ranking: &Ranking, row: &Row<'_, '_>) {
        let mut key = Reader(row.summary.map_or(&[], |summary| summary.key));
        let values = ranking.order.iter().map(|(slot, _)| row.get(*slot));
        let values = Vec::from_iter(values.chain(std::iter::from_fn(|| key.value())));
        let at = self.rows.partition_point(|(known, _)| compare(ranking, known, &values).is_le());
        if at < ranking.limit {
            let mut rendered = Rendered::default();
            rendered.render(row);
            if row.program.meter.check().is_err() {
                return;
            }
            self.rows.truncate(ranking.limit - 1);
            self.rows.insert(at, (values.into_iter().map(Scalar::into_owned).collect(), rendered));
        }
    }
}

fn compare(ranking: &Ranking, one: &[Scalar<'_>], other: &[Scalar<'_>]) -> Ordering {
    let mut orderings = one.iter().zip(other).enumerate().map(|(index, (one, other))| {
        let is_descending = ranking.order.get(index).is_some_and(|(_, descending)| *descending);
        if is_descending { other.order(one) } else { one.order(other) }
    });
    orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}
