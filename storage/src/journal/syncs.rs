//! Syncs, which may run on one thread while another writes the next batches.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use crate::disk::volume::File;
use crate::{Error, Position, Result};

pub(super) struct Syncs {
    /// The kernel reports lost writes once, so a sync beside a failing one could succeed.
    one_at_a_time: Mutex<()>,
    end: AtomicU64,
    has_failed: AtomicBool,
}

impl Syncs {
    pub fn new(end: Position) -> Arc<Syncs> {
        let (one_at_a_time, has_failed) = Default::default();
        Arc::new(Syncs { one_at_a_time, end: end.into(), has_failed })
    }

    /// How far the journal is durable. After a failure, a second sync would succeed without what
    /// was lost, so nothing more is allowed.
    pub fn end(&self, file: &File) -> Result<Position> {
        if self.has_failed.load(SeqCst) {
            return Err(Error::fatal(
                "write",
                file.path(),
                io::Error::other("an earlier sync failed"),
            ));
        }
        Ok(self.end.load(SeqCst))
    }
}

/// A sync of all that was written before [`Journal::prepare_sync`](crate::Journal::prepare_sync).
pub struct PreparedSync {
    pub(super) syncs: Arc<Syncs>,
    pub(super) file: Arc<File>,
    pub(super) end: Position,
}

impl PreparedSync {
    /// Returns how far the journal is durable. A failure is final.
    pub fn run(self) -> Result<Position> {
        let syncs = &*self.syncs;
        let _turn = syncs.one_at_a_time.lock();
        if syncs.end(&self.file)? < self.end {
            self.file.sync().inspect_err(|_| syncs.has_failed.store(true, SeqCst))?;
            syncs.end.store(self.end, SeqCst);
        }
        syncs.end(&self.file)
    }
}
