//! All that storage asks of a machine, so that a simulation can stand in for one.

pub mod directory;
pub mod name;
pub mod sled_store;
pub mod volume;

use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;

/// One flat directory. A new, renamed or removed name is durable only after [`Disk::sync`].
pub trait Disk: Send + Sync {
    /// For messages.
    fn path(&self) -> &Path;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes an empty file, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    /// Creates the store if there is none.
    fn open_store(&self, name: &str) -> io::Result<Arc<dyn Store>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Of a file or a store.
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn free_bytes(&self) -> io::Result<u64>;
    /// A number that no client can guess.
    fn salt(&self) -> u64;
}

/// Changes are durable only after [`DiskFile::sync`].
pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fills all of `buffer`.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Writes all of `pieces`.
    fn write(&self, offset: u64, pieces: &mut [IoSlice<'_>]) -> io::Result<()>;
    /// Grows the file to `size` with zeros, and sets disk aside for them.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// Keys with their values, in order.
pub type Scan = Box<dyn Iterator<Item = io::Result<(Vec<u8>, Vec<u8>)>>>;

/// An ordered map of short keys to small values. Changes are durable only after [`Store::sync`].
pub trait Store: Send + Sync {
    fn scan(&self, from: &[u8]) -> Scan;
    /// `None` deletes.
    fn set(&self, key: &[u8], value: Option<&[u8]>) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Bytes on disk, garbage included.
    fn size(&self) -> io::Result<u64>;
}
