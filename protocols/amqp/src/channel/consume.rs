//! The receiving half of the `basic` class.

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::basic::{self, AMQPMethod as Method};
use amq_protocol::types::ShortString;
use troika_broker::{
    Command, Consume, ConsumerId, Delivery, Outcome, PrefetchScope, QueueName, STREAM_NAME,
    STREAM_OFFSET, Settle, StreamRead, Table, TransactionStep, Value,
};

use super::{Channel, Mode, Request, check_echoed, direct_reply, generate_name, not_for_a_broker};
use crate::Link;
use crate::exception::{Code, Result};
use crate::reply::ChannelReply;
use crate::wire::{MethodId, Reader};

impl Channel {
    #[inline]
    pub fn deliver(&mut self, delivery: &Delivery, link: &mut Link) {
        self.last_tag = delivery.tag;
        self.writer.deliver(self.consumers.tag(delivery.consumer), delivery, link);
    }

    /// The core cancelled it. Returns its tag, unless the client is cancelling it too.
    pub fn lose_consumer(&mut self, consumer: ConsumerId) -> Option<ShortString> {
        self.forget_reply_queue(consumer);
        self.consumers.lose(consumer)
    }
}

impl Request<'_> {
    pub(super) fn basic_method(&mut self, method: Method, payload: &[u8]) -> Result {
        match method {
            Method::Qos(qos) => self.set_prefetch(&qos, payload),
            Method::Consume(consume) => self.consume(consume),
            Method::Cancel(cancel) => self.cancel(cancel),
            Method::Get(get) => {
                let queue = Box::new(self.queue_name(get.queue)?);
                self.ask(Command::Get { queue, auto_ack: get.no_ack }, ChannelReply::Got);
                Ok(())
            }
            Method::Recover(recover) => self.recover(recover.requeue, false),
            Method::RecoverAsync(recover) => self.recover(recover.requeue, true),
            // Some clients answer a cancel notification, though it says not to.
            Method::CancelOk(_) => Ok(()),
            _ => Err(not_for_a_broker()),
        }
    }

    /// `basic.ack`, `basic.nack` and `basic.reject` differ only in their bits.
    #[inline]
    pub(super) fn settle(&mut self, mut arguments: Reader<'_>) -> Result {
        let (Some(tag), &[bits]) = (arguments.u64(), arguments.0) else {
            return Err(Code::FrameError.because("an acknowledgement is of the wrong length"));
        };
        let (first, second) = (bits & 1 != 0, bits & 2 != 0);
        let refuse = |requeue| if requeue { Outcome::RequeueInOrder } else { Outcome::Reject };
        let (cumulative, outcome) = match self.method {
            MethodId::ACK => (first, Outcome::Ack),
            MethodId::NACK => (first, refuse(second)),
            _ => (false, refuse(first)),
        };
        let (id, settle) = (self.channel.id, Settle { tag, cumulative, outcome });
        if let Mode::Transactional(_) = self.channel.mode {
            return match (cumulative, tag, self.channel.last_tag) {
                (true, 0, 0) => Ok(()),
                // "All" must not grow to include what is delivered before the commit.
                (true, 0, tag) | (_, tag, _) => {
                    self.add_to_transaction(TransactionStep::Settle(id, Settle { tag, ..settle }))
                }
            };
        }
        self.channel.last_settlement = Some(self.method);
        self.link.send(id, Command::Settle(settle));
        Ok(())
    }

    fn set_prefetch(&mut self, qos: &basic::Qos, payload: &[u8]) -> Result {
        // The library skips this field.
        if let Some(size @ 1..) = MethodId::split(payload).1.u32() {
            return Err(Code::NotImplemented.because(format_args!("prefetch_size!=0 ({size})")));
        }
        // Celery raises its prefetch to make room for tasks that are not yet due, and expects that
        // to reach the consumer that it already has.
        let scope = if qos.global { PrefetchScope::Channel } else { PrefetchScope::EveryConsumer };
        let command = Command::SetPrefetch(scope, qos.prefetch_count.into());
        self.ask(command, reply(Method::QosOk(basic::QosOk {})));
        Ok(())
    }

    fn consume(&mut self, consume: basic::Consume) -> Result {
        let basic::Consume { queue, mut consumer_tag, no_ack, exclusive, nowait, .. } = consume;
        let arguments = self.arguments(&consume.arguments)?;
        let (priority, selector) = (consumer_priority(&arguments)?, selector(&arguments)?);
        let [start, name] = [STREAM_OFFSET, STREAM_NAME].map(|it| Value::find(&arguments, it));
        let stream = StreamRead::from_options(start, name)?;
        check_echoed(&consumer_tag)?;
        if consumer_tag.is_empty() {
            consumer_tag = generate_name("amq.ctag-");
        }
        let consumer = self.channel.consumers.add(&consumer_tag)?;
        let queue = match queue.as_str() {
            direct_reply::PSEUDO_QUEUE => {
                QueueName::Public(self.declare_reply_queue(consumer, no_ack)?)
            }
            _ => self.queue_name(queue)?,
        };
        let (tag, auto_ack) = (Some(consumer_tag.as_str().into()), no_ack);
        let consume =
            Consume { consumer, tag, queue, auto_ack, exclusive, priority, selector, stream };
        let ok = reply(Method::ConsumeOk(basic::ConsumeOk { consumer_tag }));
        self.ask_unless(nowait, Command::Consume(Box::new(consume)), ok);
        Ok(())
    }

    fn cancel(&mut self, basic::Cancel { consumer_tag, nowait }: basic::Cancel) -> Result {
        check_echoed(&consumer_tag)?;
        if let Some(consumer) = self.channel.consumers.release_tag(&consumer_tag) {
            self.channel.forget_reply_queue(consumer);
            self.ask(Command::Cancel(consumer), ChannelReply::Cancelled { consumer, nowait });
        } else {
            let ok = reply(Method::CancelOk(basic::CancelOk { consumer_tag }));
            self.ask_unless(nowait, Command::Barrier, ok);
        }
        Ok(())
    }

    fn recover(&mut self, requeue: bool, nowait: bool) -> Result {
        if !requeue {
            return Err(Code::NotImplemented.because("requeue=false"));
        }
        self.forget_settlements();
        let all = Settle { tag: 0, cumulative: true, outcome: Outcome::RequeueInOrder };
        self.ask_unless(
            nowait,
            Command::Settle(all),
            reply(Method::RecoverOk(basic::RecoverOk {})),
        );
        Ok(())
    }
}

fn reply(method: Method) -> ChannelReply {
    AMQPClass::Basic(method).into()
}

fn consumer_priority(arguments: &Table) -> Result<i32> {
    match Value::find(arguments, "x-priority") {
        None => Ok(0),
        Some(&Value::Integer(priority)) => {
            Ok(priority.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
        }
        Some(value) => Err(Code::PreconditionFailed.because(format_args!(
            "invalid arg 'x-priority': expected a whole number, got {value:?}"
        ))),
    }
}

fn selector(arguments: &Table) -> Result<Option<String>> {
    match Value::find(arguments, "x-selector") {
        None => Ok(None),
        Some(Value::Text(text)) => Ok((!text.trim().is_empty()).then(|| text.clone())),
        Some(value) => Err(Code::PreconditionFailed
            .because(format_args!("invalid arg 'x-selector': expected text, got {value:?}"))),
    }
}
