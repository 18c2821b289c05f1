//! The rows of real client libraries, which `clients.py` drives.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use troika_clients::bench::Protocol;

use crate::figure::Figure;
use crate::trial::Trial;

/// Messages on their way, for the rate.
const WINDOW: u32 = 100;

/// Python limits the rate, so the broker's CPU says more. Stalls from Nagle's algorithm and
/// delayed acknowledgements show in the round trip, which is a mean so that rare ones count too.
pub fn measure(trial: &Trial, library: &str, protocol: Protocol) -> Result<Vec<Figure>> {
    let run = |window| run(trial, library, trial.server.port(protocol), window);
    let broker = trial.server.process();
    let cpu_before = broker.cpu_time()?;
    let (messages, seconds) = run(WINDOW)?;
    let cpu_seconds = (broker.cpu_time()? - cpu_before).as_secs_f64();
    let (trips, trip_seconds) = run(1)?;
    let figures = [
        Figure::rate("rate", messages / seconds),
        Figure::time("broker's CPU a message", cpu_seconds / messages),
        Figure::time("round trip", trip_seconds / trips),
    ];
    Ok(figures.map(|figure| figure.for_work(trial.size)).into())
}

/// How many messages were confirmed and came back, and in how many seconds.
fn run(trial: &Trial, library: &str, port: u16, window: u32) -> Result<(f64, f64)> {
    let mut python = Command::new(trial.python);
    python.args(["-c", include_str!("clients.py"), library]);
    python.args([port.into(), trial.size, window.into()].map(|number| number.to_string()));
    python.arg(trial.duration.as_secs_f64().to_string());
    let output = python.output().with_context(|| format!("cannot run {:?}", trial.python))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", complaint.lines().last().unwrap_or("Python failed"));
    let figures = str::from_utf8(&output.stdout)?.trim().split_once(' ');
    let (messages, seconds) = figures.context("Python printed no figures")?;
    Ok((messages.parse()?, seconds.parse()?))
}
