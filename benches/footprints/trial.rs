//! One footprint's own broker, and its rows of the report.

use std::time::Duration;

use anyhow::Result;
use troika_bench_support::{Server, scaled, spell_rate};
use troika_clients::bench::Report;

pub struct Trial {
    pub name: String,
    pub server: Server,
    pub scale: f64,
}

impl Trial {
    pub fn scaled(&self, count: u64) -> u64 {
        scaled(count, self.scale)
    }

    /// Runs what would follow `troika bench`.
    pub fn bench(&self, command_line: &str) -> Result<Report> {
        let report = self.server.bench(command_line)?;
        eprintln!("{report}");
        Ok(report)
    }

    pub fn row(&self, figure: &str, measured: &str, target: &str) {
        println!("| `{}` | {figure} | {measured} | {target} |", self.name);
    }

    pub fn megabytes_row(&self, figure: &str, bytes: u64, target: &str) {
        self.row(figure, &format!("{:.1} MB", bytes as f64 / 1e6), target);
    }

    pub fn rate_row(&self, figure: &str, report: &Report) {
        self.row(figure, &spell_rate(report.per_second), "");
    }

    /// Kills the broker, and reports how long it takes to come back.
    pub fn restart(&mut self, target: &str) -> Result<()> {
        let seconds = self.server.restart()?.as_secs_f64();
        self.row("Restart after `kill -9`", &format!("{seconds:.2} s"), target);
        Ok(())
    }

    /// Reports the space in use once the broker has had time to give some back.
    pub fn disk_row(&self, figure: &str, target: &str) {
        std::thread::sleep(Duration::from_secs(5));
        self.megabytes_row(&format!("Disk 5 s after {figure}"), self.server.disk_bytes(), target);
    }
}
