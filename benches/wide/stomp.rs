//! The rows that look for one message among many. STOMP says that in the fewest words.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use crate::trial::Trial;

const TIMEOUT: Duration = Duration::from_secs(60);
/// The queue that `troika bench --name long` fills.
const QUEUE: &str = "/amq/queue/long-0-s0";

/// The rate at which a selector passes over a queue, to the one message at its end that it wants.
pub fn select(trial: &Trial) -> Result<f64> {
    trial.server.bench(&format!("stomp-durable --name long --fill {}", trial.size))?;
    let mut client = Stomp::connect(trial)?;
    client.send(&format!("SEND\ndestination:{QUEUE}\ncolour:red\nreceipt:1"))?;
    client.header_of_next("RECEIPT", "receipt-id")?;
    let started = Instant::now();
    client.send(&format!("SUBSCRIBE\nid:0\ndestination:{QUEUE}\nselector:colour = 'red'"))?;
    ensure!(client.header_of_next("MESSAGE", "colour")? == "red", "another message was selected");
    Ok(trial.size as f64 / started.elapsed().as_secs_f64())
}

pub fn seek_offsets(trial: &Trial) -> Result<f64> {
    fill_stream(trial)?;
    seek(
        trial,
        |part| ((part * trial.size as f64) as u64).to_string(),
        |start, found| start == found.to_string(),
    )
}

/// Of the times, only the order is known: a later one cannot find an earlier message.
pub fn seek_times(trial: &Trial) -> Result<f64> {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).map(|time| time.as_secs_f64());
    let (began, ended) = (now()?, fill_stream(trial).and_then(|()| Ok(now()?))?);
    // The last part of that time went on confirms and on logging out.
    let start = |part: f64| format!("timestamp={:.3}", began + part * (ended - began) / 2.0);
    let mut seen = std::collections::BTreeMap::new();
    let rate =
        seek(trial, start, |start, found| *seen.entry(start.to_owned()).or_insert(found) == found)?;
    ensure!(seen.values().is_sorted(), "a later time found an earlier message");
    ensure!(
        seen.values().min() < seen.values().max(),
        "every time found the same message: the seek is broken, or the stream too short"
    );
    Ok(rate)
}

fn fill_stream(trial: &Trial) -> Result<()> {
    trial.server.bench(&format!("amqp-stream --name long --fill {}", trial.size)).map(drop)
}

/// The rate of subscriptions that each start at a random part of the stream, and get one message.
fn seek(
    trial: &Trial,
    start: impl Fn(f64) -> String,
    mut is_right: impl FnMut(&str, u64) -> bool,
) -> Result<f64> {
    let (mut client, started, mut seeks) = (Stomp::connect(trial)?, Instant::now(), 0);
    while started.elapsed() < trial.duration {
        let start = start(fastrand::f64());
        let terms = format!("ack:client\nprefetch-count:1\nx-stream-offset:{start}");
        client.send(&format!("SUBSCRIBE\nid:0\ndestination:{QUEUE}\n{terms}"))?;
        let found = client.header_of_next("MESSAGE", "x-stream-offset")?.parse()?;
        ensure!(is_right(&start, found), "a start at {start} found offset {found}");
        client.send("UNSUBSCRIBE\nid:0")?;
        seeks += 1;
    }
    Ok(f64::from(seeks) / started.elapsed().as_secs_f64())
}

struct Stomp(BufReader<TcpStream>);

impl Stomp {
    fn connect(trial: &Trial) -> Result<Self> {
        let address = trial.server.target().stomp.context("this broker does not speak STOMP")?;
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let mut client = Self(BufReader::new(stream));
        client.send("CONNECT\naccept-version:1.2")?;
        client.header_of_next("CONNECTED", "version")?;
        Ok(client)
    }

    fn send(&mut self, head: &str) -> Result<()> {
        Ok(self.0.get_mut().write_all(format!("{head}\n\n\0").as_bytes())?)
    }

    /// Reads a frame, which must be a `command`.
    fn header_of_next(&mut self, command: &str, name: &str) -> Result<String> {
        let lines =
            self.0.by_ref().lines().skip_while(|line| line.as_ref().is_ok_and(String::is_empty));
        let head = lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = head.collect::<Result<Vec<_>, _>>()?;
        let header =
            |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let body_bytes = header("content-length").map_or(Ok(0), str::parse::<usize>)?;
        self.0.read_exact(&mut vec![0; body_bytes + 1])?;
        let value = header(name).filter(|_| head[0] == command);
        value.map(String::from).with_context(|| format!("the broker sent {head:?}"))
    }
}
