//! A [`Disk`] as the journal and the index share it: typed names, errors that name their file,
//! and the space that is held back for when the disk fills.

use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::name::Name;
use super::{Disk, DiskFile, Store};
use crate::{Error, Options, Result};

/// Checkpoints free segments in bursts. Removing one that is soon needed again stalls syncs twice:
/// while its blocks are freed, and while new ones are first written.
const SPARES_LIMIT: u64 = 12;
/// Spares take no more than this part of the free disk.
const FREE_BYTES_PER_SPARE_BYTE: u64 = 8;

const REMOVAL_STEPS: u64 = 16;
const COPY_STEP_BYTES: u64 = 1 << 20;

pub struct Volume {
    disk: Arc<dyn Disk>,
    pub options: Options,
    /// Dead segments kept for reuse, as a sync of overwritten space costs about half as much.
    spares: Mutex<Vec<Name>>,
    has_reserve: Mutex<bool>,
}

impl Volume {
    pub fn new(disk: Arc<dyn Disk>, options: Options) -> Arc<Volume> {
        Arc::new(Volume { disk, options, spares: Mutex::default(), has_reserve: Mutex::default() })
    }

    pub fn path(&self, name: Name) -> PathBuf {
        self.disk.path().join(name.to_string())
    }

    pub fn root(&self) -> PathBuf {
        self.disk.path().into()
    }

    pub fn salt(&self) -> u64 {
        self.disk.salt()
    }

    /// Storage's own files, in order.
    pub fn list(&self) -> Result<Vec<Name>> {
        let names = self.disk.list().map_err(|cause| Error::io("list", self.root(), cause))?;
        let mut names: Vec<Name> = names.iter().filter_map(|name| Name::parse(name)).collect();
        names.sort_unstable();
        Ok(names)
    }

    pub fn create(&self, name: Name) -> Result<File> {
        File::new("create", self.path(name), self.disk.create(&name.to_string()))
    }

    pub fn open(&self, name: Name) -> Result<File> {
        File::new("open", self.path(name), self.disk.open(&name.to_string()))
    }

    pub fn open_store(&self, name: Name) -> Result<Arc<dyn Store>> {
        let store = self.disk.open_store(&name.to_string());
        store.map_err(|cause| Error::io("open", self.path(name), cause))
    }

    /// Renames durably.
    pub fn rename(&self, from: Name, to: Name) -> Result<()> {
        let renamed = self.disk.rename(&from.to_string(), &to.to_string());
        renamed.map_err(|cause| Error::io("rename", self.path(from), cause))?;
        self.sync()
    }

    /// A file that is already gone is no error.
    pub fn remove(&self, name: Name) -> Result<()> {
        match self.disk.remove(&name.to_string()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.map_err(|cause| Error::fatal("remove", self.path(name), cause)),
        }
    }

    /// Cuts the end off a file that nothing needs, and says whether it is gone. Freeing a whole
    /// segment at once keeps the kernel busy, and syncs waiting, for over 10 ms.
    pub fn remove_part(&self, name: Name) -> Result<bool> {
        if !matches!(name, Name::State { .. }) {
            let (file, step) = (self.open(name)?, self.options.segment_bytes / REMOVAL_STEPS);
            if let Some(size @ 1..) = file.size()?.checked_sub(step) {
                return file.truncate(size).map(|()| false);
            }
        }
        self.remove(name).map(|()| true)
    }

    pub fn sync(&self) -> Result<()> {
        self.disk.sync().map_err(|cause| Error::fatal("sync", self.root(), cause))
    }

    pub fn free_bytes(&self) -> Result<u64> {
        self.disk.free_bytes().map_err(|cause| Error::io("measure", self.root(), cause))
    }

    /// Whether any disk that can be given back is worth the work.
    pub fn is_tight(&self) -> Result<bool> {
        Ok(self.free_bytes()? < 4 * self.options.reserve_bytes)
    }

    /// Sees that `bytes` are free, at the cost of the spares and then of the reserve.
    pub fn make_room(&self, bytes: u64) -> Result<()> {
        while self.free_bytes()? < bytes {
            if !self.remove_spare()? && !self.release_reserve()? {
                return Err(Error::NoSpace { path: self.root() });
            }
        }
        Ok(())
    }

    /// Sees that one slice of maintenance has room. sled does not survive a failed write.
    pub fn make_room_for_slice(&self, bytes: usize) -> Result<()> {
        self.make_room(bytes as u64 + self.options.reserve_bytes / 16)
    }

    /// Returns whether there was a reserve to give up.
    pub fn release_reserve(&self) -> Result<bool> {
        let mut has_reserve = self.has_reserve.lock();
        if !*has_reserve {
            return Ok(false);
        }
        tracing::warn!(directory = %self.root().display(), "the disk is full: using the reserve");
        self.remove(Name::Reserve)?;
        *has_reserve = false;
        // Some file systems hand out freed blocks only once the removal is durable.
        self.sync()?;
        Ok(true)
    }

    /// Takes over the reserve that an earlier run left.
    pub fn adopt_reserve(&self, names: &[Name]) -> Result<()> {
        *self.has_reserve.lock() = names.contains(&Name::Reserve)
            && self.open(Name::Reserve)?.size()? >= self.options.reserve_bytes;
        Ok(())
    }

    /// Sets the reserve aside, if it is missing and there is room to spare.
    pub fn restore_reserve(&self) -> Result<()> {
        let mut has_reserve = self.has_reserve.lock();
        let bytes = self.options.reserve_bytes;
        if !*has_reserve && self.free_bytes()? >= 3 * bytes {
            match self.create(Name::Reserve).and_then(|file| file.allocate(bytes)) {
                Ok(()) => *has_reserve = true,
                Err(error) if error.is_no_space() => self.remove(Name::Reserve)?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Returns whether the dead segment was wanted.
    pub fn offer_spare(&self, name: Name) -> Result<bool> {
        let free_bytes = self.free_bytes()?.saturating_sub(self.options.kept_free_bytes);
        let room = free_bytes / FREE_BYTES_PER_SPARE_BYTE / self.options.segment_bytes;
        let mut spares = self.spares.lock();
        let is_wanted = (spares.len() as u64) < room.min(SPARES_LIMIT);
        spares.extend(is_wanted.then_some(name));
        Ok(is_wanted)
    }

    pub fn take_spare(&self) -> Option<Name> {
        self.spares.lock().pop()
    }

    pub fn has_spares(&self) -> bool {
        !self.spares.lock().is_empty()
    }

    /// Returns whether there was one.
    pub fn remove_spare(&self) -> Result<bool> {
        self.take_spare().map_or(Ok(false), |name| self.remove(name).map(|()| true))
    }

    /// Copies at most `limit` bytes of a file to `target`, syncs them and returns their number.
    pub fn copy(source: &File, limit: u64, target: &File) -> Result<u64> {
        let size = source.size()?.min(limit);
        for offset in (0..size).step_by(COPY_STEP_BYTES as usize) {
            target.write(offset, &source.read(offset, COPY_STEP_BYTES.min(size - offset))?)?;
        }
        target.sync()?;
        Ok(size)
    }
}

pub struct File {
    inner: Box<dyn DiskFile>,
    path: PathBuf,
}

impl File {
    fn new(
        action: &'static str,
        path: PathBuf,
        file: io::Result<Box<dyn DiskFile>>,
    ) -> Result<File> {
        match file {
            Ok(inner) => Ok(File { inner, path }),
            Err(cause) => Err(Error::io(action, path, cause)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> Result<u64> {
        self.inner.size().map_err(|cause| Error::io("measure", &self.path, cause))
    }

    pub fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        let mut buffer = vec![0; len as usize];
        match self.inner.read(offset, &mut buffer) {
            Ok(()) => Ok(buffer),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Err(self.damaged(format!("it ends before byte {}", offset + len)))
            }
            Err(cause) => Err(Error::fatal("read", &self.path, cause)),
        }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.write_pieces(offset, &mut [IoSlice::new(bytes)])
    }

    pub fn write_pieces(&self, offset: u64, pieces: &mut [IoSlice<'_>]) -> Result<()> {
        self.inner.write(offset, pieces).map_err(|cause| Error::io("write", &self.path, cause))
    }

    pub fn allocate(&self, size: u64) -> Result<()> {
        self.inner.allocate(size).map_err(|cause| Error::io("extend", &self.path, cause))
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.inner.truncate(size).map_err(|cause| Error::io("truncate", &self.path, cause))
    }

    pub fn sync(&self) -> Result<()> {
        self.inner.sync().map_err(|cause| Error::fatal("sync", &self.path, cause))
    }

    pub fn damaged(&self, problem: impl Into<String>) -> Error {
        Error::damaged(&self.path, problem)
    }
}
