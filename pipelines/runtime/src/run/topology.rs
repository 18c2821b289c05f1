//! The queues that a pipeline needs, and the rights. All is done in its creator's name.

use troika_broker::{
    BindOptions, BindingDefinition, Broker, Command, Declaration, Destination, Identity, Message,
    QueueDefinition, QueueName, Refusal, RefusalKind, Spelling, TOPIC_EXCHANGE,
};
use troika_query::{Sink, Source};

use super::Pipeline;
use super::output::{envelope, publish};
use crate::Error;
use crate::link::Link;

/// No client can name the queue of a pipeline that reads topics.
fn hidden_queue(pipeline: &str) -> QueueName {
    QueueName::Subscription(format!("pipeline {pipeline}"))
}

pub(crate) fn input_queue(pipeline: &Pipeline) -> QueueName {
    match pipeline.query.source() {
        Source::Topic(_) => hidden_queue(&pipeline.name),
        Source::Queue(name) | Source::Stream(name) => QueueName::Public(name.clone()),
    }
}

pub(super) fn declare(name: QueueName, is_stream: bool) -> Command {
    let mut definition = QueueDefinition::durable(name);
    definition.settings.is_stream = is_stream;
    Command::DeclareQueue(Box::new(definition), Declaration::IfMissing)
}

/// Refused unless it could publish an error, and at least some row.
pub(crate) fn check_output(link: &Link, pipeline: &Pipeline) -> Result<(), Refusal> {
    let may_publish = |is_topic, key: &str| {
        let probe = publish(Message::new(&envelope(is_topic, key.as_bytes(), &[]), &[]));
        link.connection.may_publish(&probe)
    };
    match pipeline.query.sink() {
        Sink::Topic(filter) if filter.contains('+') => {
            link.connection.may_publish_within(filter)?
        }
        Sink::Topic(topic) => may_publish(true, topic)?,
        Sink::Queue(name) | Sink::Stream(name) => may_publish(false, name)?,
        Sink::Http(_) => {}
    }
    may_publish(true, &pipeline.error_topic).map_err(|Refusal { kind, text }| {
        kind.because(format!("{text}; its errors go there, unless error_topic names another"))
    })
}

/// Declares what is missing. When it returns, that is on disk and the source is being recorded.
pub(crate) async fn provision(
    broker: &Broker,
    vhost: &str,
    link: &mut Link,
    pipeline: &Pipeline,
) -> Result<(), Error> {
    let (source, queue) = (pipeline.query.source(), input_queue(pipeline));
    let is_stream = matches!(source, Source::Stream(_));
    if !matches!(source, Source::Topic(_)) {
        // Any command that takes the right to read would do. This one takes no message.
        let nothing = Command::Peek { queue: Box::new(queue.clone()), count: 0 };
        match link.ask(nothing).await {
            Err(refusal) if refusal.kind == RefusalKind::AccessRefused => Err(refusal)?,
            _ => {}
        }
    }
    if let Sink::Queue(name) | Sink::Stream(name) = pipeline.query.sink() {
        let is_stream = matches!(pipeline.query.sink(), Sink::Stream(_));
        link.ask(declare(QueueName::Public(name.clone()), is_stream)).await?;
    }
    link.ask(declare(queue.clone(), is_stream)).await?;
    if let Source::Topic(filter) = source {
        // A level that is a plain `*` in MQTT binds more than it should, which the worker leaves out.
        let dotted = Spelling::Slashes.respelled(filter.as_bytes(), Spelling::Dots);
        let binding = BindingDefinition {
            exchange: TOPIC_EXCHANGE.into(),
            destination: Destination::Queue(queue),
            key: dotted.replace('+', "*"),
            arguments: Vec::new(),
            selector: None,
        };
        let options = BindOptions { replace: true, send_retained: false };
        link.ask(Command::Bind(Box::new(binding), options)).await?;
    } else if broker.queue(vhost, &queue).is_some_and(|it| it.offsets.is_some() != is_stream) {
        let kind = if is_stream { "queue" } else { "stream" };
        return Err(Error::Invalid(format!("{queue} must be read as {kind}.\"NAME\"")));
    }
    Ok(())
}

/// Removes the queue that a pipeline has if it reads topics.
pub(crate) async fn remove_input_queue(
    broker: &Broker,
    vhost: &str,
    pipeline: &str,
    if_empty: bool,
) -> Result<(), Refusal> {
    let mut link = Link::open(broker, Identity::Broker("pipelines".into()), vhost).await?;
    let name = Box::new(hidden_queue(pipeline));
    link.ask(Command::DeleteQueue { name, if_unused: false, if_empty }).await.map(drop)
}
