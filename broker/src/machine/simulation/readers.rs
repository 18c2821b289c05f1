//! Clients that read streams. An offset that one of them has seen names that message for good.

use std::collections::{BTreeMap, BTreeSet};

use super::client::{Actor, Link};
use super::ledger::{Destination, Name};
use crate::machine::Core;
use crate::store::rows::ReaderName;
use crate::{
    Answer, BindOptions, BindingDefinition, Command, Consume, Declaration, Delivery, Outcome,
    PrefetchScope, QueueDefinition, QueueName, QueueSettings, Settle, StateChanges, StreamRead,
    StreamStart, TOPIC_EXCHANGE, TransactionStep,
};

const LOG: &str = "log";
const WINDOW: &str = "window";
const WINDOW_BYTES: u64 = 6_000;
const WINDOW_MS: u64 = 2_000;
const SET_UP: u32 = u32::MAX;

pub fn all() -> Vec<Box<dyn Actor>> {
    vec![Box::<Counter>::default(), Box::<Wanderer>::default()]
}

fn set_up(name: &str, settings: QueueSettings, link: &mut Link<'_>) {
    let name = QueueName::Public(name.into());
    let settings = QueueSettings { is_stream: true, ..settings };
    let definition = QueueDefinition { settings, ..QueueDefinition::durable(name.clone()) };
    link.tell(Command::DeclareQueue(Box::new(definition), Declaration::Exact));
    let binding = BindingDefinition {
        exchange: TOPIC_EXCHANGE.into(),
        destination: crate::Destination::Queue(name),
        key: "flow.*".into(),
        arguments: Vec::new(),
        selector: None,
    };
    link.ask(Command::Bind(Box::new(binding), BindOptions::default()), SET_UP);
}

fn read(stream: &str, read: StreamRead, link: &mut Link<'_>) {
    let prefetch = link.random.u32(..12);
    link.tell(Command::SetPrefetch(PrefetchScope::NewConsumers, prefetch));
    link.tell(Command::Consume(Box::new(Consume {
        stream: Some(read),
        ..Consume::new(QueueName::Public(stream.into()))
    })));
}

#[derive(Default)]
struct Offsets(BTreeMap<u64, (Name, u64)>);

impl Offsets {
    fn note(&mut self, delivery: &Delivery, link: &Link<'_>) -> u64 {
        let offset = delivery.stream_offset().expect("it comes from a stream");
        let found = (link.ledger.identify(delivery), delivery.arrived_ms);
        assert_eq!(*self.0.entry(offset).or_insert(found), found, "offset {offset} has changed");
        offset
    }
}

/// Like a pipeline: its state says how many messages it has acknowledged.
#[derive(Default)]
struct Counter {
    is_set_up: bool,
    offsets: Offsets,
    confirmed: u64,
    committed: u64,
    /// Unknown until the connection's first delivery.
    next: Option<u64>,
    unsettled_tag: Option<u64>,
}

impl Actor for Counter {
    fn connected(&mut self, link: &mut Link<'_>) {
        (self.next, self.unsettled_tag) = (None, None);
        if !std::mem::replace(&mut self.is_set_up, true) {
            set_up(LOG, QueueSettings::default(), link);
        }
        read(LOG, StreamRead { start: StreamStart::Next, name: Some("counter".into()) }, link);
        link.ask(Command::Barrier, SET_UP);
    }

    fn act(&mut self, link: &mut Link<'_>) {
        let (Some(tag), Some(count)) = (self.unsettled_tag.take(), self.next) else { return };
        let values = vec![([].into(), Some(count.to_le_bytes().into()))];
        let changes = StateChanges { space: LOG.into(), clear: link.random.bool(), values };
        let steps = [
            TransactionStep::Store(Box::new(changes)),
            TransactionStep::Settle(0, Settle { tag, cumulative: true, outcome: Outcome::Ack }),
        ];
        self.committed = self.committed.max(count);
        link.ask(Command::Commit(steps.into()), count as u32);
    }

    fn answered(&mut self, count: u32, _: Answer, _: &mut Link<'_>) {
        if count != SET_UP {
            self.confirmed = count.into();
        }
    }

    fn delivered(&mut self, delivery: Delivery, link: &mut Link<'_>) {
        let is_new = !self.offsets.0.contains_key(&delivery.stream_offset().unwrap_or(0));
        let offset = self.offsets.note(&delivery, link);
        if is_new {
            link.ledger.receive(Destination::Log, &delivery);
        }
        let expected = self.next.map_or(self.confirmed..=self.committed, |next| next..=next);
        assert!(expected.contains(&offset), "offset {offset} came in place of {expected:?}");
        (self.next, self.unsettled_tag) = (Some(offset + 1), Some(delivery.tag));
        if link.ledger.is_draining {
            self.act(link);
        }
    }

    fn recovered(&mut self, core: &Core) {
        let vhost = &core.vhosts[core.default_vhost];
        let state = core.state(&vhost.name, LOG).pop();
        let count =
            state.map_or(0, |(_, it)| u64::from_le_bytes((*it).try_into().expect("a count")));
        let key = vhost.queue(&QueueName::Public(LOG.into())).expect("it was confirmed");
        let name = ReaderName::Chosen { user: "simulation".into(), name: "counter".into() };
        let bookmark = core.queues[key].stream.as_ref().and_then(|it| it.bookmarks.named(&name));
        assert_eq!(bookmark.map(|it| it.offset()), Some(count), "state and offset have parted");
        assert!(count >= self.confirmed, "a confirmed commit is lost");
    }
}

/// Reads a stream that is cut all the time, from anywhere, and gives some messages back.
#[derive(Default)]
struct Wanderer {
    is_set_up: bool,
    offsets: Offsets,
    start: StreamStart,
    last: Option<u64>,
    returned: BTreeSet<u64>,
}

impl Actor for Wanderer {
    fn connected(&mut self, link: &mut Link<'_>) {
        if !std::mem::replace(&mut self.is_set_up, true) {
            let (max_length_bytes, max_age_ms) = (Some(WINDOW_BYTES), Some(WINDOW_MS));
            set_up(
                WINDOW,
                QueueSettings { max_length_bytes, max_age_ms, ..Default::default() },
                link,
            );
        }
        let recent = self.offsets.0.iter().nth_back(link.random.usize(..20));
        self.start = match (recent, link.random.u8(..5)) {
            (Some((&offset, _)), 0) => StreamStart::Offset(offset),
            (Some((_, &(_, time))), 1 | 2) => StreamStart::Time(time),
            (_, 3) => StreamStart::Last,
            _ => StreamStart::First,
        };
        (self.last, self.returned) = Default::default();
        read(WINDOW, StreamRead { start: self.start, name: None }, link);
    }

    fn answered(&mut self, _: u32, _: Answer, _: &mut Link<'_>) {}

    fn delivered(&mut self, delivery: Delivery, link: &mut Link<'_>) {
        let offset = self.offsets.note(&delivery, link);
        assert_eq!(self.returned.remove(&offset), delivery.redelivered);
        if !delivery.redelivered {
            assert!(self.last.replace(offset) < Some(offset), "offset {offset} is out of order");
        }
        match self.start {
            StreamStart::Offset(start) => assert!(offset >= start),
            StreamStart::Time(start) => assert!(delivery.arrived_ms >= start),
            _ => {}
        }
        let is_returned = link.random.u8(..6) == 0 && self.returned.insert(offset);
        let outcome = if is_returned { Outcome::Requeue } else { Outcome::Ack };
        link.tell(Command::Settle(Settle { tag: delivery.tag, cumulative: false, outcome }));
    }
}
