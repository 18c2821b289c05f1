//! What the operator sees: results on standard output, and the log on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use troika_config::LogLevel;

/// Unlike `println!`, it does not panic at a closed pipe or a full disk.
pub fn say(line: impl Display) -> Result<()> {
    let text = line.to_string();
    writeln!(io::stdout(), "{}", text.trim_end()).context("cannot write to standard output")
}

pub fn start_log(level: LogLevel) {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let ours = Targets::new().with_target("troika", level).with_default(level.min(Level::WARN));
    let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(has_colour)
        .with_target(false)
        // It would report a failed write with `eprintln!`, so a full disk would be a panic.
        .log_internal_errors(false);
    tracing_subscriber::registry().with(ours).with(lines).init();
}
