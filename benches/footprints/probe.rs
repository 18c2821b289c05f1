//! The latency that a light client sees while another loads the broker.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rumqttc::QoS;
use troika_bench_support::Session;
use troika_clients::bench::Report;

use crate::trial::Trial;

const INTERVAL: Duration = Duration::from_millis(1);

/// Runs a `troika bench` command line. Meanwhile a persistent session sends itself a QoS 1 message
/// each millisecond, and times how long it takes to be both confirmed and delivered.
pub fn beside(trial: &Trial, during: &str, command_line: &str) -> Result<Report> {
    let mut client = trial.server.mqtt("probe", Session::Persistent)?;
    client.subscribe(["probe".into()])?;
    let mut times = Vec::new();
    let report = thread::scope(|scope| {
        let load = scope.spawn(|| trial.bench(command_line));
        while times.is_empty() || !load.is_finished() {
            let sent = Instant::now();
            client.publish("probe", QoS::AtLeastOnce, false, &[0; 100])?;
            client.expect(1, 1).context("the probe failed")?;
            let time = sent.elapsed();
            // A stall also counts for each message that would have been sent during it.
            times.extend(std::iter::successors(Some(time), |time| time.checked_sub(INTERVAL)));
            thread::sleep(INTERVAL.saturating_sub(time));
        }
        load.join().expect("the generator does not panic")
    })?;
    client.disconnect()?;
    times.sort();
    let [p50, p99, max] =
        [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1e3);
    trial.row(
        &format!("Another client's p99 during {during}"),
        &format!("{p99:.1} ms (p50 {p50:.1}, max {max:.1})"),
        "10 ms",
    );
    Ok(report)
}
