//! A message's way in: plan where it goes, hold it back if need be, and then put it there.

mod dead_letters;
mod delays;
mod plan;
mod pressure;
mod preview;
mod transactions;

pub(super) use dead_letters::Death;
use foldhash::HashSet;
pub(super) use plan::{Plan, Source};
pub(super) use pressure::Pressure;

use super::commands::Caller;
use super::{Core, Failure};
use crate::keys::{ExchangeKey, QueueKey, VhostKey};
use crate::queue::Arrival;
use crate::store::NO_GATE;
use crate::{
    Answer, Declaration, Event, IfUnroutable, Loss, Message, Notice, OnRefusal, Overflow, Publish,
    QueueDefinition, QueueName, Refusal, RefusalKind, Step, TOPIC_EXCHANGE,
};

/// How the names that front-ends make up for reply queues start.
const GENERATED_PREFIXES: [&[u8]; 2] = [b"amq.gen-", b"amq.rabbitmq.reply-to."];

pub(super) fn is_generated(queue: &[u8]) -> bool {
    GENERATED_PREFIXES.iter().any(|prefix| queue.starts_with(prefix))
}

impl Core {
    /// Gives the answer, and whether it speaks of anything durable.
    #[inline(always)]
    pub(super) fn publish(
        &mut self,
        caller: Caller,
        publish: &Publish,
    ) -> Result<(Answer, bool), Failure> {
        if let Some(packet_id) = publish.packet_id
            && self.was_received(caller.connection, packet_id)?
        {
            return Ok((Answer::Done, true));
        }
        let mut plan = self.plan_publish(caller, publish)?;
        self.check_quotas(&plan, &publish.message, publish.message.size_bytes())?;
        let admitted = self.admit(&plan, &publish.message);
        let result = admitted.and_then(|()| self.pace(caller.connection, 1)).map(|()| {
            self.unblock(caller.connection);
            self.accept(caller, publish, &mut plan)
        });
        self.spare_plan = Some(plan);
        let (answer, is_durable) = result?;
        if matches!(answer, Answer::Rejected)
            && self.connections[caller.connection].on_refusal == OnRefusal::StopConnection
        {
            let text = "a queue is full and refused the message (x-overflow). Send it again later";
            return Err(RefusalKind::LimitExceeded.because(text).into());
        }
        Ok((answer, is_durable))
    }

    #[inline(always)]
    fn plan_publish(&mut self, caller: Caller, publish: &Publish) -> Result<Box<Plan>, Refusal> {
        let Publish { message, if_unroutable, extras, .. } = publish;
        if self.connections[caller.connection].skips_publishes {
            return Err(RefusalKind::Skipped.because("an earlier message was not published"));
        }
        self.authorize_publish(caller, publish)?;
        let exchange = self.check_publish(caller.vhost, message)?;
        let source = Source::Client(caller.connection);
        let plan = self.plan(caller.vhost, exchange, message, extras.as_deref(), source);
        if plan.hits.is_empty()
            && exchange.is_none()
            && matches!(if_unroutable, IfUnroutable::DeclareQueue | IfUnroutable::DeclareStream)
        {
            self.declare_destination(
                caller,
                message,
                *if_unroutable == IfUnroutable::DeclareStream,
            )?;
            return Ok(self.plan(caller.vhost, exchange, message, extras.as_deref(), source));
        }
        Ok(plan)
    }

    #[cold]
    pub(super) fn declare_destination(
        &mut self,
        caller: Caller,
        message: &Message,
        is_stream: bool,
    ) -> Result<(), Refusal> {
        let name = QueueName::Public(String::from_utf8_lossy(message.envelope().key).into_owned());
        // A reply to a requester that has gone is dropped, like any unroutable message.
        if !is_generated(message.envelope().key) && self.vhosts[caller.vhost].queue(&name).is_none()
        {
            let mut definition = QueueDefinition::durable(name);
            definition.settings.is_stream = is_stream;
            self.declare_queue(caller, &definition, Declaration::IfMissing)?;
        }
        Ok(())
    }

    /// The exchange that a client may publish `message` to. `None` is the default exchange.
    #[inline(always)]
    pub(super) fn check_publish(
        &self,
        vhost: VhostKey,
        message: &Message,
    ) -> Result<Option<ExchangeKey>, Refusal> {
        let envelope = message.envelope();
        if envelope.exchange == TOPIC_EXCHANGE.as_bytes() {
            if plan::is_system_topic(envelope.key, envelope.spelling) {
                return Err(
                    RefusalKind::AccessRefused.because("only the broker writes $SYS topics")
                );
            }
            self.check_depth(envelope.key, envelope.spelling)?;
            return Ok(Some(self.vhosts[vhost].topic_exchange));
        }
        if envelope.exchange.is_empty() {
            return Ok(None);
        }
        let name = || String::from_utf8_lossy(envelope.exchange);
        match self.vhosts[vhost].exchanges.get(envelope.exchange) {
            Some(&key) if !self.exchanges[key].definition.internal => Ok(Some(key)),
            Some(_) => Err(RefusalKind::AccessRefused.because(format!(
                "cannot publish to internal {}",
                self.locate_exchange(vhost, &name())
            ))),
            None => Err(self.no_exchange(vhost, &name())),
        }
    }

    #[inline(always)]
    fn accept(&mut self, caller: Caller, publish: &Publish, plan: &mut Plan) -> (Answer, bool) {
        let message = &publish.message;
        let is_routed = !plan.hits.is_empty() || !plan.delays.is_empty();
        let full = self.take_full_queues(plan, message);
        let mut is_durable = false;
        if let Some(packet_id) = publish.packet_id {
            // Its client will send it again, and no queue may then have it twice.
            if !full.is_empty() {
                self.statistics.counters.refusals.count(RefusalKind::LimitExceeded);
                return (Answer::Rejected, false);
            }
            is_durable = self.note_received(caller.connection, packet_id);
        }
        self.statistics.count_received(message);
        let steps = match plan.exchange {
            Some(key) => &mut self.exchanges[key].steps,
            None => &mut self.vhosts[plan.vhost].default_exchange_steps,
        };
        steps[Step::Published] += 1;
        steps[Step::Delivered] += u64::from(is_routed);
        is_durable |= self.enqueue(plan, Arrival::new(message, self.now));
        if !full.is_empty() {
            self.reject(full, message);
            return (Answer::Rejected, true);
        }
        if !is_routed && publish.if_unroutable == IfUnroutable::Return {
            let notice = Notice::Returned { channel: caller.channel, message: message.clone() };
            self.connections[caller.connection].unpaced_bytes += message.size_bytes();
            self.connections.send(caller.connection, NO_GATE, Event::Notice(notice), 0);
            self.statistics.counters.returned += 1;
        } else if !is_routed && !plan.is_retained {
            self.statistics.counters.lose(Loss::Unroutable, 1);
        }
        (if is_routed { Answer::Done } else { Answer::Unrouted }, is_durable)
    }

    /// Publishes what the broker sends on its own account, which is never held back.
    pub(super) fn forward(&mut self, vhost: VhostKey, arrival: Arrival<'_>, source: Source<'_>) {
        let message = arrival.message;
        let name = message.envelope().exchange;
        let exchange = self.vhosts[vhost].exchanges.get(name).copied();
        if exchange.is_none() && !name.is_empty() {
            return self
                .statistics
                .count_lost(&self.locate_exchange(vhost, &String::from_utf8_lossy(name)));
        }
        let mut plan = self.plan(vhost, exchange, message, None, source);
        let is_kept = !plan.hits.is_empty() || !plan.delays.is_empty() || plan.is_retained;
        let full = self.take_full_queues(&mut plan, message);
        if !arrival.is_transient {
            self.statistics.counters.lose(Loss::Unroutable, u64::from(!is_kept));
            plan.mark_as_moved();
        }
        self.enqueue(&plan, arrival);
        self.spare_plan = Some(plan);
        self.reject(full, message);
    }

    /// Takes the queues that have no room out of the plan, and gives those that reject the message.
    #[inline(always)]
    fn take_full_queues(&mut self, plan: &mut Plan, message: &Message) -> Vec<QueueKey> {
        if self.access.has_quotas {
            self.charge(plan, message);
        }
        if !plan.may_be_rejected {
            return Vec::new();
        }
        let bytes = message.body().len() as u64;
        let full = plan.hits.extract_if(.., |hit| self.is_full(hit.queue, 1, bytes));
        full.map(|hit| hit.queue).collect()
    }

    /// Whether the queue rejects this many more messages and bytes, even once it is served.
    fn is_full(&mut self, key: QueueKey, messages: u64, bytes: u64) -> bool {
        let rejects = |core: &Self| {
            core.queues[key].rejects_overflow() && core.queues[key].exceeds_limits(messages, bytes)
        };
        rejects(self) && {
            self.serve_consumers_now(key);
            rejects(self)
        }
    }

    /// A dead letter may be rejected in its turn. Those wait in one list, and each queue passes one
    /// on, so that no arrangement of queues makes this deep or exponential.
    fn reject(&mut self, full: Vec<QueueKey>, message: &Message) {
        let is_under_way = !self.rejections.is_empty();
        self.rejections.extend(full.into_iter().map(|key| (key, message.clone())));
        if is_under_way || self.rejections.is_empty() {
            return;
        }
        let mut passed_on = HashSet::default();
        while let Some((key, message)) = self.rejections.front().cloned() {
            if self.queues[key].settings.overflow == Some(Overflow::RejectPublishAndDeadLetter)
                && passed_on.insert(key)
            {
                self.dead_letter(key, &message, Death::Overflow);
            } else {
                self.count_loss(key, Loss::QueueFull, 1);
            }
            self.rejections.pop_front();
        }
    }

    /// Carries the plan out, and says whether that changed anything durable.
    #[inline(always)]
    fn enqueue(&mut self, plan: &Plan, mut arrival: Arrival<'_>) -> bool {
        let mut is_durable = plan.is_retained || !plan.delays.is_empty();
        for hit in &plan.hits {
            if !self.queues[hit.queue].scans.is_empty() {
                self.advance_scans_for(hit.queue, arrival.message);
            }
            if hit.is_volatile {
                self.deliver_volatile(hit.queue, &arrival, hit.mark);
            } else {
                let queue = &mut self.queues[hit.queue];
                queue.push(&mut arrival, hit.mark, self.now, &mut self.store);
                is_durable |= queue.is_durable;
                self.mark_dirty(hit.queue);
            }
        }
        self.spend(plan.hits.len());
        if !self.inspection.watches.is_empty()
            && plan.exchange == Some(self.vhosts[plan.vhost].topic_exchange)
            && plan.delays.is_empty()
        {
            self.note_live(plan.vhost, &plan.key, arrival.message);
        }
        if plan.is_retained {
            self.vhosts[plan.vhost].retained.set(&mut arrival, &mut self.store);
        }
        for (message, delay_ms) in &plan.delays {
            self.delay(plan.vhost, Arrival::new(message, self.now), self.now, *delay_ms);
        }
        is_durable
    }
}
