//! `troika pub` and `troika sub`.

use std::io::{self, BufRead, ErrorKind, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::value_parser;
use serde_json::{Value, json};
use troika_clients::bench::MqttVersion;
use troika_clients::remote::{self, Message, Scheme, Session};

use super::remote::Dialing;
use crate::console::{note, printable};

const PREFETCH: u16 = 100;
const LINES_AHEAD: usize = 1_024;
/// When standard input pauses this long, what it gave is sent and confirmed.
const INPUT_PAUSE: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
struct Broker {
    /// Use this AMQP exchange, with TOPIC as the key
    #[arg(short, long)]
    exchange: Option<String>,
    /// The MQTT QoS [default: 1]
    #[arg(short, long, value_parser = value_parser!(u8).range(..=2))]
    qos: Option<u8>,
    /// {mqtt,amqp,stomp}[s]://[USER:PASSWORD@]HOST[:PORT][/VHOST] [default: the local broker]
    #[arg(short, long, help_heading = "Connection")]
    url: Option<String>,
    /// The MQTT version to speak
    #[arg(long, value_name = "VERSION", default_value = "5", help_heading = "Connection")]
    mqtt_version: MqttVersion,
    #[command(flatten)]
    dialing: Dialing,
}

impl Broker {
    fn connect(&self) -> Result<Box<dyn Session>> {
        let scheme = if self.exchange.is_some() { Scheme::Amqp } else { Scheme::Mqtt };
        let url = self.dialing.locate(self.url.as_deref(), scheme)?;
        let options = self.dialing.options(self.mqtt_version);
        remote::connect(&url, &options, self.qos, self.exchange.as_deref())
    }
}

#[derive(clap::Args)]
pub struct PublishArgs {
    /// An MQTT topic, an AMQP queue or a STOMP destination
    topic: String,
    /// The body [default: all of standard input]
    #[arg(group = "source", allow_negative_numbers = true)]
    message: Option<String>,
    /// Send this file as the body
    #[arg(short, long, group = "source")]
    file: Option<PathBuf>,
    /// Send each line of standard input that is not empty
    #[arg(short, long, group = "source")]
    lines: bool,
    /// Keep it as the topic's last value; an empty body clears that
    #[arg(short, long)]
    retain: bool,
    /// A header, or an MQTT user property; may be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// The body's media type
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    #[command(flatten)]
    broker: Broker,
}

#[derive(clap::Args)]
pub struct SubscribeArgs {
    /// MQTT topic filters, AMQP queues or STOMP destinations
    #[arg(value_name = "TOPIC", required = true)]
    topics: Vec<String>,
    /// Stop after this many messages
    #[arg(short = 'n', long, value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Stop when none has come for this long; a failure if --count was not reached
    #[arg(short, long, value_name = "SECONDS")]
    wait: Option<u32>,
    /// Print the topic before each body
    #[arg(short, long)]
    verbose: bool,
    /// Print each message as a line of JSON
    #[arg(long, conflicts_with = "verbose")]
    json: bool,
    #[command(flatten)]
    broker: Broker,
}

pub fn publish(args: PublishArgs) -> Result<()> {
    let PublishArgs { topic, message, file, lines, retain, headers, content_type, broker } = args;
    let mut body = message.clone().unwrap_or_default().into_bytes();
    if let Some(file) = file {
        body = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    } else if message.is_none() && !lines {
        if io::stdin().is_terminal() {
            note("reading the message from standard input; Ctrl-D ends it");
        }
        io::stdin().read_to_end(&mut body).context("cannot read standard input")?;
    }
    let (message, mut session) =
        (Message { topic, body, content_type, headers, retain }, broker.connect()?);
    if lines { publish_lines(&mut *session, message) } else { session.publish(&message) }?;
    session.await_confirms()?;
    session.close()
}

fn publish_lines(session: &mut dyn Session, mut message: Message) -> Result<()> {
    let (sender, lines) = mpsc::sync_channel(LINES_AHEAD);
    thread::spawn(move || io::stdin().lock().split(b'\n').try_for_each(|line| sender.send(line)));
    loop {
        match lines.recv_timeout(INPUT_PAUSE) {
            Ok(line) => {
                message.body = line.context("cannot read standard input")?;
                message.body.pop_if(|byte| *byte == b'\r');
                if !message.body.is_empty() {
                    session.publish(&message)?;
                }
            }
            Err(RecvTimeoutError::Timeout) => session.await_confirms().and(session.keep_alive())?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

/// A message is acknowledged once it is written out, so a queue keeps all that was not.
pub fn subscribe(args: &SubscribeArgs) -> Result<()> {
    let mut session = args.broker.connect()?;
    let count = args.count.unwrap_or(u64::MAX);
    for topic in &args.topics {
        session.subscribe(topic, count.min(PREFETCH.into()) as u16)?;
    }
    note(format!("subscribed to {}", args.topics.join(", ")));
    let (mut out, mut received) = (io::stdout().lock(), 0);
    let is_terminal = out.is_terminal();
    while received < count {
        let deadline = args.wait.map(|wait| Instant::now() + Duration::from_secs(wait.into()));
        let Some(message) = session.receive(deadline)? else { break };
        match out.write_all(&line(message, args, is_terminal)) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return session.close(),
            written => written.context("cannot write to standard output")?,
        }
        session.acknowledge()?;
        received += 1;
    }
    session.close()?;
    ensure!(args.count.is_none() || received == count, "only {received} of {count} messages came");
    Ok(())
}

fn line(mut message: Message, args: &SubscribeArgs, is_terminal: bool) -> Vec<u8> {
    if args.json {
        return format!("{}\n", to_json(message)).into();
    }
    if is_terminal {
        let text = String::from_utf8_lossy(&message.body);
        message.body = text.lines().map(printable).collect::<Vec<_>>().join("\n").into();
    }
    let topic = if args.verbose { printable(&message.topic) + " " } else { String::new() };
    [topic.as_bytes(), &message.body, b"\n"].concat()
}

fn to_json(Message { topic, body, content_type, headers, retain }: Message) -> Value {
    let (payload, encoding) = match String::from_utf8(body) {
        Ok(text) => (text, "string"),
        Err(binary) => (BASE64_STANDARD.encode(binary.as_bytes()), "base64"),
    };
    // Of a repeated name, the first counts.
    let headers = Value::from_iter(headers.into_iter().rev());
    json!({
        "topic": topic, "payload": payload, "payload_encoding": encoding,
        "content_type": content_type, "headers": headers, "retain": retain,
    })
}

fn header(text: &str) -> Result<(String, String)> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).context("expected NAME=VALUE")
}
