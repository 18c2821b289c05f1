//! What is wrong with a data directory, and what that costs.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::{Error, Key, LaneId, Position, Result};

/// Looks up a row that could be read.
pub type Rows<'a> = &'a dyn Fn(Key) -> Option<&'a [u8]>;

/// Names what a lane belongs to, if the rows hold it. Storage itself cannot read them.
pub type NameOwner = fn(LaneId, Rows<'_>) -> Option<String>;

#[derive(Debug, Default)]
pub struct Findings {
    /// Each damaged file, with the first problem found in it.
    pub damage: Vec<(PathBuf, String)>,
    /// Parts of the journal whose records were needed and cannot be read.
    pub lost_journal: Vec<Range<Position>>,
    /// Runs of entries whose bodies cannot be read. Every live entry in a run is lost.
    pub lost_entries: Vec<LostEntries>,
    /// What the lanes that lost entries belong to, where that is known.
    pub(super) owners: BTreeMap<LaneId, String>,
    /// Lanes whose owner may have been lost with the journal, and how many entries each has.
    pub(super) orphans: BTreeMap<LaneId, u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct LostEntries {
    pub lane: LaneId,
    pub offsets: Range<u64>,
    pub entries: u64,
}

impl Findings {
    /// Notes damage and gives `None` for it. Any other error says nothing about the data.
    pub(super) fn tolerate<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(Error::Damaged { path, problem }) => {
                self.note(path, problem);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub(super) fn note(&mut self, path: PathBuf, problem: impl Into<String>) {
        if self.damage.iter().all(|(known, _)| *known != path) {
            self.damage.push((path, problem.into()));
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (path, problem) in &self.damage {
            writeln!(out, "{} is damaged: {problem}", path.display())?;
        }
        for Range { start, end } in &self.lost_journal {
            let bytes = end - start;
            writeln!(out, "missing: {bytes} bytes of journal, from position {start:x} to {end:x}")?;
        }
        if !self.lost_journal.is_empty() {
            writeln!(out, "  what they added may be gone, and what they removed may be back")?;
        }
        for LostEntries { lane, offsets, entries } in &self.lost_entries {
            let (first, last) = (offsets.start, offsets.end - 1);
            let owner = self.owners.get(lane).cloned().unwrap_or_else(|| format!("lane {lane}"));
            writeln!(out, "missing: {entries} messages of {owner}, at offsets {first} to {last}")?;
        }
        for (lane, entries) in &self.orphans {
            writeln!(
                out,
                "missing: the queue of lane {lane}, unless it was not durable; \
                 the next start drops its {entries} messages"
            )?;
        }
        if self.lost_journal.is_empty() && self.lost_entries.is_empty() {
            writeln!(out, "nothing was found to be missing")?;
        }
        Ok(())
    }
}
