//! Queues as headers describe them.

use troika_broker::{Command, Declaration, QueueDefinition, QueueName, QueueSettings};

use super::Requests;
use crate::fault::Fault;
use crate::wire::Frame;

pub fn settings(frame: &Frame<'_>) -> Result<QueueSettings, Fault> {
    let arguments: Vec<_> = frame.headers().filter(|(name, _)| name.starts_with("x-")).collect();
    // In reverse, so that the first of a repeated header is the one that stays.
    let arguments = arguments.iter().rev().map(|(name, value)| (&**name, value.trim_ascii()));
    Ok(QueueSettings::from_text(arguments)?)
}

/// `persistent` is RabbitMQ's older word for it.
pub fn durable(frame: &Frame<'_>) -> Result<Option<bool>, Fault> {
    Ok(frame.flag("durable")?.or(frame.flag("persistent")?))
}

/// The queue of a `/queue/` destination.
pub fn shared_queue(name: &str, frame: &Frame<'_>) -> Result<QueueDefinition, Fault> {
    let exclusive = frame.flag("exclusive")?.unwrap_or(false);
    Ok(QueueDefinition {
        name: QueueName::Public(name.into()),
        durable: frame.flag("durable")?.unwrap_or(true) && !exclusive,
        exclusive,
        auto_delete: frame.flag("auto-delete")?.unwrap_or(false),
        settings: settings(frame)?,
    })
}

/// A subscriber that asks for nothing special takes the queue as it finds it.
pub fn declare(queue: QueueDefinition) -> Command {
    let is_plain = queue == QueueDefinition::durable(queue.name.clone());
    let declaration = if is_plain { Declaration::IfMissing } else { Declaration::Exact };
    Command::DeclareForConsumer(Box::new(queue), declaration)
}

/// A SEND without queue arguments needs no declaration: the core makes a missing queue.
pub fn declare_for_send(
    name: &str,
    frame: &Frame<'_>,
    requests: &mut Requests<'_>,
) -> Result<(), Fault> {
    if settings(frame)? != QueueSettings::default() {
        let queue = Box::new(shared_queue(name, frame)?);
        requests.prepare(0, Command::DeclareQueue(queue, Declaration::Exact));
    }
    Ok(())
}

pub fn exclusive_queue(name: QueueName) -> QueueDefinition {
    QueueDefinition { durable: false, exclusive: true, ..QueueDefinition::durable(name) }
}
