//! Start-up: the last checkpoint, then the journal from there.
//!
//! The journal is verified before sled is opened, and nothing is erased until both are found sound.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use crate::disk::name::Name;
use crate::disk::volume::Volume;
use crate::index::delta::Delta;
use crate::journal::replay::{self, Found, SegmentReader};
use crate::segments::Segments;
use crate::state::census::Census;
use crate::state::changeset::{ChangesetReader, ChangesetWriter, Summary};
use crate::state::table::{Slot, Table};
use crate::{
    Disk, Entry, Error, Index, Journal, Key, LaneId, LaneSummary, Options, Pending, Position,
    Result,
};

/// A data directory, recovered. All that it reports is durable.
pub struct Opened {
    pub pending: Pending,
    pub journal: Journal,
    pub index: Index,
    /// Sorted by key.
    pub rows: Vec<(Key, Vec<u8>)>,
    /// Sorted by lane.
    pub lanes: Vec<LaneSummary>,
}

pub fn open(disk: Arc<dyn Disk>, options: Options) -> Result<Opened> {
    let volume = Volume::new(disk, options);
    // What a killed process left in the kernel's cache must not be taken back by a power cut.
    volume.sync()?;
    let mut names = volume.list()?;
    if !names.contains(&Name::Checkpoint) {
        initialise(&volume, &names)?;
        names = volume.list()?;
    }
    volume.adopt_reserve(&names)?;
    let (summary, changes) = ChangesetReader::open(&volume)?;
    let Replayed { mut delta, spans, head: (base, salt), tail } =
        replay(&volume, &names, &summary)?;
    let mut segments = Segments::new(volume.clone(), &names, spans)?;

    let table = open_table(&volume, &names, &summary)?;
    changes.catch_up(&volume, &summary, &table)?;
    let Contents { census, rows, lanes } = take_stock(&table, &mut segments, &mut delta)?;

    tail.settle()?;
    let state = Name::State { generation: summary.generation };
    let needed = segments.names().chain([Name::Checkpoint, Name::Reserve, state]);
    let needed: BTreeSet<Name> = needed.collect();
    names.iter().filter(|name| !needed.contains(name)).try_for_each(|name| volume.remove(*name))?;
    volume.restore_reserve()?;

    Ok(Opened {
        pending: Pending::new(segments.end()),
        journal: Journal::resume(volume.clone(), base, salt, segments.end())?,
        index: Index::new(volume, summary, table, census, segments, delta),
        rows,
        lanes: lanes.into_values().collect(),
    })
}

/// Makes an empty journal, then checkpoint 0. A crash in between leaves nothing that holds data.
fn initialise(volume: &Volume, names: &[Name]) -> Result<()> {
    for &name in names {
        match name {
            Name::NewCheckpoint => {}
            Name::Journal { base: 0, .. } if volume.open(name)?.size()? == 0 => {
                volume.remove(name)?
            }
            _ => return Err(Error::damaged(volume.path(Name::Checkpoint), "it is missing")),
        }
    }
    volume.create(Name::Journal { base: 0, salt: volume.salt() })?;
    volume.sync()?;
    let summary = Summary { spans: vec![Range::default()], ..Summary::default() };
    ChangesetWriter::create(volume, &summary)?.commit(volume)
}

struct Replayed {
    delta: Delta,
    /// What each of the journal's files holds.
    spans: Vec<(Name, Range<Position>)>,
    /// The base and the salt of the last.
    head: (Position, u64),
    /// Stopped where the journal ends.
    tail: SegmentReader,
}

fn replay(volume: &Volume, names: &[Name], summary: &Summary) -> Result<Replayed> {
    let files = replay::segments(names);
    let (covered, unread) = files.split_at(first_to_replay(volume, &files, summary)?);
    let mut spans = Vec::new();
    for &(base, salt) in covered {
        if let Ok(index) = summary.spans.binary_search_by_key(&base, |span| span.start) {
            spans.push((Name::Journal { base, salt }, summary.spans[index].clone()));
        }
    }

    let mut delta = Delta::default();
    for (index, &(base, salt)) in unread.iter().enumerate() {
        let next_base = unread.get(index + 1).map(|(base, _)| *base);
        let start = base.max(summary.position);
        let mut reader =
            SegmentReader::open(volume, base, salt, start, next_base.unwrap_or(start))?;
        while Some(reader.position) != next_base {
            let position = reader.position;
            match reader.next()? {
                Found::Batch { records, bodies_whole: true }
                    if delta.add(records, |_| true).is_some() => {}
                Found::End if next_base.is_none() => break,
                _ => return Err(reader.damaged(position)),
            }
        }
        spans.push((Name::Journal { base, salt }, base..reader.position));
        if next_base.is_none() {
            return Ok(Replayed { delta, spans, head: (base, salt), tail: reader });
        }
    }
    unreachable!("there is a file to replay, and the last returns")
}

/// Which of the journal's `files` holds the checkpoint's position.
pub fn first_to_replay(volume: &Volume, files: &[(u64, u64)], summary: &Summary) -> Result<usize> {
    let head_base = summary.spans.last().map_or(0, |span| span.start);
    let starts_replay = |(base, _): &(u64, u64)| [head_base, summary.position].contains(base);
    let Some(index) = files.iter().rposition(starts_replay) else {
        let problem = format!("the file journal-{head_base:016x}-* or the one after it is missing");
        return Err(Error::damaged(volume.root(), problem));
    };
    let (base, salt) = files[index];
    let file = volume.open(Name::Journal { base, salt })?;
    if file.size()? < summary.position - base {
        return Err(file.damaged(format!("it ends before byte {}", summary.position - base)));
    }
    Ok(index)
}

fn open_table(volume: &Volume, names: &[Name], summary: &Summary) -> Result<Table> {
    volume.make_room_for_slice(0)?;
    let name = Name::State { generation: summary.generation };
    if summary.number == 0 {
        // It holds nothing yet, and a crash may have cut its creation short.
        Table::create(volume, summary.generation)
    } else if names.contains(&name) {
        Table::open(volume, summary.generation)
    } else {
        Err(Error::damaged(volume.path(name), "it is missing"))
    }
}

#[derive(Default)]
struct Contents {
    census: Census,
    rows: Vec<(Key, Vec<u8>)>,
    lanes: BTreeMap<LaneId, LaneSummary>,
}

impl Contents {
    /// Counts entries that lie above all that the lane has so far.
    fn count(&mut self, lane: LaneId, mut entries: impl Iterator<Item = Entry>) {
        let Some(first) = entries.next() else { return };
        let empty = LaneSummary { lane, entries: 0, bytes: 0, offsets: first.offset..first.offset };
        let summary = self.lanes.entry(lane).or_insert(empty);
        for entry in [first].into_iter().chain(entries) {
            summary.entries += 1;
            summary.bytes += u64::from(entry.body.len);
            summary.offsets.end = entry.offset + 1;
        }
    }
}

/// Reads the whole table: verifies it, counts it, and lays the replayed `delta` over it.
fn take_stock(table: &Table, segments: &mut Segments, delta: &mut Delta) -> Result<Contents> {
    let mut contents = Contents::default();
    for stored in table.scan(Slot::Stamp) {
        let (slot, value) = stored?;
        if slot != Slot::Stamp {
            contents.census.replace_value(slot, None, Some(&value));
        }
        if let Slot::Row(key) = slot {
            contents.rows.push((key, value));
        } else if let Slot::Page { lane, number } = slot {
            let entries = table.entries(number, &value)?;
            contents.census.replace_entries(lane, &[], &entries);
            segments.replace_entries(&[], &entries)?;
            let changes = delta.lanes.get(&lane);
            let revise = |entry| changes.map_or(Some(entry), |changes| changes.revise(entry));
            contents.count(lane, entries.into_iter().filter_map(revise));
        }
    }
    table.verify(contents.census.digest)?;
    delta.forget_needless_deletes(&contents.census);
    delta.revise_rows(&mut contents.rows);
    for (&lane, changes) in &delta.lanes {
        contents.count(lane, changes.appended(0..u64::MAX));
    }
    Ok(contents)
}
