//! Signs of a long task. They are drawn only on a terminal, and leave nothing behind.

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const SPIN_INTERVAL: Duration = Duration::from_millis(100);

pub fn bar(length: Option<u64>, template: &str) -> Result<ProgressBar> {
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let style = ProgressStyle::with_template(template)?;
    Ok(bar.with_style(style).with_finish(ProgressFinish::AndClear))
}

/// Spins while `work` runs.
pub fn during<T>(doing: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let spinner = bar(None, "{spinner} {msg}")?.with_message(doing);
    spinner.enable_steady_tick(SPIN_INTERVAL);
    work()
}
