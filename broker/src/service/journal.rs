//! The journal's thread: it writes and syncs whatever gathered during its last sync.
//!
//! A second thread writes while it syncs, but only a batch that is large or that a read waits for.
//! So the disk is kept busy, a backlog drains at its own pace, and a small batch changes no hands.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use troika_storage::{Batch, Journal, Written};

use super::gathering::Gathering;
use super::index::{Job, Jobs};
use super::or_exit;
use super::shared::Shared;
use crate::store::{Commit, Demand};

/// Records that nobody waits for are written, and synced, within these.
const WRITE_WITHIN: Duration = Duration::from_millis(10);
const SYNC_WITHIN: Duration = Duration::from_secs(1);
/// Free disk is measured after this much, since a fast disk fills between two looks of the clock.
const MEASURE_AFTER_BYTES: usize = 8 << 20;
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// Locked from taking a commit until it is written, which keeps commits in order.
struct Writer {
    journal: Journal,
    jobs: Jobs,
    /// When the oldest write that no sync covers must be synced.
    sync_by: Option<Instant>,
    unmeasured_bytes: usize,
    /// The broker stopped while the disk was full.
    has_given_up: bool,
}

/// The thread ends once the broker stops, and then tells the index's thread to.
pub(super) fn start(
    shared: &Arc<Shared>,
    journal: Journal,
    jobs: Jobs,
) -> io::Result<JoinHandle<()>> {
    let writer = Writer {
        journal,
        jobs: jobs.clone(),
        sync_by: None,
        unmeasured_bytes: 0,
        has_given_up: false,
    };
    let writer = Arc::new(Mutex::new(writer));
    let its_writer = writer.clone();
    let second =
        shared.spawn("journal-ahead", move |shared| write_during_syncs(shared, &its_writer))?;
    shared.spawn("journal", move |shared| {
        write_and_sync(shared, &writer, &jobs);
        second.thread().unpark();
        second.join().expect("a panic ends the process");
        jobs.send(Job::Stop);
    })
}

fn write_and_sync(shared: &Shared, writer: &Mutex<Writer>, jobs: &Jobs) {
    let (mut gathering, mut wake_by) = (Gathering::default(), None);
    loop {
        let (mut writer, now) = (writer.lock(), Instant::now());
        let is_sync_due = writer.sync_by.is_some_and(|time| time <= now);
        let taken = shared.with_state(|state| {
            let (demand, must_sync) = (state.core.store.demand(), is_sync_due || state.is_stopping);
            if demand == Demand::Now || must_sync || wake_by.is_some_and(|time| time <= now) {
                let commit = state.core.take_commit();
                state.is_syncing = commit.is_awaited || must_sync;
                let waiters = state.core.store.take_waiters();
                return Some((commit, state.is_syncing.then_some(waiters), state.is_stopping));
            }
            if demand == Demand::Soon {
                wake_by.get_or_insert(now + WRITE_WITHIN);
            }
            state.journal_sleeps();
            None
        });
        let Some((commit, waiters, is_last)) = taken else {
            let until = wake_by.into_iter().chain(writer.sync_by).min();
            drop(writer);
            until.map_or_else(thread::park, |time| thread::park_timeout(time - now));
            continue;
        };
        wake_by = None;
        let gate = commit.gate;
        if !writer.write(shared, commit) {
            return;
        }
        let Some(waiters) = waiters else { continue };
        writer.sync_by = None;
        let sync = writer.journal.prepare_sync();
        drop(writer);

        let start = Instant::now();
        jobs.send(Job::Synced(or_exit(sync.run())));
        let (end, time) = (Instant::now(), start.elapsed());
        shared.with_state(|state| {
            let core = &mut state.core;
            core.counters().syncs.add(time);
            core.synced(gate);
            if let Some((quorum, until)) =
                gathering.after_sync(end, time, waiters, core.store.waiters)
            {
                (core.store.quorum, wake_by) = (quorum, Some(until));
            }
            state.is_syncing = false;
        });
        if is_last {
            return;
        }
    }
}

fn write_during_syncs(shared: &Shared, writer: &Mutex<Writer>) {
    loop {
        let mut writer = writer.lock();
        let (commit, is_stopping) = shared.with_state(|state| {
            let is_due = state.is_syncing && !state.is_stopping && state.core.store.must_write();
            if !is_due {
                state.second_writer_sleeps();
            }
            (is_due.then(|| state.core.take_commit()), state.is_stopping)
        });
        match commit {
            // The first thread is in a sync, and looks at `sync_by` before it next sleeps.
            Some(commit) => {
                writer.write(shared, commit);
                MutexGuard::unlock_fair(writer);
            }
            None if is_stopping => return,
            None => {
                drop(writer);
                thread::park();
            }
        }
    }
}

impl Writer {
    /// False once it has given up.
    fn write(&mut self, shared: &Shared, Commit { batch, fetches, .. }: Commit) -> bool {
        self.jobs.wait_for_room();
        if let Some(batch) = batch.filter(|_| !self.has_given_up) {
            self.unmeasured_bytes += batch.bytes();
            match self.write_batch(shared, batch) {
                Some(written) => self.jobs.send(Job::Apply(written)),
                None => self.has_given_up = true,
            }
            self.sync_by.get_or_insert_with(|| Instant::now() + SYNC_WITHIN);
        }
        if self.has_given_up {
            return false;
        }
        if !fetches.is_empty() {
            self.jobs.send(Job::Fetch(fetches));
        }
        if self.unmeasured_bytes >= MEASURE_AFTER_BYTES {
            self.unmeasured_bytes = 0;
            shared.measure_disk();
        }
        true
    }

    /// Waits out a full disk, during which nothing is acknowledged. Gives up if the broker stops.
    fn write_batch(&mut self, shared: &Shared, mut batch: Batch) -> Option<Written> {
        let mut has_warned = false;
        loop {
            match self.journal.write(&mut batch) {
                Err(error) if error.is_no_space() => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::error!("nothing is acknowledged for now: {error}");
                        // Earlier batches may hold the removals that let a checkpoint make room.
                        self.jobs.send(Job::Synced(or_exit(self.journal.sync())));
                    }
                    if shared.with_state(|state| state.is_stopping) {
                        return None;
                    }
                    thread::sleep(RETRY_AFTER);
                }
                result => return Some(or_exit(result)),
            }
        }
    }
}
