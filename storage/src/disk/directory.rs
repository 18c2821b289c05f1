//! A data directory on a real file system, with its lock and its format version.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSlice};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use super::name::Name;
use super::sled_store::{Parts, SledStore};
use super::{Disk, DiskFile, Store};
use crate::{Error, Result};

const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format";
const NEW_FORMAT_FILE: &str = "format.new";
const FORMAT_PREFIX: &str = "troika data format ";

/// Holds the directory's lock for as long as it lives.
pub struct Directory {
    path: PathBuf,
    handle: File,
    writable: bool,
}

impl Directory {
    /// Opens a data directory, or makes one of a path that is absent or empty.
    pub fn open(path: &Path) -> Result<Directory> {
        let directory = Directory::make(path)?;
        if !directory.has_format()? {
            directory.require_empty()?;
            directory.write_format()?;
        }
        Ok(directory)
    }

    /// An empty directory that no broker will serve from until [`Directory::write_format`].
    pub(crate) fn create(path: &Path) -> Result<Directory> {
        let directory = Directory::make(path)?;
        directory.require_empty()?;
        Ok(directory)
    }

    /// Locks a directory whose files are only to be read.
    pub(crate) fn inspect(path: &Path) -> Result<Directory> {
        Directory::lock(path, false)
    }

    fn make(path: &Path) -> Result<Directory> {
        let create = || {
            let absolute = std::path::absolute(path)?;
            let missing = absolute.ancestors().take_while(|ancestor| !ancestor.exists()).count();
            create_private_directory(path)?;
            absolute.ancestors().skip(1).take(missing).try_for_each(|up| File::open(up)?.sync_all())
        };
        create().map_err(|cause| Error::io("create the directory", path, cause))?;
        Directory::lock(path, true)
    }

    fn lock(path: &Path, writable: bool) -> Result<Directory> {
        let handle = File::open(path).map_err(|cause| Error::io("open", path, cause))?;
        match handle.try_lock() {
            Ok(()) => Ok(Directory { path: path.into(), handle, writable }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked { path: path.into() }),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", path, cause)),
        }
    }

    pub(crate) fn format_path(&self) -> PathBuf {
        self.path.join(FORMAT_FILE)
    }

    /// Whether it names a format. One that cannot be served is an error.
    pub(crate) fn has_format(&self) -> Result<bool> {
        let path = self.format_path();
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
            other => other.map_err(|cause| Error::io("read", &path, cause))?,
        };
        let text = String::from_utf8_lossy(&bytes);
        let version = text.trim_start_matches('\u{feff}').trim().strip_prefix(FORMAT_PREFIX);
        match version.and_then(|version| version.parse().ok()) {
            Some(FORMAT) => Ok(true),
            Some(found) if found > FORMAT => Err(Error::NewerFormat { path, found }),
            _ => Err(Error::damaged(path, "it names no format")),
        }
    }

    pub(crate) fn write_format(&self) -> Result<()> {
        let write = || {
            let file = Disk::create(self, NEW_FORMAT_FILE)?;
            file.write(0, &mut [IoSlice::new(format!("{FORMAT_PREFIX}{FORMAT}\n").as_bytes())])?;
            file.sync()?;
            self.rename(NEW_FORMAT_FILE, FORMAT_FILE)?;
            self.sync()
        };
        write().map_err(|cause| Error::io("write", self.format_path(), cause))
    }

    fn require_empty(&self) -> Result<()> {
        let mut names = self.list().map_err(|cause| Error::io("list", &self.path, cause))?;
        names.retain(|name| name != "lost+found" && name != NEW_FORMAT_FILE);
        let is_ours = names.iter().any(|name| Name::parse(name).is_some());
        if is_ours && !self.format_path().exists() {
            let problem = "it is missing, as after a backup or a repair that did not finish";
            return Err(Error::damaged(self.format_path(), problem));
        }
        match names.into_iter().min() {
            Some(found) => Err(Error::NotEmpty { path: self.path.clone(), found }),
            None => Ok(()),
        }
    }

    fn options(&self) -> fs::OpenOptions {
        let mut options = File::options();
        options.read(true).write(self.writable).mode(0o600);
        options
    }
}

/// Messages and password hashes are nobody else's to read.
pub(super) fn create_private_directory(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

impl Disk for Directory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.path)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(self.options().create(true).truncate(true).open(self.path.join(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(self.options().open(self.path.join(name))?))
    }

    fn open_store(&self, name: &str) -> io::Result<Arc<dyn Store>> {
        let path = self.path.join(name);
        // Opening a sled database writes to it.
        let store = if self.writable {
            SledStore::open(&path)
        } else {
            SledStore::open_copy(&path, Parts::All)
        };
        Ok(Arc::new(store?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.path.join(name);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        if !self.writable {
            // Only a copy elsewhere is written to, so a full disk is no reason to stop.
            return Ok(u64::MAX);
        }
        let status = rustix::fs::fstatvfs(&self.handle)?;
        Ok(status.f_bavail.saturating_mul(status.f_frsize))
    }

    fn salt(&self) -> u64 {
        RandomState::new().hash_one(())
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write(&self, mut offset: u64, mut pieces: &mut [IoSlice<'_>]) -> io::Result<()> {
        IoSlice::advance_slices(&mut pieces, 0);
        while !pieces.is_empty() {
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(self, pieces, offset))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            IoSlice::advance_slices(&mut pieces, written);
            offset += written as u64;
        }
        Ok(())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let from = self.size()?;
        if size <= from {
            return Ok(());
        }
        let allocate = || rustix::fs::fallocate(self, FallocateFlags::empty(), from, size - from);
        match rustix::io::retry_on_intr(allocate) {
            // Such a file system reports a full disk when the bytes are written.
            Err(Errno::OPNOTSUPP) => self.set_len(size),
            other => Ok(other?),
        }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
