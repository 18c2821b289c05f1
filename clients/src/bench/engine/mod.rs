//! The closed loop that every message workload runs, whatever its protocols.
//!
//! This file has the phases of a run and waits on its sockets. Each [`Group`] decides what to send
//! and checks what comes. The clock is read once a batch and nothing is allocated for a message.

mod group;
mod publisher;
mod subscriber;
mod tally;

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use self::group::Group;
use self::tally::Tally;
use super::body::Bodies;
use super::connection::Connection;
use super::plan::{Mode, Plan};
use super::report::{Meter, Report};

/// The longest sleep, and so the most by which a silent broker can stretch a phase.
const TICK: Duration = Duration::from_millis(10);
/// Sockets served between two rounds of publishing.
const EVENTS_PER_TURN: usize = 1024;

pub struct Engine<'a> {
    plan: &'a Plan,
    bodies: Bodies,
    poll: Poll,
    groups: Vec<Group<'a>>,
    /// For each token, its group and its place among that group's connections.
    sockets: Vec<(usize, usize)>,
    /// Groups where something has happened that may let a publisher send.
    awake: VecDeque<usize>,
    tally: Tally,
}

impl<'a> Engine<'a> {
    /// Takes connections that are logged in and prepared, in order of group. A fill has no
    /// subscribers, and a drain no publishers.
    pub fn new(
        plan: &'a Plan,
        publishers: Vec<Connection>,
        subscribers: Vec<Connection>,
    ) -> Result<Self> {
        let (mut publishers, mut subscribers) = (publishers.into_iter(), subscribers.into_iter());
        let group = |index| Group::new(plan, index, &mut publishers, &mut subscribers);
        let groups: Vec<_> = (0..plan.shape.groups).map(group).collect();
        let (poll, mut sockets) = (Poll::new()?, Vec::new());
        for (index, group) in groups.iter().enumerate() {
            for (place, connection) in group.connections().enumerate() {
                let (tcp, token) = (connection.stream.tcp(), Token(sockets.len()));
                tcp.set_nonblocking(true)?;
                let interest = Interest::READABLE | Interest::WRITABLE;
                poll.registry().register(&mut SourceFd(&tcp.as_raw_fd()), token, interest)?;
                sockets.push((index, place));
            }
        }
        let bodies = Bodies::new(plan.shape.body_bytes as usize);
        let (awake, tally) = (VecDeque::new(), Tally::start(plan));
        Ok(Self { plan, bodies, poll, groups, sockets, awake, tally })
    }

    /// Measures, waits for all that is still on its way, checks that nothing is missing, and logs out.
    pub fn run(mut self) -> Result<Report> {
        let plan = self.plan;
        let report = match plan.mode {
            Mode::Timed => {
                self.run_for(plan.warm_up)?;
                self.tally.meter = Meter::start();
                let before = self.tally.delivered;
                self.run_for(plan.duration)?;
                let count = self.tally.delivered - before;
                let report = self.tally.meter.report(plan, "deliveries", count);
                self.groups.iter_mut().for_each(Group::stop_publishing);
                self.settle()?;
                report
            }
            Mode::Fill(_) => {
                self.settle()?;
                self.tally.meter.report(plan, "confirms", self.tally.confirmed)
            }
            Mode::Counted(_) | Mode::Drain(_) => {
                self.settle()?;
                self.tally.meter.report(plan, "deliveries", self.tally.delivered)
            }
        };
        self.check_complete()?;
        for connection in self.groups.into_iter().flat_map(Group::into_connections) {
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
        let sum = |count: fn(&Group<'a>) -> u64| {
            self.groups.iter().map(count).fold(0, u64::saturating_add)
        };
        let (confirms, deliveries) = (sum(Group::confirms_due), sum(Group::deliveries_due));
        self.run_until(|tally| tally.confirmed >= confirms && tally.delivered >= deliveries)
    }

    fn run_until(&mut self, done: impl Fn(&Tally) -> bool) -> Result<()> {
        let mut events = Events::with_capacity(EVENTS_PER_TURN);
        let (mut progress, mut last_progress) = (0, Instant::now());
        while !done(&self.tally) {
            self.turn(&mut events)?;
            let latest = self.tally.delivered + self.tally.confirmed;
            if progress != latest {
                (progress, last_progress) = (latest, Instant::now());
            } else if last_progress.elapsed() > self.plan.timeout {
                let stall = format!("the broker made no progress for {:?}", self.plan.timeout);
                self.check_complete().context(stall.clone())?;
                bail!(stall);
            }
        }
        Ok(())
    }

    /// Lets each group that is awake publish, then serves the sockets that are ready.
    fn turn(&mut self, events: &mut Events) -> Result<()> {
        if self.plan.rate.is_some() {
            (0..self.groups.len()).for_each(|group| self.wake(group));
        }
        for _ in 0..self.awake.len() {
            let Some(index) = self.awake.pop_front() else { break };
            let group = &mut self.groups[index];
            group.is_awake = group.publish(&self.bodies, &self.tally)?;
            self.awake.extend(group.is_awake.then_some(index));
        }
        let wait = if self.awake.is_empty() { TICK } else { Duration::ZERO };
        match self.poll.poll(events, Some(wait)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            polled => polled?,
        }
        // A socket is writable when it is registered, so this also starts each connection off.
        for event in &*events {
            let (group, place) = self.sockets[event.token().0];
            let is_closed = event.is_read_closed();
            self.groups[group].serve(place, is_closed, &self.bodies, &mut self.tally)?;
            self.wake(group);
        }
        Ok(())
    }

    fn wake(&mut self, group: usize) {
        if !std::mem::replace(&mut self.groups[group].is_awake, true) {
            self.awake.push_back(group);
        }
    }

    fn check_complete(&self) -> Result<()> {
        self.groups.iter().try_for_each(Group::check_complete)
    }
}
