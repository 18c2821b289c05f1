//! sled 0.34.7 as a [`Store`], held to what it can do safely.
//!
//! Its `flush` is `sync_file_range`, which leaves data in the device's cache, and on the strength
//! of that alone it reuses freed space, one segment of its log later. So its background flusher is
//! off, and whenever it has written anything, a real sync follows before the next change.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use rustix::fs::{Advice, fadvise};
use tempfile::TempDir;

use super::directory::create_private_directory;
use super::{Scan, Store};

const CACHE_BYTES: u64 = 4 << 20;

/// sled evicts once in 16,384 lookups, however much each brought into its cache. One more lookup
/// for each so many bytes holds that lag to about the size of the cache.
const BYTES_PER_LOOKUP: usize = 256;
const KEY_OVERHEAD_BYTES: usize = 64;

const RELEASE_WAIT_MS: u32 = 5000;

#[derive(Clone, Copy, PartialEq)]
pub enum Parts {
    All,
    /// Without the settings and the snapshot, which sled then makes anew.
    Log,
}

pub struct SledStore {
    database: sled::Db,
    file: File,
    /// How far sled had written its log at the last real sync.
    synced: AtomicI64,
    /// Where a copy lives. Last, so that it goes after the database.
    _scratch: Option<TempDir>,
}

impl SledStore {
    pub fn open(path: &Path) -> io::Result<SledStore> {
        create_private_directory(path)?;
        await_release(&path.join("db"));
        let config = sled::Config::new().path(path).mode(sled::Mode::LowSpace);
        let config = config.cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let database = config.open().map_err(convert)?;
        database.flush().map_err(convert)?;
        // sled syncs neither its settings file nor its directory.
        for entry in fs::read_dir(path)? {
            File::open(entry?.path())?.sync_all()?;
        }
        File::open(path)?.sync_all()?;
        let file = File::open(path.join("db"))?;
        Ok(SledStore { database, file, synced: AtomicI64::new(-1), _scratch: None })
    }

    /// Opens a temporary copy, and leaves the original as it is.
    pub fn open_copy(path: &Path, parts: Parts) -> io::Result<SledStore> {
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join("state");
        copy_tree(path, &copy, parts)?;
        let store = SledStore::open(&copy)?;
        Ok(SledStore { _scratch: Some(scratch), ..store })
    }

    fn sync_written(&self) -> io::Result<()> {
        // Hidden from sled's documentation, which is safe only because its version is pinned.
        let written = self.database.context.pagecache.log.stable_offset();
        if self.synced.swap(written, Relaxed) != written {
            self.file.sync_data().map_err(|cause| self.fail(cause))?;
        }
        Ok(())
    }

    /// The next start must see what the device holds, not cached pages that never reached it.
    fn fail(&self, cause: io::Error) -> io::Error {
        let _ = fadvise(&self.file, 0, None, Advice::DontNeed);
        cause
    }
}

impl Store for SledStore {
    fn scan(&self, from: &[u8]) -> Scan {
        let (tree, mut unpaced_bytes) = (sled::Tree::clone(&self.database), 0);
        Box::new(tree.range(from..).map(move |pair| {
            let (key, value) = pair.map_err(convert)?;
            unpaced_bytes += KEY_OVERHEAD_BYTES + value.len();
            pace_eviction(&tree, &key, unpaced_bytes)?;
            unpaced_bytes %= BYTES_PER_LOOKUP;
            Ok((key.to_vec(), value.to_vec()))
        }))
    }

    fn set(&self, key: &[u8], value: Option<&[u8]>) -> io::Result<()> {
        match value {
            Some(value) => self.database.insert(key, value),
            None => self.database.remove(key),
        }
        .map_err(|error| self.fail(convert(error)))?;
        self.sync_written()?;
        pace_eviction(&self.database, key, value.map_or(0, <[u8]>::len))
    }

    fn sync(&self) -> io::Result<()> {
        self.database.flush().map_err(|error| self.fail(convert(error)))?;
        self.sync_written()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }
}

/// sled's threads, or a process that is dying, hold its lock for a moment longer than ours. If it
/// is still held after that, sled says so.
fn await_release(path: &Path) {
    let Ok(file) = File::open(path) else { return };
    for _ in 0..RELEASE_WAIT_MS {
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            let _ = file.unlock();
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

fn pace_eviction(tree: &sled::Tree, key: &[u8], bytes: usize) -> io::Result<()> {
    (0..bytes / BYTES_PER_LOOKUP)
        .try_for_each(|_| tree.contains_key(key).map(drop))
        .map_err(convert)
}

fn convert(error: sled::Error) -> io::Error {
    match error {
        sled::Error::Io(cause) => cause,
        other => io::Error::new(io::ErrorKind::InvalidData, format!("sled reports: {other}")),
    }
}

fn copy_tree(from: &Path, to: &Path, parts: Parts) -> io::Result<()> {
    create_private_directory(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_tree(&entry.path(), &target, Parts::All)?;
        } else if parts == Parts::All || entry.file_name() == "db" {
            io::copy(&mut File::open(entry.path())?, &mut File::create(target)?)?;
        }
    }
    Ok(())
}
