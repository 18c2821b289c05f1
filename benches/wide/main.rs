//! Runs many kinds of load, each at a usual size and at ten times that, on Troika and on the
//! fastest peers that can serve it. It names the rows where a peer is ahead, or where the cost
//! grows faster than the work.
//!
//! The report goes to standard output as Markdown, and progress to standard error.

mod mqtt;
mod rows;
mod stomp;
mod table;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum};
use troika_bench_support::{Broker, Conditions, Server, Testbed};

use rows::{ROWS, Row, Setting, Trial};
use table::Outcome;

#[derive(Parser)]
#[command(
    bin_name = "cargo bench --bench wide --",
    about = "Measure many kinds of load at two sizes, beside the fastest peers"
)]
struct Options {
    /// The rows to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    rows: Vec<String>,
    /// The peers to compare with; none if the flag has no value [default: each row's own]
    #[arg(long, value_delimiter = ',', num_args = 0..)]
    peers: Option<Vec<Broker>>,
    /// How long each timed run measures
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = positive)]
    duration: f64,
    /// Multiply both sizes of each row by this
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = positive)]
    scale: f64,
    #[command(flatten)]
    conditions: Conditions,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if !options.conditions.bench {
        eprintln!("this is a benchmark: run it with `cargo bench --bench wide`");
        return Ok(());
    }
    let mut testbed = Testbed::new(
        &options.conditions,
        env!("CARGO_BIN_EXE_troika"),
        env!("CARGO_TARGET_TMPDIR"),
    )?;
    println!("- One run of each size; the timed ones take {} s.\n{testbed}", options.duration);
    let is_wanted =
        |row: &&Row| options.rows.is_empty() || options.rows.iter().any(|it| it == row.name);
    let rows: Vec<_> = ROWS.iter().filter(is_wanted).collect();
    let peers = options.peers.as_deref().unwrap_or(Broker::value_variants());

    let mut outcomes = Vec::new();
    for &broker in [Broker::Troika].iter().chain(peers) {
        let serves = |row: &&Row| broker == Broker::Troika || row.peers.contains(&broker);
        let own_rows: Vec<_> = rows.iter().copied().filter(serves).collect();
        if !own_rows.is_empty() {
            outcomes.extend(run_rows(&options, &mut testbed, broker, &own_rows)?);
        }
    }
    table::print(&rows, &outcomes);
    let failed = outcomes
        .iter()
        .filter(|it| it.broker == Broker::Troika && it.rates.iter().any(Result::is_err));
    let failed: Vec<_> = failed.map(|outcome| outcome.row.name).collect();
    ensure!(failed.is_empty(), "Troika failed {}", failed.join(", "));
    Ok(())
}

fn run_rows(
    options: &Options,
    testbed: &mut Testbed,
    broker: Broker,
    rows: &[&'static Row],
) -> Result<Vec<Outcome>> {
    let Some(installed) = testbed.find(broker)? else {
        println!("- {broker} is not installed.");
        return Ok(Vec::new());
    };
    let syncs = if broker.syncs_before_acknowledging() { "syncs" } else { "does not sync" };
    println!("- {broker} {} {syncs} before it acknowledges.", installed.version);
    // Each run gets a fresh broker, but for one that takes longer to start than to measure.
    let is_slow_to_start = matches!(broker, Broker::Rabbitmq | Broker::RabbitmqQuorum);
    let mut running: Option<(Setting, Server)> = None;
    let mut run = |row: &Row, size: u64| -> Result<f64> {
        let kept = running.take().filter(|(setting, _)| *setting == row.setting);
        let server = match kept {
            Some((_, server)) => server,
            None => {
                row.setting.apply(testbed)?;
                Server::start(testbed, &installed, row.setting.mqtt_version())?
            }
        };
        let duration = Duration::from_secs_f64(options.duration);
        let rate = row.measure(&Trial { server: &server, size, duration })?;
        running = is_slow_to_start.then_some((row.setting, server));
        Ok(rate)
    };
    let outcome = |&row: &&'static Row| {
        let usual = ((row.usual as f64 * options.scale).round() as u64).max(1);
        let sizes = [usual, usual * 10];
        let rates = sizes.map(|size| {
            let rate =
                run(row, size).with_context(|| format!("{} of {size} on {broker}", row.name));
            match &rate {
                Ok(rate) => eprintln!("{} of {size} on {broker}: {rate:.0}/s", row.name),
                Err(error) => eprintln!("{error:#}"),
            }
            rate
        });
        Outcome { row, broker, sizes, rates }
    };
    Ok(rows.iter().map(outcome).collect())
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it| (0.001..=1_000.0).contains(it)).ok_or("expected 0.001 to 1000")
}
