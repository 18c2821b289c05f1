//! All that can be read in a stopped broker's directory, with every waiting body verified.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::findings::{Findings, LostEntries, NameOwner};
use super::salvage::{Salvage, Values};
use crate::disk::name::Name;
use crate::disk::volume::Volume;
use crate::journal::replay;
use crate::segments::Segments;
use crate::state::census::Census;
use crate::state::page;
use crate::state::table::Slot;
use crate::{BodyRef, Directory, Entry, Error, LaneId, Options, Position, Result};

pub struct Survey {
    pub volume: Arc<Volume>,
    /// Without the entries that are lost.
    pub values: Values,
    pub census: Census,
    pub segments: Segments,
    /// No file holds anything from here on.
    pub end: Position,
    pub findings: Findings,
}

impl Survey {
    pub fn take(path: &Path, name_owner: NameOwner) -> Result<Survey> {
        let directory = Arc::new(Directory::inspect(path)?);
        let volume = Volume::new(directory.clone(), Options::default());
        let (names, mut findings) = (volume.list()?, Findings::default());
        let has_format = findings.tolerate(directory.has_format())?;
        if names.is_empty() {
            let missing = if has_format == Some(false) {
                directory.format_path()
            } else {
                volume.path(Name::Checkpoint)
            };
            return Err(Error::NoData { path: missing });
        } else if has_format == Some(false) {
            findings.note(directory.format_path(), "it is missing");
        }

        let (values, end) =
            Salvage { volume: &volume, names: &names, findings: &mut findings }.run()?;
        let segments = Segments::new(volume.clone(), &names, journal_spans(&volume, &names, end)?)?;
        let (census, end) = (Census::default(), end.max(segments.end()));
        let mut survey = Survey { volume, values: Values::new(), census, segments, end, findings };
        let mut losing = None;
        for (slot, mut value) in values {
            if let Slot::Page { lane, number } = slot {
                let entries = page::decode(number, &value).unwrap_or_default();
                let entries = survey.keep_readable(lane, entries, &mut losing)?;
                survey.census.replace_entries(lane, &[], &entries);
                survey.segments.replace_entries(&[], &entries)?;
                let Some(page) = page::encode(number, &entries) else { continue };
                value = page;
            }
            survey.census.replace_value(slot, None, Some(&value));
            survey.values.insert(slot, value);
        }
        survey.name_owners(name_owner);
        Ok(survey)
    }

    fn name_owners(&mut self, name_owner: NameOwner) {
        let Survey { values, census, findings, .. } = self;
        let owner = |lane| name_owner(lane, &|key| values.get(&Slot::Row(key)).map(Vec::as_slice));
        let lanes = findings.lost_entries.iter().map(|lost| lost.lane);
        findings.owners = lanes.filter_map(|lane| Some((lane, owner(lane)?))).collect();
        if !findings.lost_journal.is_empty() {
            let orphans = census.lanes.iter().filter(|(lane, _)| owner(**lane).is_none());
            findings.orphans = orphans.map(|(lane, tally)| (*lane, tally.entries)).collect();
        }
    }

    pub fn totals(&self) -> Totals {
        Totals {
            entries: self.census.entries,
            bytes: self.census.lanes.values().map(|tally| tally.bytes).sum(),
            lanes: self.census.lanes.len(),
            rows: self.census.rows.len(),
        }
    }

    /// `losing` is the lane of the entry before, if that was lost.
    fn keep_readable(
        &mut self,
        lane: LaneId,
        entries: Vec<Entry>,
        losing: &mut Option<LaneId>,
    ) -> Result<Vec<Entry>> {
        let bodies: Vec<BodyRef> = entries.iter().map(|entry| entry.body).collect();
        let are_all_whole = self.segments.read(&bodies, |_, _| {}).is_ok();
        let mut kept = Vec::with_capacity(entries.len());
        for entry in entries {
            if are_all_whole
                || self.findings.tolerate(self.segments.read(&[entry.body], |_, _| {}))?.is_some()
            {
                kept.push(entry);
                *losing = None;
                continue;
            }
            let (offsets, lost) = (entry.offset..entry.offset + 1, &mut self.findings.lost_entries);
            match lost.last_mut().filter(|_| *losing == Some(lane)) {
                Some(run) => (run.offsets.end, run.entries) = (offsets.end, run.entries + 1),
                None => lost.push(LostEntries { lane, offsets, entries: 1 }),
            }
            *losing = Some(lane);
        }
        Ok(kept)
    }
}

/// What each journal file may hold, judged without the checkpoint, which may be damaged.
fn journal_spans(
    volume: &Volume,
    names: &[Name],
    end: u64,
) -> Result<Vec<(Name, Range<Position>)>> {
    let packed = names.iter().filter_map(|name| match *name {
        Name::Packed { base, end, .. } => Some(base..end),
        _ => None,
    });
    let files = replay::segments(names);
    let mut spans = Vec::new();
    for (index, &(base, salt)) in files.iter().enumerate() {
        let name = Name::Journal { base, salt };
        let next = files.get(index + 1).map_or(end, |(base, _)| *base);
        let limit = next.min(base + volume.open(name)?.size()?);
        let later = packed.clone().filter(|span| span.end > base);
        let limit = later.map(|span| span.start).fold(limit, u64::min);
        spans.extend((base < limit).then_some((name, base..limit)));
    }
    Ok(spans)
}

/// What a directory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    pub entries: u64,
    /// Of bodies, once for each entry.
    pub bytes: u64,
    pub lanes: usize,
    pub rows: usize,
}

impl fmt::Display for Totals {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Totals { entries, bytes, lanes, rows } = self;
        write!(
            out,
            "{entries} messages of {bytes} bytes in {lanes} lanes, and {rows} rows of other state"
        )
    }
}
