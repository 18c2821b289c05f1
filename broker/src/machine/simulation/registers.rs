//! Clients that make and delete one durable thing, over and over. After a crash it must be as the
//! last confirmed command left it, or as a later one did.

use super::client::{Actor, Link};
use crate::machine::Core;
use crate::{
    Answer, Attach, Command, Declaration, Envelope, ExchangeDefinition, Message, Publish, Qos,
    QueueDefinition, QueueName, TOPIC_EXCHANGE, Will,
};

pub fn all() -> Vec<Box<dyn Actor>> {
    let register = |thing| Box::new(Register { thing, possible: vec![0] }) as Box<dyn Actor>;
    let mut actors = Vec::from([Thing::Retained, Thing::Queue, Thing::Exchange].map(register));
    actors.push(Box::<Testator>::default());
    actors
}

#[derive(Clone, Copy, Debug)]
enum Thing {
    Retained,
    Queue,
    Exchange,
}

/// Version 0 is no thing at all.
struct Register {
    thing: Thing,
    possible: Vec<u32>,
}

fn retained(version: u32) -> Message {
    let envelope = Envelope {
        exchange: TOPIC_EXCHANGE.as_bytes(),
        key: b"state",
        qos: Qos::AtLeastOnce,
        retain: true,
        ..Envelope::default()
    };
    Message::new(&envelope, &vec![7; version as usize])
}

fn queue_name() -> QueueName {
    QueueName::Public("fleeting".into())
}

impl Actor for Register {
    fn connected(&mut self, _: &mut Link<'_>) {}

    fn act(&mut self, link: &mut Link<'_>) {
        if link.unanswered() > 0 {
            return;
        }
        let version = link.random.u32(..if let Thing::Retained = self.thing { 4 } else { 2 });
        let command = match (self.thing, version) {
            (Thing::Retained, _) => Command::Publish(Publish::new(retained(version))),
            (Thing::Queue, 0) => Command::DeleteQueue {
                name: Box::new(queue_name()),
                if_unused: false,
                if_empty: false,
            },
            (Thing::Queue, _) => Command::DeclareQueue(
                Box::new(QueueDefinition::durable(queue_name())),
                Declaration::Exact,
            ),
            (Thing::Exchange, 0) => {
                Command::DeleteExchange { name: "fleeting".into(), if_unused: false }
            }
            (Thing::Exchange, _) => Command::DeclareExchange(Box::new(ExchangeDefinition {
                name: "fleeting".into(),
                kind: "fanout".into(),
                durable: true,
                auto_delete: false,
                internal: false,
                arguments: Vec::new(),
            })),
        };
        self.possible.push(version);
        link.ask(command, version);
    }

    fn answered(&mut self, version: u32, _: Answer, _: &mut Link<'_>) {
        self.possible = vec![version];
    }

    fn recovered(&mut self, core: &Core) {
        let vhost = &core.vhosts[core.default_vhost];
        let found = match self.thing {
            Thing::Retained => {
                (1..4).find(|&version| vhost.retained.holds(&retained(version))).unwrap_or(0)
            }
            Thing::Queue => vhost.queue(&queue_name()).is_some().into(),
            Thing::Exchange => core.find_exchange(core.default_vhost, "fleeting").is_some().into(),
        };
        assert!(
            self.possible.contains(&found),
            "{:?} is at {found}, not {:?}",
            self.thing,
            self.possible
        );
        self.possible = vec![found];
    }
}

/// Its will is delayed for longer than a simulation lasts, so once confirmed it is always pending.
#[derive(Default)]
struct Testator {
    has_will: bool,
}

impl Actor for Testator {
    fn connected(&mut self, link: &mut Link<'_>) {
        let will = Some(Will { message: retained(0), delay_seconds: 100_000 });
        let client_id = "testator".into();
        let attach = Attach {
            client_id,
            clean_start: false,
            expiry_seconds: 100_000,
            max_inflight: 1,
            will,
        };
        link.ask(Command::Attach(Box::new(attach)), 0);
    }

    fn answered(&mut self, _: u32, _: Answer, _: &mut Link<'_>) {
        self.has_will = true;
    }

    fn recovered(&mut self, core: &Core) {
        assert!(
            !self.has_will || core.vhosts[core.default_vhost].wills.contains_key("testator"),
            "a will is lost"
        );
    }
}
