//! SUBSCRIBE and UNSUBSCRIBE, each filter of which succeeds or fails by itself.

use troika_broker::{Answer, Command, Qos, Subscription, SubscriptionTarget};
use troika_config::Limits;

use super::{Awaited, Link, Mqtt, ask};
use crate::codec::{Response, Subscribe, Unsubscribe};
use crate::fault::{Fault, Reason, Result};
use crate::topic;

/// The filters of one packet, on their way to its acknowledgement.
pub struct Filters {
    packet_id: u16,
    /// For each filter, its code if all goes well, or why the core was not asked about it.
    outcomes: Vec<Result<u8>>,
}

impl Filters {
    fn new(packet_id: u16) -> Box<Self> {
        Box::new(Self { packet_id, outcomes: Vec::new() })
    }

    /// Notes how the next filter was read, and returns what to ask the core about, if anything.
    fn add<T>(&mut self, read: Result<T>, code: u8, limits: &Limits) -> Result<Option<T>> {
        if self.outcomes.len() >= limits.subscriptions {
            return Err(Reason::QuotaExceeded.because(format!(
                "one packet has more than {} topic filters (limits.subscriptions)",
                limits.subscriptions
            )));
        }
        let (outcome, target) = match read {
            Ok(target) => (Ok(code), Some(target)),
            Err(fault) if fault.reason().is_violation() => return Err(fault),
            Err(fault) => (Err(fault), None),
        };
        self.outcomes.push(outcome);
        Ok(target)
    }

    /// The outcomes of the filters that the core was asked about.
    fn asked(&mut self) -> impl Iterator<Item = &mut Result<u8>> {
        self.outcomes.iter_mut().filter(|outcome| outcome.is_ok())
    }

    /// The reason codes, and the first fault, which is logged.
    fn conclude(&self, link: &Link) -> (Vec<u8>, Option<&Fault>) {
        let code = |outcome: &Result<u8>| match outcome {
            Ok(code) => *code,
            Err(fault) => fault.reason() as u8,
        };
        let fault = self.outcomes.iter().find_map(|outcome| outcome.as_ref().err());
        (self.outcomes.iter().map(code).collect(), fault.inspect(|fault| link.warn(fault)))
    }
}

impl Mqtt {
    pub(super) fn subscribe(&self, packet: Subscribe<'_>, link: &mut Link) -> Result<()> {
        let mut filters = Filters::new(packet.packet_id);
        let mut subscriptions = Vec::new();
        let (limits, stream_options) = (&link.settings().limits, packet.stream_options);
        for entry in packet {
            let (filter, mut options, send_retained) = entry?;
            let read = topic::parse_filter(filter, limits.topic_depth)
                .and_then(|target| Ok((target, stream_options.apply_to(filter)?)));
            if let Ok((_, Some(_))) = read {
                options.max_qos = options.max_qos.min(Qos::AtLeastOnce);
            }
            let Some((target, stream)) = filters.add(read, options.max_qos as u8, limits)? else {
                continue;
            };
            match target {
                SubscriptionTarget::Shared { .. } if options.no_local => {
                    let cause = "a shared subscription cannot have No Local";
                    return Err(Reason::ProtocolError.because(cause));
                }
                SubscriptionTarget::Filter(_) if self.is_bridge => {
                    (options.no_local, options.retain_as_published) = (true, true);
                }
                _ => {}
            }
            subscriptions.push(Subscription { target, options, send_retained, stream });
        }
        ask(link, Command::Subscribe(subscriptions.into()), Awaited::Subscribe(filters));
        Ok(())
    }

    pub(super) fn subscribed(&mut self, mut filters: Filters, answer: Answer, link: &mut Link) {
        let Answer::Subscribed(results) = answer else { unreachable!("Subscribe got {answer:?}") };
        for (outcome, result) in filters.asked().zip(results) {
            if let Err(refusal) = result {
                *outcome = Err(refusal.into());
            }
        }
        let (codes, fault) = filters.conclude(link);
        self.respond(Response::SubAck(filters.packet_id, &codes), fault, link);
    }

    pub(super) fn unsubscribed(&mut self, mut filters: Filters, answer: Answer, link: &mut Link) {
        let Answer::Unsubscribed(found) = answer else {
            unreachable!("Unsubscribe got {answer:?}")
        };
        for (outcome, _) in filters.asked().zip(found).filter(|(_, existed)| !existed) {
            *outcome = Ok(Reason::NoSubscriptionExisted as u8);
        }
        let (codes, fault) = filters.conclude(link);
        self.respond(Response::UnsubAck(filters.packet_id, &codes), fault, link);
    }
}

pub(super) fn unsubscribe(packet: Unsubscribe<'_>, link: &mut Link) -> Result<()> {
    let mut filters = Filters::new(packet.packet_id);
    let mut targets = Vec::new();
    let limits = &link.settings().limits;
    for filter in packet {
        let read = topic::parse_filter(filter?, limits.topic_depth);
        targets.extend(filters.add(read, Reason::Success as u8, limits)?);
    }
    ask(link, Command::Unsubscribe(targets.into()), Awaited::Unsubscribe(filters));
    Ok(())
}
