//! The report, in Markdown.

use anyhow::Result;
use troika_bench_support::{Broker, Installed, Testbed, peers_directory, spell_rate};
use troika_clients::bench::{Kind, Latency, Workload};

use crate::{Options, Run};

/// Prints the conditions of the runs, and the head of the table of results.
pub fn print_setup(options: &Options, testbed: &Testbed, found: &[Installed], missing: &[Broker]) {
    let (runs, warm_up, duration) =
        (options.runs, options.overrides.warm_up, options.overrides.duration);
    println!("- Median of {runs} × {duration:?}, each after {warm_up:?} of warm-up.");
    println!("{testbed}");
    if !missing.is_empty() {
        let names: Vec<_> = missing.iter().map(Broker::to_string).collect();
        println!("- Not found on PATH or in {:?}: {}.", peers_directory(), names.join(", "));
    }
    println!("\n| Broker | Version | Syncs before it acknowledges |\n|---|---|---|");
    for Installed { broker, version, .. } in found {
        println!(
            "| {broker} | {version} | {} |",
            if broker.syncs_before_acknowledging() { "yes" } else { "no" }
        );
    }
    println!(
        "\n| Workload | Broker | Result | Spread | p50 µs | p99 µs | Confirm p50 µs | Generator CPU | Checkpoints | Troika's lead |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|--:|--:|");
}

/// Prints a row for each broker that ran a workload.
pub fn print_rows(workload: &Workload, results: &[(Broker, Result<Vec<Run>>)]) {
    let kind = workload.kind;
    let troika = results.iter().find(|(broker, _)| *broker == Broker::Troika);
    let troika = troika
        .and_then(|(_, runs)| runs.as_ref().ok())
        .map(|runs| score(kind, median(kind, runs).0));
    for (broker, runs) in results {
        let cells = match runs {
            Ok(runs) => cells(kind, runs, troika.filter(|_| *broker != Broker::Troika)).join(" | "),
            Err(error) => {
                format!("failed: {} | | | | | | |", format!("{error:#}").replace(['|', '\n'], " "))
            }
        };
        println!("| `{}` | {broker} | {cells} |", workload.name);
    }
}

fn cells(kind: Kind, runs: &[Run], troika_score: Option<f64>) -> [String; 8] {
    let (run, range) = median(kind, runs);
    let (score, report) = (score(kind, run), &run.report);
    let result = match (kind, run.memory) {
        (Kind::Latency, _) => format!("{score:.1} µs"),
        (Kind::Connects, _) => format!(
            "{:.1} k a second of its CPU, at {:.1} k/s",
            score / 1e3,
            report.per_second / 1e3
        ),
        (_, Some(memory)) => format!(
            "{:.1} KB each, {:.0} MB at rest",
            score / 1e3,
            memory.at_rest_bytes as f64 / 1e6
        ),
        (_, None) => spell_rate(score),
    };
    let lead = troika_score.map(|troika| match kind {
        Kind::Throughput | Kind::Connects => troika / score,
        Kind::Latency | Kind::Idle => score / troika,
    });
    let us = |value: Option<f64>| value.map_or_else(String::new, |us| format!("{us:.0}"));
    [
        result,
        format!("{:.0}%", 100.0 * range / score),
        us(report.latency.map(|latency| latency.p50_us)),
        us(report.latency.map(|latency| latency.p99_us)),
        us(report.confirm_latency.map(|latency| latency.p50_us)),
        format!("{:.0}%", report.generator_cpu_percent),
        run.checkpoints.map_or_else(String::new, |spanned| {
            format!("≥ {} in {:.0} s", spanned.floor(), report.seconds)
        }),
        lead.map_or_else(String::new, |lead| format!("{lead:.2}×")),
    ]
}

/// The run with the median score, and the distance from the lowest score to the highest. There is at least one run.
fn median(kind: Kind, runs: &[Run]) -> (&Run, f64) {
    let mut scored: Vec<_> = runs.iter().map(|run| (score(kind, run), run)).collect();
    scored.sort_by(|a, b| a.0.total_cmp(&b.0));
    (scored[scored.len() / 2].1, scored[scored.len() - 1].0 - scored[0].0)
}

/// The figure that brokers are compared by: a rate, microseconds, or bytes for each connection.
fn score(kind: Kind, Run { report, memory, broker_cpu, .. }: &Run) -> f64 {
    let p50_us = |latency: Option<Latency>| latency.map_or(f64::NAN, |latency| latency.p50_us);
    match (kind, memory) {
        // A broker may deliver before it has synced, so a message is only done once it is also confirmed.
        (Kind::Latency, _) => p50_us(report.latency).max(p50_us(report.confirm_latency)),
        (_, Some(memory)) => {
            (memory.peak_bytes - memory.at_rest_bytes) as f64 / report.count as f64
        }
        // On loopback the client's core does both ends of the TCP handshake, so no generator on one
        // core keeps a fast broker busy.
        (_, None) => report.per_second / broker_cpu.unwrap_or(1.0),
    }
}
