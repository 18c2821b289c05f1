//! `troika bench`: a load generator for any MQTT, AMQP 0-9-1 or STOMP broker.
//!
//! It runs on the calling thread. A run yields figures only if every subscriber got every message once, whole and in
//! its publisher's order. The sessions and queues of a run are removed after it, whether or not it failed, except for
//! a backlog that has not yet been drained.

mod args;
mod body;
mod connection;
mod connects;
mod dialer;
mod engine;
mod plan;
mod protocols;
mod report;
mod sequence;
mod topology;
mod workload;

use std::io::Write;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use args::{Args, MqttVersion, Overrides, Target};
pub use report::{Latency, Report};
pub use workload::{Feature, Kind, Protocol, WORKLOADS, Workload};

/// Runs one workload and prints its report.
pub fn run(args: Args) -> Result<()> {
    let report = measure(&args)?;
    let text = if args.json { serde_json::to_string(&report)? } else { report.to_string() };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

/// Runs one workload.
pub fn measure(args: &Args) -> Result<Report> {
    let plan = plan::Plan::new(args)?;
    raise_open_file_limit()?;
    match plan.workload.kind {
        Kind::Throughput | Kind::Latency => topology::run(&plan),
        Kind::Connects => connects::churn(&plan),
        Kind::Idle => connects::hold(&plan),
    }
}

/// Lifts this process's limit on open files to the hard limit: the usual 1,024 is too few for some workloads.
pub fn raise_open_file_limit() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .context("cannot raise the limit on open files")
}
