//! One broker's side of the comparison: applies operations, and notes all that a client can see.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::tx::AMQPMethod as Tx;
use amq_protocol::types::AMQPValue;

use super::operations::{EXCHANGES, Operation, QUEUES};
use crate::client::*;
use crate::dead_letters::deaths;

const WORKING: u16 = 1;
const LOOKING: u16 = 2;

/// What one step did.
#[derive(Debug, Default, PartialEq)]
pub struct Seen {
    reply: String,
    /// By consumer, since the order between queues is free.
    deliveries: BTreeMap<String, Vec<String>>,
    notices: BTreeSet<String>,
    queues: BTreeMap<&'static str, (u32, u32)>,
    exchanges: Vec<&'static str>,
}

pub struct Observer {
    client: Client,
    pub seen: Seen,
    /// Unsettled deliveries: a number that is the same on both brokers, and this one's tag.
    pub held: Vec<(u64, u64)>,
    arrived: Vec<(String, u64)>,
    consumers: BTreeSet<String>,
    is_transactional: bool,
    /// The tags of a step that fed several consumers were in no fixed order.
    tags_agree: bool,
    numbered: u64,
}

impl Observer {
    pub fn connect(address: SocketAddr) -> Self {
        let mut client = Client::connect_with(address, start_ok(), tune_ok(128 << 10, 0));
        for (queue, exchange) in QUEUES.into_iter().zip(EXCHANGES) {
            let delete = method!(queue::Delete { queue });
            eventually("the last sequence's queue to go", || {
                client.try_call(delete.clone()).is_ok()
            });
            client.call(method!(exchange::Delete { exchange }));
        }
        client.open(LOOKING);
        let (seen, held, arrived, consumers) = Default::default();
        Self {
            client,
            seen,
            held,
            arrived,
            consumers,
            is_transactional: false,
            tags_agree: true,
            numbered: 0,
        }
    }

    /// Leaves out what the documented differences, or a free order, would decide.
    pub fn is_comparable(&self, operation: &Operation) -> bool {
        match &operation.method {
            is!(basic::Qos) => self.consumers.is_empty(),
            is!(basic::Consume, consume) => !self.consumers.contains(consume.consumer_tag.as_str()),
            is!(basic::Publish) => !self.is_transactional || !self.would_fail(operation),
            method => match settlement(method) {
                Some((0, _)) => !self.is_transactional,
                Some((_, multiple)) => !multiple || self.tags_agree,
                None => true,
            },
        }
    }

    pub fn would_fail(&self, operation: &Operation) -> bool {
        let no_queue = |name: &str| !self.seen.queues.contains_key(name);
        let no_exchange = |name: &str| !name.is_empty() && !self.seen.exchanges.contains(&name);
        match &operation.method {
            is!(queue::Declare, it) => no_queue(it.queue.as_str()) == it.passive,
            is!(queue::Bind, it) => {
                no_queue(it.queue.as_str()) || no_exchange(it.exchange.as_str())
            }
            is!(basic::Get, it) => no_queue(it.queue.as_str()),
            is!(basic::Consume, it) => no_queue(it.queue.as_str()),
            is!(basic::Publish, it) => no_exchange(it.exchange.as_str()),
            is!(exchange::Declare, it) => no_exchange(it.exchange.as_str()) == it.passive,
            AMQPClass::Tx(Tx::Commit(_) | Tx::Rollback(_)) => !self.is_transactional,
            method => matches!(settlement(method), Some((0, _))),
        }
    }

    pub fn apply(&mut self, Operation { method, content }: &Operation) {
        let mut method = method.clone();
        let client = self.client.on(WORKING);
        let outcome = if let Some((properties, body)) = content {
            client.send_content(method.clone(), properties, body);
            client.try_sync().map(|()| None)
        } else if let Some((number, multiple)) = settlement(&method) {
            let tag = self.held.iter().find(|held| held.0 == number).map_or(0, |held| held.1);
            self.held.retain(|held| held.1 > tag || held.1 < tag && !multiple);
            match &mut method {
                is!(basic::Ack, it) => it.delivery_tag = tag,
                is!(basic::Nack, it) => it.delivery_tag = tag,
                is!(basic::Reject, it) => it.delivery_tag = tag,
                _ => unreachable!(),
            }
            client.send(method.clone());
            client.try_sync().map(|()| None)
        } else {
            client.try_call(method.clone()).map(Some)
        };
        self.seen = Seen::default();
        self.seen.reply = match outcome {
            Ok(Some(Incoming::Got(message))) => {
                if matches!(&method, is!(basic::Get, get) if !get.no_ack) {
                    self.arrived.push((String::new(), message.tag));
                }
                describe(&message)
            }
            Ok(reply) => {
                self.follow(&method);
                format!("{reply:?}")
            }
            Err(closed) => {
                (self.held, self.consumers, self.is_transactional) = Default::default();
                self.tags_agree = true;
                self.client.early.clear();
                format!("{} for {:?}", closed.code, closed.culprit)
            }
        };
    }

    fn follow(&mut self, method: &AMQPClass) {
        match method {
            is!(basic::Consume, it) => drop(self.consumers.insert(it.consumer_tag.to_string())),
            is!(basic::Cancel, it) => drop(self.consumers.remove(it.consumer_tag.as_str())),
            is!(basic::Recover) => self.held.clear(),
            AMQPClass::Tx(Tx::Select(_)) => self.is_transactional = true,
            _ => {}
        }
    }

    pub fn look(&mut self) {
        let client = self.client.on(LOOKING);
        // The first pass gives dead letters time to arrive.
        for _ in 0..2 {
            let inspect = |queue| Some((queue, client.inspect(queue)?));
            self.seen.queues = QUEUES.into_iter().filter_map(inspect).collect();
        }
        self.seen.exchanges = EXCHANGES.into_iter().filter(|it| client.has_exchange(it)).collect();
        client.on(WORKING).sync();
        for incoming in client.early.drain(..) {
            let notice = match incoming {
                Incoming::Delivered(message) => {
                    let deliveries = self.seen.deliveries.entry(message.consumer.clone());
                    deliveries.or_default().push(describe(&message));
                    self.arrived.push((message.consumer, message.tag));
                    continue;
                }
                Incoming::Returned(message) => format!("returned {}", describe(&message)),
                Incoming::Method(is!(basic::Ack, ack)) => format!("ack {}", ack.delivery_tag),
                Incoming::Method(is!(basic::Nack, nack)) => format!("nack {}", nack.delivery_tag),
                Incoming::Method(is!(basic::Cancel, cancel)) => {
                    self.consumers.remove(cancel.consumer_tag.as_str());
                    format!("cancelled {}", cancel.consumer_tag)
                }
                other => panic!("{other:?}"),
            };
            self.seen.notices.insert(notice);
        }
    }

    pub fn end_step(&mut self) {
        self.tags_agree &= self.seen.deliveries.len() < 2;
        self.arrived.sort();
        for (_, tag) in self.arrived.drain(..) {
            self.numbered += 1;
            self.held.push((self.numbered, tag));
        }
    }
}

/// The tag, and whether it is cumulative.
fn settlement(method: &AMQPClass) -> Option<(u64, bool)> {
    match method {
        is!(basic::Ack, ack) => Some((ack.delivery_tag, ack.multiple)),
        is!(basic::Nack, nack) => Some((nack.delivery_tag, nack.multiple)),
        is!(basic::Reject, reject) => Some((reject.delivery_tag, false)),
        _ => None,
    }
}

/// All but its tag, and the times of its deaths.
fn describe(message: &Message) -> String {
    let mut headers = message.properties.headers().clone().unwrap_or_default();
    headers.insert("x-death".into(), AMQPValue::Void);
    let properties = message.properties.clone().with_headers(headers);
    format!("{:?} {:?}", Message { tag: 0, properties, ..message.clone() }, deaths(message))
}
