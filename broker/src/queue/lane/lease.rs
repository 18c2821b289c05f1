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
            self.lease.gate = store.gate();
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
