//! Queues of every kind.

use std::borrow::Cow;
use std::cmp::Reverse;

use axum::body::Bytes;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::task::block_in_place;
use troika_broker::{
    Answer, Broker, Command, Declaration, Identity, QueueDefinition, QueueName, QueueSettings,
    QueueView, Step,
};

use super::NODE;
use super::queue_kinds::{Kind, OfKind, split_name};
use crate::api::json::{self, Object, done, message_stats, ok, stored, table_to_json};
use crate::api::request::{Channel, Item, Listing};
use crate::api::{Caller, Error, Reply};

const HEAD_TIMESTAMP: &str = "head_message_timestamp";
/// One request reads from disk the first message of this many queues, if their mean is no larger.
const MAX_HEADS_READ: usize = 200;
const MAX_HEAD_BYTES: u64 = 1 << 20;

impl Item for QueueView {
    fn vhost(&self) -> Option<&str> {
        Some(&self.vhost)
    }

    fn name(&self) -> Cow<'_, str> {
        split_name(&self.name).1
    }

    fn number(&self, field: &str) -> Option<f64> {
        if let Some(stat) = field.strip_prefix("message_stats.") {
            let label = stat.strip_suffix("_details.rate");
            let &step = Step::ALL.iter().find(|step| step.label() == label.unwrap_or(stat))?;
            return Some(label.map_or(self.meter.counts[step] as f64, |_| self.meter.rates[step]));
        }
        let count = match field {
            "messages" => self.ready + self.unacked,
            "messages_ready" => self.ready,
            "messages_unacknowledged" => self.unacked,
            "message_bytes" => self.ready_bytes + self.unacked_bytes,
            "consumers" => self.consumers as u64,
            "memory" => self.memory_bytes as u64,
            "dropped" => self.meter.counts[Step::Dropped],
            _ => return None,
        };
        Some(count as f64)
    }

    fn to_json(&self) -> Json {
        let ((kind, name), policy) = (split_name(&self.name), self.policy.as_deref());
        let definition = policy.map_or(json!({}), |view| json!(view.policy.definition));
        let utilisation = f64::from(u8::from(self.has_ready_consumer));
        let mut queue = json!({
            "name": name,
            "kind": kind,
            "vhost": self.vhost,
            "node": *NODE,
            "type": self.declared.kind(),
            "state": "running",
            "durable": self.durable,
            "auto_delete": self.auto_delete,
            "exclusive": self.is_exclusive,
            "arguments": table_to_json(&self.declared.to_arguments()),
            "policy": policy.map(|view| &view.name),
            "effective_policy_definition": definition,
            "consumers": self.consumers,
            "consumer_utilisation": utilisation,
            "consumer_capacity": utilisation,
            "messages": self.ready + self.unacked,
            "messages_ready": self.ready,
            "messages_unacknowledged": self.unacked,
            "message_bytes": self.ready_bytes + self.unacked_bytes,
            "message_bytes_ready": self.ready_bytes,
            "message_bytes_unacknowledged": self.unacked_bytes,
            "message_bytes_persistent": u64::from(self.durable) * (self.ready_bytes + self.unacked_bytes),
            "message_bytes_ram": self.resident_bytes,
            "memory": self.memory_bytes,
            "dropped": self.meter.counts[Step::Dropped],
            "message_stats": message_stats(&self.meter),
        });
        if let Some(timestamp) = self.head_timestamp {
            queue[HEAD_TIMESTAMP] = timestamp.into();
        }
        if let Some(offsets) = &self.offsets {
            (queue["first_offset"], queue["next_offset"]) =
                (offsets.start.into(), offsets.end.into());
        }
        queue
    }

    async fn complete(shown: &mut [Self], broker: &Broker, listing: &Listing) {
        if listing.shows(HEAD_TIMESTAMP) {
            date_heads(shown, broker).await;
        }
    }
}

/// A queue that nobody consumes keeps nothing in memory, and is the one whose age matters most.
async fn date_heads(queues: &mut [QueueView], broker: &Broker) {
    let mut on_disk = block_in_place(|| broker.date_heads(queues));
    on_disk.retain(|&index| queues[index].ready_bytes / MAX_HEAD_BYTES <= queues[index].ready);
    on_disk.sort_by_key(|&index| Reverse(queues[index].ready));
    for &index in on_disk.iter().take(MAX_HEADS_READ) {
        let view = &mut queues[index];
        let read = read_head_timestamp(view, broker).await;
        view.head_timestamp = read.into_iter().chain(view.head_timestamp).min();
    }
}

async fn read_head_timestamp(view: &QueueView, broker: &Broker) -> Option<u64> {
    let identity = Identity::Broker("api".into());
    let mut channel = Channel::open(broker, identity, &view.vhost).await.ok()?;
    let peek = Command::Peek { queue: Box::new(view.name.clone()), count: 1 };
    let Answer::Peeked(found) = channel.ask(peek).await.ok()? else { return None };
    broker.dialects().properties(&found.first()?.0).timestamp
}

pub async fn list(
    caller: Caller,
    Query(listing): Query<Listing>,
    Query(OfKind { kind }): Query<OfKind>,
) -> Reply {
    listing
        .reply(&caller, || {
            let mut queues = caller.broker().queues(caller.scope());
            queues.retain(|queue| kind == Kind::All || kind == split_name(&queue.name).0);
            queues
        })
        .await
}

pub async fn get(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(of_kind): Query<OfKind>,
) -> Reply {
    let mut view = of_kind.find(&caller, &name)?;
    date_heads(std::slice::from_mut(&mut view), caller.broker()).await;
    let (mut queue, consumers) =
        (view.to_json(), caller.broker().consumers_of_queue(&vhost, &view.name));
    queue["consumer_details"] = consumers.iter().map(Item::to_json).collect();
    ok(queue)
}

#[derive(Deserialize)]
struct Declared {
    durable: Option<bool>,
    #[serde(default)]
    auto_delete: bool,
    #[serde(default)]
    arguments: Object,
}

pub async fn put(caller: Caller, Path((_, name)): Path<(String, String)>, body: Bytes) -> Reply {
    let Declared { durable, auto_delete, arguments } = json::parse(&body)?;
    let is_new = OfKind::PUBLIC.find(&caller, &name).is_err();
    let definition = QueueDefinition {
        durable: durable.unwrap_or(true),
        auto_delete,
        settings: QueueSettings::from_arguments(&json::table_from_json(&arguments))?,
        ..QueueDefinition::durable(QueueName::Public(name))
    };
    let declare = Command::DeclareQueue(Box::new(definition), Declaration::Exact);
    caller.channel().await?.ask(declare).await?;
    stored(is_new)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Conditions {
    pub if_unused: bool,
    if_empty: bool,
}

pub async fn delete(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(of_kind): Query<OfKind>,
    Query(Conditions { if_unused, if_empty }): Query<Conditions>,
) -> Reply {
    if ![Kind::Queue, Kind::Subscription].contains(&of_kind.kind) {
        let reason = "this kind of queue goes by itself, or with its sessions (/api/sessions)";
        return Err(Error::bad_request(reason));
    }
    let name = Box::new(of_kind.find(&caller, &name)?.name);
    caller.channel_to(&name).await?.ask(Command::DeleteQueue { name, if_unused, if_empty }).await?;
    done()
}

pub async fn purge(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(of_kind): Query<OfKind>,
) -> Reply {
    let name = Box::new(of_kind.find(&caller, &name)?.name);
    caller.channel_to(&name).await?.ask(Command::PurgeQueue(name)).await?;
    done()
}
