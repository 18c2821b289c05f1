//! UNSUBSCRIBE, and the removal of durable subscriptions.

use troika_broker::{ChannelId, Command, QueueName, STREAM_NAME};

use super::own_queue::rabbitmq_durable;
use super::{Link, Reply, Requests, Session, queue_headers};
use crate::destination::{Destination, Purpose};
use crate::fault::{Fault, Quoted, fault};
use crate::wire::Frame;

impl Session {
    pub(super) fn unsubscribe(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        let (id, destination) = (frame.get("id"), frame.get("destination"));
        let reader = frame.get(STREAM_NAME);
        let mut channels: Vec<ChannelId> = match (&id, &destination) {
            (Some(id), _) => self.subscriptions.with_id(id).into_iter().collect(),
            (None, Some(destination)) => self.subscriptions.with_destination(destination).collect(),
            (None, None) => Vec::new(),
        };
        // The connection's other readers of that stream are not meant.
        if let (None, Some(reader)) = (&id, &reader) {
            let kept = |channel| self.subscriptions.get(channel)?.kept_offset.as_deref();
            channels.retain(|&channel| kept(channel).is_some_and(|(_, name)| **name == **reader));
        }
        let mut doomed = Vec::from_iter(self.activemq_durable(frame, requests.link)?);
        let mut forgotten = Vec::new();
        if queue_headers::durable(frame)? == Some(true) {
            for subscription in channels.iter().filter_map(|&it| self.subscriptions.get(it)) {
                match subscription.kept_offset.as_deref() {
                    Some(kept) => forgotten.push(kept.clone()),
                    None => doomed.extend(subscription.durable_queue.clone()),
                }
            }
            if let ([], Some(destination)) = (&channels[..], &destination) {
                match (reader, &id) {
                    (Some(name), _) => forgotten.push((stream_at(destination)?, name.into())),
                    (None, Some(id)) => {
                        doomed.push(rabbitmq_durable(id, destination, requests.link))
                    }
                    (None, None) => {}
                }
            }
        }
        if channels.is_empty() && doomed.is_empty() && forgotten.is_empty() {
            return Err(match id.or(destination) {
                Some(name) => fault!(
                    "this connection has no subscription {}. Give the id that SUBSCRIBE had",
                    Quoted(&name)
                ),
                None => fault!("UNSUBSCRIBE needs the header 'id', which names the subscription"),
            });
        }
        for channel in channels {
            self.end_subscription(channel, requests.link);
            doomed.extend(self.abandoned_temporary_queue(channel));
        }
        for name in doomed {
            let name = Box::new(name);
            requests.prepare(0, Command::DeleteQueue { name, if_unused: false, if_empty: false });
        }
        for (stream, name) in forgotten {
            requests.prepare(0, Command::ForgetOffset { stream: Box::new(stream), name });
        }
        requests.confirm();
        Ok(())
    }

    /// What it has not acknowledged goes back to the queue, once no transaction needs it.
    pub(super) fn end_subscription(&mut self, channel: ChannelId, link: &mut Link) {
        self.subscriptions.end(channel);
        if self.transactions.settles_on(channel) {
            link.send(channel, Command::Cancel(0));
        } else {
            link.ask(channel, Command::CloseChannel, Reply::Unsubscribed(channel));
        }
    }
}

fn stream_at(destination: &str) -> Result<QueueName, Fault> {
    match Destination::parse(destination, Purpose::Subscribe)? {
        Destination::Queue(name) | Destination::ExistingQueue(name) => {
            Ok(QueueName::Public(name.into()))
        }
        _ => Err(fault!("{} names no stream. Write /amq/queue/NAME", Quoted(destination))),
    }
}
