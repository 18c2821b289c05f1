//! The closed loop that every message workload runs, whatever its protocols.
//!
//! A publisher sends while it has room in its window and its group is less than `ahead` messages in front of the
//! group's slowest subscriber. The clock is read once a batch and nothing is allocated for a message.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use super::body::{Bodies, STAMP_BYTES, Stamp};
use super::connection::{Connection, Input};
use super::plan::{Mode, Plan};
use super::protocols::Event;
use super::report::{Meter, Report};
use super::sequence::{SequenceChecker, ShareChecker};
use super::workload::Kind;

/// The most body bytes in one write: enough to hide the system call, few enough to keep subscribers read meanwhile.
const BATCH_BYTES: u64 = 64 * 1024;
/// One delivery in this many is timed. A prime, so that it does not keep step with batch sizes.
const SAMPLE_INTERVAL: u32 = 61;
/// The longest sleep, and so the most by which a silent broker can stretch a phase.
const TICK: Duration = Duration::from_millis(10);
/// Sockets served between two rounds of publishing.
const EVENTS_PER_TURN: usize = 1024;

struct Publisher {
    connection: Connection,
    sent: u64,
    confirmed: u64,
    /// It stops once `sent` reaches this.
    quota: u64,
    /// The one message whose confirm is being timed.
    probe: Option<Stamp>,
    in_line: bool,
}

struct Subscriber {
    connection: Connection,
    checker: SequenceChecker,
    delivered: u64,
}

#[derive(Default)]
struct Group {
    sent: u64,
    delivered: u64,
    /// If its subscribers compete, this stands in for their own checkers.
    shared: Option<ShareChecker>,
    /// Publishers that may be able to send, in the order of their turns.
    line: VecDeque<usize>,
    /// Whether it is in [`Engine::awake`].
    awake: bool,
}

pub struct Engine<'a> {
    plan: &'a Plan,
    bodies: Bodies,
    poll: Poll,
    /// Both in order of group. A socket's token is its position in the two lists, taken as one.
    publishers: Vec<Publisher>,
    subscribers: Vec<Subscriber>,
    groups: Vec<Group>,
    /// Groups where something has happened that may let a publisher send.
    awake: VecDeque<usize>,
    epoch: Instant,
    meter: Meter,
    until_sample: u32,
    delivered: u64,
    confirmed: u64,
}

impl<'a> Engine<'a> {
    /// Takes connections that are logged in and prepared. A fill has no subscribers, and a drain no publishers.
    pub fn new(
        plan: &'a Plan,
        publishers: Vec<Connection>,
        subscribers: Vec<Connection>,
    ) -> Result<Self> {
        let (shape, poll) = (plan.shape, Poll::new()?);
        for (token, Connection { stream, .. }) in publishers.iter().chain(&subscribers).enumerate()
        {
            let stream = stream.tcp();
            stream.set_nonblocking(true)?;
            let interest = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut SourceFd(&stream.as_raw_fd()), Token(token), interest)?;
        }
        let publishers = publishers.into_iter().zip(0..).map(|(connection, index)| {
            let quota = match plan.mode {
                Mode::Counted(messages) | Mode::Fill(messages) => {
                    plan.share(messages, index % shape.publishers)
                }
                _ => u64::MAX,
            };
            Publisher { connection, sent: 0, confirmed: 0, quota, probe: None, in_line: false }
        });
        let subscribers = subscribers.into_iter().zip(0..).map(|(mut connection, index)| {
            connection.client.consume(&mut connection.output);
            let checker = SequenceChecker::new(
                index / shape.subscribers * shape.publishers,
                shape.publishers,
                shape.queues,
            );
            Subscriber { connection, checker, delivered: 0 }
        });
        let group = |index| Group {
            shared: plan
                .competing
                .then(|| ShareChecker::new(index * shape.publishers, shape.publishers)),
            ..Group::default()
        };
        Ok(Self {
            plan,
            bodies: Bodies::new(shape.body_bytes as usize),
            poll,
            publishers: publishers.collect(),
            subscribers: subscribers.collect(),
            groups: (0..shape.groups).map(group).collect(),
            awake: VecDeque::new(),
            epoch: Instant::now(),
            meter: Meter::start(),
            until_sample: 0,
            delivered: 0,
            confirmed: 0,
        })
    }

    /// Measures, waits for all that is still on its way, checks that nothing is missing, and logs out.
    pub fn run(mut self) -> Result<Report> {
        let report = match self.plan.mode {
            Mode::Timed => {
                self.run_for(self.plan.warm_up)?;
                self.meter = Meter::start();
                let before = self.delivered;
                self.run_for(self.plan.duration)?;
                let report = self.meter.report(self.plan, "deliveries", self.delivered - before);
                self.publishers.iter_mut().for_each(|publisher| publisher.quota = publisher.sent);
                self.settle()?;
                report
            }
            Mode::Fill(_) => {
                self.settle().map(|()| self.meter.report(self.plan, "confirms", self.confirmed))?
            }
            Mode::Counted(_) | Mode::Drain(_) => self
                .settle()
                .map(|()| self.meter.report(self.plan, "deliveries", self.delivered))?,
        };
        self.check_complete()?;
        let publishers = self.publishers.into_iter().map(|publisher| publisher.connection);
        for connection in
            publishers.chain(self.subscribers.into_iter().map(|subscriber| subscriber.connection))
        {
            connection.stream.tcp().set_nonblocking(false)?;
            connection.close().context("cannot log out")?;
        }
        Ok(report)
    }

    fn run_for(&mut self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        self.run_until(|_| Instant::now() >= end)
    }

    /// Runs until every message within the quotas is confirmed and delivered.
    fn settle(&mut self) -> Result<()> {
        let subscribers = self.subscribers.len() as u64;
        let quotas =
            self.publishers.iter().fold(0, |sum, publisher| publisher.quota.saturating_add(sum));
        let confirms = if self.plan.workload.qos > 0 { quotas } else { 0 };
        let deliveries = match self.plan.mode {
            Mode::Timed | Mode::Counted(_) => quotas * u64::from(self.plan.copies()),
            Mode::Fill(messages) | Mode::Drain(messages) => messages.saturating_mul(subscribers),
        };
        self.run_until(|engine| engine.confirmed >= confirms && engine.delivered >= deliveries)
    }

    fn run_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut events = Events::with_capacity(EVENTS_PER_TURN);
        let (mut progress, mut last_progress) = (0, Instant::now());
        while !done(self) {
            if self.plan.rate.is_some() {
                (0..self.groups.len()).for_each(|group| self.wake(group));
            }
            for _ in 0..self.awake.len() {
                let Some(group) = self.awake.pop_front() else { break };
                self.publish(group)?;
            }
            match self
                .poll
                .poll(&mut events, Some(if self.awake.is_empty() { TICK } else { Duration::ZERO }))
            {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                polled => polled?,
            }
            // A socket is writable when it is registered, so this also starts each connection off.
            for event in &events {
                let Token(token) = event.token();
                match token.checked_sub(self.publishers.len()) {
                    None => self
                        .serve_publisher(token, event)
                        .with_context(|| format!("publisher {token}"))?,
                    Some(index) => self
                        .serve_subscriber(index, event)
                        .with_context(|| format!("subscriber {index}"))?,
                }
            }
            if progress != self.delivered + self.confirmed {
                (progress, last_progress) = (self.delivered + self.confirmed, Instant::now());
            } else if last_progress.elapsed() > self.plan.timeout {
                let stall = format!("the broker made no progress for {:?}", self.plan.timeout);
                self.check_complete().context(stall.clone())?;
                bail!(stall);
            }
        }
        Ok(())
    }

    /// Gives each publisher in a group's line one turn, as far as the slowest subscriber allows.
    fn publish(&mut self, group_index: usize) -> Result<()> {
        let shape = self.plan.shape;
        let subscribers =
            self.subscribers.get(members(group_index, shape.subscribers)).unwrap_or_default();
        let group = &mut self.groups[group_index];
        let slowest = match group.shared {
            Some(_) => Some(group.delivered),
            None => subscribers.iter().map(|subscriber| subscriber.delivered).min(),
        };
        let mut limit = slowest.map_or(u64::MAX, |delivered| delivered + u64::from(shape.ahead));
        if let Some(rate) = self.plan.rate {
            limit = limit.min((self.epoch.elapsed().as_secs_f64() * f64::from(rate)) as u64 + 1);
        }
        let batch = (BATCH_BYTES / u64::from(shape.body_bytes).max(STAMP_BYTES as u64)).max(1);
        for _ in 0..group.line.len() {
            let Some(index) = group.line.pop_front_if(|_| group.sent < limit) else { break };
            let publisher = &mut self.publishers[index];
            let count = publisher.room(shape.window).min(limit - group.sent).min(batch);
            let first = Stamp {
                publisher: index as u32,
                sequence: publisher.sent,
                sent_ns: elapsed_ns(self.epoch),
            };
            publisher
                .send(first, count, &self.bodies)
                .with_context(|| format!("publisher {index}"))?;
            group.sent += count;
            publisher.in_line = publisher.room(shape.window) > 0;
            group.line.extend(publisher.in_line.then_some(index));
        }
        group.awake = group.sent < limit && !group.line.is_empty();
        self.awake.extend(group.awake.then_some(group_index));
        Ok(())
    }

    fn serve_publisher(&mut self, index: usize, readiness: &mio::event::Event) -> Result<()> {
        let publisher = &mut self.publishers[index];
        exchange(&mut publisher.connection, readiness, |connection| {
            while let Some(event) = connection.next_event()? {
                if let Event::Confirmed(count) = event {
                    publisher.confirmed += count;
                    self.confirmed += count;
                    ensure!(
                        publisher.confirmed <= publisher.sent,
                        "the broker confirmed more than was sent"
                    );
                }
            }
            Ok(())
        })?;
        if let Some(probe) = publisher.probe.take_if(|probe| probe.sequence < publisher.confirmed) {
            self.meter.confirm_latency.record(elapsed_ns(self.epoch) - probe.sent_ns);
        }
        if !publisher.in_line && publisher.room(self.plan.shape.window) > 0 {
            publisher.in_line = true;
            let group = index / self.plan.shape.publishers as usize;
            self.groups[group].line.push_back(index);
            self.wake(group);
        }
        Ok(())
    }

    fn serve_subscriber(&mut self, index: usize, readiness: &mio::event::Event) -> Result<()> {
        let Subscriber { connection, checker, delivered } = &mut self.subscribers[index];
        let interval = if self.plan.workload.kind == Kind::Latency { 1 } else { SAMPLE_INTERVAL };
        // A backlog was stamped by the clock of another run.
        let timed = self.plan.mode.is_live();
        let (before, group_index) = (*delivered, index / self.plan.shape.subscribers as usize);
        let group = &mut self.groups[group_index];
        exchange(connection, readiness, |connection| {
            let now_ns = elapsed_ns(self.epoch);
            while let Some(event) = connection.next_event()? {
                let Event::Delivery(body) = event else { continue };
                *delivered += 1;
                let Some(stamp) = self.bodies.check(body)? else { continue };
                match &mut group.shared {
                    None => checker.accept(stamp.publisher, stamp.sequence)?,
                    Some(shared) => {
                        let sent =
                            self.publishers.get(stamp.publisher as usize).map_or(0, |it| it.sent);
                        shared.accept(stamp.publisher, stamp.sequence, sent)?;
                    }
                }
                if self.until_sample == 0 {
                    self.until_sample = interval;
                    if timed {
                        self.meter.latency.record(now_ns.saturating_sub(stamp.sent_ns));
                    }
                }
                self.until_sample -= 1;
            }
            connection.client.end_batch(&mut connection.output);
            Ok(())
        })?;
        self.delivered += *delivered - before;
        group.delivered += *delivered - before;
        self.wake(group_index);
        Ok(())
    }

    fn wake(&mut self, group: usize) {
        if !std::mem::replace(&mut self.groups[group].awake, true) {
            self.awake.push_back(group);
        }
    }

    fn check_complete(&self) -> Result<()> {
        let shape = self.plan.shape;
        for (index, subscriber) in self.subscribers.iter().enumerate() {
            let publishers = members(index / shape.subscribers as usize, shape.publishers);
            let sent = publishers.zip(0..).map(|(publisher, position)| match self.plan.mode {
                Mode::Drain(messages) => self.plan.share(messages, position),
                _ => self.publishers[publisher].sent,
            });
            let checked = match &self.groups[index / shape.subscribers as usize] {
                Group { shared: Some(_), delivered, .. } => check_count(*delivered, sent.sum()),
                _ if shape.body_bytes == 0 => check_count(subscriber.delivered, sent.sum()),
                _ => subscriber.checker.finish(sent),
            };
            checked.with_context(|| format!("subscriber {index}"))?;
        }
        for (index, Publisher { sent, confirmed, .. }) in self.publishers.iter().enumerate() {
            let complete = self.plan.workload.qos == 0 || confirmed == sent;
            ensure!(
                complete,
                "only {confirmed} of the {sent} messages of publisher {index} were confirmed"
            );
        }
        Ok(())
    }
}

impl Publisher {
    /// How many messages it could send now. A `window` of 0 means that the broker confirms nothing.
    fn room(&self, window: u16) -> u64 {
        if !self.connection.output.is_empty() || self.connection.client.is_committing() {
            return 0;
        }
        let limit = if window == 0 {
            self.quota
        } else {
            self.quota.min(self.confirmed + u64::from(window))
        };
        limit - self.sent
    }

    fn send(&mut self, first: Stamp, count: u64, bodies: &Bodies) -> Result<()> {
        for sequence in first.sequence..first.sequence + count {
            self.connection.client.publish(
                Stamp { sequence, ..first },
                bodies,
                &mut self.connection.output,
            );
        }
        if count > 0 {
            self.connection.client.end_batch(&mut self.connection.output);
            self.probe.get_or_insert(first);
        }
        self.sent += count;
        self.connection.flush()
    }
}

/// Reads a socket dry, handing each read to `decode` and sending what that answers.
fn exchange(
    connection: &mut Connection,
    readiness: &mio::event::Event,
    mut decode: impl FnMut(&mut Connection) -> Result<()>,
) -> Result<()> {
    loop {
        let input = connection.read()?;
        decode(connection)?;
        ensure!(input != Input::Closed, "the broker closed the connection");
        connection.flush()?;
        // After a short read, new bytes raise a new event. A close that is already waiting does not.
        let is_dry = input == Input::Short && connection.stream.is_drained();
        if input == Input::None || (is_dry && !readiness.is_read_closed()) {
            return Ok(());
        }
    }
}

fn check_count(came: u64, sent: u64) -> Result<()> {
    ensure!(came >= sent, "loss: only {came} of {sent} messages came");
    ensure!(came == sent, "surplus: {came} messages came, not {sent}");
    Ok(())
}

fn members(group: usize, per_group: u32) -> Range<usize> {
    group * per_group as usize..(group + 1) * per_group as usize
}

fn elapsed_ns(epoch: Instant) -> u64 {
    epoch.elapsed().as_nanos() as u64
}
