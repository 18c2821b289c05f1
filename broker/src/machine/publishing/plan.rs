//! Routing: the queues that a message reaches, each once. Planning changes nothing.

use smallvec::SmallVec;

use super::dead_letters::Cycle;
use super::delays::KEY_SEPARATOR;
use crate::keys::{ConnectionKey, ExchangeKey, QueueKey, VhostKey};
use crate::machine::Core;
use crate::queue::{Mark, Queue};
use crate::routing::{Subject, Target};
use crate::{Envelope, Message, PublishExtras, Qos, Spelling, SubscriptionOptions, Value};

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Client(ConnectionKey),
    Will,
    /// Its delay is over. These are its further keys.
    Delay(&'a [String]),
    DeadLetter(&'a Cycle),
    /// `$SYS`.
    Broker,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub vhost: VhostKey,
    /// Where it started. `None` is the default exchange.
    pub exchange: Option<ExchangeKey>,
    pub hits: Vec<Hit>,
    /// Messages to route again after so many milliseconds.
    pub delays: Vec<(Message, u64)>,
    pub is_retained: bool,
    /// One of the queues rejects publishes when it is full.
    pub may_be_rejected: bool,
    pass: u64,
    /// Spelled with dots.
    pub key: Vec<u8>,
}

pub(crate) struct Hit {
    pub queue: QueueKey,
    pub mark: Mark,
    /// A QoS 0 delivery to a session.
    pub is_volatile: bool,
}

#[inline]
pub(super) fn is_system_topic(key: &[u8], spelling: Spelling) -> bool {
    key.strip_prefix(b"$SYS")
        .is_some_and(|rest| rest.first().is_none_or(|&byte| byte == spelling.separator()))
}

impl Plan {
    pub fn mark_as_moved(&mut self) {
        self.hits.iter_mut().for_each(|hit| hit.mark.set(Mark::MOVED));
    }

    #[inline(always)]
    fn add(
        &mut self,
        key: QueueKey,
        queue: &mut Queue,
        options: SubscriptionOptions,
        envelope: &Envelope<'_>,
        source: Source<'_>,
    ) {
        let mut mark = Mark::default();
        if let Some(session) = &queue.session {
            let is_own = matches!(source, Source::Client(from) if session.connection == Some(from));
            if options.no_local && is_own {
                return;
            }
            let is_retained = envelope.retain && options.retain_as_published;
            mark = Mark::new(envelope.qos.min(options.max_qos), is_retained, options.id);
        }
        if let Source::DeadLetter(cycle) = source
            && cycle.contains(&queue.name)
        {
            return;
        }
        if queue.hit.0 == self.pass {
            let hit = &mut self.hits[queue.hit.1 as usize];
            hit.mark = hit.mark.merge(mark);
            hit.is_volatile = hit.mark.qos() == Qos::AtMostOnce;
        } else {
            queue.hit = (self.pass, self.hits.len() as u32);
            self.may_be_rejected |= queue.rejects_overflow();
            self.hits.push(Hit { queue: key, mark, is_volatile: mark.qos() == Qos::AtMostOnce });
        }
    }
}

impl Core {
    /// Give the plan back as `spare_plan`, and the next costs no allocation.
    #[inline(always)]
    pub(super) fn plan(
        &mut self,
        vhost: VhostKey,
        exchange: Option<ExchangeKey>,
        message: &Message,
        extras: Option<&PublishExtras>,
        source: Source<'_>,
    ) -> Box<Plan> {
        let mut plan = self.spare_plan.take().unwrap_or_default();
        self.routing_pass += 1;
        (plan.vhost, plan.exchange, plan.pass) = (vhost, exchange, self.routing_pass);
        (plan.is_retained, plan.may_be_rejected) = (false, false);
        plan.hits.clear();
        plan.delays.clear();
        if let Some(&PublishExtras { delay_ms: delay_ms @ 1.., .. }) = extras {
            plan.delays.push((message.clone(), delay_ms));
            return plan;
        }

        let envelope = message.envelope();
        plan.is_retained = envelope.retain && exchange == Some(self.vhosts[vhost].topic_exchange);
        let mut key = std::mem::take(&mut plan.key);
        key.clear();
        envelope.spelling.respell(envelope.key, Spelling::Dots, &mut key);
        let more_keys = match source {
            Source::DeadLetter(cycle) => &cycle.more_keys[..],
            Source::Delay(more_keys) => more_keys,
            _ => extras.map_or(&[][..], |extras| &extras.more_keys),
        };
        self.route(&mut plan, exchange, &key, more_keys, message, source);
        plan.key = key;
        plan
    }

    /// Walks from `first` through every exchange that takes one of the keys, visiting each once.
    fn route(
        &mut self,
        plan: &mut Plan,
        first: Option<ExchangeKey>,
        key: &[u8],
        more_keys: &[String],
        message: &Message,
        source: Source<'_>,
    ) {
        let keys = std::iter::once(key).chain(more_keys.iter().map(String::as_bytes));
        self.routing_pass += 1;
        let walk = self.routing_pass;
        let (vhost, envelope) = (&self.vhosts[plan.vhost], message.envelope());
        let subject = Subject::new(message, &self.dialects);
        let mut reached: SmallVec<[Option<ExchangeKey>; 4]> = SmallVec::new();
        reached.push(first);
        let mut visited = 0;
        while let Some(&next) = reached.get(visited) {
            visited += 1;
            let Some(exchange_key) = next else {
                for &queue in keys.clone().filter_map(|key| vhost.public_queues.get(key)) {
                    let options = SubscriptionOptions::default();
                    plan.add(queue, &mut self.queues[queue], options, &envelope, source);
                }
                continue;
            };
            let exchange = &mut self.exchanges[exchange_key];
            if std::mem::replace(&mut exchange.last_walk, walk) == walk {
                continue;
            }
            // A message is delayed once, or a ring of delayed exchanges would multiply it.
            let is_due = matches!(source, Source::Delay(_));
            if exchange.is_delayed
                && !is_due
                && let Some(delay_ms) = header_delay(&subject)
            {
                let exchange = exchange.definition.name.as_bytes();
                let key = &keys.clone().collect::<Vec<_>>().join(&KEY_SEPARATOR);
                let held = Envelope { exchange, key, spelling: Spelling::Dots, ..envelope };
                plan.delays.push((Message::new(&held, message.body()), delay_ms));
                continue;
            }
            let keys = keys.clone().take(if exchange.matches_keys() { usize::MAX } else { 1 });
            let guards_system = exchange.is_topic_exchange && !matches!(source, Source::Broker);
            let (bindings, mut is_routed) = (&self.bindings.all, false);
            let (exchange, shown_key) = (&*exchange, key);
            for key in keys.filter(|key| !(guards_system && is_system_topic(key, Spelling::Dots))) {
                exchange.visit(key, &subject, bindings, |routes| {
                    for route in routes {
                        // A copy shows its reader the first key, whichever it came by.
                        let admits = |key| bindings[route.binding].admits(exchange, key);
                        if route.is_guarded && !admits(key)
                            || !more_keys.is_empty() && !admits(shown_key)
                            || route.has_selector && !bindings[route.binding].selects(&subject)
                        {
                            continue;
                        }
                        is_routed = true;
                        match route.target {
                            // Its members were allowed its filter, which only this key is known to meet.
                            Target::Queue(queue)
                                if !more_keys.is_empty()
                                    && key != shown_key
                                    && self.queues[queue].is_share_group() => {}
                            Target::Queue(key) => {
                                let queue = &mut self.queues[key];
                                plan.add(key, queue, route.options, &envelope, source);
                            }
                            Target::Exchange(exchange) => reached.push(Some(exchange)),
                        }
                    }
                });
            }
            match exchange.alternate.as_deref().filter(|_| !is_routed) {
                Some("") => reached.push(None),
                Some(name) => {
                    reached.extend(vhost.exchanges.get(name.as_bytes()).map(|&key| Some(key)))
                }
                None => {}
            }
        }
    }
}

fn header_delay(subject: &Subject<'_>) -> Option<u64> {
    let delay_ms = match subject.header("x-delay")? {
        Value::Float(delay_ms) => *delay_ms as u64,
        other => other.to_text()?.parse().ok()?,
    };
    (delay_ms > 0).then_some(delay_ms)
}
