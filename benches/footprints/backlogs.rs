//! Footprints of messages that wait.

use anyhow::{Context, Result};
use troika_bench_support::Session;

use crate::probe;
use crate::trial::Trial;

const SPARSE_TOPICS: u64 = 10_000;

/// The drain checks that every message outlived the kill.
pub fn backlog(trial: &mut Trial, messages: u64, body_bytes: u32) -> Result<()> {
    let messages = trial.scaled(messages);
    let run = |trial: &Trial, step: &str| {
        let command_line = format!("amqp-durable --body-bytes {body_bytes} --{step} {messages}");
        let (report, memory) =
            trial.server.process().watch_memory(|| trial.bench(&command_line))?;
        trial.rate_row(&format!("Rate of the {step}"), &report);
        trial.megabytes_row(&format!("Peak memory in the {step}"), memory.peak_bytes, "100 MB");
        anyhow::Ok(())
    };
    run(trial, "fill")?;
    let waiting = format!("{messages} × {body_bytes} B waiting");
    trial.megabytes_row(
        &format!("Memory with {waiting}"),
        trial.server.process().resident_bytes()?,
        "100 MB",
    );
    trial.megabytes_row(&format!("Disk with {waiting}"), trial.server.disk_bytes(), "");
    trial.restart("2 s")?;
    run(trial, "drain")?;
    trial.disk_row("the drain", "300 MB");
    Ok(())
}

pub fn bystander(trial: &Trial) -> Result<()> {
    let messages = trial.scaled(2_000_000);
    for (step, during) in [("fill", "a fill and its checkpoints"), ("drain", "a drain")] {
        probe::beside(
            trial,
            during,
            &format!("amqp-durable --body-bytes 1000 --{step} {messages}"),
        )?;
    }
    Ok(())
}

/// All of the traffic is stored, since its live subscriber has a persistent session too.
pub fn sparse(trial: &Trial) -> Result<()> {
    let messages = trial.scaled(10_000_000);
    let mut sleeper = trial.server.mqtt("sleeper", Session::Persistent)?;
    sleeper.subscribe(["sparse/0/0000".into()])?;
    sleeper.disconnect()?;

    let shape = format!("--publishers 1 --window 1000 --topics {SPARSE_TOPICS} --body-bytes 1000");
    let command_line = format!("mqtt-q1 --name sparse {shape} --messages {messages}");
    let report = probe::beside(trial, "rewrites", &command_line)?;
    trial.rate_row("Rate of the traffic", &report);
    trial.disk_row(&format!("{messages} × 1 KB"), "500 MB");

    let mut sleeper = trial.server.mqtt("sleeper", Session::Resumed)?;
    let kept = messages.div_ceil(SPARSE_TOPICS);
    sleeper
        .expect(0, kept)
        .with_context(|| format!("the session did not get its {kept} messages"))?;
    sleeper.disconnect()
}
