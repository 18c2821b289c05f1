//! What is measured, and what grows tenfold in each row.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use troika_bench_support::Broker::{Mosquitto, Rabbitmq, RabbitmqQuorum, Rumqttd};
use troika_bench_support::{Broker, Testbed};
use troika_clients::bench::{MqttVersion, Protocol};

use crate::figure::Figure;
use crate::trial::Trial;
use crate::{api, clients, mqtt, stomp};

const SLOW_SYNC: Duration = Duration::from_millis(5);
/// Bounds the bodies on their way, whatever their size.
const WINDOW_BYTES: u64 = 32_000_000;

pub struct Row {
    pub name: &'static str,
    /// What its size counts.
    pub grows: &'static str,
    pub usual: u64,
    pub setting: Setting,
    /// The fastest of those that can serve it.
    pub peers: &'static [Broker],
    pub load: Load,
}

pub enum Load {
    /// A timed `troika bench`, with the size in place of `{}`.
    Timed(&'static str),
    /// A workload with bodies of that size. Its work is counted in bytes.
    Bodies(&'static str),
    /// A Python client library, with bodies of that size.
    Library(&'static str, Protocol),
    /// The dashboard's requests, with that many queues.
    Api,
    /// Gives its own rate.
    Other(fn(&Trial) -> Result<f64>),
}

/// How the broker is set up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Default,
    Mqtt5,
    Tls,
    WebSocket,
    SlowDisk,
}

impl Setting {
    pub fn apply(self, testbed: &mut Testbed) -> Result<()> {
        testbed.use_defaults();
        match self {
            Self::Default | Self::Mqtt5 => {}
            Self::Tls => testbed.use_tls()?,
            Self::WebSocket => testbed.use_websocket(),
            Self::SlowDisk => testbed.use_slow_disk(SLOW_SYNC)?,
        }
        Ok(())
    }

    pub fn mqtt_version(self) -> MqttVersion {
        if self == Self::Mqtt5 { MqttVersion::V5 } else { MqttVersion::V3 }
    }
}

impl Row {
    pub fn measure(&self, trial: &Trial) -> Result<Vec<Figure>> {
        let size = trial.size;
        let report = match self.load {
            Load::Other(measure) => return Ok(vec![Figure::rate("", measure(trial)?)]),
            Load::Library(name, protocol) => return clients::measure(trial, name, protocol),
            Load::Api => return api::measure(trial),
            Load::Timed(command) => trial.timed(&command.replace("{}", &size.to_string()))?,
            Load::Bodies(workload) => {
                let window = (WINDOW_BYTES / size).clamp(1, 1_000);
                let shape = format!("--publishers 1 --window {window} --ahead {}", window * 2);
                trial.timed(&format!("{workload} --body-bytes {size} {shape}"))?
            }
        };
        if self.setting == Setting::SlowDisk {
            let confirm_us = report.confirm_latency.context("nothing was confirmed")?.p50_us;
            let is_slow = confirm_us >= SLOW_SYNC.as_micros() as f64;
            ensure!(is_slow, "a confirm took {confirm_us:.0} µs, so the disk was not slowed");
        }
        let work = if let Load::Bodies(_) = self.load { size } else { 1 };
        Ok(vec![Figure::rate("", report.per_second).for_work(work)])
    }

    const fn new(
        name: &'static str,
        usual: u64,
        grows: &'static str,
        peers: &'static [Broker],
        load: Load,
    ) -> Self {
        Self { name, grows, usual, setting: Setting::Default, peers, load }
    }

    const fn with(self, setting: Setting) -> Self {
        Self { setting, ..self }
    }
}

fn replay(trial: &Trial) -> Result<f64> {
    let command = format!("amqp-stream --name replay-{0} --prefetch 10000", trial.size);
    trial.server.bench(&format!("{command} --fill {}", trial.size))?;
    Ok(trial.server.bench(&format!("{command} --drain {}", trial.size))?.per_second)
}

const MQTT: &[Broker] = &[Rumqttd, Mosquitto];
const RABBITMQ: &[Broker] = &[Rabbitmq];

#[rustfmt::skip]
pub static ROWS: &[Row] = {
    use Load::{Api, Bodies, Library, Other, Timed};
    use Setting::{Mqtt5, SlowDisk, Tls, WebSocket};
    &[
        Row::new("mqtt-empty", 10, "publishers", &[Rumqttd], Timed("mqtt-q1 --body-bytes 0 --publishers {}")),
        Row::new("mqtt-1k", 1_000, "bytes", &[Rumqttd], Bodies("mqtt-q1")),
        Row::new("mqtt-64k", 64_000, "bytes", MQTT, Bodies("mqtt-q1")),
        Row::new("mqtt-16m", 1_600_000, "bytes", MQTT, Bodies("mqtt-q1")),
        Row::new("amqp-empty", 1, "publishers", RABBITMQ, Timed("amqp-durable --body-bytes 0 --publishers {}")),
        Row::new("amqp-1k", 1_000, "bytes", RABBITMQ, Bodies("amqp-durable")),
        Row::new("amqp-64k", 64_000, "bytes", RABBITMQ, Bodies("amqp-durable")),
        Row::new("amqp-16m", 1_600_000, "bytes", RABBITMQ, Bodies("amqp-durable")),
        Row::new("stomp-empty", 1, "publishers", RABBITMQ, Timed("stomp-durable --body-bytes 0 --publishers {}")),
        Row::new("stomp-1k", 1_000, "bytes", RABBITMQ, Bodies("stomp-durable")),
        Row::new("stomp-64k", 64_000, "bytes", RABBITMQ, Bodies("stomp-durable")),
        Row::new("stomp-16m", 1_600_000, "bytes", RABBITMQ, Bodies("stomp-durable")),
        Row::new("mqtt-properties", 2, "user properties", MQTT, Timed("mqtt-q1 --mqtt-version 5 --user-properties {}")).with(Mqtt5),
        Row::new("mqtt-websocket", 1, "subscribers", &[Rumqttd], Timed("mqtt-q0 --subscribers {}")).with(WebSocket),
        Row::new("mqtt-tls", 10, "publishers", &[Mosquitto], Timed("mqtt-q1 --publishers {}")).with(Tls),
        Row::new("mqtt-shared", 10, "members", MQTT, Timed("mqtt-q1 --competing --subscribers {}")),
        Row::new("mqtt-topics", 10_000, "topics and subscriptions", &[Mosquitto], Timed("mqtt-q0 --exact-filters --topics {}")),
        Row::new("mqtt-retained", 100_000, "retained messages", &[Mosquitto], Other(mqtt::retained)),
        Row::new("mqtt-connect-storm", 100, "clients at once", &[Mosquitto], Timed("mqtt-connects --publishers {}")),
        Row::new("mqtt-connect-cost", 10, "clients at once", &[Mosquitto], Other(mqtt::connects_per_cpu_second)),
        Row::new("mqtt-subscribe-storm", 10_000, "subscriptions", MQTT, Other(mqtt::subscribe_storm)),
        Row::new("amqp-queues", 100, "queues", RABBITMQ, Timed("amqp-durable --queues {}")),
        Row::new("amqp-consumers", 100, "consumers", RABBITMQ, Timed("amqp-durable --competing --prefetch 100 --subscribers {}")),
        Row::new("stomp-selector", 100_000, "messages searched", &[], Other(stomp::select)),
        Row::new("stream-replay", 50_000, "messages", RABBITMQ, Other(replay)),
        Row::new("stream-seek-offset", 200_000, "messages", &[], Other(stomp::seek_offsets)),
        Row::new("stream-seek-time", 200_000, "messages", &[], Other(stomp::seek_times)),
        Row::new("paho", 1_000, "bytes", &[Mosquitto], Library("paho", Protocol::Mqtt)),
        Row::new("pika", 1_000, "bytes", RABBITMQ, Library("pika", Protocol::Amqp)),
        Row::new("stomp-py", 1_000, "bytes", RABBITMQ, Library("stomp.py", Protocol::Stomp)),
        // RabbitMQ runs on until the setting changes, so no default row may follow this one's queues.
        Row::new("api", 200, "queues", RABBITMQ, Api),
        Row::new("amqp-tls", 1, "publishers", RABBITMQ, Timed("amqp-durable --publishers {}")).with(Tls),
        Row::new("amqp-slow-disk", 1_000, "unconfirmed", &[RabbitmqQuorum], Timed("amqp-durable --window {} --ahead 100000")).with(SlowDisk),
        Row::new("mqtt-slow-disk", 10, "publishers", &[RabbitmqQuorum], Timed("mqtt-q1 --publishers {} --ahead 20000")).with(SlowDisk),
    ]
};
