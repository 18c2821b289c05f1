//! Queues, exchanges and bindings.

use slotmap::SecondaryMap;

use super::Scope;
use crate::keys::{BindingKey, ExchangeKey, QueueKey, VhostKey};
use crate::machine::commands::Caller;
use crate::machine::{Core, Failure, Wait};
use crate::queue::{Mark, Next, Queue};
use crate::routing::Target;
use crate::store::Purpose;
use crate::{
    Answer, BindingDefinition, BindingView, Destination, ExchangeDefinition, ExchangeView, Message,
    Meter, QueueName, QueueView, Spelling, Steps, Table, Totals,
};

/// A peek ends with the message that takes it past this.
const PEEK_BYTES: usize = 16 << 20;
/// Of a queue's consumers, and of what the channel of each holds.
const HEADS_SEARCHED: usize = 16;

/// Something that has counts, and so rates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Metered {
    Queue(QueueKey),
    /// `None` is the default exchange.
    Exchange(VhostKey, Option<ExchangeKey>),
}

impl Core {
    pub fn queue_key(&self, vhost: &str, name: &QueueName) -> Option<QueueKey> {
        self.vhosts[self.find_vhost(vhost)?].queue(name)
    }

    /// Its rates are left to the caller.
    pub fn queue_view(&self, key: QueueKey, scope: Scope<'_>) -> Option<QueueView> {
        let queue = self.queues.get(key)?;
        let resident_bytes: usize = queue.lanes.iter().map(|lane| lane.resident_bytes()).sum();
        Some(QueueView {
            vhost: self.name_within(queue.vhost, scope)?,
            name: queue.name.clone(),
            durable: queue.is_durable,
            auto_delete: queue.auto_delete,
            is_exclusive: queue.owner.is_some(),
            declared: queue.declared.clone(),
            policy: queue.policy.clone(),
            consumers: queue.consumers.len(),
            has_ready_consumer: !queue.ready.is_empty(),
            ready: waiting(queue),
            unacked: taken_out(queue).0,
            ready_bytes: queue.body_bytes(),
            unacked_bytes: taken_out(queue).1,
            memory_bytes: size_of::<Queue>() + resident_bytes,
            resident_bytes: queue.body_bytes().min(resident_bytes as u64) + taken_out(queue).1,
            offsets: (queue.stream.as_ref())
                .map(|_| queue.lanes[0].first_offset()..queue.lanes[0].next_offset()),
            head_timestamp: None,
            meter: Meter { counts: queue.steps, ..Meter::default() },
        })
    }

    /// The next message and the first that each consumer holds, as far as they are in memory, and
    /// whether the next is only on disk.
    pub fn heads(&self, key: QueueKey) -> (Vec<Message>, bool) {
        let queue = &self.queues[key];
        let held = queue.consumers.iter().take(HEADS_SEARCHED).filter_map(|&consumer| {
            let unacked = self.channels[self.consumers[consumer].channel].unacked.iter();
            unacked.take(HEADS_SEARCHED).find(|it| it.queue == key)?.item.message.clone()
        });
        let mut heads: Vec<_> = held.collect();
        let lane = queue.lanes.iter().rfind(|lane| lane.len() > 0 && queue.stream.is_none());
        match lane.map(|lane| (lane, lane.front())) {
            Some((lane, Next::At(index))) => heads.extend(lane.item(index).message.clone()),
            Some((_, Next::Fetch(..))) => return (heads, true),
            _ => {}
        }
        (heads, false)
    }

    pub fn exchange_keys(&self) -> Vec<(VhostKey, Option<ExchangeKey>)> {
        let named = self.exchanges.iter().map(|(key, exchange)| (exchange.vhost, Some(key)));
        self.vhosts.keys().map(|vhost| (vhost, None)).chain(named).collect()
    }

    pub fn exchange_key(&self, vhost: &str, name: &str) -> Option<(VhostKey, Option<ExchangeKey>)> {
        let vhost = self.find_vhost(vhost)?;
        Some((vhost, if name.is_empty() { None } else { Some(self.find_exchange(vhost, name)?) }))
    }

    /// Its rates are left to the caller.
    pub fn exchange_view(
        &self,
        (vhost, key): (VhostKey, Option<ExchangeKey>),
        scope: Scope<'_>,
    ) -> Option<ExchangeView> {
        let counts = self.steps(Metered::Exchange(vhost, key))?;
        let vhost = self.name_within(vhost, scope)?;
        let definition = match key {
            Some(key) => self.exchanges[key].definition.clone(),
            None => ExchangeDefinition {
                name: String::new(),
                kind: "direct".into(),
                durable: true,
                auto_delete: false,
                internal: false,
                arguments: Table::new(),
            },
        };
        Some(ExchangeView { vhost, definition, meter: Meter { counts, ..Meter::default() } })
    }

    pub fn steps(&self, metered: Metered) -> Option<Steps> {
        Some(match metered {
            Metered::Queue(key) => self.queues.get(key)?.steps,
            Metered::Exchange(_, Some(key)) => self.exchanges.get(key)?.steps,
            Metered::Exchange(vhost, None) => self.vhosts.get(vhost)?.default_exchange_steps,
        })
    }

    pub fn binding_keys_of(&self, queue: QueueKey) -> Vec<BindingKey> {
        self.queues[queue].bindings.clone()
    }

    pub fn binding_view(&self, key: BindingKey, scope: Scope<'_>) -> Option<BindingView> {
        let binding = self.bindings.all.get(key)?;
        let exchange = &self.exchanges[binding.exchange];
        let vhost = self.name_within(exchange.vhost, scope)?;
        let destination = match binding.target {
            Target::Queue(key) => Destination::Queue(self.queues[key].name.clone()),
            Target::Exchange(key) => {
                Destination::Exchange(self.exchanges[key].definition.name.clone())
            }
        };
        let definition = BindingDefinition {
            exchange: exchange.definition.name.clone(),
            destination,
            key: respell_pattern(&binding.key, binding.spelling, Spelling::Dots),
            arguments: binding.arguments.clone(),
            selector: binding.selector_source().map(String::from),
        };
        Some(BindingView { vhost, definition, is_durable: binding.id.is_some() })
    }

    /// Each virtual host's name, and those of its totals that need no walk.
    pub fn begin_totals(&self) -> SecondaryMap<VhostKey, (String, Totals)> {
        let totals = self.vhosts.iter().map(|(key, vhost)| {
            let (exchanges, retained) = (vhost.exchanges.len() + 1, vhost.retained.len());
            let (exchanges, retained) = (exchanges as u64, retained as u64);
            (key, (vhost.name.clone(), Totals { exchanges, retained, ..Totals::default() }))
        });
        totals.collect()
    }

    pub fn total_queue(&self, key: QueueKey, all: &mut SecondaryMap<VhostKey, (String, Totals)>) {
        if let Some(queue) = self.queues.get(key)
            && let Some((_, totals)) = all.get_mut(queue.vhost)
        {
            totals.queues += u64::from(matches!(queue.name, QueueName::Public(_)));
            totals.sessions += u64::from(queue.session.is_some());
            totals.consumers += queue.consumers.len() as u64;
            totals.ready += waiting(queue);
            totals.unacked += taken_out(queue).0;
            totals.body_bytes += queue.body_bytes() + taken_out(queue).1;
        }
    }

    /// The next messages in the order of delivery. Those on disk are read into the queue's head.
    pub(in crate::machine) fn peek(
        &mut self,
        caller: Caller,
        name: &QueueName,
        count: u32,
    ) -> Result<Answer, Failure> {
        let key = self.named_queue(caller, name)?;
        self.await_trim(key)?;
        let (mut found, mut bytes) = (Vec::new(), 0);
        for lane in self.queues[key].lanes.iter_mut().rev() {
            let mut offset = 0;
            while found.len() < count as usize && bytes < PEEK_BYTES {
                let item = match lane.seek(offset, 0, Purpose::Head) {
                    Next::At(index) => lane.item(index),
                    Next::Fetch(purpose, offset) => {
                        lane.fetch(key, purpose, offset, &mut self.store);
                        return Err(Wait::Queue(key).into());
                    }
                    Next::Nothing => break,
                };
                offset = item.offset + 1;
                if let Some(message) = item.message.as_ref().filter(|_| item.deadline() > self.now)
                {
                    bytes += message.size_bytes();
                    found.push((message.clone(), item.mark.has(Mark::REDELIVERED)));
                }
            }
        }
        Ok(Answer::Peeked(found))
    }
}

fn waiting(queue: &Queue) -> u64 {
    queue.len() + queue.session.as_ref().map_or(0, |session| session.volatile.len() as u64)
}

/// Like a topic, but the wildcard for one level changes too.
pub(super) fn respell_pattern(pattern: &str, from: Spelling, to: Spelling) -> String {
    let marks = |spelling| if spelling == Spelling::Dots { (".", "*") } else { ("/", "+") };
    let ((_, old), (separator, new)) = (marks(from), marks(to));
    let respelled = from.respelled(pattern.as_bytes(), to);
    let levels = respelled.split(separator).map(|level| if level == old { new } else { level });
    levels.collect::<Vec<_>>().join(separator)
}

/// The messages and bytes that consumers hold. A stream's deliveries are still in its lane.
fn taken_out(queue: &Queue) -> (u64, u64) {
    if queue.stream.is_some() { (0, 0) } else { (queue.unacked.into(), queue.unacked_bytes) }
}
