//! How much of a segment is still needed.
//!
//! Entries are counted exactly. Distinct bodies are estimated, by linear counting, so that one
//! body in many lanes does not make its segment look full.

use crate::BodyRef;
use crate::encoding::SPREAD;
use crate::journal::batch::frame_bytes;

const BUCKETS: usize = 1 << u8::BITS;

pub struct Usage {
    pub entries: u64,
    /// Of frames, once for each entry.
    bytes: u64,
    /// Entries, by a hash of their body.
    buckets: Box<[u32; BUCKETS]>,
}

impl Default for Usage {
    fn default() -> Usage {
        Usage { entries: 0, bytes: 0, buckets: Box::new([0; BUCKETS]) }
    }
}

impl Usage {
    #[inline]
    pub fn add(&mut self, body: BodyRef) {
        self.entries += 1;
        self.bytes += frame_bytes(body.len);
        self.buckets[bucket(body)] += 1;
    }

    #[inline]
    pub fn subtract(&mut self, body: BodyRef) {
        self.entries -= 1;
        self.bytes -= frame_bytes(body.len);
        self.buckets[bucket(body)] -= 1;
    }

    pub fn absorb(&mut self, other: &Usage) {
        self.entries += other.entries;
        self.bytes += other.bytes;
        self.buckets
            .iter_mut()
            .zip(other.buckets.iter())
            .for_each(|(ours, theirs)| *ours += theirs);
    }

    pub fn estimated_bodies(&self) -> u64 {
        let empty = self.buckets.iter().filter(|entries| **entries == 0).count();
        // With no bucket empty this is infinite, and the count of entries stands.
        let estimate = BUCKETS as f64 * (BUCKETS as f64 / empty as f64).ln();
        self.entries.min(estimate as u64)
    }

    pub fn estimated_bytes(&self) -> u64 {
        self.estimated_bodies() * (self.bytes / self.entries.max(1))
    }
}

#[inline]
fn bucket(body: BodyRef) -> usize {
    let mixed = body.position.wrapping_mul(SPREAD);
    ((mixed ^ (mixed >> 32)).wrapping_mul(SPREAD) >> (u64::BITS - u8::BITS)) as usize
}
