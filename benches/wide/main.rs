//! Runs many kinds of load, each at a usual size and at ten times that, on Troika and on the
//! fastest peers that can serve it. It names the rows where a peer is ahead, or where the cost
//! grows faster than the work.
//!
//! The report goes to standard output as Markdown, and progress to standard error.

mod api;
mod clients;
mod figure;
mod mqtt;
mod rows;
mod stomp;
mod table;
mod trial;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum};
use troika_bench_support::{Broker, Conditions, Server, Testbed, positive, scaled, testbed};

use figure::Figure;
use rows::{Load, ROWS, Row, Setting};
use table::Outcome;
use trial::Trial;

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
    /// A Python that has the packages paho-mqtt, pika and stomp.py
    #[arg(long, value_name = "FILE", default_value = "target/venv/bin/python")]
    python: PathBuf,
    #[command(flatten)]
    conditions: Conditions,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut testbed = testbed!(&options.conditions)?;
    println!("- One run of each size; the timed ones take {} s.\n{testbed}", options.duration);
    let is_wanted =
        |row: &&Row| options.rows.is_empty() || options.rows.iter().any(|it| it == row.name);
    let mut rows: Vec<_> = ROWS.iter().filter(is_wanted).collect();
    if options.rows.is_empty() && !options.python.exists() {
        println!("- There is no {:?}, so the client libraries are left out.", options.python);
        rows.retain(|row| !matches!(row.load, Load::Library(..)));
    }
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
        .filter(|it| it.broker == Broker::Troika && it.figures.iter().any(Result::is_err));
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
    let is_slow_to_start = broker.is_rabbitmq();
    let mut running: Option<(Setting, Server)> = None;
    let mut run = |row: &Row, size: u64| -> Result<Vec<Figure>> {
        let kept = running.take().filter(|(setting, _)| *setting == row.setting);
        let server = match kept {
            Some((_, server)) => server,
            None => {
                row.setting.apply(testbed)?;
                Server::start(testbed, &installed, row.setting.mqtt_version())?
            }
        };
        let duration = Duration::from_secs_f64(options.duration);
        let trial = Trial { server: &server, size, duration, python: &options.python };
        let figures = row.measure(&trial)?;
        running = is_slow_to_start.then_some((row.setting, server));
        Ok(figures)
    };
    let outcome = |&row: &&'static Row| {
        let usual = scaled(row.usual, options.scale);
        let sizes = [usual, usual * 10];
        let figures = sizes.map(|size| {
            let title = format!("{} of {size} on {broker}", row.name);
            let figures = run(row, size).context(title.clone());
            match &figures {
                Ok(figures) => {
                    let figures: Vec<_> = figures.iter().map(Figure::to_string).collect();
                    eprintln!("{title}: {}", figures.join(", "));
                }
                Err(error) => eprintln!("{error:#}"),
            }
            figures
        });
        Outcome { row, broker, sizes, figures }
    };
    Ok(rows.iter().map(outcome).collect())
}
