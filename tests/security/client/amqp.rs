//! The steps that AMQP has, through lapin.

use std::net::SocketAddr;

use futures_lite::StreamExt;
use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, Consumer, ExchangeKind};
use troika_test_support::within;

use super::{Login, Outcome, Place, Step};

pub struct Amqp {
    pub connection: Connection,
    consumer: Option<Consumer>,
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

fn table<'a>(fields: impl IntoIterator<Item = (&'a str, AMQPValue)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in fields {
        table.insert(name.into(), value);
    }
    table
}

fn none<T: Default>() -> T {
    T::default()
}

async fn send(channel: &Channel, to: Place<'_>, headers: FieldTable) -> lapin::Result<()> {
    let ((exchange, key), body) = (to.exchange_and_key(), to.name().as_bytes());
    let properties = BasicProperties::default().with_headers(headers);
    channel.basic_publish(exchange.into(), key.into(), none(), body, properties).await?.await?;
    Ok(())
}

async fn publish(channel: &Channel, to: Place<'_>, headers: FieldTable) -> lapin::Result<()> {
    channel.confirm_select(none()).await?;
    send(channel, to, headers).await
}

async fn bind(
    channel: &Channel,
    from: Place<'_>,
    to: Place<'_>,
    headers: FieldTable,
) -> lapin::Result<()> {
    let (source, key) = from.exchange_and_key();
    let (source, key) = (source.into(), key.into());
    match to {
        Place::Queue(name) => channel.queue_bind(name.into(), source, key, none(), headers).await,
        _ => {
            channel
                .exchange_bind(to.exchange_and_key().0.into(), source, key, none(), headers)
                .await
        }
    }
}

impl Amqp {
    pub(super) async fn connect(address: SocketAddr, login: Login<'_>) -> Outcome<Self> {
        let Login { user, password, vhost, .. } = login;
        let uri = format!("amqp://{user}:{password}@{address}/{}", vhost.replace('/', "%2f"));
        let connection = within("a connection", Connection::connect(&uri, none())).await;
        Ok(Self { connection: connection.map_err(|error| error.to_string())?, consumer: None })
    }

    pub(super) async fn attempt(&mut self, step: Step<'_>) -> Option<Outcome> {
        if matches!(step, Step::Delay(_) | Step::Will(_) | Step::Share(_)) {
            return None;
        }
        Some(within("an answer", self.take(step)).await.map_err(|error| error.to_string()))
    }

    async fn consume(&mut self, channel: &Channel, queue: &str) -> lapin::Result<()> {
        let options = BasicConsumeOptions { no_ack: true, ..none() };
        self.consumer =
            Some(channel.basic_consume(queue.into(), "".into(), options, none()).await?);
        Ok(())
    }

    /// Each on a channel of its own, since a refusal closes that.
    async fn take(&mut self, step: Step<'_>) -> lapin::Result<()> {
        let channel = &self.connection.create_channel().await?;
        let texts =
            |fields: &[(&str, &str)]| table(fields.iter().map(|(name, it)| (*name, text(it))));
        let flag = |name| table([(name, AMQPValue::Boolean(true))]);
        match step {
            Step::Publish(to) => publish(channel, to, none()).await,
            Step::Retain(topic) => publish(channel, Place::Topic(topic), flag("x-retain")).await,
            Step::Copy(to, header, copy) => {
                let keys = AMQPValue::FieldArray(vec![text(&copy.exchange_and_key().1)].into());
                publish(channel, to, table([(header, keys)])).await
            }
            Step::Commit(to) => {
                channel.tx_select().await?;
                send(channel, to, none()).await?;
                channel.tx_commit().await
            }
            Step::Subscribe(Place::Queue(name)) => self.consume(channel, name).await,
            Step::Subscribe(from) => {
                let options = QueueDeclareOptions { exclusive: true, ..none() };
                let queue = channel.queue_declare("".into(), options, none()).await?;
                let queue = queue.name().as_str();
                bind(channel, from, Place::Queue(queue), flag("x-retained")).await?;
                self.consume(channel, queue).await
            }
            Step::AwaitReplies => self.consume(channel, "amq.rabbitmq.reply-to").await,
            Step::Get(name) => channel.basic_get(name.into(), none()).await.map(drop),
            Step::Purge(name) => channel.queue_purge(name.into(), none()).await.map(drop),
            Step::Inspect(name) => {
                let options = QueueDeclareOptions { passive: true, ..none() };
                channel.queue_declare(name.into(), options, none()).await.map(drop)
            }
            Step::DeclareQueue(name, arguments) => {
                let options = QueueDeclareOptions { durable: true, ..none() };
                channel.queue_declare(name.into(), options, texts(arguments)).await.map(drop)
            }
            Step::DeleteQueue(name) => channel.queue_delete(name.into(), none()).await.map(drop),
            Step::DeclareExchange(name, arguments) => {
                let options = ExchangeDeclareOptions { durable: true, ..none() };
                channel
                    .exchange_declare(name.into(), ExchangeKind::Fanout, options, texts(arguments))
                    .await
            }
            Step::DeleteExchange(name) => channel.exchange_delete(name.into(), none()).await,
            Step::Bind(from, to) => bind(channel, from, to, none()).await,
            Step::Unbind(from, to) => {
                let (source, key) = from.exchange_and_key();
                channel.queue_unbind(to.name().into(), source.into(), key.into(), none()).await
            }
            Step::Delay(_) | Step::Will(_) | Step::Share(_) => unreachable!("AMQP has none"),
        }
    }

    pub(super) async fn receive(&mut self) -> Outcome<String> {
        let delivery = within("a delivery", self.consumer.as_mut().unwrap().next()).await;
        let delivery = delivery.ok_or("cancelled")?.map_err(|error| error.to_string())?;
        Ok(String::from_utf8(delivery.data).unwrap())
    }
}
