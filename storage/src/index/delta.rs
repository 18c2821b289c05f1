//! The net effect of the records since a checkpoint. What came and went leaves nothing here.

use foldhash::HashMap;

use super::lane_delta::LaneDelta;
use crate::journal::record;
use crate::state::census::Census;
use crate::{Key, LaneId, Record};

const LANE_BYTES: usize = size_of::<(LaneId, LaneDelta)>();
const ROW_BYTES: usize = 64;

/// What a record adds to a body in the journal, roughly.
const ENTRY_OVERHEAD_BYTES: u64 = 16;

#[derive(Default)]
pub struct Delta {
    pub lanes: HashMap<LaneId, LaneDelta>,
    /// `None` deletes a stored row.
    pub rows: HashMap<Key, Option<Box<[u8]>>>,
    /// About the memory that it holds.
    pub bytes: usize,
}

impl Delta {
    /// Adds a batch's records. `None` if they are malformed.
    pub fn add(&mut self, records: &[u8], may_be_stored: impl Fn(&Key) -> bool) -> Option<()> {
        record::decode(records, |record| match record {
            Record::Append { lane, entry } => self.change(lane, |lane| lane.append(entry)),
            Record::Remove { lane, offsets } => self.change(lane, |lane| lane.remove(offsets)),
            Record::Mark { lane, offset, mark } => {
                self.change(lane, |lane| lane.mark(offset, mark))
            }
            Record::Put { key, value } => self.set_row(key, Some(value.into())),
            Record::Delete { key } if may_be_stored(&key) => self.set_row(key, None),
            Record::Delete { key } => {
                self.bytes -= self.rows.remove(&key).map_or(0, |old| row_bytes(&old));
            }
        })
    }

    /// Replay runs before the table is read, so it has to keep every deletion at first.
    pub fn forget_needless_deletes(&mut self, census: &Census) {
        let before = self.rows.len();
        self.rows.retain(|key, value| value.is_some() || census.rows.contains(key));
        self.rows.shrink_to_fit();
        self.bytes -= (before - self.rows.len()) * ROW_BYTES;
    }

    /// Leaves them sorted.
    pub fn revise_rows(&self, rows: &mut Vec<(Key, Vec<u8>)>) {
        rows.retain(|(key, _)| !self.rows.contains_key(key));
        rows.extend(
            self.rows.iter().filter_map(|(key, value)| Some((*key, value.as_ref()?.to_vec()))),
        );
        rows.sort_unstable_by_key(|(key, _)| *key);
    }

    /// Estimates the journal that the stored entries removed here were keeping.
    pub fn released_bytes(&self, census: &Census) -> u64 {
        let released = |(lane, delta): (&LaneId, &LaneDelta)| {
            let tally = census.lanes.get(lane)?;
            let mean = tally.bytes / tally.entries + ENTRY_OVERHEAD_BYTES;
            Some(delta.removed_offsets().min(tally.entries) * mean)
        };
        self.lanes.iter().filter_map(released).sum()
    }

    #[inline]
    fn change(&mut self, lane: LaneId, change: impl FnOnce(&mut LaneDelta)) {
        let lane = self.lanes.entry(lane).or_insert_with(|| {
            self.bytes += LANE_BYTES;
            LaneDelta::default()
        });
        self.bytes -= lane.bytes();
        change(lane);
        self.bytes += lane.bytes();
    }

    fn set_row(&mut self, key: Key, value: Option<Box<[u8]>>) {
        self.bytes += row_bytes(&value);
        self.bytes -= self.rows.insert(key, value).map_or(0, |old| row_bytes(&old));
    }
}

fn row_bytes(value: &Option<Box<[u8]>>) -> usize {
    ROW_BYTES + value.as_ref().map_or(0, |value| value.len())
}
