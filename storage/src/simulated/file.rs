//! A simulated file: what reads see, what the device holds, and the changes between the two.

use std::io::{self, IoSlice};
use std::mem;

use fastrand::Rng;
use parking_lot::{MappedMutexGuard, MutexGuard};

use super::machine::{Handle, Node};
use crate::DiskFile;

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Change::Write(offset, bytes) => {
                let end = offset + bytes.len();
                file.resize(file.len().max(end), 0);
                file[*offset..end].copy_from_slice(bytes);
            }
            Change::Resize(size) => file.resize(*size, 0),
        }
    }

    /// Cuts a write in three, at any bytes.
    fn tear(self, random: &mut Rng) -> Vec<Change> {
        let Change::Write(offset, bytes) = self else { return vec![self] };
        let mut cuts = [0, random.usize(..=bytes.len()), random.usize(..=bytes.len()), bytes.len()];
        cuts.sort_unstable();
        let piece = |cut: &[usize]| Change::Write(offset + cut[0], bytes[cut[0]..cut[1]].to_vec());
        cuts.windows(2).map(piece).collect()
    }
}

#[derive(Default)]
pub struct FileNode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

impl FileNode {
    pub fn size(&self) -> u64 {
        self.cached.len() as u64
    }

    pub fn cut_power(&mut self, random: &mut Rng, survival: f32) {
        let mut pieces: Vec<_> = self.unsynced.drain(..).flat_map(|c| c.tear(random)).collect();
        pieces.retain(|_| random.f32() < survival);
        if random.bool() {
            random.shuffle(&mut pieces);
        }
        pieces.iter().for_each(|piece| piece.apply(&mut self.durable));
        self.cached.clone_from(&self.durable);
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }
}

impl Handle {
    fn file(&self) -> MappedMutexGuard<'_, FileNode> {
        MutexGuard::map(self.node.lock(), |node| match node {
            Node::File(file) => file,
            Node::Store(_) => panic!("a store was opened as a file"),
        })
    }

    /// Changes as much as fits of what would end at `end`, and fails if that is not all.
    fn grow(&self, end: u64, change: impl FnOnce(usize) -> Change) -> io::Result<()> {
        let free = self.operate()?.free_bytes();
        let mut file = self.file();
        let limit = end.min(file.size().saturating_add(free));
        file.change(change(limit as usize));
        if limit < end { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        let _machine = self.operate()?;
        Ok(self.file().size())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let _machine = self.operate()?;
        let (file, offset) = (self.file(), offset as usize);
        let bytes = file.cached.get(offset..offset + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, pieces: &mut [IoSlice<'_>]) -> io::Result<()> {
        let mut bytes = Vec::new();
        pieces.iter().for_each(|piece| bytes.extend_from_slice(piece));
        self.grow(offset + bytes.len() as u64, |limit| {
            let offset = limit.min(offset as usize);
            bytes.truncate(limit - offset);
            Change::Write(offset, bytes)
        })
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        if size <= self.file().size() { Ok(()) } else { self.grow(size, Change::Resize) }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.grow(size, Change::Resize)
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.operate()?;
        let file = &mut *self.file();
        let outcome = machine.count_sync();
        if !matches!(outcome, Ok(false)) {
            for change in mem::take(&mut file.unsynced) {
                let is_write = matches!(change, Change::Write(..));
                if outcome.is_ok() || !is_write || machine.random.bool() {
                    change.apply(&mut file.durable);
                }
            }
            file.durable.resize(file.cached.len(), 0);
        }
        outcome.map(drop)
    }
}
