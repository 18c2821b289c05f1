//! One copy of a workload. Its publishers take turns, and together stay less than `ahead` messages
//! in front of its slowest subscriber.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};

use super::publisher::Publisher;
use super::subscriber::Subscriber;
use super::tally::Tally;
use crate::bench::body::{Bodies, STAMP_BYTES, Stamp};
use crate::bench::connection::Connection;
use crate::bench::plan::{Mode, Plan};
use crate::bench::sequence::{SequenceChecker, ShareChecker};

/// The most body bytes in one write: enough to hide the system call, few enough to keep subscribers read meanwhile.
const BATCH_BYTES: u64 = 64 * 1024;

pub struct Group<'a> {
    plan: &'a Plan,
    publishers: Vec<Publisher>,
    subscribers: Vec<Subscriber>,
    checkers: Checkers,
    sent: u64,
    delivered: u64,
    /// Publishers that may be able to send, in the order of their turns.
    line: VecDeque<usize>,
    /// Whether the engine is to call [`publish`](Self::publish).
    pub is_awake: bool,
}

enum Checkers {
    /// One for each subscriber.
    Each(Vec<SequenceChecker>),
    /// The subscribers compete.
    Shared(ShareChecker),
}

impl<'a> Group<'a> {
    /// Takes its own from the front of the connections.
    pub fn new(
        plan: &'a Plan,
        index: u32,
        publishers: impl Iterator<Item = Connection>,
        subscribers: impl Iterator<Item = Connection>,
    ) -> Self {
        let shape = plan.shape;
        let numbers = |per_group| index * per_group..(index + 1) * per_group;
        let publishers = numbers(shape.publishers).zip(publishers);
        let subscribers = numbers(shape.subscribers).zip(subscribers);
        let first = index * shape.publishers;
        let checker = |_| SequenceChecker::new(first, shape.publishers, shape.queues);
        Self {
            plan,
            publishers: publishers.map(|(number, it)| Publisher::new(plan, number, it)).collect(),
            subscribers: subscribers.map(|(number, it)| Subscriber::new(number, it)).collect(),
            checkers: match plan.competing {
                true => Checkers::Shared(ShareChecker::new(first, shape.publishers)),
                false => Checkers::Each((0..shape.subscribers).map(checker).collect()),
            },
            sent: 0,
            delivered: 0,
            line: VecDeque::new(),
            is_awake: false,
        }
    }

    /// In the order of the places that [`serve`](Self::serve) takes.
    pub fn connections(&self) -> impl Iterator<Item = &Connection> {
        let publishers = self.publishers.iter().map(|publisher| &publisher.connection);
        publishers.chain(self.subscribers.iter().map(|subscriber| &subscriber.connection))
    }

    pub fn into_connections(self) -> impl Iterator<Item = Connection> {
        let publishers = self.publishers.into_iter().map(|publisher| publisher.connection);
        publishers.chain(self.subscribers.into_iter().map(|subscriber| subscriber.connection))
    }

    /// Gives each publisher in the line one turn, and says whether any could go on at once.
    pub fn publish(&mut self, bodies: &Bodies, tally: &Tally) -> Result<bool> {
        let limit = self.limit(tally);
        let body_bytes = u64::from(self.plan.shape.body_bytes).max(STAMP_BYTES as u64);
        let batch = (BATCH_BYTES / body_bytes).max(1);
        for _ in 0..self.line.len() {
            let Some(place) = self.line.pop_front_if(|_| self.sent < limit) else { break };
            let publisher = &mut self.publishers[place];
            let count = publisher.room().min(limit - self.sent).min(batch);
            let outcome = publisher.send(count, bodies, tally.now_ns());
            outcome.with_context(|| format!("publisher {}", publisher.number))?;
            self.sent += count;
            publisher.in_line = publisher.room() > 0;
            self.line.extend(publisher.in_line.then_some(place));
        }
        Ok(self.sent < limit && !self.line.is_empty())
    }

    /// How many messages its publishers may have sent by now.
    fn limit(&self, tally: &Tally) -> u64 {
        let slowest = match self.checkers {
            Checkers::Shared(_) => Some(self.delivered),
            Checkers::Each(_) => self.subscribers.iter().map(|it| it.delivered).min(),
        };
        let ahead = slowest.map(|delivered| delivered + u64::from(self.plan.shape.ahead));
        let paced = |rate| (tally.now_ns() as f64 / 1e9 * f64::from(rate)) as u64 + 1;
        ahead.into_iter().chain(self.plan.rate.map(paced)).min().unwrap_or(u64::MAX)
    }

    /// Serves a connection whose socket is ready.
    pub fn serve(
        &mut self,
        place: usize,
        is_closed: bool,
        bodies: &Bodies,
        tally: &mut Tally,
    ) -> Result<()> {
        let Some(place) = place.checked_sub(self.publishers.len()) else {
            let publisher = &mut self.publishers[place];
            let outcome = publisher.serve(is_closed, tally);
            if !publisher.in_line && publisher.room() > 0 {
                publisher.in_line = true;
                self.line.push_back(place);
            }
            return outcome.with_context(|| format!("publisher {}", publisher.number));
        };
        let accept = |Stamp { publisher, sequence, .. }| match &mut self.checkers {
            Checkers::Each(checkers) => checkers[place].accept(publisher, sequence),
            Checkers::Shared(checker) => {
                checker.accept(publisher, sequence, |place| self.publishers[place].sent)
            }
        };
        let subscriber = &mut self.subscribers[place];
        let count = subscriber.serve(is_closed, bodies, tally, accept);
        self.delivered += count.with_context(|| format!("subscriber {}", subscriber.number))?;
        Ok(())
    }

    pub fn stop_publishing(&mut self) {
        self.publishers.iter_mut().for_each(|publisher| publisher.quota = publisher.sent);
    }

    pub fn confirms_due(&self) -> u64 {
        if self.plan.workload.qos > 0 { self.quota() } else { 0 }
    }

    pub fn deliveries_due(&self) -> u64 {
        match self.plan.mode {
            Mode::Timed | Mode::Counted(_) => {
                self.quota().saturating_mul(self.plan.copies().into())
            }
            Mode::Drain(messages) => messages.saturating_mul(self.subscribers.len() as u64),
            Mode::Fill(_) => 0,
        }
    }

    fn quota(&self) -> u64 {
        self.publishers.iter().map(|publisher| publisher.quota).sum()
    }

    /// Checks that all that was sent has been delivered and confirmed.
    pub fn check_complete(&self) -> Result<()> {
        let sent = (0..self.plan.shape.publishers).map(|place| match self.plan.mode {
            Mode::Drain(messages) => self.plan.share(messages, place),
            _ => self.publishers[place as usize].sent,
        });
        for (place, subscriber) in self.subscribers.iter().enumerate() {
            let checked = match &self.checkers {
                Checkers::Shared(_) => check_count(self.delivered, self.sent),
                _ if self.plan.shape.body_bytes == 0 => {
                    check_count(subscriber.delivered, sent.clone().sum())
                }
                Checkers::Each(checkers) => checkers[place].finish(sent.clone()),
            };
            checked.with_context(|| format!("subscriber {}", subscriber.number))?;
        }
        self.publishers.iter().try_for_each(Publisher::check_complete)
    }
}

fn check_count(came: u64, sent: u64) -> Result<()> {
    ensure!(came >= sent, "loss: only {came} of {sent} messages came");
    ensure!(came == sent, "surplus: {came} messages came, not {sent}");
    Ok(())
}
