//! The index's thread: it takes in written batches, reads pages, and does storage's maintenance.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{Receiver, Sender};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use troika_storage::{Backup, Index, Position, Written};

use super::or_exit;
use super::shared::Shared;
use crate::store::Fetch;

/// While batches keep coming, the thread takes them in this often or at this size, rather than
/// being woken for each.
const GATHER_FOR: Duration = Duration::from_millis(100);
const GATHER_BYTES: usize = 256 << 10;
/// The journal waits while the index has this much to take in.
const MAX_QUEUED_BYTES: usize = 16 << 20;

pub(super) enum Job {
    Apply(Written),
    Synced(Position),
    Fetch(Vec<Fetch>),
    Backup(PathBuf, oneshot::Sender<troika_storage::Result<Backup>>),
    Stop,
}

#[derive(Default)]
pub(super) struct Load {
    queued_bytes: AtomicUsize,
    /// It expects no more batches soon, so the next must wake it.
    is_asleep: AtomicBool,
}

#[derive(Clone)]
pub(super) struct Jobs {
    sender: Sender<Job>,
    thread: Thread,
    load: Arc<Load>,
}

impl Jobs {
    pub fn new(sender: Sender<Job>, thread: Thread, load: Arc<Load>) -> Self {
        Self { sender, thread, load }
    }

    pub fn send(&self, job: Job) {
        let is_urgent = match &job {
            Job::Apply(written) => {
                self.load.queued_bytes.fetch_add(written.bytes(), SeqCst) > GATHER_BYTES
            }
            Job::Synced(_) => false,
            _ => true,
        };
        // Once the thread has stopped, nothing is left to do.
        let _ = self.sender.send(job);
        if self.load.is_asleep.swap(false, SeqCst) || is_urgent {
            self.thread.unpark();
        }
    }

    pub fn wait_for_room(&self) {
        while self.load.queued_bytes.load(SeqCst) > MAX_QUEUED_BYTES {
            self.thread.unpark();
            thread::sleep(Duration::from_millis(1));
        }
    }
}

pub(super) fn run(shared: &Shared, mut index: Index, jobs: &Receiver<Job>, load: &Load) {
    let (start, mut is_behind) = (Instant::now(), false);
    loop {
        load.is_asleep.store(true, SeqCst);
        // Only those that are there now, so that maintenance gets its turn.
        let waiting: Vec<Job> = jobs.try_iter().collect();
        let is_busy = !waiting.is_empty();
        if is_busy {
            load.is_asleep.store(false, SeqCst);
        }
        for job in waiting {
            match job {
                Job::Apply(written) => {
                    load.queued_bytes.fetch_sub(written.bytes(), SeqCst);
                    index.apply(written);
                }
                Job::Synced(position) => index.synced(position),
                Job::Fetch(fetches) => fetches.iter().for_each(|fetch| {
                    let page = or_exit(fetch.read_from(&mut index));
                    shared.with(|core| core.absorb(fetch, page));
                }),
                Job::Backup(destination, reply) => {
                    drop(reply.send(index.start_backup(&destination)))
                }
                Job::Stop => return or_exit(index.checkpoint()),
            }
        }
        let checkpoints = index.checkpoints();
        let pause = or_exit(index.maintain(start.elapsed()));
        if index.checkpoints() > checkpoints {
            tracing::debug!(count = index.checkpoints(), "checkpoint finished");
        }
        if is_behind != index.is_behind() {
            is_behind = !is_behind;
            shared.with(|core| core.set_index_behind(is_behind));
        }
        match pause.into_iter().chain(is_busy.then_some(GATHER_FOR)).min() {
            Some(Duration::ZERO) => thread::yield_now(),
            Some(pause) => thread::park_timeout(pause),
            None => thread::park(),
        }
    }
}
