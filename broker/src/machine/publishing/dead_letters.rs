//! Messages that leave a queue undelivered. The dead letter joins its new queue in the commit batch
//! that removes it from the old one, so a crash finds it in exactly one.

use super::Source;
use crate::keys::QueueKey;
use crate::machine::Core;
use crate::queue::{Arrival, Item, Mark};
use crate::{Envelope, Loss, Message, QueueName, Spelling, Table, Value};

/// Writing a dead letter costs about as much as this many entries.
const DEAD_LETTER_WORK: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Death {
    Rejected,
    Expired,
    Overflow,
    DeliveryLimit,
}

impl Death {
    fn loss(self) -> Loss {
        match self {
            Self::Rejected => Loss::Rejected,
            Self::Expired => Loss::Expired,
            Self::Overflow => Loss::Overflow,
            Self::DeliveryLimit => Loss::DeliveryLimit,
        }
    }

    fn reason(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Overflow => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

/// The queues in which a message died since a consumer last rejected it. It may not enter them
/// again, or it would go round for ever.
pub(crate) struct Cycle {
    queues: Vec<String>,
    pub more_keys: Vec<String>,
}

impl Cycle {
    pub fn contains(&self, queue: &QueueName) -> bool {
        self.queues.contains(&label(queue))
    }
}

fn label(queue: &QueueName) -> String {
    match queue {
        QueueName::Public(name) => name.clone(),
        private => private.to_string(),
    }
}

impl Core {
    /// Finishes with an item that was taken from the queue and will not be delivered.
    pub fn discard(&mut self, key: QueueKey, priority: u8, item: &Item, death: Death) {
        let is_over = |limit| u64::from(item.mark.returns()) > limit;
        let death = match item.mark.has(Mark::DEAD) {
            true if self.queues[key].settings.delivery_limit.is_some_and(is_over) => {
                Death::DeliveryLimit
            }
            true => Death::Rejected,
            false => death,
        };
        match (&self.queues[key].name, &item.message) {
            (QueueName::Delay(_), _) => self.end_hold(key, item),
            (_, Some(message)) => self.dead_letter(key, message, death),
            (_, None) => self.count_loss(key, death.loss(), 1),
        }
        self.queues[key].lane_mut(priority).finish(item, &mut self.store);
        self.spend(1);
    }

    pub(super) fn dead_letter(&mut self, key: QueueKey, message: &Message, death: Death) {
        let queue = &self.queues[key];
        let (vhost, settings) = (queue.vhost, queue.settings.clone());
        let Some(exchange) = &settings.dead_letter_exchange else {
            return self.count_loss(key, death.loss(), 1);
        };
        self.statistics.counters.dead_lettered += 1;
        let (envelope, body) = message.parts();
        let mut properties = self.dialects.properties_with_original(message);
        let headers = &mut properties.headers;
        let mut keys = vec![envelope.spelling.respelled(envelope.key, Spelling::Dots)];
        if let Some(Value::List(copies)) = Value::find(headers, "CC") {
            keys.extend(copies.iter().filter_map(|key| Some(key.to_text()?.into_owned())));
        }
        let seconds = self.wall_ms() / 1_000;
        let queues = record_death(headers, &label(&queue.name), death, &envelope, &keys, seconds);
        if let Some(key) = &settings.dead_letter_key {
            headers.retain(|(name, _)| name != "CC");
            keys = vec![key.clone()];
        }

        let more_keys = keys.split_off(1);
        let envelope = Envelope {
            exchange: exchange.as_bytes(),
            key: keys[0].as_bytes(),
            spelling: Spelling::Dots,
            retain: false,
            time_to_live_ms: None,
            ..envelope
        };
        let letter = Message::with_properties(&envelope, &properties, body);
        let cycle = Cycle { queues, more_keys };
        self.forward(vhost, Arrival::new(&letter, self.now), Source::DeadLetter(&cycle));
        self.spend(DEAD_LETTER_WORK);
    }
}

/// Writes RabbitMQ's `x-death` and its kin. Returns the queues of the [`Cycle`].
fn record_death(
    headers: &mut Table,
    queue: &str,
    death: Death,
    envelope: &Envelope<'_>,
    keys: &[String],
    seconds: u64,
) -> Vec<String> {
    let text = |table: &Table, name| Some(Value::find(table, name)?.to_text()?.into_owned());
    let exchange = String::from_utf8_lossy(envelope.exchange);
    let mut deaths: Vec<Table> = Vec::new();
    if let Some(Value::List(list)) = take(headers, "x-death") {
        let table = |value| if let Value::Table(table) = value { Some(table) } else { None };
        deaths.extend(list.into_iter().filter_map(table));
    }
    let is_same = |table: &Table| {
        text(table, "queue").as_deref() == Some(queue)
            && text(table, "reason").as_deref() == Some(death.reason())
    };
    let mut latest =
        deaths.iter().position(is_same).map(|index| deaths.remove(index)).unwrap_or_else(|| {
            let mut table = vec![
                ("reason".into(), death.reason().into()),
                ("queue".into(), queue.into()),
                ("time".into(), Value::Timestamp(seconds)),
                ("exchange".into(), exchange.as_ref().into()),
                (
                    "routing-keys".into(),
                    Value::List(keys.iter().cloned().map(Value::Text).collect()),
                ),
            ];
            let life = envelope.time_to_live_ms.map(|life_ms| Value::Text(life_ms.to_string()));
            table.extend(life.map(|life| ("original-expiration".into(), life)));
            table
        });
    let count =
        if let Some(Value::Integer(count)) = take(&mut latest, "count") { count } else { 0 };
    latest.insert(0, ("count".into(), Value::Integer(count.saturating_add(1))));
    deaths.insert(0, latest);

    let is_automatic = |table: &&Table| text(table, "reason").as_deref() != Some("rejected");
    let cycle =
        deaths.iter().take_while(is_automatic).filter_map(|table| text(table, "queue")).collect();
    headers.push(("x-death".into(), Value::List(deaths.into_iter().map(Value::Table).collect())));
    for (name, value) in [("reason", death.reason()), ("queue", queue), ("exchange", &exchange)] {
        let (first, last) = (format!("x-first-death-{name}"), format!("x-last-death-{name}"));
        if Value::find(headers, &first).is_none() {
            headers.push((first, value.into()));
        }
        take(headers, &last);
        headers.push((last, value.into()));
    }
    cycle
}

/// Removes every value of that name, and returns the first.
fn take(table: &mut Table, name: &str) -> Option<Value> {
    let taken: Vec<_> = table.extract_if(.., |(key, _)| key == name).collect();
    taken.into_iter().next().map(|(_, value)| value)
}
