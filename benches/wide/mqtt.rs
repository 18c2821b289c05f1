//! The MQTT rows that `troika bench` has no workload for.

use std::time::Instant;

use anyhow::{Result, ensure};
use rumqttc::QoS;
use troika_bench_support::Session;

use crate::trial::Trial;

const BATCH: u64 = 1_000;
const SUBSCRIPTIONS_EACH: u64 = 100;

/// The rate at which one new wildcard subscription gets a retained set.
pub fn retained(&Trial { server, size, .. }: &Trial) -> Result<f64> {
    let mut publisher = server.mqtt("publisher", Session::Clean)?;
    for number in 1..=size {
        let ends_batch = number % BATCH == 0 || number == size;
        let qos = if ends_batch { QoS::AtLeastOnce } else { QoS::AtMostOnce };
        let topic = format!("fleet/{}/{}/state", number / BATCH, number % BATCH);
        publisher.publish(&topic, qos, true, format!("{number:0100}").as_bytes())?;
        publisher.expect(ends_batch.into(), 0)?;
    }
    let mut subscriber = server.mqtt("subscriber", Session::Clean)?;
    let (started, mut came) = (Instant::now(), vec![false; size as usize + 1]);
    subscriber.subscribe(["fleet/+/+/state".into()])?;
    for _ in 0..size {
        let message = subscriber.expect(0, 1)?.expect("it waited for one");
        let number: usize = str::from_utf8(&message.payload)?.parse()?;
        ensure!(came.get(number) == Some(&false), "retained message {number} came twice");
        came[number] = true;
    }
    Ok(size as f64 / started.elapsed().as_secs_f64())
}

/// A connect costs the generator about as much as a fast broker, so the plain rate says little.
pub fn connects_per_cpu_second(trial: &Trial) -> Result<f64> {
    let command_line = format!("mqtt-connects --publishers {}", trial.size);
    let (report, share) = trial.server.process().watch_cpu(|| trial.timed(&command_line))?;
    Ok(report.per_second / share)
}

/// The rate at which persistent sessions get subscriptions, each in a packet of its own, all at once.
pub fn subscribe_storm(&Trial { server, size, .. }: &Trial) -> Result<f64> {
    let connect = |number| server.mqtt(&format!("device-{number}"), Session::Persistent);
    let clients = (0..size.div_ceil(SUBSCRIPTIONS_EACH)).map(connect);
    let mut clients = clients.collect::<Result<Vec<_>>>()?;
    let started = Instant::now();
    for (number, client) in clients.iter_mut().enumerate() {
        for filter in 0..SUBSCRIPTIONS_EACH {
            client.send_subscribe([format!("fleet/{number}/+/{filter}")])?;
        }
        client.flush()?;
    }
    for client in &mut clients {
        (0..SUBSCRIPTIONS_EACH).try_for_each(|_| client.await_suback())?;
    }
    Ok((clients.len() as u64 * SUBSCRIPTIONS_EACH) as f64 / started.elapsed().as_secs_f64())
}
