//! One broker's side of the comparison: applies operations, and notes all that a client can see.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use amq_protocol::types::AMQPValue;

use super::operations::{EXCHANGES, Operation, QUEUES};
use super::state::{Channel, State, settlement};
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
    pub state: State,
    pub seen: Seen,
    /// This step's deliveries that need settling: the consumer and the tag.
    arrived: Vec<(String, u64)>,
    numbered: u64,
}

impl Observer {
    pub fn connect(address: SocketAddr) -> Self {
        let mut client = Client::connect_with(address, start_ok(), tune_ok(128 << 10, 0));
        for (queue, exchange) in QUEUES.into_iter().zip(EXCHANGES) {
            let delete = method!(queue::Delete { queue });
            eventually("the last sequence to end", || client.try_call(delete.clone()).is_ok());
            client.call(method!(exchange::Delete { exchange }));
        }
        client.open(LOOKING);
        let (state, seen, arrived) = Default::default();
        Self { client, state, seen, arrived, numbered: 0 }
    }

    pub fn apply(&mut self, Operation { method, content }: &Operation) {
        let (client, held) = (self.client.on(WORKING), &mut self.state.channel.held);
        let outcome = if let Some((properties, body)) = content {
            client.send_content(method.clone(), properties, body);
            client.try_sync().map(|()| None)
        } else if let Some((number, multiple)) = settlement(method) {
            let tag = held.iter().find(|held| held.0 == number).map_or(0, |held| held.1);
            held.retain(|held| held.1 > tag || held.1 < tag && !multiple);
            let mut method = method.clone();
            match &mut method {
                is!(basic::Ack, it) => it.delivery_tag = tag,
                is!(basic::Nack, it) => it.delivery_tag = tag,
                is!(basic::Reject, it) => it.delivery_tag = tag,
                _ => unreachable!(),
            }
            client.send(method);
            client.try_sync().map(|()| None)
        } else {
            client.try_call(method.clone()).map(Some)
        };
        let reply = match outcome {
            Ok(Some(Incoming::Got(message))) => {
                if matches!(method, is!(basic::Get, get) if !get.no_ack) {
                    self.arrived.push((String::new(), message.tag));
                }
                describe(&message)
            }
            Ok(reply) => {
                self.state.follow(method);
                format!("{reply:?}")
            }
            Err(closed) => {
                self.state.channel = Channel::default();
                self.client.early.clear();
                format!("{} for {:?}", closed.code, closed.culprit)
            }
        };
        self.seen = Seen { reply, ..Seen::default() };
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
        let consumers = &mut self.state.channel.consumers;
        for incoming in client.early.drain(..) {
            let notice = match incoming {
                Incoming::Delivered(message) => {
                    let deliveries = self.seen.deliveries.entry(message.consumer.clone());
                    deliveries.or_default().push(describe(&message));
                    if consumers[&message.consumer] {
                        self.arrived.push((message.consumer, message.tag));
                    }
                    continue;
                }
                Incoming::Returned(message) => format!("returned {}", describe(&message)),
                Incoming::Method(is!(basic::Ack, ack)) => format!("ack {}", ack.delivery_tag),
                Incoming::Method(is!(basic::Nack, nack)) => format!("nack {}", nack.delivery_tag),
                Incoming::Method(is!(basic::Cancel, cancel)) => {
                    consumers.remove(cancel.consumer_tag.as_str());
                    format!("cancelled {}", cancel.consumer_tag)
                }
                other => panic!("{other:?}"),
            };
            self.seen.notices.insert(notice);
        }
    }

    pub fn end_step(&mut self) {
        let State { channel, queues, exchanges, .. } = &mut self.state;
        (*queues, *exchanges) = (self.seen.queues.clone(), self.seen.exchanges.clone());
        channel.has_mixed_tags |= self.seen.deliveries.len() > 1;
        self.arrived.sort();
        for (_, tag) in self.arrived.drain(..) {
            self.numbered += 1;
            channel.held.push((self.numbered, tag));
        }
    }
}

/// All but its tag, the times of its deaths, and a dead letter's `CC`.
fn describe(message: &Message) -> String {
    let mut properties = message.properties.clone();
    if let Some(mut headers) = properties.headers().clone().filter(|it| it.contains_key("x-death"))
    {
        headers.insert("x-death".into(), AMQPValue::Void).insert("CC".into(), AMQPValue::Void);
        properties = properties.with_headers(headers);
    }
    format!("{:?} {:?}", Message { tag: 0, properties, ..message.clone() }, deaths(message))
}
