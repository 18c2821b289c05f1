//! The model: what clients have been told, and so what they may and must see.

use std::collections::{BTreeMap, BTreeSet};

use crate::keys::Time;
use crate::{Delivery, Envelope, Message, Properties, Qos, TOPIC_EXCHANGE, Value};

pub const DELAY_MS: u64 = 333;
pub const MESSAGES_PER_TRANSACTION: u32 = 3;

/// One publisher's messages. Every series goes to every destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    ExactlyOnce,
    Confirmed,
    Transactional,
    Delayed,
}

const SERIES: [Series; 4] =
    [Series::ExactlyOnce, Series::Confirmed, Series::Transactional, Series::Delayed];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    Session,
    ShareGroup,
    /// A queue with priorities, which dead-letters what is rejected.
    Work,
    DeadLetters,
    /// One queue, and a selector for each parity.
    Selected(u32),
    Transient,
    /// A stream that keeps everything.
    Log,
}

/// A message, by its series and its number there.
pub type Name = (Series, u32);

#[derive(Default)]
pub struct Ledger {
    pub now: Time,
    pub is_draining: bool,
    sent_at: BTreeMap<Name, Time>,
    pub acknowledged: BTreeSet<Name>,
    seen: BTreeMap<Destination, BTreeSet<Name>>,
    /// The broker confirmed that the consumer is done with these.
    pub settled: BTreeSet<(Destination, Name)>,
    /// What the worker acknowledged, and what the broker confirmed it rejected.
    pub worked: BTreeSet<Name>,
    pub rejected: BTreeSet<Name>,
}

fn body((series, number): Name) -> Vec<u8> {
    let padding = if number % 29 == 0 { 2_500 } else { number as usize % 7 * 20 };
    [&[series as u8][..], &number.to_le_bytes(), &vec![number as u8; padding]].concat()
}

pub fn message(name @ (series, number): Name) -> Message {
    let envelope = Envelope {
        exchange: TOPIC_EXCHANGE.as_bytes(),
        key: b"flow.all",
        qos: if series == Series::ExactlyOnce { Qos::ExactlyOnce } else { Qos::AtLeastOnce },
        priority: series as u8 % 3,
        ..Envelope::default()
    };
    let headers = vec![("parity".into(), Value::Integer((number % 2).into()))];
    Message::with_properties(
        &envelope,
        &Properties { headers, ..Properties::default() },
        &body(name),
    )
}

impl Ledger {
    /// Numbers the series's next message.
    pub fn send(&mut self, series: Series) -> Name {
        let last = self.sent_at.range((series, 0)..=(series, u32::MAX)).next_back();
        let name = (series, last.map_or(0, |((_, number), _)| number + 1));
        self.sent_at.insert(name, self.now);
        name
    }

    pub fn identify(&self, delivery: &Delivery) -> Name {
        let bytes = delivery.message.body();
        let name = (
            SERIES[usize::from(bytes[0])],
            u32::from_le_bytes(bytes[1..5].try_into().expect("four bytes")),
        );
        assert_eq!(bytes, body(name), "{name:?} is damaged");
        name
    }

    pub fn receive(&mut self, destination: Destination, delivery: &Delivery) -> Name {
        let name @ (series, number) = self.identify(delivery);
        let what = format_args!("{name:?} at {destination:?}");
        assert!(
            series != Series::Delayed || self.now >= self.sent_at[&name] + DELAY_MS,
            "{what} is early"
        );
        assert!(
            !self.settled.contains(&(destination, name)),
            "{what} is back after it was settled"
        );
        if let Destination::Selected(parity) = destination {
            assert_eq!(number % 2, parity, "{what} does not meet the selector");
        }

        let seen = self.seen.entry(destination).or_default();
        let is_last = seen.range(name..=(series, u32::MAX)).next().is_none();
        if seen.insert(name) {
            let has_order =
                !matches!(destination, Destination::ShareGroup | Destination::DeadLetters);
            assert!(is_last || !has_order, "{what} was overtaken");
        } else {
            assert!(
                delivery.qos != Qos::ExactlyOnce || delivery.packet_id == 0,
                "{what} is doubled"
            );
            let is_flagged = delivery.redelivered || destination == Destination::ShareGroup;
            assert!(is_flagged, "{what} is back, and not flagged");
        }
        name
    }

    pub fn check_complete(&self) {
        let seen = |destination, name: &Name| {
            self.seen.get(&destination).is_some_and(|seen| seen.contains(name))
        };
        let in_transactions =
            self.seen.values().flatten().filter(|(series, _)| *series == Series::Transactional);
        let siblings = in_transactions.flat_map(|&(series, number)| {
            let first = number - number % MESSAGES_PER_TRANSACTION;
            (first..first + MESSAGES_PER_TRANSACTION).map(move |number| (series, number))
        });
        for name in self.acknowledged.iter().copied().chain(siblings) {
            for destination in [
                Destination::Session,
                Destination::ShareGroup,
                Destination::Selected(name.1 % 2),
                Destination::Log,
            ] {
                assert!(seen(destination, &name), "{name:?} never reached {destination:?}");
            }
            let is_dead = seen(Destination::DeadLetters, &name);
            assert!(
                is_dead || self.worked.contains(&name),
                "{name:?} was neither worked nor dead-lettered"
            );
            assert!(
                is_dead || !self.rejected.contains(&name),
                "{name:?} was rejected, and is lost"
            );
        }
    }
}
