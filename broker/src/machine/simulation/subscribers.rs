//! Clients that consume. Each sets its durable queue or session up once, and relies on it after.

use std::collections::{BTreeMap, BTreeSet};

use super::client::{Actor, Link};
use super::ledger::{Destination, Name};
use crate::{
    Answer, Attach, BindOptions, BindingDefinition, Command, Consume, Declaration, Delivery,
    NEVER_EXPIRES, Outcome, PrefetchScope, Progress, Qos, QueueDefinition, QueueName, SendRetained,
    Settle, Subscription, SubscriptionOptions, SubscriptionTarget, TOPIC_EXCHANGE,
};

pub const ATTACHED: u32 = u32::MAX;

pub fn all() -> Vec<Box<dyn Actor>> {
    use Destination::*;
    let session = |(client_id, destination)| {
        let (has_session, unreleased) = (false, BTreeSet::new());
        Box::new(SessionClient { client_id, destination, has_session, unreleased })
            as Box<dyn Actor>
    };
    let worker = |destination| {
        Box::new(Worker {
            destination,
            is_set_up: false,
            unsettled: BTreeMap::new(),
            settling: BTreeMap::new(),
        }) as _
    };
    let sessions = [("sole", Session), ("first", ShareGroup), ("second", ShareGroup)].map(session);
    sessions
        .into_iter()
        .chain([DeadLetters, Work, Selected(0), Selected(1), Transient].map(worker))
        .collect()
}

pub fn attach(client_id: &str, link: &mut Link<'_>) {
    let (client_id, max_inflight) = (client_id.into(), link.random.u16(1..12));
    let attach = Attach {
        client_id,
        clean_start: false,
        expiry_seconds: NEVER_EXPIRES,
        max_inflight,
        will: None,
    };
    link.ask(Command::Attach(Box::new(attach)), ATTACHED);
}

struct SessionClient {
    client_id: &'static str,
    destination: Destination,
    has_session: bool,
    unreleased: BTreeSet<u16>,
}

impl Actor for SessionClient {
    fn connected(&mut self, link: &mut Link<'_>) {
        attach(self.client_id, link);
    }

    fn answered(&mut self, token: u32, answer: Answer, link: &mut Link<'_>) {
        if token != ATTACHED {
            return;
        }
        assert!(matches!(answer, Answer::Session { resumed } if resumed == self.has_session));
        if !std::mem::replace(&mut self.has_session, true) {
            let target = match self.destination {
                Destination::Session => SubscriptionTarget::Filter("flow/#".into()),
                _ => SubscriptionTarget::Shared { group: "group".into(), filter: "flow/+".into() },
            };
            let options = SubscriptionOptions { max_qos: Qos::ExactlyOnce, ..Default::default() };
            link.ask(
                Command::Subscribe(
                    [Subscription {
                        target,
                        options,
                        send_retained: SendRetained::Never,
                        stream: None,
                    }]
                    .into(),
                ),
                0,
            );
        }
    }

    fn delivered(&mut self, delivery: Delivery, link: &mut Link<'_>) {
        let (packet_id, is_exactly_once) = (delivery.packet_id, delivery.qos == Qos::ExactlyOnce);
        if !is_exactly_once || self.unreleased.insert(packet_id) {
            link.ledger.receive(self.destination, &delivery);
        }
        let progress = if is_exactly_once { Progress::Received } else { Progress::Finished };
        link.tell(Command::Progress { packet_ids: packet_id..=packet_id, progress });
    }

    fn released(&mut self, packet_id: u16, link: &mut Link<'_>) {
        self.unreleased.remove(&packet_id);
        let packet_ids = packet_id..=packet_id;
        link.tell(Command::Progress { packet_ids, progress: Progress::Finished });
    }
}

struct Worker {
    destination: Destination,
    is_set_up: bool,
    /// By tag.
    unsettled: BTreeMap<u64, Name>,
    settling: BTreeMap<u32, (Vec<Name>, Outcome)>,
}

impl Worker {
    fn queue(&self) -> QueueDefinition {
        let named = |name: &str| QueueDefinition::durable(QueueName::Public(name.into()));
        match self.destination {
            Destination::Work => {
                let mut queue = named("work");
                queue.settings.max_priority = 2;
                queue.settings.dead_letter_exchange = Some(String::new());
                queue.settings.dead_letter_key = Some("dead".into());
                queue
            }
            Destination::DeadLetters => named("dead"),
            Destination::Transient => QueueDefinition { durable: false, ..named("transient") },
            _ => named("selected"),
        }
    }

    fn settle(&mut self, tag: u64, cumulative: bool, outcome: Outcome, link: &mut Link<'_>) {
        let tags = if cumulative { 0 } else { tag }..=tag;
        let names: Vec<Name> =
            self.unsettled.extract_if(tags, |_, _| true).map(|(_, name)| name).collect();
        if (self.destination, outcome) == (Destination::Work, Outcome::Ack) {
            link.ledger.worked.extend(&names);
        }
        let command = Command::Settle(Settle { tag, cumulative, outcome });
        if outcome == Outcome::Requeue || link.random.bool() {
            return link.tell(command);
        }
        self.settling.insert(tag as u32, (names, outcome));
        link.ask(command, tag as u32);
    }
}

impl Actor for Worker {
    fn connected(&mut self, link: &mut Link<'_>) {
        (self.unsettled, self.settling) = Default::default();
        let definition = self.queue();
        let queue = definition.name.clone();
        if !std::mem::replace(&mut self.is_set_up, definition.durable) {
            link.tell(Command::DeclareQueue(Box::new(definition), Declaration::Exact));
            let binding = BindingDefinition {
                exchange: TOPIC_EXCHANGE.into(),
                destination: crate::Destination::Queue(queue.clone()),
                key: if self.destination == Destination::DeadLetters { "none" } else { "flow.*" }
                    .into(),
                arguments: Vec::new(),
                selector: None,
            };
            link.ask(Command::Bind(Box::new(binding), BindOptions::default()), 0);
        }
        let selector = match self.destination {
            Destination::Selected(parity) => Some(format!("parity = {parity}")),
            _ => None,
        };
        let prefetch = link.random.u32(..12);
        link.tell(Command::SetPrefetch(PrefetchScope::NewConsumers, prefetch));
        let consume = Consume { selector, ..Consume::new(queue) };
        link.tell(Command::Consume(Box::new(consume)));
    }

    fn act(&mut self, link: &mut Link<'_>) {
        let Some(&tag) = link.random.choice(self.unsettled.keys()) else { return };
        let outcome = match link.random.u8(..6) {
            0 => Outcome::Requeue,
            1 => Outcome::Reject,
            _ => Outcome::Ack,
        };
        self.settle(tag, link.random.bool(), outcome, link);
    }

    fn answered(&mut self, token: u32, _: Answer, link: &mut Link<'_>) {
        let Some((names, outcome)) = self.settling.remove(&token) else { return };
        if (self.destination, outcome) == (Destination::Work, Outcome::Reject) {
            link.ledger.rejected.extend(&names);
        }
        link.ledger.settled.extend(names.into_iter().map(|name| (self.destination, name)));
    }

    fn delivered(&mut self, delivery: Delivery, link: &mut Link<'_>) {
        self.unsettled.insert(delivery.tag, link.ledger.receive(self.destination, &delivery));
        if link.ledger.is_draining || link.random.bool() {
            self.settle(delivery.tag, false, Outcome::Ack, link);
        }
    }
}
