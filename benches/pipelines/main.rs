//! Measures pipelines beside Bytewax, on the same events and the same core, and checks every row.
//!
//! The time runs from the first event sent to the last row received. The report goes to standard
//! output as Markdown.

mod engines;
mod jobs;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum, value_parser};
use troika_bench_support::{Conditions, testbed};

use engines::Outcome;
use jobs::Job;

#[derive(Parser)]
#[command(
    bin_name = "cargo bench --bench pipelines --",
    about = "Measure a filter and a keyed window, beside Bytewax"
)]
struct Options {
    /// What to measure [default: all]
    jobs: Vec<Job>,
    #[arg(long, default_value_t = 2_000_000, value_parser = value_parser!(u64).range(1..=100_000_000))]
    events: u64,
    /// The median of this many is reported
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    runs: u8,
    /// A Python that has the packages bytewax and orjson [default: measure Troika alone]
    #[arg(long, value_name = "FILE")]
    python: Option<PathBuf>,
    #[command(flatten)]
    conditions: Conditions,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let testbed = testbed!(&options.conditions)?;
    println!("- {} events, and the median of {} runs.\n{testbed}", options.events, options.runs);
    println!("- Troika takes events and gives rows over MQTT at QoS 1, and syncs both.");
    println!("- Behind a broker, Bytewax does the same through a Troika that shares its core.");
    println!("- Alone, it takes and gives lines on a bare socket, and nothing is stored.");
    println!("\n| Job | Engine | Events/s | Slowest | Fastest | Troika's ratio |");
    println!("|---|---|--:|--:|--:|--:|");

    let events = jobs::events(options.events)?;
    let bodies: Vec<_> = events.iter().map(jobs::Event::to_json).collect();
    let closer = events.last().expect("there is at least one").closer().to_json();
    for &job in if options.jobs.is_empty() { Job::value_variants() } else { &options.jobs } {
        let expected = job.expected_rows(&events)?;
        let mut troika_rate = None;
        let mut measure = |engine: &str, run: &dyn Fn() -> Result<Outcome>| -> Result<()> {
            let mut rates = Vec::new();
            for _ in 0..options.runs {
                let Outcome { time, rows } = run().with_context(|| engine.to_owned())?;
                jobs::verify(rows, &expected).with_context(|| engine.to_owned())?;
                rates.push(options.events as f64 / time.as_secs_f64());
            }
            rates.sort_by(f64::total_cmp);
            let [least, rate, most] = [0, rates.len() / 2, rates.len() - 1].map(|at| rates[at]);
            let (job, ratio) = (job.name(), *troika_rate.get_or_insert(rate) / rate);
            println!("| {job} | {engine} | {rate:.0} | {least:.0} | {most:.0} | {ratio:.1} |");
            Ok(())
        };
        measure("Troika", &|| engines::troika(&testbed, job, &bodies, &closer, expected.len()))?;
        let Some(python) = &options.python else { continue };
        for form in ["operators", "batched"] {
            let command = || engines::bytewax_command(python, job, form);
            let rows = expected.len();
            let run =
                || engines::bytewax_behind_broker(&testbed, command(), &bodies, &closer, rows);
            measure(&format!("Bytewax behind a broker, {form}"), &run)?;
            let run = || engines::bytewax(&testbed, command(), &bodies);
            measure(&format!("Bytewax alone, {form}"), &run)?;
        }
    }
    Ok(())
}
