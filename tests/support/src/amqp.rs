//! AMQP 0-9-1, through lapin.

use futures_lite::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties, Consumer};

use crate::{Broker, within};

/// Logs in as `guest`.
pub async fn connect(broker: &Broker) -> Connection {
    connect_as(broker, "guest", "guest").await.expect("the broker to admit guest")
}

pub async fn connect_as(broker: &Broker, user: &str, password: &str) -> lapin::Result<Connection> {
    let uri = format!("amqp://{user}:{password}@{}/%2f", broker.amqp());
    within("an AMQP connection", Connection::connect(&uri, ConnectionProperties::default())).await
}

/// A new channel in confirm mode.
pub async fn channel(connection: &Connection) -> Channel {
    let channel = within("channel.open-ok", connection.create_channel()).await.unwrap();
    within("confirm.select-ok", channel.confirm_select(Default::default())).await.unwrap();
    channel
}

/// Declares a durable queue, and returns how many messages wait in it.
pub async fn declare(channel: &Channel, queue: &str) -> u32 {
    let options = QueueDeclareOptions { durable: true, ..Default::default() };
    let declare = channel.queue_declare(queue.into(), options, Default::default());
    within("queue.declare-ok", declare).await.unwrap().message_count()
}

pub async fn bind(channel: &Channel, queue: &str, exchange: &str, key: &str) {
    let (options, arguments) = Default::default();
    let bind = channel.queue_bind(queue.into(), exchange.into(), key.into(), options, arguments);
    within("queue.bind-ok", bind).await.unwrap();
}

/// Publishes, and waits for the confirm if the channel is in confirm mode.
pub async fn publish(channel: &Channel, exchange: &str, key: &str, body: impl AsRef<[u8]>) {
    publish_with(channel, exchange, key, body, BasicProperties::default()).await;
}

pub async fn publish_with(
    channel: &Channel,
    exchange: &str,
    key: &str,
    body: impl AsRef<[u8]>,
    properties: BasicProperties,
) {
    let (exchange, key, options) = (exchange.into(), key.into(), Default::default());
    let publish = channel.basic_publish(exchange, key, options, body.as_ref(), properties);
    let confirm = within("the broker to read", publish).await.unwrap();
    assert!(!within("a confirm", confirm).await.unwrap().is_nack(), "the publish was nacked");
}

/// A consumer whose deliveries the test must acknowledge.
pub async fn consume(channel: &Channel, queue: &str) -> Consumer {
    let options = BasicConsumeOptions::default();
    let consume = channel.basic_consume(queue.into(), "".into(), options, Default::default());
    within("basic.consume-ok", consume).await.unwrap()
}

pub async fn receive(consumer: &mut Consumer) -> Delivery {
    within("a delivery", consumer.next()).await.expect("the consumer to be live").unwrap()
}
