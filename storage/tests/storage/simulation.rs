//! Random work and faults. After every crash, storage must hold exactly what it held after one of
//! its batches, and no earlier one than the last that was synced.
//!
//! `TROIKA_SEEDS=1000..9000` chooses other seeds than the few that are quick.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use troika_storage::simulated::SimulatedDisk;
use troika_storage::{Batch, Disk, Opened, Options, Read, Result, Written, open};

use crate::model::{LANES, Model, read_all};

const CRASHES_PER_SEED: u64 = 20;

#[derive(Debug, Default)]
struct Coverage {
    crashes: u64,
    in_recovery: u64,
    in_checkpoint: u64,
    in_rewrite: u64,
    in_compaction: u64,
    refused_writes: u64,
    unsynced_batches_lost: u64,
}

struct World<'a> {
    disk: SimulatedDisk,
    random: Rng,
    now: Duration,
    /// After the last synced batch, and after each later one.
    candidates: Vec<Model>,
    coverage: &'a mut Coverage,
}

/// One process, from start-up to its death.
struct Life {
    storage: Opened,
    model: Model,
    unwritten: Option<Batch>,
    unapplied: VecDeque<(Written, Model)>,
    applied: Model,
}

impl World<'_> {
    fn run(&mut self) -> Result<(), String> {
        for crashes_left in (0..=CRASHES_PER_SEED).rev() {
            if crashes_left > 0 {
                self.plan_fault();
            }
            self.disk.set_free_bytes(None);
            let outcome = match self.recover() {
                Ok(None) => return Err("the recovered state is none that was allowed".into()),
                Ok(Some(mut life)) => (0..300).try_for_each(|_| self.step(&mut life)),
                Err(error) => {
                    self.coverage.in_recovery += 1;
                    Err(error)
                }
            };
            match outcome {
                Err(error) if !self.disk.has_failed() => return Err(error.to_string()),
                _ if self.random.u8(..3) == 0 => self.disk.kill(),
                _ => self.disk.crash(),
            }
            self.note_crash();
        }
        Ok(())
    }

    fn plan_fault(&mut self) {
        match self.random.u8(..8) {
            0 => {}
            1 => self.disk.fail_after(self.random.u64(..60)),
            2 | 3 => self.disk.fail_sync_after(self.random.u64(..100)),
            _ => self.disk.fail_after(self.random.u64(..1000)),
        }
    }

    fn note_crash(&mut self) {
        let names = self.disk.list().unwrap();
        let count = |prefix| names.iter().filter(|name| name.starts_with(prefix)).count() as u64;
        self.coverage.crashes += 1;
        self.coverage.in_checkpoint += count("checkpoint.new");
        self.coverage.in_rewrite += count("packed.new");
        self.coverage.in_compaction += u64::from(count("state-") > 1);
    }

    fn recover(&mut self) -> Result<Option<Life>> {
        let mut storage = open(Arc::new(self.disk.clone()), Options::tiny())?;
        let model = Model::recovered(&mut storage)?;
        if !self.candidates.contains(&model) {
            return Ok(None);
        }
        self.coverage.unsynced_batches_lost += u64::from(self.candidates.last() != Some(&model));
        self.candidates = vec![model.clone()];
        let (applied, unapplied) = (model.clone(), VecDeque::new());
        Ok(Some(Life { storage, model, unwritten: None, unapplied, applied }))
    }

    fn step(&mut self, life: &mut Life) -> Result<()> {
        let Opened { journal, index, .. } = &mut life.storage;
        match self.random.u8(..100) {
            0..30 => self.write(life)?,
            30..45 => {
                let position = journal.sync()?;
                let unsynced = 1 + usize::from(life.unwritten.is_some());
                self.candidates.drain(..self.candidates.len() - unsynced);
                index.synced(position);
            }
            45..65 => {
                let count =
                    self.random.usize(..=life.unapplied.len() * 2).min(life.unapplied.len());
                for (written, model) in life.unapplied.drain(..count) {
                    index.apply(written);
                    life.applied = model;
                }
            }
            65..90 => {
                self.now += Duration::from_millis(self.random.u64(..100));
                for _ in 0..self.random.u8(..16) {
                    index.maintain(self.now)?;
                }
            }
            90..97 => self.read(life)?,
            97 => index.checkpoint()?,
            98 => self.disk.set_free_bytes(Some(self.random.u64(..2000))),
            _ => self.disk.set_free_bytes(None),
        }
        Ok(())
    }

    fn write(&mut self, life: &mut Life) -> Result<()> {
        if life.unwritten.is_none() {
            for _ in 0..self.random.u8(1..10) {
                life.model.change(&mut life.storage.pending, &mut self.random);
            }
            life.unwritten = life.storage.pending.take();
            self.candidates.push(life.model.clone());
        }
        let Some(batch) = &mut life.unwritten else { return Ok(()) };
        match life.storage.journal.write(batch) {
            Err(error) if error.is_no_space() => self.coverage.refused_writes += 1,
            outcome => {
                life.unapplied.push_back((outcome?, life.model.clone()));
                life.unwritten = None;
            }
        }
        Ok(())
    }

    fn read(&mut self, life: &mut Life) -> Result<()> {
        let lane = self.random.u64(..LANES);
        let end = life.applied.end(lane) + 2;
        let start = self.random.u64(..end);
        let offsets = if self.random.bool() { 0..end } else { start..self.random.u64(start..=end) };
        let expected: Vec<_> = life.applied.lane(lane, offsets.clone()).cloned().collect();
        let (max_entries, max_bytes) = (self.random.usize(1..20), self.random.usize(..2000));
        let read = Read { lane, offsets, max_entries, max_bytes };
        assert_eq!(read_all(&mut life.storage.index, read)?, expected);
        Ok(())
    }
}

fn simulate(seed: u64, ignores_syncs: bool, coverage: &mut Coverage) -> Result<(), String> {
    let (disk, random) = (SimulatedDisk::new(seed), Rng::with_seed(!seed));
    disk.ignore_syncs(ignores_syncs);
    World { disk, random, now: Duration::ZERO, candidates: vec![Model::default()], coverage }.run()
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TROIKA_SEEDS") else { return 0..40 };
    let (start, end) = text.split_once("..").expect("TROIKA_SEEDS is like 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_fault_loses_a_synced_batch_or_splits_any() {
    let mut coverage = Coverage::default();
    for seed in seeds() {
        println!("seed {seed}");
        assert_eq!(simulate(seed, false, &mut coverage), Ok(()), "seed {seed}");
    }
    println!("{coverage:?}");
    let Coverage { in_recovery, in_checkpoint, in_rewrite, in_compaction, .. } = coverage;
    let others = [coverage.refused_writes, coverage.unsynced_batches_lost];
    let mut counts =
        [in_recovery, in_checkpoint, in_rewrite, in_compaction].into_iter().chain(others);
    assert!(counts.all(|count| count > 0), "a kind of fault was never reached: {coverage:?}");
}

#[test]
fn the_simulation_notices_syncs_that_do_nothing() {
    for seed in 0..10 {
        assert!(simulate(seed, true, &mut Coverage::default()).is_err(), "seed {seed}");
    }
}

#[test]
fn a_failed_sync_is_never_retried() {
    let disk = SimulatedDisk::new(1);
    let Opened { mut pending, mut journal, .. } =
        open(Arc::new(disk.clone()), Options::tiny()).unwrap();
    let mut model = Model::default();
    model.publish(&mut pending, 1, 0, b"first");
    journal.write(&mut pending.take().unwrap()).unwrap();
    disk.fail_sync_after(0);
    assert!(journal.sync().is_err_and(|error| !error.is_no_space()));
    assert!(journal.sync().is_err());
    model.publish(&mut pending, 1, 1, b"second");
    assert!(journal.write(&mut pending.take().unwrap()).is_err());
}
