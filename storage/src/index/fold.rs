//! Works out, a slice at a time, the changes that a frozen [`Delta`] makes to the table.

use super::delta::Delta;
use super::lane_delta::LaneDelta;
use crate::segments::Segments;
use crate::state::census::Census;
use crate::state::changeset::ChangesetWriter;
use crate::state::page;
use crate::state::table::{Change, Slot, Table};
use crate::{Key, LaneId, Result};

/// What is left to do, each list with the next item last.
pub struct Fold {
    rows: Vec<Key>,
    lanes: Vec<LaneId>,
    /// Within the next lane.
    page: u64,
}

/// What a fold reads, and what it keeps in step with the changes that it writes.
pub struct Ledger<'a> {
    pub table: &'a Table,
    pub census: &'a mut Census,
    pub segments: &'a mut Segments,
    pub changes: &'a mut ChangesetWriter,
}

impl Fold {
    pub fn new(delta: &Delta, census: &Census) -> Fold {
        let matters = |lane: &LaneId, changes: &LaneDelta| {
            changes.appended(0..u64::MAX).next().is_some() || census.lanes.contains_key(lane)
        };
        let lanes = delta.lanes.iter().filter(|(lane, changes)| matters(lane, changes));
        let mut lanes: Vec<LaneId> = lanes.map(|(lane, _)| *lane).collect();
        let mut rows: Vec<Key> = delta.rows.keys().copied().collect();
        lanes.sort_unstable_by(|a, b| b.cmp(a));
        rows.sort_unstable_by(|a, b| b.cmp(a));
        Fold { rows, lanes, page: 0 }
    }

    /// Handles one row or page, and returns whether there was one.
    pub fn step(&mut self, delta: &Delta, ledger: &mut Ledger<'_>) -> Result<bool> {
        if let Some(key) = self.rows.pop() {
            let is_stored = ledger.census.rows.contains(&key);
            let old = is_stored.then(|| ledger.table.get(Slot::Row(key))).transpose()?;
            ledger.replace(Slot::Row(key), old.as_deref(), delta.rows[&key].as_deref());
        } else if let Some(&lane) = self.lanes.last() {
            match ledger.fold_page(lane, &delta.lanes[&lane], self.page)? {
                Some(next) => self.page = next,
                None => {
                    self.lanes.pop();
                    self.page = 0;
                }
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

impl Ledger<'_> {
    /// Folds the first page from `from` on that may have changed, and returns where to go on.
    fn fold_page(&mut self, lane: LaneId, delta: &LaneDelta, from: u64) -> Result<Option<u64>> {
        let start = page::start(from);
        let appended = delta.appended(start..u64::MAX).next().map(|e| page::number(e.offset));
        let revised = delta.next_revised(start).map(page::number);
        let Some(first) = appended.into_iter().chain(revised).min() else { return Ok(None) };
        let is_stored = self.census.lanes.contains_key(&lane);
        let stored =
            is_stored.then(|| self.table.pages(lane, first).next()).flatten().transpose()?;
        // A removal may span any number of pages that do not exist.
        let next_stored = stored.as_ref().map(|(number, _)| *number);
        let Some(number) = appended.into_iter().chain(next_stored).min() else { return Ok(None) };

        let old_bytes = stored.filter(|(found, _)| *found == number).map(|(_, bytes)| bytes);
        let old = self.table.entries(number, old_bytes.as_deref().unwrap_or_default())?;
        let new = delta.revise_page(number, &old);
        if new != old {
            self.census.replace_entries(lane, &old, &new);
            self.segments.replace_entries(&old, &new)?;
            let new_bytes = page::encode(number, &new);
            self.replace(Slot::Page { lane, number }, old_bytes.as_deref(), new_bytes.as_deref());
        }
        Ok(Some(number + 1))
    }

    fn replace(&mut self, slot: Slot, old: Option<&[u8]>, value: Option<&[u8]>) {
        if old != value {
            self.census.replace_value(slot, old, value);
            self.changes.push(&Change { slot, old_len: old.map(<[u8]>::len), value });
        }
    }
}
