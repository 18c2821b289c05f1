//! The open commit batch. Pure memory: its caller holds a lock, so checksums and large copies wait
//! for the journal's thread.

use std::mem;
use std::ops::Range;

use super::batch::{Batch, FRAME_BYTES, HEADER_BYTES};
use super::record::{self, Context};
use crate::{Body, BodyRef, LaneId, Position, Record};

/// Up to here a copy costs less than a reference count and one more piece in a vectored write.
const COPY_LIMIT_BYTES: usize = 2048;

/// A new batch's buffers are sized from the last one's, up to this, so a burst is not remembered.
const PRESIZE_LIMIT_BYTES: usize = 1 << 20;

/// Gathers bodies and records that will be applied whole or not at all.
pub struct Pending {
    batch: Batch,
    context: Context,
    /// The last record, if it is a removal: kept unencoded so that the next may widen it.
    removal: Option<(LaneId, Range<u64>)>,
}

impl Pending {
    pub(crate) fn new(position: Position) -> Pending {
        Pending { batch: Batch::new(position, 0, 0), context: Context::default(), removal: None }
    }

    /// Adds a body, which lives on only if an entry appended in this batch names it.
    ///
    /// # Panics
    /// If the body is 4 GiB or longer.
    #[inline]
    pub fn store(&mut self, body: &Body) -> BodyRef {
        let batch = &mut self.batch;
        let len = u32::try_from(body.len()).expect("a body is shorter than 4 GiB");
        let position = batch.position + (HEADER_BYTES + batch.body_bytes) as u64;
        batch.frames.extend_from_slice(&u64::from(len).to_le_bytes());
        if body.len() <= COPY_LIMIT_BYTES {
            batch.frames.extend_from_slice(body);
        } else {
            batch.held.push((batch.frames.len(), body.clone()));
        }
        batch.body_bytes += FRAME_BYTES + body.len();
        BodyRef { position, len }
    }

    #[inline(always)]
    pub fn record(&mut self, record: Record<'_>) {
        match (record, &mut self.removal) {
            (Record::Remove { offsets, .. }, _) if offsets.is_empty() => {}
            (Record::Remove { lane, offsets }, Some((last_lane, last)))
                if lane == *last_lane && offsets.start == last.end =>
            {
                last.end = offsets.end;
            }
            (Record::Remove { lane, offsets }, _) => {
                self.close_removal();
                self.removal = Some((lane, offsets));
            }
            (record, _) => {
                self.close_removal();
                self.batch.appends += usize::from(matches!(record, Record::Append { .. }));
                record::encode(&mut self.batch.records, &mut self.context, record);
            }
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes() == 0
    }

    /// About how much the batch holds, large bodies included.
    #[inline]
    pub fn bytes(&self) -> usize {
        let removal = self.removal.as_ref().map_or(0, size_of_val);
        self.batch.body_bytes + self.batch.records.len() + removal
    }

    /// Closes the batch and opens the next. Every batch taken must be written, in this order.
    pub fn take(&mut self) -> Option<Batch> {
        if self.is_empty() {
            return None;
        }
        self.close_removal();
        self.context = Context::default();
        let like = |buffer: &Vec<u8>| (buffer.len() + buffer.len() / 4).min(PRESIZE_LIMIT_BYTES);
        let next =
            Batch::new(self.batch.end(), like(&self.batch.frames), like(&self.batch.records));
        Some(mem::replace(&mut self.batch, next))
    }

    #[inline]
    fn close_removal(&mut self) {
        if let Some((lane, offsets)) = self.removal.take() {
            let record = Record::Remove { lane, offsets };
            record::encode(&mut self.batch.records, &mut self.context, record);
        }
    }
}
