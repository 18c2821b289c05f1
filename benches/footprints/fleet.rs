//! Footprints of many MQTT devices: their connections, sessions, subscriptions and retained values.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rumqttc::QoS;
use troika_bench_support::Session;

use crate::trial::Trial;

/// Publishes or filters that are sent before waiting for the broker.
const BATCH: u64 = 1_000;
/// Of the sessions and retained topics, one in this many is looked for after the restart.
const CHECK_INTERVAL: usize = 97;
const UPDATE_INTERVAL: Duration = Duration::from_millis(100);
const SECONDS_PER_DAY: f64 = 86_400.0;

pub fn rest(trial: &Trial) -> Result<()> {
    sleep(Duration::from_secs(1));
    trial.megabytes_row("Memory at rest", trial.server.process().resident_bytes()?, "20 MB");
    Ok(())
}

pub fn idle(trial: &Trial) -> Result<()> {
    let count = trial.scaled(10_000);
    let command_line = format!("mqtt-idle --subscribers {count} --duration 2");
    let (_, memory) = trial.server.process().watch_memory(|| trial.bench(&command_line))?;
    let kilobytes = (memory.peak_bytes - memory.at_rest_bytes) as f64 / count as f64 / 1e3;
    trial.row(&format!("Memory for each of {count}"), &format!("{kilobytes:.1} KB"), "4 KB");
    Ok(())
}

pub fn sessions(trial: &mut Trial) -> Result<()> {
    let (sessions, topics) = (trial.scaled(100_000), trial.scaled(1_000_000));
    let device = |number| format!("device-{number}");
    for number in 0..sessions {
        let mut client = trial.server.mqtt(&device(number), Session::Persistent)?;
        client.subscribe([format!("commands/{number}/#")])?;
        client.disconnect()?;
    }
    let topic = |number| format!("fleet/{}/sensor-{}", number / 10, number % 10);
    let mut client = trial.server.mqtt("retainer", Session::Clean)?;
    for batch in batches(topics) {
        for number in batch.clone() {
            client.publish(&topic(number), QoS::AtLeastOnce, true, &body(number))?;
        }
        client.expect(batch.end - batch.start, 0)?;
    }
    client.disconnect()?;

    let figure = format!("Memory with {sessions} sessions and {topics} retained × 100 B");
    trial.megabytes_row(&figure, trial.server.process().resident_bytes()?, "400 MB");
    trial.restart("5 s")?;
    trial.megabytes_row(
        "Memory after the restart",
        trial.server.process().resident_bytes()?,
        "400 MB",
    );

    for number in (0..sessions).rev().step_by(CHECK_INTERVAL) {
        trial.server.mqtt(&device(number), Session::Resumed)?.disconnect()?;
    }
    (0..topics)
        .rev()
        .step_by(CHECK_INTERVAL)
        .try_for_each(|number| check_retained(trial, &topic(number), number))
}

pub fn wear(trial: &Trial) -> Result<()> {
    let updates = trial.scaled(1_200);
    let topic = |number| format!("home/sensor-{}/state", number % 100);
    let mut client = trial.server.mqtt("home", Session::Clean)?;
    let mut update = |number| {
        client.publish(&topic(number), QoS::AtMostOnce, true, &body(number))?;
        client.flush().map(|()| sleep(UPDATE_INTERVAL))
    };
    // What the first write sets up is not written again each day.
    (0..20).try_for_each(&mut update)?;
    let (started, before_bytes) = (Instant::now(), trial.server.process().written_bytes()?);
    (1..=updates).try_for_each(update)?;
    let bytes = (trial.server.process().written_bytes()? - before_bytes) as f64;
    let seconds = started.elapsed().as_secs_f64();
    let gigabytes = bytes / seconds * SECONDS_PER_DAY / 1e9;
    trial.row(
        &format!("Written a day, from {seconds:.0} s"),
        &format!("{gigabytes:.2} GB"),
        "1 GB",
    );
    check_retained(trial, &topic(updates), updates)
}

/// The filters share levels with the traffic, and none matches it. There are as many topics as
/// filters, so that no cache of routes can stand in for matching.
pub fn matching(trial: &Trial) -> Result<()> {
    let count = trial.scaled(1_000_000);
    // With as many topics as subscriptions, each lookup also misses the processor's caches.
    let run = |topics| trial.bench(&format!("mqtt-q0 --name match --topics {topics} --duration 3"));
    let topic_counts = [1_000, count];
    let without = topic_counts.map(run);
    let digits = (count - 1).to_string().len();
    for batch in batches(count) {
        let mut client =
            trial.server.mqtt(&format!("device-{}", batch.start), Session::Persistent)?;
        client.subscribe(batch.map(|number| match number % 4 {
            0 => format!("match/0/{number:0digits$}/state"),
            1 => format!("match/+/other-{number}"),
            2 => format!("match/0/other-{number}/#"),
            _ => format!("fleet/{number}/+"),
        }))?;
        client.disconnect()?;
    }
    let rest_for_a_while = || {
        sleep(Duration::from_secs(2));
        Ok(())
    };
    // Storing the subscriptions goes on for a while on the same core, and is not matching.
    while trial.server.process().watch_cpu(rest_for_a_while)?.1 > 0.02 {}
    for (topics, without) in topic_counts.into_iter().zip(without) {
        let (without, with) = (without?, run(topics)?);
        trial.rate_row(&format!("Rate over {topics} topics, with no other subscription"), &without);
        trial.rate_row(&format!("Rate with {count}"), &with);
        trial.row("Ratio", &format!("{:.2}", with.per_second / without.per_second), "about 1");
    }
    trial.megabytes_row("Memory with them", trial.server.process().resident_bytes()?, "");
    Ok(())
}

fn check_retained(trial: &Trial, topic: &str, number: u64) -> Result<()> {
    let mut client = trial.server.mqtt("checker", Session::Clean)?;
    client.subscribe([topic.into()])?;
    let message = client.expect(0, 1).with_context(|| format!("{topic} has no retained value"))?;
    ensure!(message.is_some_and(|message| message.payload == body(number)), "{topic} is stale");
    client.disconnect()
}

fn batches(count: u64) -> impl Iterator<Item = Range<u64>> {
    (0..count).step_by(BATCH as usize).map(move |start| start..count.min(start + BATCH))
}

fn body(seed: u64) -> Vec<u8> {
    let mut body = vec![0; 100];
    fastrand::Rng::with_seed(seed).fill(&mut body);
    body
}
