//! A stand-in for sled, which also never shrinks. A crash keeps any subset of unsynced changes.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::{io, iter};

use fastrand::Rng;
use parking_lot::{MappedMutexGuard, MutexGuard};

use super::machine::{Handle, Node};
use crate::{Scan, Store};

type Map = BTreeMap<Vec<u8>, Vec<u8>>;
type Change = (Vec<u8>, Option<Vec<u8>>);

fn apply(map: &mut Map, (key, value): Change) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

#[derive(Default)]
pub struct StoreNode {
    cached: Map,
    durable: Map,
    unsynced: Vec<Change>,
    size: u64,
}

impl StoreNode {
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The latest changes never left the process.
    pub fn lose_buffer(&mut self, random: &mut Rng) {
        self.unsynced.truncate(random.usize(..=self.unsynced.len()));
        self.cached.clone_from(&self.durable);
        self.unsynced.iter().for_each(|change| apply(&mut self.cached, change.clone()));
    }

    pub fn cut_power(&mut self, random: &mut Rng, survival: f32) {
        self.unsynced.retain(|_| random.f32() < survival);
        self.sync();
        self.cached.clone_from(&self.durable);
    }

    fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| apply(&mut self.durable, change));
    }
}

impl Handle {
    fn store(&self) -> MappedMutexGuard<'_, StoreNode> {
        MutexGuard::map(self.node.lock(), |node| match node {
            Node::Store(store) => store,
            Node::File(_) => panic!("a file was opened as a store"),
        })
    }
}

impl Store for Handle {
    fn scan(&self, from: &[u8]) -> Scan {
        let (handle, mut from) = (self.clone(), Bound::Included(from.to_vec()));
        let failure = self.operate().err().map(Err);
        let pairs = iter::from_fn(move || {
            let store = handle.store();
            let (key, value) = store.cached.range((from.clone(), Bound::Unbounded)).next()?;
            from = Bound::Excluded(key.clone());
            Some(Ok((key.clone(), value.clone())))
        });
        Box::new(failure.into_iter().chain(pairs))
    }

    fn set(&self, key: &[u8], value: Option<&[u8]>) -> io::Result<()> {
        let bytes = (key.len() + value.map_or(0, <[u8]>::len)) as u64;
        if self.operate()?.free_bytes() < bytes {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let (mut store, change) = (self.store(), (key.to_vec(), value.map(<[u8]>::to_vec)));
        store.size += bytes;
        apply(&mut store.cached, change.clone());
        store.unsynced.push(change);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.operate()?;
        match machine.count_sync() {
            Ok(true) => self.store().sync(),
            Ok(false) => {}
            Err(error) => {
                self.store().cut_power(&mut machine.random, 0.5);
                return Err(error);
            }
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        let _machine = self.operate()?;
        Ok(self.store().size)
    }
}
