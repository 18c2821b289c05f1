//! SUBSCRIBE.

use troika_broker::{
    BindOptions, BindingDefinition, ChannelId, Command, Consume, PrefetchScope, QueueName,
    STREAM_NAME, STREAM_OFFSET, StreamRead, TOPIC_EXCHANGE, Value,
};

use super::subscriptions::{AckMode, Subscription};
use super::{Requests, Session, check_length, queue_headers};
use crate::destination::{Destination, Purpose, virtual_topic};
use crate::fault::{Fault, Quoted, fault};
use crate::wire::{Frame, Version};

const COUNT: &str = "a whole number, or 0 for no limit";

impl Session {
    pub(super) fn subscribe(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        refuse_unsupported(frame)?;
        let text = frame.require("destination", "says where from, such as /queue/jobs")?;
        let destination = Destination::parse(&text, Purpose::Subscribe)?;
        let id = match self.version {
            Version::V1_0 => frame.get("id"),
            _ => Some(frame.require("id", "names the subscription on this connection")?),
        };
        check_length("id", id.as_deref())?;
        let prefetch = frame.number("prefetch-count", COUNT)?;
        let prefetch = prefetch.or(frame.number("activemq.prefetchSize", COUNT)?);
        let priority = frame.number("x-priority", "a whole number")?;
        let priority = priority.or(frame.number("activemq.priority", "a whole number")?);
        let exclusive = frame.flag("activemq.exclusive")?.unwrap_or(false);
        let mut selector =
            frame.get("selector").filter(|text| !text.trim().is_empty()).map(String::from);
        let [start, name] = [STREAM_OFFSET, STREAM_NAME]
            .map(|header| frame.get(header).map(|it| Value::from(&*it)));
        let stream = StreamRead::from_options(start.as_ref(), name.as_ref())?;
        let mut subscription = Subscription {
            id: id.map(Box::from),
            destination: (*text).into(),
            ack: ack_mode(frame)?,
            ..Subscription::default()
        };
        if destination == Destination::Temporary {
            self.end_implicit_subscription(&text, requests.link);
        }
        let channel =
            self.subscriptions.new_channel(requests.link.settings().limits.subscriptions)?;

        // Nothing is sent to the core until the whole frame has proved sound.
        let mut setup = Vec::new();
        let queue = match destination {
            Destination::ExistingQueue(name) => QueueName::Public(name.into()),
            Destination::Queue(name) => {
                let queue = QueueName::Public((*name).into());
                setup.push(queue_headers::declare(queue_headers::shared_queue(&name, frame)?));
                if let Some(pattern) = virtual_topic(&name) {
                    subscription.shows_own_destination = true;
                    setup.push(bind(&queue, TOPIC_EXCHANGE, pattern, None));
                }
                queue
            }
            Destination::Exchange { name, key } => {
                let definition = self.own_queue(frame, &text, channel, requests.link)?;
                let queue = definition.name.clone();
                subscription.durable_queue = definition.durable.then(|| queue.clone());
                // A stream records all of it, for its other readers.
                let selector =
                    selector.take_if(|_| !definition.settings.is_stream && stream.is_none());
                setup.push(queue_headers::declare(definition));
                setup.push(bind(&queue, &name, key.into(), selector));
                queue
            }
            Destination::Temporary => {
                subscription.shows_own_destination = true;
                QueueName::Public(self.temporary_queue(&text, requests))
            }
        };
        setup
            .extend(prefetch.map(|count| Command::SetPrefetch(PrefetchScope::NewConsumers, count)));
        let name = stream.as_ref().and_then(|read| read.name.as_deref());
        subscription.kept_offset = name.map(|name| Box::new((queue.clone(), name.into())));
        let auto_ack = subscription.ack == AckMode::Auto;
        self.register(channel, subscription)?;
        for command in setup {
            requests.prepare(channel, command);
        }
        let priority = priority.unwrap_or(0);
        let consume =
            Consume { auto_ack, exclusive, priority, selector, stream, ..Consume::new(queue) };
        requests.finish(channel, Command::Consume(Box::new(consume)));
        Ok(())
    }

    pub(super) fn register(
        &mut self,
        channel: ChannelId,
        mut subscription: Subscription,
    ) -> Result<(), Fault> {
        self.write_opening(channel, &mut subscription);
        self.subscriptions.insert(channel, subscription)
    }
}

fn bind(queue: &QueueName, exchange: &str, key: String, selector: Option<String>) -> Command {
    let binding = BindingDefinition {
        exchange: exchange.into(),
        destination: troika_broker::Destination::Queue(queue.clone()),
        key,
        arguments: Vec::new(),
        selector,
    };
    // A durable subscription may come back with another topic or selector.
    let replace = matches!(queue, QueueName::Subscription(_));
    Command::Bind(Box::new(binding), BindOptions { send_retained: true, replace })
}

fn ack_mode(frame: &Frame<'_>) -> Result<AckMode, Fault> {
    match frame.raw("ack").map(str::trim_ascii) {
        None | Some("auto") => Ok(AckMode::Auto),
        Some("client") => Ok(AckMode::Cumulative),
        Some("client-individual") => Ok(AckMode::Individual),
        Some(other) => Err(fault!(
            "the header 'ack' is {}, but must be auto, client or client-individual",
            Quoted(other)
        )),
    }
}

/// Ignoring these would give the script something other than it asked for.
fn refuse_unsupported(frame: &Frame<'_>) -> Result<(), Fault> {
    for (name, advice) in [
        (
            "browser",
            "To look at messages and leave them, subscribe with ack:client and send no ACK",
        ),
        (
            "activemq.noLocal",
            "Mark your messages with a header, and leave them out with a selector",
        ),
    ] {
        if frame.flag(name)? == Some(true) {
            return Err(fault!("{name}:true is not supported. {advice}"));
        }
    }
    Ok(())
}
