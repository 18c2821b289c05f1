//! The usual steps of a test, one line each.

use amq_protocol::types::FieldTable;
use troika_test_support::block_until;

use super::{Client, Closed, Incoming, Message, Properties};

pub const NOTHING: [&str; 0] = [];

pub fn headers(headers: FieldTable) -> Properties {
    Properties::default().with_headers(headers)
}

pub fn expiring(milliseconds: &str) -> Properties {
    Properties::default().with_expiration(milliseconds.into())
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    block_until(what, || condition().then_some(()));
}

impl Client {
    /// A round trip: all that was sent before has been handled, and is on disk.
    #[track_caller]
    pub fn sync(&mut self) {
        self.try_sync().unwrap();
    }

    pub fn try_sync(&mut self) -> Result<(), Closed> {
        self.try_call(method!(exchange::Declare { exchange: "amq.direct", passive: true }))?;
        Ok(())
    }

    /// Closes the channel, and opens it again.
    pub fn reopen(&mut self) {
        self.call(method!(channel::Close));
        self.open(self.channel);
    }

    /// Declares a durable queue.
    #[track_caller]
    pub fn queue(&mut self, queue: &str) {
        self.queue_with(queue, table! {});
    }

    #[track_caller]
    pub fn queue_with(&mut self, queue: &str, arguments: FieldTable) {
        self.call(method!(queue::Declare { queue, durable: true, arguments }));
    }

    /// Declares a queue whose dead letters go to the queue `dead`, and that one too.
    #[track_caller]
    pub fn queue_with_dead_letters(&mut self, queue: &str, mut arguments: FieldTable) {
        self.queue("dead");
        arguments.insert("x-dead-letter-exchange".into(), super::value(""));
        arguments.insert("x-dead-letter-routing-key".into(), super::value("dead"));
        self.queue_with(queue, arguments);
    }

    /// Declares a durable exchange.
    #[track_caller]
    pub fn exchange(&mut self, exchange: &str, kind: &str, arguments: FieldTable) {
        self.call(method!(exchange::Declare { exchange, kind, durable: true, arguments }));
    }

    /// Binds the queue, which it declares if it must.
    #[track_caller]
    pub fn bind(&mut self, queue: &str, exchange: &str, key: &str) {
        self.bind_with(queue, exchange, key, table! {});
    }

    #[track_caller]
    pub fn bind_with(&mut self, queue: &str, exchange: &str, key: &str, arguments: FieldTable) {
        self.queue(queue);
        self.call(method!(queue::Bind { queue, exchange, routing_key: key, arguments }));
    }

    pub fn publish(&mut self, exchange: &str, key: &str, body: impl AsRef<[u8]>) {
        self.publish_with(exchange, key, body, Properties::default());
    }

    pub fn publish_with(
        &mut self,
        exchange: &str,
        routing_key: &str,
        body: impl AsRef<[u8]>,
        properties: Properties,
    ) {
        let publish = method!(basic::Publish { exchange, routing_key });
        self.send_content(publish, &properties, body.as_ref());
    }

    pub fn publish_mandatory(&mut self, exchange: &str, routing_key: &str, body: &str) {
        let publish = method!(basic::Publish { exchange, routing_key, mandatory: true });
        self.send_content(publish, &Properties::default(), body.as_bytes());
    }

    /// Publishes each of the words to the queue.
    pub fn fill(&mut self, queue: &str, words: &str) {
        words.split(' ').for_each(|word| self.publish("", queue, word));
    }

    /// Whether each of the channel's publishes from `first` to `last` was acked.
    #[track_caller]
    pub fn confirms(&mut self, first: u64, last: u64) -> Vec<bool> {
        let mut verdicts = vec![None; (last + 1 - first) as usize];
        while verdicts.contains(&None) {
            let (tag, multiple, acked) = match self.next_method() {
                is!(basic::Ack, ack) => (ack.delivery_tag, ack.multiple, true),
                is!(basic::Nack, nack) => (nack.delivery_tag, nack.multiple, false),
                other => panic!("expected a confirm, got {other:?}"),
            };
            let index = (tag - first) as usize;
            assert_eq!(verdicts[index], None, "publish {tag} was confirmed twice");
            for verdict in &mut verdicts[if multiple { 0 } else { index }..=index] {
                verdict.get_or_insert(acked);
            }
        }
        verdicts.into_iter().flatten().collect()
    }

    /// The queue's ready messages and its consumers, if it exists. If not, the channel is closed.
    pub fn inspect(&mut self, queue: &str) -> Option<(u32, u32)> {
        match self.try_call(method!(queue::Declare { queue, passive: true })) {
            Ok(Incoming::Method(is!(queue::DeclareOk, ok))) => {
                Some((ok.message_count, ok.consumer_count))
            }
            Err(Closed { code: 404, .. }) => None,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub fn count(&mut self, queue: &str) -> u32 {
        self.inspect(queue).expect("the queue to exist").0
    }

    #[track_caller]
    pub fn await_count(&mut self, queue: &str, count: u32) {
        eventually(&format!("{count} messages in {queue}"), || self.count(queue) == count);
    }

    pub fn has_exchange(&mut self, exchange: &str) -> bool {
        let outcome = self.try_call(method!(exchange::Declare { exchange, passive: true }));
        outcome.inspect_err(|closed| assert_eq!(closed.code, 404)).is_ok()
    }

    #[track_caller]
    pub fn try_get(&mut self, queue: &str, no_ack: bool) -> Option<Message> {
        match self.call(method!(basic::Get { queue, no_ack })) {
            Incoming::Got(message) => Some(message),
            Incoming::Method(is!(basic::GetEmpty)) => None,
            other => panic!("{other:?}"),
        }
    }

    /// The queue's next message, once it has one. The test must settle it.
    #[track_caller]
    pub fn get(&mut self, queue: &str) -> Message {
        block_until(&format!("a message in {queue}"), || self.try_get(queue, false))
    }

    /// Takes all that is in the queue now.
    #[track_caller]
    pub fn drain(&mut self, queue: &str) -> Vec<String> {
        std::iter::from_fn(|| Some(self.try_get(queue, true)?.text())).collect()
    }

    #[track_caller]
    pub fn consume(&mut self, queue: &str, consumer_tag: &str) {
        self.call(method!(basic::Consume { queue, consumer_tag }));
    }

    pub fn prefetch(&mut self, prefetch_count: u16) {
        self.call(method!(basic::Qos { prefetch_count }));
    }

    #[track_caller]
    pub fn receive(&mut self) -> Message {
        match self.next() {
            Incoming::Delivered(message) => message,
            other => panic!("expected a delivery, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn receive_texts(&mut self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.receive().text()).collect()
    }

    /// Nothing unread has come, even after a round trip.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.sync();
        assert_eq!(self.early, []);
    }

    pub fn ack(&mut self, delivery_tag: u64) {
        self.send(method!(basic::Ack { delivery_tag }));
    }

    pub fn requeue(&mut self, delivery_tag: u64) {
        self.send(method!(basic::Reject { delivery_tag, requeue: true }));
    }

    pub fn reject(&mut self, delivery_tag: u64) {
        self.send(method!(basic::Reject { delivery_tag }));
    }

    /// Rejects the queue's next message.
    #[track_caller]
    pub fn reject_next(&mut self, queue: &str) {
        let tag = self.get(queue).tag;
        self.reject(tag);
    }
}
