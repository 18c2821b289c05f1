//! The journal's thread: it writes and syncs whatever gathered during its last sync.

use std::thread;
use std::time::{Duration, Instant};

use troika_storage::{Batch, Journal, Written};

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

pub(super) fn run(shared: &Shared, mut journal: Journal, jobs: &Jobs) {
    let (mut sync_by, mut unmeasured_bytes) = (None, 0);
    loop {
        let (Commit { batch, gate, is_awaited, fetches }, is_last) = next_commit(shared, sync_by);
        if let Some(batch) = batch {
            unmeasured_bytes += batch.bytes();
            let Some(written) = write(shared, &mut journal, batch) else { break };
            jobs.send(Job::Apply(written));
            sync_by.get_or_insert_with(|| Instant::now() + SYNC_WITHIN);
        }
        if !fetches.is_empty() {
            jobs.send(Job::Fetch(fetches));
        }
        if is_awaited || is_last || sync_by.is_some_and(|time| time <= Instant::now()) {
            let start = Instant::now();
            jobs.send(Job::Synced(or_exit(journal.sync())));
            let time = start.elapsed();
            shared.with(|core| {
                core.counters().syncs.add(time);
                core.synced(gate);
            });
            sync_by = None;
        }
        if is_last {
            break;
        }
        if unmeasured_bytes >= MEASURE_AFTER_BYTES {
            unmeasured_bytes = 0;
            shared.measure_disk();
        }
        jobs.wait_for_room();
    }
    jobs.send(Job::Stop);
}

/// Sleeps until there is reason to take a commit. Says too whether it is the last.
fn next_commit(shared: &Shared, sync_by: Option<Instant>) -> (Commit, bool) {
    let mut wake_by = sync_by;
    loop {
        let now = Instant::now();
        let commit = shared.with_state(|state| {
            let demand = state.core.store.demand();
            if demand == Demand::Now || state.is_stopping || wake_by.is_some_and(|time| time <= now)
            {
                return Some((state.core.take_commit(), state.is_stopping));
            }
            if demand == Demand::Soon {
                wake_by = wake_by.into_iter().chain([now + WRITE_WITHIN]).min();
            }
            state.journal_sleeps();
            None
        });
        match (commit, wake_by) {
            (Some(commit), _) => return commit,
            (None, Some(time)) => thread::park_timeout(time - now),
            (None, None) => thread::park(),
        }
    }
}

/// Waits out a full disk, during which nothing is acknowledged. Gives up if the broker stops.
fn write(shared: &Shared, journal: &mut Journal, mut batch: Batch) -> Option<Written> {
    let mut has_warned = false;
    loop {
        match journal.write(&mut batch) {
            Err(error) if error.is_no_space() => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::error!("nothing is acknowledged for now: {error}");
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
