//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args as _, FromArgMatches, value_parser};

use super::body::STAMP_BYTES;
use super::workload::{WORKLOADS, Workload};

/// Leaves room for the topic under MQTT's limit of 256 MiB a packet.
const MAX_BODY_BYTES: usize = 255 * 1024 * 1024;
/// A day: far beyond any benchmark, and far short of overflowing a clock.
const MAX_SECONDS: f64 = 86_400.0;
/// Keeps every name made from it well within AMQP's 255 bytes.
const MAX_NAME_BYTES: usize = 64;

/// Measure a broker's rate and latency, checking every message
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// What to measure
    #[arg(value_parser = Workload::parser())]
    pub workload: Workload,
    /// Publish and consume this many messages in each group, instead of running for a time
    #[arg(long, value_name = "MESSAGES", value_parser = value_parser!(u64).range(1..), conflicts_with_all = ["fill", "drain"])]
    pub messages: Option<u64>,
    /// Only publish this many messages to each group's queues or sessions, and leave them there
    #[arg(long, value_name = "MESSAGES", value_parser = value_parser!(u64).range(1..), conflicts_with = "drain")]
    pub fill: Option<u64>,
    /// Only consume and verify what --fill left, given the same workload, count and shape
    #[arg(long, value_name = "MESSAGES", value_parser = value_parser!(u64).range(1..))]
    pub drain: Option<u64>,
    /// The start of every topic, queue name and client id [default: random; "bench-backlog" to fill or drain]
    #[arg(long, value_parser = name)]
    pub name: Option<String>,
    /// Print the report as one line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Broker")]
pub struct Target {
    /// The MQTT address [default: 127.0.0.1:1883, or 8883 with --tls]
    #[arg(long, value_name = "HOST:PORT")]
    pub mqtt: Option<String>,
    /// The AMQP address; if given, a STOMP run deletes its queues through it [default: 127.0.0.1:5672, or 5671 with --tls]
    #[arg(long, value_name = "HOST:PORT")]
    pub amqp: Option<String>,
    /// The STOMP address [default: 127.0.0.1:61613, or 61614 with --tls]
    #[arg(long, value_name = "HOST:PORT")]
    pub stomp: Option<String>,
    /// Connect with TLS
    #[arg(long)]
    pub tls: bool,
    /// The certificate authorities to trust, as PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "tls")]
    pub ca_file: Option<PathBuf>,
    /// Speak MQTT over WebSocket, at the path /mqtt of --mqtt
    #[arg(long, conflicts_with = "tls", requires = "mqtt")]
    pub websocket: bool,
    /// The user to log in as [default: none over MQTT, guest over AMQP and STOMP]
    #[arg(long, value_parser = short_line)]
    pub user: Option<String>,
    /// That user's password [default: guest]
    #[arg(long, value_parser = short_line, requires = "user")]
    pub password: Option<String>,
    /// The AMQP and STOMP virtual host [default: /]
    #[arg(long, value_parser = short_line)]
    pub vhost: Option<String>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Shape (the workload's own where no default is shown)")]
pub struct Overrides {
    /// Independent copies of the workload, each with its own publishers, subscribers, queues and topics
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub groups: Option<u32>,
    /// Publishers in each group
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub publishers: Option<u32>,
    /// Subscribers in each group; each gets every message of the group
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub subscribers: Option<u32>,
    /// Unconfirmed messages that each publisher may have
    #[arg(long, value_name = "MESSAGES", value_parser = value_parser!(u16).range(1..))]
    pub window: Option<u16>,
    /// How far a group's publishers, together, may run in front of its slowest subscriber
    #[arg(long, value_name = "MESSAGES", value_parser = value_parser!(u32).range(1..))]
    pub ahead: Option<u32>,
    /// Unacknowledged messages that each AMQP or STOMP subscriber may have
    #[arg(long, value_name = "MESSAGES", value_parser = value_parser!(u16).range(1..))]
    pub prefetch: Option<u16>,
    /// MQTT topics that each group publishes to
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub topics: Option<u32>,
    /// AMQP queues that each group's publishers take in turn
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub queues: Option<u32>,
    /// The size of each body; empty ones can only be counted, not checked
    #[arg(long, value_name = "BYTES", value_parser = body_bytes)]
    pub body_bytes: Option<u32>,
    /// A group's subscribers share its messages: in an MQTT share group, or from one queue
    #[arg(long)]
    pub competing: bool,
    /// Subscribe to each MQTT topic by name, instead of with one wildcard
    #[arg(long)]
    pub exact_filters: bool,
    /// User properties on each MQTT 5 message
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub user_properties: u8,
    /// Publish at most this many messages a second in each group [default: as many as possible]
    #[arg(long, value_name = "MESSAGES", value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// The MQTT version to speak
    #[arg(long, value_name = "VERSION", default_value = "3.1.1")]
    pub mqtt_version: MqttVersion,
    /// How long to measure
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = positive_seconds)]
    pub duration: Duration,
    /// How long to run before measuring
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    pub warm_up: Duration,
    /// Fail if the broker makes no progress for this long
    #[arg(long, value_name = "SECONDS", default_value = "15", value_parser = positive_seconds)]
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum MqttVersion {
    #[value(name = "3.1.1")]
    V3,
    #[value(name = "5")]
    V5,
}

impl Args {
    /// Reads what would follow `troika bench`, split at spaces.
    pub fn parse(command_line: &str) -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("bench").no_binary_name(true));
        Self::from_arg_matches(&command.try_get_matches_from(command_line.split(' '))?)
    }
}

impl Workload {
    /// Reads a workload's name from a command line, and lists the workloads in its help.
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        let names = WORKLOADS
            .iter()
            .map(|workload| PossibleValue::new(workload.name).help(workload.summary));
        PossibleValuesParser::new(names)
            .try_map(|name| Self::named(&name).ok_or("no such workload"))
    }
}

fn body_bytes(text: &str) -> Result<u32, String> {
    match text.parse() {
        Ok(bytes @ (0 | STAMP_BYTES..=MAX_BODY_BYTES)) => Ok(bytes as u32),
        _ => Err(format!("expected 0, or {STAMP_BYTES} to {MAX_BODY_BYTES}")),
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds @ 0.0..=MAX_SECONDS) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(format!("expected a number of seconds from 0 to {MAX_SECONDS}")),
    }
}

fn positive_seconds(text: &str) -> Result<Duration, String> {
    Some(seconds(text)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "expected more than 0 seconds".into())
}

/// Allows only characters that are neither a separator nor a wildcard in any protocol.
fn name(text: &str) -> Result<String, String> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if plain && (1..=MAX_NAME_BYTES).contains(&text.len()) {
        Ok(text.into())
    } else {
        Err(format!("expected 1 to {MAX_NAME_BYTES} letters, digits, '-' or '_'"))
    }
}

/// Allows only what fits both an AMQP short string and a header of STOMP's CONNECT, which has no escapes.
fn short_line(text: &str) -> Result<String, String> {
    if text.len() <= u8::MAX.into() && !text.contains(char::is_control) {
        Ok(text.into())
    } else {
        Err(format!("expected at most {} bytes and no control characters", u8::MAX))
    }
}
