//! Storage beside its model, driven by one thread with no faults.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use troika_storage::{Directory, Disk, Opened, Options, Result, open};

use crate::model::Model;

/// Tiny segments, but sled's own file is never so small, and real syncs are worth sparing.
pub fn options() -> Options {
    let tiny = Options::tiny();
    Options { checkpoint_bytes: 32 << 10, state_slack_bytes: 8 << 20, slice_items: 64, ..tiny }
}

pub struct Stored {
    pub storage: Opened,
    pub model: Model,
    now: Duration,
}

impl Stored {
    pub fn on(disk: impl Disk + 'static, options: Options) -> Result<Stored> {
        let mut storage = open(Arc::new(disk), options)?;
        Ok(Stored { model: Model::recovered(&mut storage)?, storage, now: Duration::ZERO })
    }

    pub fn open(path: &Path) -> Result<Stored> {
        Stored::on(Directory::open(path)?, options())
    }

    pub fn publish(&mut self, lane: u64, body: &[u8]) {
        self.model.publish(&mut self.storage.pending, lane, self.model.end(lane), body);
    }

    pub fn drain(&mut self, lane: u64) {
        self.model.remove(&mut self.storage.pending, lane, 0..self.model.end(lane));
    }

    pub fn commit(&mut self) {
        let Opened { pending, journal, index, .. } = &mut self.storage;
        if let Some(mut batch) = pending.take() {
            index.apply(journal.write(&mut batch).unwrap());
            index.synced(journal.sync().unwrap());
        }
    }

    pub fn commit_random(&mut self, random: &mut Rng, changes: usize) {
        (0..changes).for_each(|_| self.model.change(&mut self.storage.pending, random));
        self.commit();
    }

    pub fn checkpoint(&mut self) {
        self.commit();
        self.storage.index.checkpoint().unwrap();
    }

    /// Does all the maintenance that comes due within `time`.
    pub fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(wait) = self.storage.index.maintain(self.now).unwrap()
            && self.now + wait <= end
        {
            self.now += wait;
        }
        self.now = end;
    }

    pub fn close(self) -> Model {
        self.model
    }
}

/// Every file under a directory, by its relative path.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

pub fn read_files(root: &Path) -> Files {
    let (mut files, mut directories) = (Files::new(), vec![root.to_owned()]);
    while let Some(directory) = directories.pop() {
        for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                directories.push(path);
            } else {
                files.insert(path.strip_prefix(root).unwrap().into(), fs::read(path).unwrap());
            }
        }
    }
    files
}

pub fn write_files(root: &Path, files: &Files) {
    for (path, bytes) in files {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), bytes).unwrap();
    }
}

/// The message of an error.
pub fn refusal<T>(outcome: Result<T>) -> String {
    outcome.err().expect("an error").to_string()
}
