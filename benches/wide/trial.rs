//! One row at one size on one broker.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use troika_bench_support::Server;
use troika_clients::bench::Report;

pub struct Trial<'a> {
    pub server: &'a Server,
    pub size: u64,
    pub duration: Duration,
    pub python: &'a Path,
}

impl Trial<'_> {
    /// Runs what would follow `troika bench`, for the trial's time.
    pub fn timed(&self, command_line: &str) -> Result<Report> {
        let seconds = self.duration.as_secs_f64();
        let times = format!("--duration {seconds} --warm-up {} --timeout 10", seconds / 4.0);
        self.server.bench(&format!("{command_line} {times}"))
    }
}
