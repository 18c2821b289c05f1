//! What the broker holds over time, and whether that stays level.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use troika_bench_support::Server;

use crate::Soak;

const ROWS: u32 = 20;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
/// For the broker to notice that its clients have gone.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// A peak has grown if it is a quarter higher, and higher by more than the allocator's and the
/// journal's turnover and a few open segments.
const SLACK: Level = Level([32e6, 200e6, 16.0]);
const NAMES: [&str; 3] = ["memory", "disk", "descriptors"];

/// In the order of [`NAMES`].
#[derive(Clone, Copy, Default)]
pub struct Level([f64; 3]);

impl Level {
    pub fn now(server: &Server) -> Result<Self> {
        let process = server.process();
        let (memory, descriptors) = (process.resident_bytes()?, process.open_descriptors()?);
        Ok(Self([memory as f64, server.disk_bytes() as f64, descriptors as f64]))
    }

    fn max(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].max(other.0[index])))
    }
}

impl std::fmt::Display for Level {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [memory, disk, descriptors] = self.0;
        let (memory, disk) = (memory / 1e6, disk / 1e6);
        write!(
            formatter,
            "{memory:.0} MB of memory, {disk:.0} MB of disk, {descriptors} descriptors"
        )
    }
}

/// Prints the peaks of each part of the run, and returns them.
pub fn watch(soak: &Soak) -> Result<Vec<Level>> {
    println!(
        "\n| Second | Deliveries | Connections | Peak memory MB | Peak disk MB | Peak descriptors |"
    );
    println!("|--:|--:|--:|--:|--:|--:|");
    let mut peaks = Vec::new();
    for end in (1..=ROWS).map(|row| soak.duration * row / ROWS).take_while(|_| soak.goes_on()) {
        let mut peak = Level::now(&soak.server)?;
        while soak.started.elapsed() < end && soak.goes_on() {
            sleep(SAMPLE_INTERVAL);
            peak = peak.max(Level::now(&soak.server)?);
        }
        let Level([memory, disk, descriptors]) = peak;
        println!(
            "| {} | {} | {} | {:.0} | {:.0} | {descriptors} |",
            soak.started.elapsed().as_secs(),
            soak.deliveries.load(Relaxed),
            soak.connections.load(Relaxed),
            memory / 1e6,
            disk / 1e6,
        );
        peaks.push(peak);
    }
    Ok(peaks)
}

/// Fails if the second half of the run peaked clearly above the first, or descriptors were left open.
pub fn judge(server: &Server, at_rest: Level, peaks: &[Level]) -> Result<()> {
    sleep(SETTLING_TIME);
    let after = Level::now(server)?;
    let halves = <[_; 2]>::from(peaks.split_at(peaks.len() / 2));
    let [early, late] = halves.map(|half| half.iter().copied().fold(Level::default(), Level::max));
    println!("- Before: {at_rest}.\n- Peaks of the first half: {early}.");
    println!("- Peaks of the second half: {late}.\n- After: {after}.");
    for (index, name) in NAMES.into_iter().enumerate() {
        let allowed = early.0[index] * 1.25 + SLACK.0[index];
        ensure!(late.0[index] <= allowed, "the peak of {name} grew during the run");
    }
    ensure!(after.0[2] <= at_rest.0[2] + SLACK.0[2], "descriptors stayed open with no client left");
    Ok(())
}
