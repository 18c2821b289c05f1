//! The simulated disk's directory, its space and its planned failures.

use std::collections::BTreeMap;
use std::io;
use std::mem;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::file::FileNode;
use super::store::StoreNode;

pub enum Node {
    File(FileNode),
    Store(StoreNode),
}

/// Lives while it has a name or is open. Locked after the machine.
type Shared = Arc<Mutex<Node>>;
type Names = BTreeMap<String, Shared>;

/// A creation, a rename or a removal. A crash keeps all of it or none.
struct Link {
    node: Shared,
    from: Option<String>,
    to: Option<String>,
}

impl Link {
    fn apply(&self, names: &mut Names) {
        if let Some(from) = &self.from {
            names.remove(from);
        }
        if let Some(to) = &self.to {
            names.insert(to.clone(), self.node.clone());
        }
    }
}

pub struct Machine {
    pub random: Rng,
    pub capacity: u64,
    pub operations_left: Option<u64>,
    pub syncs_left: Option<u64>,
    pub ignores_syncs: bool,
    pub has_failed: bool,
    /// Counts deaths of the process.
    life: u64,
    names: Names,
    durable_names: Names,
    unsynced_links: Vec<Link>,
}

impl Machine {
    pub fn new(seed: u64) -> Machine {
        Machine {
            random: Rng::with_seed(seed),
            capacity: u64::MAX,
            operations_left: None,
            syncs_left: None,
            ignores_syncs: false,
            has_failed: false,
            life: 0,
            names: Names::new(),
            durable_names: Names::new(),
            unsynced_links: Vec::new(),
        }
    }

    pub fn kill(&mut self) {
        self.life += 1;
        (self.operations_left, self.syncs_left, self.has_failed) = (None, None, false);
        for node in self.names.values() {
            if let Node::Store(store) = &mut *node.lock() {
                store.lose_buffer(&mut self.random);
            }
        }
    }

    pub fn cut_power(&mut self) {
        // Some cuts lose nearly all and some nearly nothing, since each finds other faults.
        let survival = self.random.f32() * 1.4 - 0.2;
        for link in mem::take(&mut self.unsynced_links) {
            if self.random.f32() < survival {
                link.apply(&mut self.durable_names);
            }
        }
        self.names = self.durable_names.clone();
        for node in self.names.values() {
            match &mut *node.lock() {
                Node::File(file) => file.cut_power(&mut self.random, survival),
                Node::Store(store) => store.cut_power(&mut self.random, survival),
            }
        }
    }

    pub fn count_operation(&mut self) -> io::Result<()> {
        match &mut self.operations_left {
            Some(0) => return Err(self.fail()),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(())
    }

    /// Returns whether the sync is to have its effect.
    pub fn count_sync(&mut self) -> io::Result<bool> {
        let fails = self.syncs_left == Some(0);
        self.syncs_left = self.syncs_left.and_then(|left| left.checked_sub(1));
        if fails { Err(self.fail()) } else { Ok(!self.ignores_syncs) }
    }

    fn fail(&mut self) -> io::Error {
        self.has_failed = true;
        io::Error::other("simulated failure")
    }

    pub fn used_bytes(&self) -> u64 {
        let size = |node: &Shared| match &*node.lock() {
            Node::File(file) => file.size(),
            Node::Store(store) => store.size(),
        };
        self.names.values().map(size).sum()
    }

    pub fn free_bytes(&self) -> u64 {
        self.capacity.saturating_sub(self.used_bytes())
    }

    pub fn names(&self) -> Vec<String> {
        self.names.keys().cloned().collect()
    }

    pub fn find(&self, name: &str) -> io::Result<Shared> {
        self.names.get(name).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub fn find_or_link(&mut self, name: &str, empty: impl FnOnce() -> Node) -> Shared {
        self.find(name).unwrap_or_else(|_| {
            let node = Arc::new(Mutex::new(empty()));
            self.link(Link { node: node.clone(), from: None, to: Some(name.into()) });
            node
        })
    }

    pub fn relink(&mut self, from: &str, to: Option<&str>) -> io::Result<()> {
        self.link(Link { node: self.find(from)?, from: Some(from.into()), to: to.map(Into::into) });
        Ok(())
    }

    fn link(&mut self, link: Link) {
        link.apply(&mut self.names);
        self.unsynced_links.push(link);
    }

    pub fn sync_names(&mut self) -> io::Result<()> {
        if self.count_sync()? {
            self.unsynced_links.drain(..).for_each(|link| link.apply(&mut self.durable_names));
        }
        Ok(())
    }
}

/// An open file or store.
#[derive(Clone)]
pub struct Handle {
    machine: Arc<Mutex<Machine>>,
    pub node: Shared,
    life: u64,
}

impl Handle {
    pub fn new(machine: &Arc<Mutex<Machine>>, node: Shared) -> Handle {
        Handle { machine: machine.clone(), node, life: machine.lock().life }
    }

    pub fn operate(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let mut machine = self.machine.lock();
        if machine.life != self.life {
            return Err(io::Error::other("opened before the last crash"));
        }
        machine.count_operation()?;
        Ok(machine)
    }
}
