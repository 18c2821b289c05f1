//! Values of any size under typed keys, over a [`Store`] that wants them small.
//!
//! A value is cut into chunks, and the first that is not full ends it.

use std::iter;
use std::path::PathBuf;
use std::sync::Arc;

use super::page;
use crate::disk::Store;
use crate::disk::name::Name;
use crate::disk::sled_store::{Parts, SledStore};
use crate::disk::volume::Volume;
use crate::encoding::{Reader, checksum};
use crate::{Entry, Error, Key, LaneId, Position, Result};

/// Keeps a node of sled's far below the size at which it goes to a file that is never synced.
const CHUNK_BYTES: usize = 2048;

const SLOT_BYTES: usize = 17;

/// Where a value lives. Stored in the order in which slots compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    /// First, so that a copy made during a checkpoint never claims more than it holds.
    Stamp,
    Row(Key),
    Page {
        lane: LaneId,
        number: u64,
    },
}

impl Slot {
    pub const FIRST_PAGE: Slot = Slot::Page { lane: 0, number: 0 };

    pub fn encode(self) -> [u8; SLOT_BYTES] {
        let (kind, high, low) = match self {
            Slot::Stamp => (0, 0, 0),
            Slot::Row(key) => (1, key.table.into(), key.id),
            Slot::Page { lane, number } => (2, lane, number),
        };
        let mut out = [kind; SLOT_BYTES];
        out[1..].copy_from_slice([high, low].map(u64::to_be_bytes).as_flattened());
        out
    }

    pub fn decode(input: &mut Reader<'_>) -> Option<Slot> {
        match (input.byte()?, input.fixed64()?.swap_bytes(), input.fixed64()?.swap_bytes()) {
            (0, 0, 0) => Some(Slot::Stamp),
            (1, table, id) => Some(Slot::Row(Key { table: table.try_into().ok()?, id })),
            (2, lane, number) => Some(Slot::Page { lane, number }),
            _ => None,
        }
    }

    /// This slot's term in a stamp's digest.
    pub fn digest(self, value: &[u8]) -> u64 {
        checksum(checksum(0, &self.encode()), value)
    }

    fn chunk_key(self, chunk: usize) -> Vec<u8> {
        [&self.encode()[..], &(chunk as u32).to_be_bytes()].concat()
    }
}

/// Says which checkpoint a table holds. Written after all else, and absent before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub number: u64,
    pub position: Position,
    /// The wrapping sum of every row's and page's digest, which shows up whatever sled has lost.
    pub digest: u64,
}

impl Stamp {
    pub fn encode(self) -> Vec<u8> {
        [self.number, self.position, self.digest].map(u64::to_le_bytes).concat()
    }

    fn decode(bytes: &[u8]) -> Option<Stamp> {
        let mut input = Reader(bytes);
        Some(Stamp {
            number: input.fixed64()?,
            position: input.fixed64()?,
            digest: input.fixed64()?,
        })
    }
}

/// Replaces what a slot holds. Applying it again changes nothing.
pub struct Change<'a> {
    pub slot: Slot,
    pub old_len: Option<usize>,
    pub value: Option<&'a [u8]>,
}

#[derive(Clone)]
pub struct Table {
    store: Arc<dyn Store>,
    path: PathBuf,
    pub generation: u64,
}

impl Table {
    pub fn open(volume: &Volume, generation: u64) -> Result<Table> {
        let name = Name::State { generation };
        Ok(Table { store: volume.open_store(name)?, path: volume.path(name), generation })
    }

    /// A copy of a real table that does not open, made without the files that sled can do without.
    pub fn open_from_log(volume: &Volume, generation: u64) -> Result<Table> {
        let path = volume.path(Name::State { generation });
        let store = SledStore::open_copy(&path, Parts::Log)
            .map_err(|cause| Error::io("open", &path, cause))?;
        Ok(Table { store: Arc::new(store), path, generation })
    }

    /// An empty table, in place of whatever an interrupted attempt left.
    pub fn create(volume: &Volume, generation: u64) -> Result<Table> {
        volume.remove(Name::State { generation })?;
        let table = Table::open(volume, generation)?;
        volume.sync()?;
        Ok(table)
    }

    /// Every value from `from` on. An error in one value does not end the scan.
    pub fn scan(&self, from: Slot) -> impl Iterator<Item = Result<(Slot, Vec<u8>)>> {
        let mut chunks = self.store.scan(&from.encode());
        iter::from_fn(move || {
            let mut partial: Option<(Slot, Vec<u8>)> = None;
            loop {
                let (key, chunk) = match chunks.next() {
                    Some(Ok(pair)) => pair,
                    Some(Err(cause)) => return Some(Err(Error::fatal("read", &self.path, cause))),
                    None => return partial.map(|_| Err(self.damaged("a value is cut short"))),
                };
                let is_last = chunk.len() < CHUNK_BYTES;
                let mut key = Reader(&key);
                let place = Slot::decode(&mut key).zip(key.fixed32().map(u32::swap_bytes));
                match (place, &mut partial) {
                    (Some((slot, 0)), None) => partial = Some((slot, chunk)),
                    (Some((slot, index)), Some((begun, value)))
                        if slot == *begun && index as usize == value.len() / CHUNK_BYTES =>
                    {
                        value.extend_from_slice(&chunk);
                    }
                    _ => return Some(Err(self.damaged("a part of a value is missing"))),
                }
                if is_last {
                    return partial.map(Ok);
                }
            }
        })
    }

    /// The number and the bytes of each of a lane's pages, from page `from` on.
    pub fn pages(&self, lane: LaneId, from: u64) -> impl Iterator<Item = Result<(u64, Vec<u8>)>> {
        self.scan(Slot::Page { lane, number: from }).map_while(move |item| match item {
            Ok((Slot::Page { lane: of, number }, bytes)) if of == lane => Some(Ok((number, bytes))),
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        })
    }

    pub fn entries(&self, number: u64, bytes: &[u8]) -> Result<Vec<Entry>> {
        page::decode(number, bytes).ok_or_else(|| self.damaged("a page is malformed"))
    }

    /// The value of a slot that is known to have one.
    pub fn get(&self, slot: Slot) -> Result<Vec<u8>> {
        let found = self.scan(slot).next().transpose()?.filter(|(found, _)| *found == slot);
        found.map(|(_, value)| value).ok_or_else(|| self.damaged("a value is missing"))
    }

    pub fn stamp(&self) -> Result<Stamp> {
        // Not through `scan`: in mid-checkpoint the first value may be half written.
        let first = self.store.scan(&[]).next().transpose();
        match first.map_err(|cause| Error::fatal("read", &self.path, cause))? {
            Some((key, value)) if key == Slot::Stamp.chunk_key(0) => {
                Stamp::decode(&value).ok_or_else(|| self.damaged("its stamp is malformed"))
            }
            _ => Ok(Stamp::default()),
        }
    }

    /// Compares the stamp with the sum of the digests of all that a scan found.
    pub fn verify(&self, digest: u64) -> Result<()> {
        if digest != self.stamp()?.digest {
            return Err(self.damaged("its contents do not match its checksum"));
        }
        Ok(())
    }

    /// A stamp is durable on return, and never before what came earlier.
    pub fn apply(&self, change: &Change<'_>) -> Result<()> {
        let is_stamp = change.slot == Slot::Stamp;
        if is_stamp {
            self.sync()?;
        }
        let chunks = |len: Option<usize>| len.map_or(0, |len| len / CHUNK_BYTES + 1);
        for index in 0..chunks(change.old_len.max(change.value.map(<[u8]>::len))) {
            let rest = change.value.and_then(|value| value.get(index * CHUNK_BYTES..));
            let chunk = rest.map(|rest| &rest[..rest.len().min(CHUNK_BYTES)]);
            self.set(&change.slot.chunk_key(index), chunk)?;
        }
        if is_stamp { self.sync() } else { Ok(()) }
    }

    /// Copies about `bytes` to `target`, from the key `cursor` on, and moves the cursor. Returns
    /// whether any is left.
    pub fn copy(&self, target: &Table, cursor: &mut Vec<u8>, bytes: usize) -> Result<bool> {
        let mut copied = 0;
        for pair in self.store.scan(cursor) {
            let (key, chunk) = pair.map_err(|cause| Error::fatal("read", &self.path, cause))?;
            if copied >= bytes {
                *cursor = key;
                return Ok(true);
            }
            target.set(&key, Some(&chunk))?;
            // However small, a chunk takes about as long as 256 bytes more.
            copied += 256 + chunk.len();
        }
        target.sync()?;
        Ok(false)
    }

    pub fn size(&self) -> Result<u64> {
        self.store.size().map_err(|cause| Error::fatal("measure", &self.path, cause))
    }

    pub fn damaged(&self, problem: impl Into<String>) -> Error {
        Error::damaged(&self.path, problem)
    }

    fn set(&self, key: &[u8], chunk: Option<&[u8]>) -> Result<()> {
        self.store.set(key, chunk).map_err(|cause| Error::fatal("write", &self.path, cause))
    }

    fn sync(&self) -> Result<()> {
        self.store.sync().map_err(|cause| Error::fatal("sync", &self.path, cause))
    }
}
