//! Reads a table around its damage. sled's scan cannot pass a bad node, so this searches for the
//! first key beyond it.

use super::findings::Findings;
use super::salvage::Values;
use crate::state::table::{Slot, Table};
use crate::{Key, Result};

/// The slots of one kind, numbered in their order.
struct Kind {
    slot: fn(u128) -> Slot,
    last: u128,
}

const KINDS: [Kind; 2] = [
    Kind {
        slot: |index| Slot::Row(Key { table: (index >> 64) as u8, id: index as u64 }),
        last: (1 << 72) - 1,
    },
    Kind {
        slot: |index| Slot::Page { lane: (index >> 64) as u64, number: index as u64 },
        last: u128::MAX,
    },
];

/// Every row and page that can be read.
pub fn read_around_damage(table: &Table, findings: &mut Findings) -> Result<Values> {
    let mut values = Values::new();
    for kind in KINDS {
        let mut next = Some(0);
        while let Some(from) = next.take() {
            let mut reached = (kind.slot)(from);
            for stored in table.scan(reached) {
                match findings.tolerate(stored)? {
                    Some((slot, _)) if slot > (kind.slot)(kind.last) => break,
                    Some((slot, value)) => {
                        values.insert(slot, value);
                        reached = slot;
                    }
                    None => {
                        let after = bisect(from, kind.last, |index| (kind.slot)(index) > reached);
                        next = kind.next_readable(table, after).filter(|next| *next > from);
                        break;
                    }
                }
            }
        }
    }
    Ok(values)
}

impl Kind {
    fn next_readable(&self, table: &Table, from: u128) -> Option<u128> {
        let is_readable = |index| !matches!(table.scan((self.slot)(index)).next(), Some(Err(_)));
        let probes = (0..u128::BITS).map(|power| from.saturating_add(1 << power).min(self.last));
        let beyond = probes.chain([self.last]).find(|index| is_readable(*index))?;
        Some(bisect(from, beyond, is_readable))
    }
}

/// The first of `low..high` that is `beyond`, or else `high`.
fn bisect(mut low: u128, mut high: u128, beyond: impl Fn(u128) -> bool) -> u128 {
    while low < high {
        let middle = low.midpoint(high);
        if beyond(middle) { high = middle } else { low = middle + 1 }
    }
    high
}
