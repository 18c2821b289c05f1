//! A faulty disk in memory. Its seed decides everything, so a failure can be replayed.
//!
//! It keeps no promise beyond those of [`Disk`]: whatever was not synced may be lost, torn or
//! reordered by a crash.

mod file;
mod machine;
mod store;

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use self::machine::{Handle, Machine, Node};
use crate::{Disk, DiskFile, Store};

/// Clones are the same disk: give one to [`open`](crate::open), and keep one to cause faults with.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<Machine>>);

impl SimulatedDisk {
    /// Empty, sound and with no limit on space.
    pub fn new(seed: u64) -> SimulatedDisk {
        SimulatedDisk(Arc::new(Mutex::new(Machine::new(seed))))
    }

    /// A power cut: each unsynced change is kept, dropped or torn, in any order. Open files go
    /// dead, planned failures are forgotten, and the disk can be opened again.
    pub fn crash(&self) {
        let mut machine = self.0.lock();
        machine.kill();
        machine.cut_power();
    }

    /// Like [`crash`](Self::crash), but only the process dies: what it wrote stays visible, and
    /// stays unsynced.
    pub fn kill(&self) {
        self.0.lock().kill();
    }

    /// Lets this many operations pass, and fails all others until the next crash or kill.
    pub fn fail_after(&self, operations: u64) {
        self.0.lock().operations_left = Some(operations);
    }

    /// Lets this many syncs pass, and fails the next. As on Linux, a later sync then succeeds
    /// without the writes that were lost, although reads still show them.
    pub fn fail_sync_after(&self, syncs: u64) {
        self.0.lock().syncs_left = Some(syncs);
    }

    /// Resizes the disk so that this much is free now. `None` lifts the limit.
    pub fn set_free_bytes(&self, bytes: Option<u64>) {
        let mut machine = self.0.lock();
        machine.capacity = bytes.map_or(u64::MAX, |bytes| machine.used_bytes() + bytes);
    }

    /// Makes every sync succeed and do nothing, which a test of durability must notice.
    pub fn ignore_syncs(&self, ignore: bool) {
        self.0.lock().ignores_syncs = ignore;
    }

    /// Whether a planned failure has struck since the last crash or kill.
    pub fn has_failed(&self) -> bool {
        self.0.lock().has_failed
    }

    pub fn used_bytes(&self) -> u64 {
        self.0.lock().used_bytes()
    }

    fn operate(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let mut machine = self.0.lock();
        machine.count_operation()?;
        Ok(machine)
    }
}

impl Disk for SimulatedDisk {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.operate()?.names())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let node = self.operate()?.find_or_link(name, || Node::File(Default::default()));
        let file = Handle::new(&self.0, node);
        file.truncate(0)?;
        Ok(Box::new(file))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let node = self.operate()?.find(name)?;
        Ok(Box::new(Handle::new(&self.0, node)))
    }

    fn open_store(&self, name: &str) -> io::Result<Arc<dyn Store>> {
        let node = self.operate()?.find_or_link(name, || Node::Store(Default::default()));
        let store = Handle::new(&self.0, node);
        Store::sync(&store)?;
        Ok(Arc::new(store))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.operate()?.relink(from, Some(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.operate()?.relink(name, None)
    }

    fn sync(&self) -> io::Result<()> {
        self.operate()?.sync_names()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(self.0.lock().free_bytes())
    }

    fn salt(&self) -> u64 {
        self.0.lock().random.u64(..)
    }
}
