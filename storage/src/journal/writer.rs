//! Writes batches to the newest segment.
//!
//! A segment is synced before the next is made, so only the newest can have a torn tail.

use std::mem;
use std::sync::Arc;

use super::batch::Batch;
use super::syncs::{PreparedSync, Syncs};
use crate::disk::name::Name;
use crate::disk::volume::{File, Volume};
use crate::{Entry, Error, Position, Result};

/// A segment is allocated in this many steps, so that a nearly full disk can still take acks.
const ALLOCATION_STEPS: u64 = 8;

/// The first write to a block makes its sync commit the file system's own journal too. For batches
/// up to this size it is cheaper, in time and in wear, to write zeros ahead of them.
const SMALL_BATCH_BYTES: usize = 16 << 10;
const ZEROS_AHEAD_BYTES: u64 = 256 << 10;

/// Zeros go a page at a time: a larger write makes the kernel cache, and dirty, larger units.
static ZEROS: [u8; 4096] = [0; _];

/// What the index needs to know of a batch that is in the journal.
pub struct Written {
    pub(crate) segment: Name,
    pub(crate) end: Position,
    pub(crate) synced: Position,
    pub(crate) records: Vec<u8>,
    appends: usize,
}

impl Written {
    /// The memory that it holds, and will take in the index: an append is far larger there.
    pub fn bytes(&self) -> usize {
        size_of::<Written>() + self.records.capacity() + self.appends * size_of::<Entry>()
    }
}

pub struct Journal {
    volume: Arc<Volume>,
    head: Head,
    written: Position,
    syncs: Arc<Syncs>,
}

/// The segment being written.
struct Head {
    file: Arc<File>,
    base: Position,
    salt: u64,
    allocated_bytes: u64,
    /// How much of the file has been written before, by this use of it or an earlier one.
    touched_bytes: u64,
}

impl Head {
    fn open(volume: &Volume, base: Position, salt: u64) -> Result<Head> {
        let file = Arc::new(volume.open(Name::Journal { base, salt })?);
        let size = file.size()?;
        Ok(Head { file, base, salt, allocated_bytes: size, touched_bytes: size })
    }

    fn write_zeros(&mut self, end: u64) -> Result<()> {
        while self.touched_bytes < end {
            let next = end.min((self.touched_bytes + 1).next_multiple_of(ZEROS.len() as u64));
            self.file.write(self.touched_bytes, &ZEROS[..(next - self.touched_bytes) as usize])?;
            self.touched_bytes = next;
        }
        Ok(())
    }
}

impl Journal {
    /// Goes on at `end` of a segment that is synced and has nothing after it.
    pub(crate) fn resume(volume: Arc<Volume>, base: u64, salt: u64, end: u64) -> Result<Journal> {
        let head = Head::open(&volume, base, salt)?;
        Ok(Journal { volume, head, written: end, syncs: Syncs::new(end) })
    }

    /// Writes the next batch and takes its records. If there is no space, the batch is left whole,
    /// and must be offered again before any other.
    ///
    /// # Panics
    /// If the batch is not the next that [`Pending`](crate::Pending) gave.
    pub fn write(&mut self, batch: &mut Batch) -> Result<Written> {
        assert_eq!(batch.position, self.written, "batches are written in order, each once");
        let mut outcome = self.append(batch);
        // A quota refuses writes while the disk still reports room.
        if outcome.as_ref().is_err_and(Error::is_no_space) && self.volume.release_reserve()? {
            outcome = self.append(batch);
        }
        outcome?;
        self.written = batch.end();
        let records = mem::take(&mut batch.records);
        let segment = Name::Journal { base: self.head.base, salt: self.head.salt };
        Ok(Written {
            segment,
            end: self.written,
            synced: self.synced()?,
            records,
            appends: batch.appends,
        })
    }

    /// Makes all that was written durable, and returns where it ends. A failure is final.
    pub fn sync(&self) -> Result<Position> {
        self.prepare_sync().run()
    }

    pub fn prepare_sync(&self) -> PreparedSync {
        PreparedSync { syncs: self.syncs.clone(), file: self.head.file.clone(), end: self.written }
    }

    fn synced(&self) -> Result<Position> {
        self.syncs.end(&self.head.file)
    }

    fn append(&mut self, batch: &mut Batch) -> Result<()> {
        let options = self.volume.options;
        if self.written > self.head.base && batch.end() - self.head.base > options.segment_bytes {
            self.start_segment()?;
        }
        let (synced, head) = (self.synced()?, &mut self.head);
        let (start, end) = (self.written - head.base, batch.end() - head.base);
        if end > head.allocated_bytes {
            let size = end.next_multiple_of(options.segment_bytes / ALLOCATION_STEPS);
            self.volume.make_room(size - head.allocated_bytes + options.reserve_bytes / 2)?;
            head.file.allocate(size)?;
            head.allocated_bytes = size;
        }
        if end > head.touched_bytes && batch.bytes() <= SMALL_BATCH_BYTES {
            head.write_zeros(head.allocated_bytes.min(end + ZEROS_AHEAD_BYTES))?;
        }
        let header = batch.seal(synced).encode(head.salt);
        head.file.write_pieces(start, &mut batch.pieces(&header))?;
        head.touched_bytes = head.touched_bytes.max(end);
        Ok(())
    }

    fn start_segment(&mut self) -> Result<()> {
        self.sync()?;
        let (base, salt) = (self.written, self.volume.salt());
        let name = Name::Journal { base, salt };
        match self.volume.take_spare() {
            Some(spare) => self.volume.rename(spare, name)?,
            None => self.volume.create(name).and_then(|_| self.volume.sync())?,
        }
        self.head = Head::open(&self.volume, base, salt)?;
        Ok(())
    }
}
