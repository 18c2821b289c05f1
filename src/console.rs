//! What the operator sees: results on standard output, and the log on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use troika_config::{LogFormat, LogLevel};

/// Unlike `println!`, it does not panic at a closed pipe or a full disk.
pub fn say(line: impl Display) -> Result<()> {
    let text = line.to_string();
    writeln!(io::stdout(), "{}", text.trim_end()).context("cannot write to standard output")
}

/// For a list, of which a reader such as `head` may want only the start.
pub fn list(lines: impl Display) -> Result<()> {
    let is_closed = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
    say(lines).or_else(|error| {
        if error.downcast_ref().is_some_and(is_closed) { Ok(()) } else { Err(error) }
    })
}

/// A line on standard error. With nowhere to write it, the exit status still tells of a failure.
pub fn note(line: impl Display) {
    let lines: Vec<_> = line.to_string().lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "troika: {}", lines.join("\n"));
}

/// Text that others chose, with no power over a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

pub fn start_log(level: LogLevel, format: LogFormat) {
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
    let log = tracing_subscriber::registry().with(ours);
    match format {
        LogFormat::Text => log.with(lines).init(),
        LogFormat::Json => log.with(lines.json().flatten_event(true)).init(),
    }
}
