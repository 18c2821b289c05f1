//! One publisher, and one queue or stream, that last the whole run. Its consumers come one after
//! another, and half of them hang up on deliveries that they have not acknowledged.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use troika_clients::bench::MqttVersion;
use troika_clients::remote::{self, Message, Options, Session};

use crate::Soak;

const TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(20);
const LONGEST_STAY_MS: u64 = 500;
const PREFETCH: u16 = 100;
/// Small, so that the stream is soon cut as fast as it grows.
const STREAM_BYTES: u64 = 16 << 20;
const BODY_BYTES: usize = 200;
/// The publisher stays this near, so that the stream never cuts what has not been read.
const AHEAD: u64 = STREAM_BYTES / BODY_BYTES as u64 / 4;

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Queue,
    Stream,
}

struct Lane<'a> {
    soak: &'a Soak,
    source: Source,
    /// How many the broker has confirmed, and the first that has not come.
    confirmed: AtomicU64,
    due: AtomicU64,
}

pub fn run(soak: &Soak, source: Source, rate: u32) -> Result<()> {
    let lane = Lane { soak, source, confirmed: AtomicU64::new(0), due: AtomicU64::new(0) };
    let outcome = thread::scope(|scope| {
        let publisher = scope.spawn(|| soak.watch(lane.publish(rate)));
        let consumed = soak.watch(lane.consume(|| publisher.is_finished()));
        consumed.and(publisher.join().expect("the publisher does not panic"))
    });
    outcome.with_context(|| format!("the lasting {source:?}").to_lowercase())
}

impl Lane<'_> {
    fn connect(&self, scheme: &str) -> Result<Box<dyn Session>> {
        let target = self.soak.server.target();
        let address = match scheme {
            "mqtt" => target.mqtt,
            "amqp" => target.amqp,
            _ => target.stomp,
        };
        let url = format!("{scheme}://guest:guest@{}", address.context("no such listener")?);
        let options = Options { ca_file: None, timeout: TIMEOUT, mqtt_version: MqttVersion::V5 };
        self.soak.count(0, 1);
        remote::connect(&url.parse()?, &options, None, None)
    }

    fn publish(&self, rate: u32) -> Result<()> {
        let mut message = Message { topic: "/queue/jobs".into(), ..Message::default() };
        if let Source::Stream = self.source {
            message.topic = "/queue/log".into();
            message.headers.push(("x-queue-type".into(), "stream".into()));
            message.headers.push(("x-max-length-bytes".into(), STREAM_BYTES.to_string()));
        }
        let (mut session, mut sent) = (self.connect("stomp")?, 0);
        while self.soak.goes_on() {
            let quota = (self.soak.started.elapsed().as_secs_f64() * f64::from(rate)) as u64;
            while sent < quota.min(self.due.load(Relaxed) + AHEAD) {
                message.body = format!("{sent:0BODY_BYTES$}").into_bytes();
                session.publish(&message)?;
                sent += 1;
            }
            session.await_confirms()?;
            self.confirmed.store(sent, Relaxed);
            thread::sleep(PAUSE);
        }
        session.close()
    }

    /// A message may come again, and what a deserter held may be overtaken. None may stay away.
    fn consume(&self, is_all_published: impl Fn() -> bool) -> Result<()> {
        let ways: &[_] = match self.source {
            Source::Queue => &[("mqtt", "$queue/jobs"), ("amqp", "jobs"), ("stomp", "/queue/jobs")],
            Source::Stream => &[("mqtt", "$stream/log?offset=first&reader=soak")],
        };
        let (mut early, mut last_progress) = (std::collections::BTreeSet::new(), Instant::now());
        for (scheme, topic) in ways.iter().cycle() {
            let (is_last, mut due) = (is_all_published(), self.due.load(Relaxed));
            if due >= self.confirmed.load(Relaxed) {
                if is_last {
                    break;
                }
                last_progress = Instant::now();
                thread::sleep(PAUSE);
                continue;
            }
            ensure!(last_progress.elapsed() < TIMEOUT, "loss: message {due} never came");
            let mut session = self.connect(scheme)?;
            session.subscribe(topic, PREFETCH)?;
            let leaves = Instant::now() + Duration::from_millis(fastrand::u64(1..LONGEST_STAY_MS));
            let deserts = fastrand::bool();
            while let Some(message) = session.receive(Some(leaves))? {
                if Instant::now() >= leaves {
                    break;
                }
                let number: u64 = str::from_utf8(&message.body)?.parse().context("a bad body")?;
                session.acknowledge()?;
                early.extend((number >= due).then_some(number));
                while early.remove(&due) {
                    (due, last_progress) = (due + 1, Instant::now());
                    self.soak.count(1, 0);
                }
                self.due.store(due, Relaxed);
            }
            if !deserts {
                session.close()?;
            }
        }
        Ok(())
    }
}
