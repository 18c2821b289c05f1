//! Measures what Troika takes in memory, disk and time when it holds a great deal, beside each target.
//!
//! The report goes to standard output as Markdown, and progress to standard error.

mod backlogs;
mod fleet;
mod probe;
mod trial;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use troika_bench_support::{Broker, Conditions, Server, positive, testbed};
use troika_clients::bench::MqttVersion;

use trial::Trial;

#[derive(Parser)]
#[command(
    bin_name = "cargo bench --bench footprints --",
    about = "Measure Troika's memory, disk and restart time"
)]
struct Options {
    /// What to measure [default: all]
    footprints: Vec<Footprint>,
    /// Multiply every count and duration by this
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = positive)]
    scale: f64,
    /// Measure this broker instead of Troika
    #[arg(long)]
    peer: Option<Broker>,
    #[command(flatten)]
    conditions: Conditions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Footprint {
    /// Memory with nothing to do
    Rest,
    /// Memory for each of 10,000 idle, subscribed MQTT connections
    Idle,
    /// 2 M messages of 1 KB in a queue: memory, restart, and disk once drained
    #[value(name = "backlog-1k")]
    Backlog1k,
    /// The same for 20 M messages of 100 bytes
    #[value(name = "backlog-100")]
    Backlog100,
    /// Another client's latency while 2 M messages of 1 KB fill a queue, and while they drain
    Bystander,
    /// One offline session that keeps 1 in 10,000 of 10 GB: disk, and another client's latency
    Sparse,
    /// 100,000 offline sessions and 1 M retained topics: memory and restart
    Sessions,
    /// Bytes written for 10 retained QoS 0 updates a second, over two minutes
    Wear,
    /// The QoS 0 rate with and without 1 M other subscriptions
    Matching,
}

impl Footprint {
    fn measure(self, trial: &mut Trial) -> Result<()> {
        match self {
            Self::Rest => fleet::rest(trial),
            Self::Idle => fleet::idle(trial),
            Self::Backlog1k => backlogs::backlog(trial, 2_000_000, 1_000),
            Self::Backlog100 => backlogs::backlog(trial, 20_000_000, 100),
            Self::Bystander => backlogs::bystander(trial),
            Self::Sparse => backlogs::sparse(trial),
            Self::Sessions => fleet::sessions(trial),
            Self::Wear => fleet::wear(trial),
            Self::Matching => fleet::matching(trial),
        }
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let testbed = testbed!(&options.conditions)?;
    let broker = options.peer.unwrap_or(Broker::Troika);
    let installed = testbed.require(broker)?;
    println!("- {broker} {}, at a scale of {}.\n{testbed}", installed.version, options.scale);
    println!("\n| Footprint | Figure | Measured | Target at full scale |\n|---|---|--:|--:|");

    let all = Footprint::value_variants();
    let mut failures = Vec::new();
    for footprint in if options.footprints.is_empty() { all } else { &options.footprints } {
        let name = footprint.to_possible_value().expect("none is skipped").get_name().to_owned();
        let server = Server::start(&testbed, &installed, MqttVersion::V3)?;
        let mut trial = Trial { name, server, scale: options.scale };
        if let Err(error) = footprint.measure(&mut trial) {
            eprintln!("{} failed: {error:#}", trial.name);
            trial.server.print_log();
            failures.push(trial.name);
        }
    }
    ensure!(failures.is_empty(), "{broker} failed {}", failures.join(", "));
    Ok(())
}
