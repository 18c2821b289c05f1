//! sled 0.34.7 as a [`Store`], held to what it can do safely.
//!
//! Its `flush` is `sync_file_range`, which leaves data in the device's cache, and on the strength
//! of that alone it reuses freed space. So its background flusher is off, every flush is followed
//! by a real sync, and its output between two syncs stays under one of its 512 KiB segments.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::fs::{Advice, fadvise};
use tempfile::TempDir;

use super::{Scan, Store};

const CACHE_BYTES: u64 = 4 << 20;

/// Half a segment of sled's, which leaves a margin for the estimate in `set`.
const UNSYNCED_LIMIT_BYTES: usize = 256 << 10;

pub struct SledStore {
    database: sled::Db,
    file: File,
    unsynced_bytes: AtomicUsize,
    /// Where a copy lives. Last, so that it goes after the database.
    _scratch: Option<TempDir>,
}

impl SledStore {
    pub fn open(path: &Path) -> io::Result<SledStore> {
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
        Ok(SledStore { database, file, unsynced_bytes: AtomicUsize::new(0), _scratch: None })
    }

    /// Opens a temporary copy, and leaves the original as it is.
    pub fn open_copy(path: &Path) -> io::Result<SledStore> {
        let scratch = tempfile::tempdir()?;
        copy_tree(path, scratch.path())?;
        let store = SledStore::open(scratch.path())?;
        Ok(SledStore { _scratch: Some(scratch), ..store })
    }
}

impl Store for SledStore {
    fn scan(&self, from: &[u8]) -> Scan {
        let pairs = self.database.range(from..);
        Box::new(pairs.map(|pair| pair.map(|(k, v)| (k.to_vec(), v.to_vec())).map_err(convert)))
    }

    fn set(&self, key: &[u8], value: Option<&[u8]>) -> io::Result<()> {
        let old = match value {
            Some(value) => self.database.insert(key, value),
            None => self.database.remove(key),
        };
        let len =
            old.map_err(convert)?.map_or(0, |old| old.len()).max(value.map_or(0, <[u8]>::len));
        // A change also pays its share of splitting, merging and moving the nodes around it.
        let output = 512 + 8 * len;
        if self.unsynced_bytes.fetch_add(output, Relaxed) + output >= UNSYNCED_LIMIT_BYTES {
            self.sync()?;
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        if self.unsynced_bytes.swap(0, Relaxed) > 0 {
            let flushed = self.database.flush().map_err(convert);
            flushed.and_then(|_| self.file.sync_data()).inspect_err(|_| {
                // The next start must see what the device holds, not pages that never reached it.
                let _ = fadvise(&self.file, 0, None, Advice::DontNeed);
            })?;
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }
}

fn convert(error: sled::Error) -> io::Error {
    match error {
        sled::Error::Io(cause) => cause,
        other => io::Error::new(io::ErrorKind::InvalidData, format!("sled reports: {other}")),
    }
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_tree(&entry.path(), &target)?;
        } else {
            io::copy(&mut File::open(entry.path())?, &mut File::create(target)?)?;
        }
    }
    Ok(())
}
