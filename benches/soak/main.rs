//! Keeps one Troika under mixed load for a long time, checks every message, and watches for leaks.
//!
//! The report goes to standard output as Markdown, a row at a time.

mod deserters;
mod levels;
mod rounds;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Parser, value_parser};
use troika_bench_support::{Broker, Conditions, Server, testbed};
use troika_clients::bench::MqttVersion;

use deserters::Source;

#[derive(Parser)]
#[command(
    bin_name = "cargo bench --bench soak --",
    about = "Run mixed load with clients coming and going, and watch memory, disk and descriptors"
)]
struct Options {
    /// How long to run
    #[arg(long, value_name = "SECONDS", default_value_t = 1_200, value_parser = value_parser!(u32).range(1..))]
    duration: u32,
    /// Messages to publish a second, in all
    #[arg(long, value_name = "MESSAGES", default_value_t = 50_000, value_parser = value_parser!(u32).range(100..))]
    rate: u32,
    #[command(flatten)]
    conditions: Conditions,
}

/// What the threads of a run share.
struct Soak {
    server: Server,
    started: Instant,
    duration: Duration,
    has_failed: AtomicBool,
    /// Both count only what has been checked.
    deliveries: AtomicU64,
    connections: AtomicU64,
}

impl Soak {
    fn goes_on(&self) -> bool {
        self.started.elapsed() < self.duration && !self.has_failed.load(Relaxed)
    }

    fn count(&self, deliveries: u64, connections: u64) {
        self.deliveries.fetch_add(deliveries, Relaxed);
        self.connections.fetch_add(connections, Relaxed);
    }

    /// One thread's failure ends the others.
    fn watch<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|_| self.has_failed.store(true, Relaxed))
    }
}

fn main() -> Result<()> {
    let Options { duration, rate, conditions } = Options::parse();
    let testbed = testbed!(&conditions)?;
    let troika = testbed.require(Broker::Troika)?;
    println!("- Troika {}, for {duration} s at up to {rate} messages a second.", troika.version);
    println!("{testbed}");
    let soak = &Soak {
        server: Server::start(&testbed, &troika, MqttVersion::V3)?,
        started: Instant::now(),
        duration: Duration::from_secs(duration.into()),
        has_failed: AtomicBool::new(false),
        deliveries: AtomicU64::new(0),
        connections: AtomicU64::new(0),
    };
    run(soak, rate).inspect_err(|_| soak.server.print_log())
}

fn run(soak: &Soak, rate: u32) -> Result<()> {
    let at_rest = levels::Level::now(&soak.server)?;
    let peaks = thread::scope(|scope| {
        // Nine tenths of the load is in rounds, since those clients cost the generator least.
        let (round_rate, deserter_rate) = (rate / 10 * 9 / rounds::LANES.len() as u32, rate / 20);
        let rounds = rounds::LANES
            .map(|lane| scope.spawn(move || soak.watch(rounds::run(soak, lane, round_rate))));
        let deserters = [Source::Queue, Source::Stream].map(|source| {
            scope.spawn(move || soak.watch(deserters::run(soak, source, deserter_rate)))
        });
        let peaks = soak.watch(levels::watch(soak));
        let mut lanes = rounds.into_iter().chain(deserters);
        lanes.try_for_each(|lane| lane.join().expect("a lane does not panic")).and(peaks)
    })?;
    let (deliveries, connections) = (soak.deliveries.load(Relaxed), soak.connections.load(Relaxed));
    println!("\n- Nothing was lost in {deliveries} deliveries over {connections} connections.");
    levels::judge(&soak.server, at_rest, &peaks)
}
