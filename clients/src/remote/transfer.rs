//! From one broker to another.
//!
//! A message is acknowledged to its source only after the destination has confirmed it. So a
//! failure loses none, and doubles at most two batches.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rumqttc::v5::mqttbytes::QoS;

use super::amqp::{Amqp, properties};
use super::mqtt::Mqtt;
use super::{Options, Session, Url};

const BATCH_MESSAGES: u16 = 500;
const BATCH_BYTES: usize = 8 << 20;
/// A queue that yields nothing for this long is asked whether it has run dry.
const PAUSE: Duration = Duration::from_secs(1);
/// MQTT does not mark the end of the retained messages; a silence this long is taken for it.
const RETAINED_SILENCE: Duration = Duration::from_secs(2);

/// Moves messages between queues of the same name.
pub struct Queues<'a> {
    pub from: &'a Url,
    pub to: &'a Url,
    pub options: &'a Options,
}

pub struct Drained {
    pub moved: u64,
    /// Ready at the source afterwards.
    pub left: u64,
}

impl Queues<'_> {
    /// The messages ready in each at the source. Fails unless both brokers have every queue.
    pub fn count(&self, queues: &[String]) -> Result<Vec<u64>> {
        let (mut source, mut destination) = (self.connect(self.from)?, self.connect(self.to)?);
        let mut count = |queue: &String| {
            let messages = source.count(queue).with_context(|| self.from.to_string())?;
            let hint = || format!("{} must have the queue first (see `troika import`)", self.to);
            destination.count(queue).with_context(hint).map(|_| messages)
        };
        let counts = queues.iter().map(&mut count).collect::<Result<_>>()?;
        source.close().and(destination.close()).map(|()| counts)
    }

    /// Moves up to `count`, and tells `progress` of each batch. The bound ends the work even if
    /// publishers go on, or both URLs lead to one broker.
    pub fn drain(&self, queue: &str, count: u64, mut progress: impl FnMut(u64)) -> Result<Drained> {
        let (mut source, mut destination) = (self.connect(self.from)?, self.connect(self.to)?);
        let (at_source, at_destination) = (|| self.from.to_string(), || self.to.to_string());
        let user = self.to.login_or_guest().user;
        let (mut moved, mut last_moved_at) = (0, Instant::now());
        if count > 0 {
            let prefetch = count.min(2 * u64::from(BATCH_MESSAGES)) as u16;
            source.subscribe(queue, prefetch).with_context(at_source)?;
        }
        while moved < count {
            let (mut messages, mut bytes) = (0, 0);
            while messages < (count - moved).min(BATCH_MESSAGES.into()) && bytes < BATCH_BYTES {
                let next = source.next_delivery(Some(Instant::now() + PAUSE));
                let Some(delivery) = next.with_context(at_source)? else { break };
                let properties = properties::for_another_broker(delivery.properties, &user)?;
                let sent = destination.forward(queue, &properties, &delivery.body);
                sent.with_context(at_destination)?;
                (messages, bytes) = (messages + 1, bytes + delivery.body.len());
            }
            if messages > 0 {
                destination.await_confirms().with_context(at_destination)?;
                source.acknowledge().with_context(at_source)?;
                (moved, last_moved_at) = (moved + messages, Instant::now());
                progress(messages);
            } else if source.count(queue).with_context(at_source)? == 0 && !source.has_delivery() {
                break;
            }
            ensure!(
                last_moved_at.elapsed() < self.options.timeout,
                "{} delivers nothing; the queue may be a stream, or have a single active consumer",
                self.from
            );
        }
        source.close().with_context(at_source)?;
        destination.close().with_context(at_destination)?;

        // Only now is what was fetched ahead ready again.
        let mut source = self.connect(self.from)?;
        let left = source.count(queue)?;
        source.close().map(|()| Drained { moved, left })
    }

    fn connect(&self, url: &Url) -> Result<Amqp> {
        Amqp::connect(url, self.options, "")
    }
}

/// Copies the retained messages that match `filter`, with their properties.
pub fn copy_retained(
    from: &Url,
    to: &Url,
    options: &Options,
    filter: &str,
    mut progress: impl FnMut(u64),
) -> Result<u64> {
    let highest_qos = 2;
    let mut source = Mqtt::connect(from, options, highest_qos)?;
    let mut destination = Mqtt::connect(to, options, highest_qos)?;
    let (at_source, at_destination) = (|| from.to_string(), || to.to_string());
    source.subscribe(filter, u16::MAX).with_context(at_source)?;
    let (mut copied, mut deadline) = (0, Instant::now() + RETAINED_SILENCE);
    while let Some(mut publish) = source.next_publish(Some(deadline)).with_context(at_source)? {
        source.acknowledge()?;
        if publish.retain {
            // At QoS 0 nothing would say that it is on disk, or that it was refused.
            if publish.qos == QoS::AtMostOnce {
                publish.qos = QoS::AtLeastOnce;
            }
            destination.forward(publish).with_context(at_destination)?;
            (copied, deadline) = (copied + 1, Instant::now() + RETAINED_SILENCE);
            progress(1);
        }
    }
    source.close().with_context(at_source)?;
    destination.await_confirms().and_then(|()| destination.close()).with_context(at_destination)?;
    Ok(copied)
}
