//! What Linux tells of a running process.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::param::clock_ticks_per_second;

use crate::sampling::sample_during;

const GONE: &str = "the broker has died";
const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Memory {
    pub at_rest_bytes: u64,
    pub peak_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Process {
    pub(crate) id: u32,
}

impl Process {
    pub fn resident_bytes(self) -> Result<u64> {
        Ok(self.statistic("status", "VmRSS:")? * 1024)
    }

    /// What it has had written to the disk since it started, short of the file system's own journal.
    pub fn written_bytes(self) -> Result<u64> {
        self.statistic("io", "write_bytes:")
    }

    pub fn open_descriptors(self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.id)).context(GONE)?.count())
    }

    /// The processor time that it has used, the kernel's included, in steps of a clock tick.
    pub fn cpu_time(self) -> Result<Duration> {
        let text = self.read("stat")?;
        // utime and stime, counted from the end of the name, which may hold spaces.
        let fields =
            text.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        let ticks: u64 = fields.map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Duration::from_secs_f64(ticks as f64 / clock_ticks_per_second() as f64))
    }

    /// Also gives the share of one core that it used during `work`.
    pub fn watch_cpu<T>(self, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
        let (started, before) = (Instant::now(), self.cpu_time()?);
        let outcome = work()?;
        Ok((outcome, (self.cpu_time()? - before).div_duration_f64(started.elapsed())))
    }

    /// Samples its resident memory before and during `work`.
    pub fn watch_memory<T>(self, work: impl FnOnce() -> Result<T>) -> Result<(T, Memory)> {
        let at_rest_bytes = self.resident_bytes()?;
        let (outcome, samples) = sample_during(SAMPLE_INTERVAL, || self.resident_bytes(), work)?;
        let peak_bytes = samples.into_iter().fold(at_rest_bytes, u64::max);
        Ok((outcome, Memory { at_rest_bytes, peak_bytes }))
    }

    fn statistic(self, file: &str, label: &str) -> Result<u64> {
        let text = self.read(file)?;
        let value = text.lines().find_map(|line| line.strip_prefix(label));
        Ok(value.context(GONE)?.trim_end_matches("kB").trim().parse()?)
    }

    fn read(self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.id);
        fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
    }
}
