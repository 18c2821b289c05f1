//! Clients that publish, each in its own way.

use std::collections::BTreeMap;

use super::client::{Actor, Link};
use super::ledger::{DELAY_MS, MESSAGES_PER_TRANSACTION, Series, message};
use super::subscribers::{ATTACHED, attach};
use crate::{Answer, Command, Publish, PublishExtras, TransactionStep};

const WINDOW: usize = 6;

pub fn all() -> Vec<Box<dyn Actor>> {
    let confirming = |series| Box::new(Confirming(series)) as Box<dyn Actor>;
    let series = [Series::Confirmed, Series::Transactional, Series::Delayed];
    series.map(confirming).into_iter().chain([Box::<ExactlyOnce>::default() as _]).collect()
}

/// It never sends a message twice, so it does not know the fate of one that went unconfirmed.
struct Confirming(Series);

impl Actor for Confirming {
    fn connected(&mut self, _: &mut Link<'_>) {}

    fn act(&mut self, link: &mut Link<'_>) {
        if link.unanswered() >= WINDOW {
            return;
        }
        let first = link.ledger.send(self.0);
        let publish = Publish::new(message(first));
        let command = match self.0 {
            Series::Transactional => {
                let rest = (1..MESSAGES_PER_TRANSACTION)
                    .map(|_| Publish::new(message(link.ledger.send(self.0))));
                Command::Commit(
                    [publish].into_iter().chain(rest).map(TransactionStep::Publish).collect(),
                )
            }
            Series::Delayed => {
                let extras = PublishExtras { delay_ms: DELAY_MS, ..PublishExtras::default() };
                Command::Publish(Publish { extras: Some(Box::new(extras)), ..publish })
            }
            _ => Command::Publish(publish),
        };
        link.ask(command, first.1);
    }

    fn answered(&mut self, number: u32, _: Answer, link: &mut Link<'_>) {
        let count = if self.0 == Series::Transactional { MESSAGES_PER_TRANSACTION } else { 1 };
        link.ledger.acknowledged.extend((number..number + count).map(|number| (self.0, number)));
    }
}

/// It repeats every unfinished step after a reconnect, and uses its few packet ids again and again.
#[derive(Default)]
struct ExactlyOnce {
    has_session: bool,
    /// By number: the packet id, and whether the broker has said that it has the message.
    unfinished: BTreeMap<u32, (u16, bool)>,
}

fn step(number: u32, (packet_id, is_received): (u16, bool), link: &mut Link<'_>) {
    let publish = Publish {
        packet_id: Some(packet_id),
        ..Publish::new(message((Series::ExactlyOnce, number)))
    };
    link.ask(
        if is_received { Command::Release { packet_id } } else { Command::Publish(publish) },
        number,
    );
}

impl Actor for ExactlyOnce {
    fn connected(&mut self, link: &mut Link<'_>) {
        attach("publisher", link);
        self.unfinished.iter().for_each(|(&number, &state)| step(number, state, link));
    }

    fn act(&mut self, link: &mut Link<'_>) {
        let is_free = |id: &u16| self.unfinished.values().all(|(used, _)| used != id);
        if let Some(packet_id) = (1..=WINDOW as u16).find(is_free) {
            let (_, number) = link.ledger.send(Series::ExactlyOnce);
            self.unfinished.insert(number, (packet_id, false));
            step(number, (packet_id, false), link);
        }
    }

    fn answered(&mut self, number: u32, answer: Answer, link: &mut Link<'_>) {
        if number == ATTACHED {
            assert!(!self.has_session || matches!(answer, Answer::Session { resumed: true }));
            return self.has_session = true;
        }
        if let Some((packet_id, false)) = self.unfinished.remove(&number) {
            link.ledger.acknowledged.insert((Series::ExactlyOnce, number));
            self.unfinished.insert(number, (packet_id, true));
            step(number, (packet_id, true), link);
        }
    }
}
