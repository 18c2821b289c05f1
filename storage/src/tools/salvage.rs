//! Recovery that goes on past damage, into memory, and writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::findings::Findings;
use super::table_scan::read_around_damage;
use crate::disk::name::Name;
use crate::disk::volume::Volume;
use crate::index::delta::Delta;
use crate::journal::replay::{self, Found, SegmentReader};
use crate::recovery::first_to_replay;
use crate::state::changeset::{ChangesetReader, Summary};
use crate::state::page;
use crate::state::table::{Slot, Stamp, Table};
use crate::{Entry, Position, Result};

/// Rows and pages, as a table holds them.
pub type Values = BTreeMap<Slot, Vec<u8>>;

pub struct Salvage<'a> {
    pub volume: &'a Volume,
    pub names: &'a [Name],
    pub findings: &'a mut Findings,
}

impl Salvage<'_> {
    /// Returns the latest state that can be made out, and where the journal ends.
    pub fn run(&mut self) -> Result<(Values, Position)> {
        let checkpoint = self.open_checkpoint()?;
        let synced = checkpoint.as_ref().map_or(0, |(summary, _)| summary.position);
        let (mut stored, stamp) = self.read_table(checkpoint)?;
        let mut values = Values::new();
        if stamp.number == 0 || digest(&stored) != stamp.digest {
            // What sled lost may still be in the older journal.
            overlay(&mut values, &self.replay(0..stamp.position, stamp.position)?.0);
        }
        values.append(&mut stored);
        let (delta, end) =
            self.replay(stamp.position..Position::MAX, synced.max(stamp.position))?;
        overlay(&mut values, &delta);
        Ok((values, end))
    }

    fn open_checkpoint(&mut self) -> Result<Option<(Summary, ChangesetReader)>> {
        if !self.is_present(Name::Checkpoint) {
            return Ok(None);
        }
        let checkpoint = self.findings.tolerate(ChangesetReader::open(self.volume))?;
        if let Some((summary, _)) = &checkpoint {
            let files = replay::segments(self.names);
            self.findings.tolerate(first_to_replay(self.volume, &files, summary))?;
        }
        Ok(checkpoint)
    }

    fn is_present(&mut self, name: Name) -> bool {
        let is_present = self.names.contains(&name);
        if !is_present {
            self.findings.note(self.volume.path(name), "it is missing");
        }
        is_present
    }

    fn read_table(
        &mut self,
        checkpoint: Option<(Summary, ChangesetReader)>,
    ) -> Result<(Values, Stamp)> {
        let generation = match &checkpoint {
            Some((summary, _)) => (summary.number > 0).then_some(summary.generation),
            // A later one may be a copy that is not finished.
            None => self.names.iter().find_map(|name| match name {
                Name::State { generation } => Some(*generation),
                _ => None,
            }),
        };
        let generation =
            generation.filter(|&generation| self.is_present(Name::State { generation }));
        let Some(generation) = generation else { return Ok(Default::default()) };
        let Some(table) = self.open_table(generation)? else { return Ok(Default::default()) };
        let mut unstamped = Stamp::default();
        if let Some((summary, changes)) = checkpoint {
            self.findings.tolerate(changes.catch_up(self.volume, &summary, &table))?;
            unstamped.position = summary.position;
        }
        let stamp = self.findings.tolerate(table.stamp())?.unwrap_or(unstamped);
        let values = read_around_damage(&table, self.findings)?;
        self.findings.tolerate(table.verify(digest(&values)))?;
        Ok((values, stamp))
    }

    fn open_table(&mut self, generation: u64) -> Result<Option<Table>> {
        if let Some(table) = self.findings.tolerate(Table::open(self.volume, generation))? {
            return Ok(Some(table));
        }
        self.findings.tolerate(Table::open_from_log(self.volume, generation))
    }

    /// Adds up the batches within `range`, and returns where they end. All before `synced` was.
    fn replay(&mut self, range: Range<Position>, synced: Position) -> Result<(Delta, Position)> {
        let files = replay::segments(self.names);
        let (mut delta, mut reached) = (Delta::default(), range.start);
        for (index, &(base, salt)) in files.iter().enumerate() {
            let next_base = files.get(index + 1).map(|(base, _)| *base);
            let (start, end) =
                (base.max(reached), next_base.unwrap_or(Position::MAX).min(range.end));
            if start >= end {
                continue;
            }
            self.lose(reached..start);
            let synced = next_base.unwrap_or(synced);
            let mut reader = SegmentReader::open(self.volume, base, salt, start, synced)?;
            while reader.position < end {
                let position = reader.position;
                let (has_records, has_bodies) = match reader.next()? {
                    Found::Batch { records, bodies_whole } => {
                        (delta.add(records, |_| true).is_some(), bodies_whole)
                    }
                    Found::Damage => (false, false),
                    Found::End => break,
                };
                if !has_records {
                    self.lose(position..reader.position.min(end));
                }
                if !has_records || !has_bodies {
                    self.findings.tolerate::<()>(Err(reader.damaged(position)))?;
                }
            }
            reached = reader.position.min(end);
        }
        self.lose(reached..synced);
        Ok((delta, reached.max(synced)))
    }

    fn lose(&mut self, range: Range<Position>) {
        match self.findings.lost_journal.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.findings.lost_journal.push(range),
        }
    }
}

fn digest(values: &Values) -> u64 {
    values.iter().map(|(slot, value)| slot.digest(value)).fold(0, u64::wrapping_add)
}

fn overlay(values: &mut Values, delta: &Delta) {
    for (&key, value) in &delta.rows {
        replace(values, Slot::Row(key), value.as_deref().map(Vec::from));
    }
    for (&lane, changes) in &delta.lanes {
        let slot = |number| Slot::Page { lane, number };
        let stored = values.range(slot(0)..=slot(u64::MAX)).map(|(slot, _)| *slot);
        let appended = changes.appended(0..u64::MAX).map(|entry| slot(page::number(entry.offset)));
        let mut slots = BTreeSet::new();
        slots.extend(stored.chain(appended));
        for slot in slots {
            let Slot::Page { number, .. } = slot else { continue };
            let old = values.get(&slot).and_then(|bytes| page::decode(number, bytes));
            let new: Vec<Entry> = changes.revise_page(number, &old.unwrap_or_default());
            replace(values, slot, page::encode(number, &new));
        }
    }
}

fn replace(values: &mut Values, slot: Slot, value: Option<Vec<u8>>) {
    match value {
        Some(value) => values.insert(slot, value),
        None => values.remove(&slot),
    };
}
