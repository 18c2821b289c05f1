//! The rows as they stand, for people who ask between emissions.

use troika_expressions::{Overwork, Scalar, json};

use super::Running;
use super::output::Rendered;
use super::row::{Row, Summary};
use crate::codec::Writer;
use crate::plan::Window;
use crate::state::Group;
use crate::{Host, Page};

/// The processor time for one answer, which may have thousands of rows.
const ANSWER_TIME_MS: u64 = 5_000;

impl Running {
    /// The rows as they stand for one key, given as text in the order of
    /// [`Query::key_names`](crate::Query::key_names). `HAVING` does not apply.
    ///
    /// Each open `TUMBLE` or `SESSION` has a row. A `HOP` has one, for the first open window that
    /// holds the key's newest event.
    pub fn current(&self, key: &[&str], host: &dyn Host) -> Result<Page, Overwork> {
        let Some(state) = &self.state else { return Ok(Page::default()) };
        if key.len() != self.program.query.key_names().len() {
            return Ok(Page::default());
        }
        // `7` can stand for a number or for text.
        let mut keys = vec![Vec::new()];
        for part in key {
            let other = json::parse(part).ok().filter(|value| !matches!(value, Scalar::Text(_)));
            let readings = Vec::from_iter(other.into_iter().chain([Scalar::Text((*part).into())]));
            let extended = keys.iter().flat_map(|key| {
                readings.iter().map(|reading| {
                    let mut key = key.clone();
                    Writer(&mut key).key(reading);
                    key
                })
            });
            keys = extended.collect();
        }
        let ids = keys.iter().filter_map(|key| state.groups.find(key));
        Ok(Page { rows: self.answer(ids.map(|id| &state.groups.all[id]), host)?, next: None })
    }

    /// The same for up to `keys` keys, starting at 0 or at an earlier [`Page::next`].
    pub fn list(&self, from: u64, keys: usize, host: &dyn Host) -> Result<Page, Overwork> {
        let Some(state) = &self.state else { return Ok(Page::default()) };
        let all = &state.groups.all;
        let mut groups = (from as usize..all.capacity()).filter_map(|id| Some((id, all.get(id)?)));
        let rows = self.answer(groups.by_ref().take(keys).map(|(_, group)| group), host)?;
        Ok(Page { rows, next: groups.next().map(|(id, _)| id as u64) })
    }

    fn answer<'a>(
        &self,
        groups: impl Iterator<Item = &'a Group>,
        host: &dyn Host,
    ) -> Result<Vec<Vec<u8>>, Overwork> {
        self.program.meter.restart(ANSWER_TIME_MS);
        let rows = groups.flat_map(|group| self.rows_of(group, host)).collect();
        self.program.meter.check().map(|()| rows)
    }

    fn rows_of(&self, group: &Group, host: &dyn Host) -> Vec<Vec<u8>> {
        let Some(grouping) = &self.program.query.plan.grouping else { return Vec::new() };
        let watermark = self.watermark_ms();
        let spans = match grouping.window {
            Window::Unbounded | Window::LastRows(_) => Vec::from_iter(group.span()),
            Window::Hop(hop) if hop.slide < hop.size => {
                let newest = group.panes.back().map(|newest| newest.span.start);
                let end = newest.max(watermark).and_then(|time| group.next_window(hop, time));
                Vec::from_iter(end.map(|end| end - hop.size..end))
            }
            _ => {
                let spans = group.panes.iter().map(|pane| pane.span.clone());
                spans.filter(|span| Some(span.end) > watermark).collect()
            }
        };
        let is_allowed = |_: &_| self.program.meter.allows(self.program.query.plan.steps);
        let rows = spans.into_iter().take_while(is_allowed).map(|span| {
            let totals = group.totals(&grouping.aggregates, &span);
            let summary = Summary { key: &group.key, totals: &totals, span };
            let mut rendered = Rendered::default();
            rendered.render(&Row::of_summary(&self.program, host, &summary));
            rendered.json
        });
        rows.collect()
    }
}
