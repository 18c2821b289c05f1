//! Runs the workloads of `troika bench` against Troika and each installed peer in turn, and prints a comparison.
//!
//! The report goes to standard output as Markdown, and progress to standard error.

mod table;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use troika_bench_support::{Broker, Conditions, Installed, Memory, Server, Testbed, testbed};
use troika_clients::bench::{self, Kind, Overrides, Protocol, Report, WORKLOADS, Workload};

/// Troika makes a checkpoint for about this much journal.
const CHECKPOINT_BYTES: f64 = (64 << 20) as f64;
/// A run is stretched by this much more than its rate calls for, since the next may be slower.
const STRETCH_MARGIN: f64 = 1.15;
const LONGEST_STRETCH: Duration = Duration::from_secs(60);

#[derive(Parser)]
#[command(
    bin_name = "cargo bench --bench peers --",
    about = "Compare Troika with the installed brokers"
)]
struct Options {
    /// The workloads to run [default: all]
    #[arg(long, value_delimiter = ',', value_parser = Workload::parser())]
    workloads: Vec<Workload>,
    /// The peers to compare with; none if the flag has no value [default: all that are installed]
    #[arg(long, value_delimiter = ',', num_args = 0..)]
    peers: Option<Vec<Broker>>,
    /// Measure only the peers
    #[arg(long)]
    without_troika: bool,
    /// Connect over TLS; of the peers, this leaves Mosquitto and RabbitMQ
    #[arg(long)]
    tls: bool,
    /// Runs of each workload on each broker, of which the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Lengthen Troika's runs that store messages, up to a minute, until they span this many checkpoints
    #[arg(long, value_name = "N", default_value_t = 3)]
    checkpoints: u32,
    #[command(flatten)]
    conditions: Conditions,
    #[command(flatten)]
    overrides: Overrides,
}

/// One run of a workload.
pub struct Run {
    pub report: Report,
    /// Only for the idle workload.
    pub memory: Option<Memory>,
    /// Only for connects: the share of its core that the broker used.
    pub broker_cpu: Option<f64>,
    /// The fewest that it can have spanned, since it counts only bodies. Only for Troika, where it stores them.
    pub checkpoints: Option<f64>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut testbed = testbed!(&options.conditions)?;
    if options.tls {
        testbed.use_tls()?;
    }

    let wanted = options.peers.as_deref().unwrap_or(Broker::value_variants());
    let wanted = (!options.without_troika).then_some(&Broker::Troika).into_iter().chain(wanted);
    let (mut installed, mut missing) = (Vec::new(), Vec::new());
    for &broker in wanted {
        if options.tls && !broker.is_set_up_for_tls() {
            ensure!(options.peers.is_none(), "--tls cannot set {broker} up");
            continue;
        }
        match testbed.find(broker)? {
            Some(found) => installed.push(found),
            None => missing.push(broker),
        }
    }
    table::print_setup(&options, &testbed, &installed, &missing);

    let workloads = if options.workloads.is_empty() { WORKLOADS } else { &options.workloads };
    let mut troika_failures = Vec::new();
    for workload in workloads {
        let mut results = Vec::new();
        for broker in &installed {
            let equivalent = broker.broker.equivalent(*workload, options.overrides.mqtt_version);
            let Some(equivalent) = equivalent else { continue };
            let runs = run_all(&options, &testbed, broker, equivalent);
            if let Err(error) = &runs {
                eprintln!("{} on {} failed: {error:#}", workload.name, broker.broker);
                troika_failures.extend((broker.broker == Broker::Troika).then_some(workload.name));
            }
            results.push((broker.broker, runs));
        }
        table::print_rows(workload, &results);
    }
    ensure!(troika_failures.is_empty(), "Troika failed {}", troika_failures.join(", "));
    Ok(())
}

/// Runs one workload several times, on a broker that has seen no other.
fn run_all(
    options: &Options,
    testbed: &Testbed,
    broker: &Installed,
    workload: Workload,
) -> Result<Vec<Run>> {
    let start = || Server::start(testbed, broker, options.overrides.mqtt_version);
    let mut server = start()?;
    let mut args = bench::Args {
        workload,
        messages: None,
        fill: None,
        drain: None,
        name: None,
        json: false,
        target: server.target(),
        overrides: options.overrides.clone(),
    };
    let mut runs = Vec::new();
    while runs.len() < options.runs as usize {
        // An allocator keeps what earlier connections freed, which would hide the cost of these.
        if workload.kind == Kind::Idle && !runs.is_empty() {
            drop(server);
            server = start()?;
        }
        let run = run_once(&server, broker.broker, &args).inspect_err(|_| server.print_log())?;
        let Report { per_second, unit, seconds, .. } = run.report;
        eprintln!(
            "{} on {}: {per_second:.0} {unit}/s for {seconds:.1} s",
            workload.name, broker.broker
        );
        let shortfall =
            run.checkpoints.map_or(0.0, |spanned| f64::from(options.checkpoints) / spanned);
        if shortfall > 1.0 && runs.is_empty() && args.overrides.duration < LONGEST_STRETCH {
            let seconds = (seconds * shortfall * STRETCH_MARGIN).min(LONGEST_STRETCH.as_secs_f64());
            args.overrides.duration = Duration::from_secs_f64(seconds);
        } else {
            runs.push(run);
        }
    }
    Ok(runs)
}

fn run_once(server: &Server, broker: Broker, args: &bench::Args) -> Result<Run> {
    let Workload { kind, qos, consume_over, .. } = args.workload;
    if kind == Kind::Idle {
        let (report, memory) = server.process().watch_memory(|| bench::measure(args))?;
        return Ok(Run { report, memory: Some(memory), broker_cpu: None, checkpoints: None });
    }
    if kind == Kind::Connects {
        let (report, share) = server.process().watch_cpu(|| bench::measure(args))?;
        return Ok(Run { report, memory: None, broker_cpu: Some(share), checkpoints: None });
    }
    let report = bench::measure(args)?;
    let stores = kind == Kind::Throughput && (qos > 0 || consume_over != Protocol::Mqtt);
    let published = report.count / u64::from(report.shape.subscribers);
    let checkpoints = published as f64 * f64::from(report.shape.body_bytes) / CHECKPOINT_BYTES;
    let checkpoints = (stores && broker == Broker::Troika).then_some(checkpoints);
    Ok(Run { report, memory: None, broker_cpu: None, checkpoints })
}
