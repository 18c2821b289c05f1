//! The lane of a stream: all gap, and with sizes that include the envelopes.

use super::Lane;
use crate::keys::NEVER;
use crate::queue::{Arrival, Mark};
use crate::store::Store;

impl Lane {
    /// Gives the offset. Nothing expires here, so the entry holds `bytes_before` in that place.
    #[inline]
    pub fn push_to_disk(
        &mut self,
        arrival: &mut Arrival<'_>,
        bytes_before: u64,
        mark: Mark,
        store: &mut Store,
    ) -> u64 {
        let offset = self.next_offset;
        self.next_offset += 1;
        self.body_bytes += arrival.message.size_bytes() as u64;
        self.append(arrival, offset, bytes_before, mark, store);
        self.widen_gap(offset, NEVER);
        offset
    }

    pub fn cut_before(&mut self, offset: u64, bytes_left: u64, store: &mut Store) {
        self.remove(self.gap.start..offset, store);
        (self.gap.start, self.gap_len) = (offset, self.gap.end - offset);
        self.body_bytes = bytes_left;
        if self.gap_len == 0 {
            self.close_gap();
            // Storage forgets an empty lane, and no offset may be used twice.
            self.lease.delivered_end = offset;
            self.set_lease(offset, store);
        }
    }
}
