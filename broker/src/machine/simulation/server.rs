//! The service's threads, as steps that a seed can interleave.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use troika_config::Settings;
use troika_storage::simulated::SimulatedDisk;
use troika_storage::{
    Disk, Index, Journal, Opened, Options, Position, PreparedSync, Result, Written,
};

use crate::Dialects;
use crate::keys::Time;
use crate::machine::{Core, Recovered, RecoveryError};
use crate::queue::Policies;
use crate::store::{Commit, Demand, Fetch, Gate};

/// So small that a few messages put a queue on disk.
const BUDGET_BYTES: usize = 12 << 10;

enum Job {
    Apply(Written),
    Synced(Position),
    Fetch(Fetch),
}

pub struct Server {
    pub core: Core,
    journal: Journal,
    index: Index,
    commit: Option<Commit>,
    sync: Option<(PreparedSync, Gate)>,
    steps: u64,
    jobs: VecDeque<Job>,
    lanes: usize,
}

impl Server {
    pub fn start(disk: &SimulatedDisk, now: Time) -> Result<Self, RecoveryError> {
        let Opened { pending, journal, mut index, rows, lanes } =
            troika_storage::open(Arc::new(disk.clone()), Options::tiny())?;
        let mut settings = Settings::default();
        // So low that the disk really fills.
        settings.limits.free_disk_bytes = 1_000;
        let (policies, lane_count) = (Policies::new(&[]).expect("there is none"), lanes.len());
        let recovered = Recovered { pending, rows, lanes, index: &mut index };
        let core = Core::recover(
            Arc::new(settings),
            Dialects::default(),
            policies,
            recovered,
            now,
            BUDGET_BYTES,
        )?;
        Ok(Self {
            core,
            journal,
            index,
            commit: None,
            sync: None,
            steps: 0,
            jobs: VecDeque::new(),
            lanes: lane_count,
        })
    }

    /// Returns how many lanes storage found.
    pub fn restart(&mut self, disk: &SimulatedDisk, now: Time) -> Result<usize, RecoveryError> {
        *self = Self::start(disk, now)?;
        Ok(self.lanes)
    }

    pub fn tick(&mut self, disk: &SimulatedDisk, now: Time) {
        self.core.set_time(now);
        self.core.set_free_disk(disk.free_bytes().unwrap_or(u64::MAX));
        if self.core.next_deadline() <= now {
            self.core.tick();
        }
    }

    /// Takes a commit, or writes it, or ends a sync. Says whether there was anything to do.
    pub fn step_journal(&mut self, skips_sync: bool) -> Result<bool> {
        self.steps += 1;
        // Other commits are written while a sync runs.
        let may_write = self.commit.is_some() || self.core.store.must_write();
        if let Some((sync, gate)) =
            self.sync.take_if(|_| !may_write || self.steps.is_multiple_of(5))
        {
            if !skips_sync {
                self.jobs.push_back(Job::Synced(sync.run()?));
            }
            self.core.synced(gate);
            return Ok(true);
        }
        let Some(commit) = &mut self.commit else {
            self.commit =
                (self.core.store.demand() > Demand::None).then(|| self.core.take_commit());
            return Ok(self.commit.is_some());
        };
        if let Some(batch) = &mut commit.batch {
            match self.journal.write(batch) {
                Err(error) if error.is_no_space() => return Ok(true),
                written => self.jobs.push_back(Job::Apply(written?)),
            }
            commit.batch = None;
            return Ok(true);
        }
        self.jobs.extend(commit.fetches.drain(..).map(Job::Fetch));
        if commit.is_awaited && self.sync.is_none() {
            self.sync = Some((self.journal.prepare_sync(), commit.gate));
        }
        self.commit = None;
        Ok(true)
    }

    pub fn step_index(&mut self, now: Time) -> Result<bool> {
        let is_busy = !self.jobs.is_empty();
        for job in self.jobs.drain(..self.jobs.len().min(3)) {
            match job {
                Job::Apply(written) => self.index.apply(written),
                Job::Synced(position) => self.index.synced(position),
                Job::Fetch(fetch) => self.core.absorb(&fetch, fetch.read_from(&mut self.index)?),
            }
        }
        Ok(self.index.maintain(Duration::from_millis(now))? == Some(Duration::ZERO) || is_busy)
    }
}
