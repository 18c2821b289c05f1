//! How a restart knows what may have been delivered, with no write for each delivery.
//!
//! A lease is a stored offset that runs a little ahead of deliveries. It is renewed halfway, so
//! that a busy lane's deliveries do not wait for the sync.

use super::Lane;
use crate::queue::Item;
use crate::store::{Gate, Store, rows};

/// How far a lease may run ahead of deliveries, and so how many may be flagged needlessly.
const MAX_LEAD: u16 = 16 << 10;

#[derive(Default)]
pub(super) struct Lease {
    pub delivered_end: u64,
    /// What `delivered_end` will be taken for after a crash, once `gate` is synced.
    pub end: u64,
    gate: Gate,
    /// What it will be taken for at least.
    synced_end: u64,
}

impl Lane {
    pub fn recover_lease(&mut self, end: u64) {
        self.lease = Lease { delivered_end: end, end, synced_end: end, ..Lease::default() };
        self.redelivered_end = end;
        self.next_offset = self.next_offset.max(end);
    }

    /// Notes a delivery, and says whether it must wait for the lease to reach the disk.
    #[inline(always)]
    pub fn note_delivery(&mut self, item: &Item, store: &mut Store) -> bool {
        let lease = &mut self.lease;
        lease.delivered_end = lease.delivered_end.max(item.offset + 1);
        self.deliveries = self.deliveries.saturating_add(1);
        if !(self.is_durable && item.is_stored()) {
            return false;
        }
        if store.is_synced(lease.gate) {
            lease.synced_end = lease.end;
        }
        let lead = u64::from(MAX_LEAD.min(self.deliveries / 2));
        if item.offset + lead / 2 >= lease.end {
            self.set_lease(item.offset + 1 + lead, store);
            self.lease.gate = store.ask_for_sync();
        }
        item.offset >= self.lease.synced_end
    }

    #[inline]
    pub fn has_lease(&self) -> bool {
        self.lease.end > self.lease.delivered_end
    }

    /// Makes the lease exact, so that a restart flags no more than was delivered.
    pub fn end_lease(&mut self, store: &mut Store) {
        self.deliveries = 0;
        if self.has_lease() {
            self.set_lease(self.lease.delivered_end, store);
        }
    }

    pub(super) fn set_lease(&mut self, end: u64, store: &mut Store) {
        (self.lease.end, self.lease.synced_end) = (end, self.lease.synced_end.min(end));
        store.put(self.id, &rows::Lease { end });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use troika_storage::Options;
    use troika_storage::simulated::SimulatedDisk;

    use super::*;
    use crate::keys::NEVER;
    use crate::queue::Mark;

    /// Delivers `count` messages, with a sync after each run of `period`. Gives those that waited.
    fn waits(count: u64, period: u64) -> Vec<u64> {
        let opened = troika_storage::open(Arc::new(SimulatedDisk::new(0)), Options::tiny());
        let (mut store, mut lane) = (Store::new(opened.unwrap().pending, 0), Lane::new(1, true));
        // What a crash would find.
        let mut stored_end = 0;
        let must_wait = |&offset: &u64| {
            if offset % period == 0 {
                let gate = store.take_commit().gate;
                store.set_synced(gate);
                stored_end = lane.lease.end;
            }
            let mark = Mark::default();
            let item =
                Item { offset, message: None, position: 1, expiry: NEVER, mark, body_bytes: 0 };
            let must_wait = lane.note_delivery(&item, &mut store);
            assert!(must_wait || offset < stored_end, "{offset} would come again unflagged");
            assert!(lane.lease.end <= offset + 1 + u64::from(MAX_LEAD));
            must_wait
        };
        (0..count).filter(must_wait).collect()
    }

    #[test]
    fn every_delivery_waits_until_a_lease_is_synced() {
        assert_eq!(waits(1_000, u64::MAX).len(), 1_000);
    }

    #[test]
    fn a_busy_lane_stops_waiting() {
        let waits = waits(100_000, 100);
        assert!(waits.last() < Some(&1_000), "{:?}", waits.last());
    }
}
