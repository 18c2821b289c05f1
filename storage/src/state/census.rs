//! What the table holds, in outline. Counted afresh at every start, so it is never stored.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::table::Slot;
use crate::{Entry, Key, LaneId};

/// About what sled adds to a value.
const SLOT_OVERHEAD_BYTES: u64 = 48;

#[derive(Default)]
pub struct Census {
    /// Lets a row that comes and goes between two checkpoints leave no trace. A tree, since
    /// growing a hash set of a million rows would stall its slice.
    pub rows: KeySet,
    pub lanes: HashMap<LaneId, Tally>,
    pub entries: u64,
    pub live_bytes: u64,
    pub digest: u64,
}

/// Without the padding that nearly doubles a key.
#[derive(Default)]
pub struct KeySet(BTreeSet<(u8, [u8; 8])>);

impl KeySet {
    fn packed(key: &Key) -> (u8, [u8; 8]) {
        (key.table, key.id.to_be_bytes())
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.0.contains(&Self::packed(key))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub entries: u64,
    /// Of bodies.
    pub bytes: u64,
}

impl Census {
    pub fn replace_value(&mut self, slot: Slot, old: Option<&[u8]>, new: Option<&[u8]>) {
        if let Some(old) = old {
            self.live_bytes -= SLOT_OVERHEAD_BYTES + old.len() as u64;
            self.digest = self.digest.wrapping_sub(slot.digest(old));
        }
        if let Some(new) = new {
            self.live_bytes += SLOT_OVERHEAD_BYTES + new.len() as u64;
            self.digest = self.digest.wrapping_add(slot.digest(new));
        }
        if let Slot::Row(key) = slot {
            if new.is_some() {
                self.rows.0.insert(KeySet::packed(&key))
            } else {
                self.rows.0.remove(&KeySet::packed(&key))
            };
        }
    }

    pub fn replace_entries(&mut self, lane: LaneId, old: &[Entry], new: &[Entry]) {
        let bytes = |entries: &[Entry]| entries.iter().map(|e| u64::from(e.body.len)).sum::<u64>();
        let tally = self.lanes.entry(lane).or_default();
        tally.entries = tally.entries + new.len() as u64 - old.len() as u64;
        tally.bytes = tally.bytes + bytes(new) - bytes(old);
        if tally.entries == 0 {
            self.lanes.remove(&lane);
        }
        self.entries = self.entries + new.len() as u64 - old.len() as u64;
    }
}
