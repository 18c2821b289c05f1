//! Message bodies: a stamp, then random filler that the stamp determines, so a subscriber can check every byte.
//! An empty body has neither.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

pub const STAMP_BYTES: usize = 20;
/// Filler repeats only after this much, which is more than the default window of LZ4, zlib or zstd.
const POOL_BYTES: u64 = 4 * 1024 * 1024;
/// Fixed, so that a drain can check what another process filled.
const POOL_SEED: u64 = 0x7472_6f69_6b61;
/// Sets publishers far apart in the pool: the golden section of its size, made odd.
const PUBLISHER_SPACING_BYTES: u64 = 2_592_223;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Counted over all groups, so that a message that strays into another group is noticed.
    pub publisher: u32,
    pub sequence: u64,
    /// Since the start of the run.
    pub sent_ns: u64,
}

pub struct Bodies {
    pool: Vec<u8>,
    filler_bytes: usize,
    is_empty: bool,
}

impl Bodies {
    pub fn new(body_bytes: usize) -> Self {
        let filler_bytes = body_bytes.saturating_sub(STAMP_BYTES);
        let mut pool = vec![0; POOL_BYTES as usize + filler_bytes];
        fastrand::Rng::with_seed(POOL_SEED).fill(&mut pool);
        Self { pool, filler_bytes, is_empty: body_bytes == 0 }
    }

    pub fn write(&self, stamp: Stamp, out: &mut Vec<u8>) {
        if !self.is_empty {
            self.write_part(stamp, 0..STAMP_BYTES + self.filler_bytes, out);
        }
    }

    /// Writes some of a body's bytes. The stamp must not be cut.
    #[inline]
    pub fn write_part(&self, stamp: Stamp, bytes: Range<usize>, out: &mut Vec<u8>) {
        if bytes.start == 0 {
            out.extend_from_slice(&stamp.publisher.to_le_bytes());
            out.extend_from_slice(&stamp.sequence.to_le_bytes());
            out.extend_from_slice(&stamp.sent_ns.to_le_bytes());
        }
        let filler = bytes.start.saturating_sub(STAMP_BYTES)..bytes.end - STAMP_BYTES;
        out.extend_from_slice(&self.filler(stamp)[filler]);
    }

    /// The stamp of a body that is just as [`write`](Self::write) made it.
    #[inline]
    pub fn check(&self, body: &[u8]) -> Result<Option<Stamp>> {
        if self.is_empty {
            ensure!(body.is_empty(), "a body has {} bytes instead of none", body.len());
            return Ok(None);
        }
        let Some((stamp, filler)) =
            split_stamp(body).filter(|(_, filler)| filler.len() == self.filler_bytes)
        else {
            bail!("a body has {} bytes instead of {}", body.len(), STAMP_BYTES + self.filler_bytes);
        };
        ensure!(
            filler == self.filler(stamp),
            "message {} of publisher {} is corrupt",
            stamp.sequence,
            stamp.publisher
        );
        Ok(Some(stamp))
    }

    fn filler(&self, stamp: Stamp) -> &[u8] {
        let first = u64::from(stamp.publisher) * PUBLISHER_SPACING_BYTES;
        let offset =
            first.wrapping_add(stamp.sequence.wrapping_mul(self.filler_bytes as u64)) % POOL_BYTES;
        &self.pool[offset as usize..][..self.filler_bytes]
    }
}

fn split_stamp(body: &[u8]) -> Option<(Stamp, &[u8])> {
    let (publisher, rest) = body.split_first_chunk()?;
    let (sequence, rest) = rest.split_first_chunk()?;
    let (sent_ns, filler) = rest.split_first_chunk()?;
    let stamp = Stamp {
        publisher: u32::from_le_bytes(*publisher),
        sequence: u64::from_le_bytes(*sequence),
        sent_ns: u64::from_le_bytes(*sent_ns),
    };
    Some((stamp, filler))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_the_same_when_written_in_parts() {
        let stamp = Stamp { publisher: 1, sequence: 2, sent_ns: 3 };
        let (bodies, mut body) = (Bodies::new(100), Vec::new());
        for part in [0..STAMP_BYTES, STAMP_BYTES..61, 61..100] {
            bodies.write_part(stamp, part, &mut body);
        }
        assert_eq!(bodies.check(&body).unwrap(), Some(stamp));
    }

    #[test]
    fn a_body_checks_out_only_if_it_is_unchanged() {
        let stamp = Stamp { publisher: u32::MAX, sequence: u64::MAX, sent_ns: 5 };
        let (bodies, mut body) = (Bodies::new(100), Vec::new());
        bodies.write(stamp, &mut body);
        assert_eq!(Bodies::new(100).check(&body).unwrap(), Some(stamp));
        for length in 0..body.len() {
            assert!(
                bodies.check(&body[..length]).unwrap_err().to_string().contains("instead of 100")
            );
        }
        for position in STAMP_BYTES..body.len() {
            let mut damaged = body.clone();
            damaged[position] ^= 1;
            assert!(bodies.check(&damaged).unwrap_err().to_string().contains("corrupt"));
        }
    }
}
