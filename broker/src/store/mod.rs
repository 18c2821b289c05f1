//! The core's side of storage: the open commit batch, what waits for it, and reads to be made.

pub(crate) mod owners;
pub(crate) mod rows;

use std::mem;

use troika_storage::{Batch, Entry, Index, Key, Page, Pending, Read, Record};

use self::rows::Row;
use crate::keys::{ConsumerKey, Id, QueueKey, Time};
use crate::queue::Mark;

/// A batch this large is written even if nobody waits for it.
const EAGER_WRITE_BYTES: usize = 1 << 20;
/// Publishers wait while the open batch is this part of the memory budget, or at least due to be
/// written: the disk is not keeping up.
const BATCHES_PER_BUDGET: usize = 8;
/// A lane's share of the memory budget, and its share once all lanes together are over that.
const LANES_PER_BUDGET: usize = 8;
const SCARCE_LANES_PER_BUDGET: usize = 1 << 10;
/// Ids are reserved on disk in blocks, so that transient objects rarely write.
const ID_BLOCK: Id = 1 << 20;
const KEPT_ROW_BYTES: usize = 4 << 10;

/// The ordinal of the commit batch that must be synced before an event may leave.
pub(crate) type Gate = u64;
pub(crate) const NO_GATE: Gate = 0;

/// How soon the core needs the journal's thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Demand {
    None,
    Soon,
    Now,
}

/// A page that a lane needs. It is read once the batch that it left with has been written.
#[derive(Debug)]
pub(crate) struct Fetch {
    pub queue: QueueKey,
    pub read: Read,
    pub purpose: Purpose,
    pub floor: Option<Floor>,
}

/// Skips a stream's entries that arrived earlier than this, or with fewer bytes before them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Floor {
    pub arrived: Time,
    pub bytes: u64,
    pub now: Time,
}

impl Fetch {
    pub fn read_from(&self, index: &mut Index) -> troika_storage::Result<Page> {
        let mut read = self.read.clone();
        if let Some(Floor { arrived, bytes, now }) = self.floor {
            let is_below =
                |entry: &Entry| Mark(entry.mark).arrival(now) < arrived || entry.expiry < bytes;
            read.offsets.start =
                index.partition_point(read.lane, read.offsets.clone(), is_below)?;
        }
        index.read(&read)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The oldest entries that are only on disk.
    Head,
    /// Bodies of entries that are in memory without them.
    Bodies,
    /// Recovered entries, to learn the exact size of their bodies.
    Measure,
    /// Entries that this consumer's selector wants.
    Select(ConsumerKey),
    /// A stream's entries at this consumer's cursor.
    Replay(ConsumerKey),
    /// One that it gave back.
    Reread(ConsumerKey),
    /// The first that a stream keeps.
    Cut,
}

pub(crate) struct Commit {
    pub batch: Option<Batch>,
    /// What a sync after writing `batch` opens.
    pub gate: Gate,
    pub is_awaited: bool,
    pub fetches: Vec<Fetch>,
}

pub(crate) struct Store {
    pub pending: Pending,
    open: Gate,
    awaited: Gate,
    synced: Gate,
    /// About how many events wait for the next sync, and how many make it urgent.
    pub waiters: usize,
    pub quorum: usize,
    pub fetches: Vec<Fetch>,
    ids: std::ops::Range<Id>,
    /// Kept for its room.
    row: Vec<u8>,
    /// What queues hold in memory, counting a shared body for each holder.
    pub resident_bytes: usize,
    budget_bytes: usize,
    pub is_short_of_memory: bool,
}

impl Store {
    pub fn new(pending: Pending, budget_bytes: usize) -> Self {
        Self {
            pending,
            open: 1,
            awaited: NO_GATE,
            synced: NO_GATE,
            waiters: 0,
            quorum: 0,
            fetches: Vec::new(),
            ids: 1..1,
            row: Vec::new(),
            resident_bytes: 0,
            budget_bytes,
            is_short_of_memory: false,
        }
    }

    /// The gate for an event that must follow a sync of everything recorded so far.
    #[inline]
    pub fn gate(&mut self) -> Gate {
        self.waiters += usize::from(!self.pending.is_empty());
        self.ask_for_sync()
    }

    /// The same, for what no client waits for yet.
    #[inline]
    pub fn ask_for_sync(&mut self) -> Gate {
        self.awaited = self.open - Gate::from(self.pending.is_empty());
        if self.is_awaited() { self.awaited } else { NO_GATE }
    }

    /// The gate of the open batch, for which this does not yet ask.
    #[inline]
    pub fn open_gate(&self) -> Gate {
        self.open
    }

    #[inline]
    pub fn is_synced(&self, gate: Gate) -> bool {
        gate <= self.synced
    }

    /// Whether anything waits for a sync.
    #[inline]
    pub fn is_awaited(&self) -> bool {
        self.awaited > self.synced
    }

    pub fn demand(&self) -> Demand {
        if self.is_awaited() && self.waiters >= self.quorum || self.must_write() {
            Demand::Now
        } else if !self.pending.is_empty() {
            Demand::Soon
        } else {
            Demand::None
        }
    }

    /// Whether the open batch should be written now, even if it cannot be synced yet.
    #[inline]
    pub fn must_write(&self) -> bool {
        !self.fetches.is_empty() || self.pending.bytes() >= EAGER_WRITE_BYTES
    }

    /// Says how many wait for the sync that is about to begin, and ends any wait for more.
    pub fn take_waiters(&mut self) -> usize {
        self.quorum = 0;
        mem::take(&mut self.waiters)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.pending.bytes() >= EAGER_WRITE_BYTES.max(self.budget_bytes / BATCHES_PER_BUDGET)
    }

    #[inline]
    pub fn is_over_budget(&self) -> bool {
        self.resident_bytes > self.budget_bytes || self.is_short_of_memory
    }

    /// What one lane may keep in memory.
    #[inline]
    pub fn lane_limit_bytes(&self) -> usize {
        self.budget_bytes
            / if self.is_over_budget() { SCARCE_LANES_PER_BUDGET } else { LANES_PER_BUDGET }
    }

    /// What may be delivered while a connection waits in line to be woken.
    pub fn line_limit_bytes(&self) -> usize {
        2 * self.lane_limit_bytes()
    }

    pub fn take_commit(&mut self) -> Commit {
        let batch = self.pending.take();
        self.open += Gate::from(batch.is_some());
        let (is_awaited, fetches) = (self.is_awaited(), mem::take(&mut self.fetches));
        Commit { batch, gate: self.open - 1, is_awaited, fetches }
    }

    pub fn set_synced(&mut self, gate: Gate) {
        self.synced = gate;
    }

    pub fn new_id(&mut self) -> Id {
        if self.ids.is_empty() {
            self.ids.end += ID_BLOCK;
            self.put(0, &rows::Ids { reserved: self.ids.end });
        }
        self.ids.next().expect("just reserved")
    }

    /// No new id will be below `first`.
    pub fn resume_ids(&mut self, first: Id) {
        let first = first.max(self.ids.end);
        self.ids = first..first;
    }

    pub fn put<R: Row>(&mut self, id: Id, row: &R) {
        minicbor::encode(row, &mut self.row).expect("a vector takes any write");
        self.pending.record(Record::Put { key: Key { table: R::TABLE, id }, value: &self.row });
        self.row.clear();
        self.row.shrink_to(KEPT_ROW_BYTES);
    }

    pub fn delete<R: Row>(&mut self, id: Id) {
        self.pending.record(Record::Delete { key: Key { table: R::TABLE, id } });
    }
}
