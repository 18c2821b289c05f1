//! A client of any protocol behind one interface, so that one table can drive all nine pairs.

use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, Consumer};
use rumqttc::v5::mqttbytes::v5::PublishProperties;
use troika_test_support::mqtt5::QoS;
use troika_test_support::{Broker, amqp, mqtt5, stomp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Mqtt,
    Amqp,
    Stomp,
}

pub const PROTOCOLS: [Protocol; 3] = [Protocol::Mqtt, Protocol::Amqp, Protocol::Stomp];

/// Every sender with every receiver.
pub fn pairs() -> impl Iterator<Item = (Protocol, Protocol)> {
    PROTOCOLS.into_iter().flat_map(|from| PROTOCOLS.map(|to| (from, to)))
}

/// One place as each of [`PROTOCOLS`] spells it. AMQP's spelling here is `EXCHANGE:KEY`.
#[derive(Clone, Debug)]
pub struct Place([String; 3]);

impl Place {
    pub fn topic(mqtt: &str, key: &str) -> Self {
        Self([mqtt.into(), format!("amq.topic:{key}"), format!("/topic/{key}")])
    }

    pub fn queue(name: &str) -> Self {
        Self([format!("$queue/{name}"), format!(":{name}"), format!("/queue/{name}")])
    }

    pub fn in_stomp(mut self, destination: &str) -> Self {
        self.0[Protocol::Stomp as usize] = destination.into();
        self
    }

    pub fn spelled(&self, protocol: Protocol) -> &str {
        &self.0[protocol as usize]
    }
}

/// What all three protocols can say of a message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Letter {
    pub body: Vec<u8>,
    /// Sorted by name.
    pub headers: Vec<(String, String)>,
    pub content_type: Option<String>,
    pub correlation_id: Option<Vec<u8>>,
    /// As the party's protocol spells it.
    pub reply_to: Option<String>,
    pub expiry_seconds: Option<u32>,
    pub retained: bool,
}

impl Letter {
    pub fn of(body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().into(), ..Self::default() }
    }
}

pub enum Party {
    Mqtt(Box<mqtt5::Client>),
    Amqp { _connection: Box<Connection>, channel: Channel, consumer: Option<Consumer> },
    Stomp(stomp::Client),
}

impl Party {
    pub async fn connect(broker: &Broker, protocol: Protocol) -> Self {
        match protocol {
            Protocol::Mqtt => {
                let client_id = format!("party-{}", fastrand::u64(..));
                Self::Mqtt(Box::new(mqtt5::connect(broker, &client_id).await))
            }
            Protocol::Amqp => {
                let connection = amqp::connect(broker).await;
                let channel = amqp::channel(&connection).await;
                Self::Amqp { _connection: Box::new(connection), channel, consumer: None }
            }
            Protocol::Stomp => Self::Stomp(stomp::connect(broker).await),
        }
    }

    pub async fn subscriber(broker: &Broker, protocol: Protocol, place: &Place) -> Self {
        let mut party = Self::connect(broker, protocol).await;
        party.subscribe(place.spelled(protocol)).await;
        party
    }

    fn protocol(&self) -> Protocol {
        match self {
            Self::Mqtt(_) => Protocol::Mqtt,
            Self::Amqp { .. } => Protocol::Amqp,
            Self::Stomp(_) => Protocol::Stomp,
        }
    }

    /// Asks for the retained set too. An AMQP party may subscribe only once.
    pub async fn subscribe(&mut self, address: &str) {
        match self {
            Self::Mqtt(client) => drop(client.subscribe(address, QoS::AtLeastOnce).await),
            Self::Stomp(client) => client.subscribe(address, &[]).await,
            Self::Amqp { channel, consumer, .. } => {
                let queue = match address.split_once(':').unwrap() {
                    ("", queue) if queue.starts_with("amq.") => queue.into(),
                    ("", queue) => {
                        amqp::declare(channel, queue).await;
                        queue.into()
                    }
                    (exchange, key) => own_queue(channel, exchange, key).await,
                };
                let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
                let consume = channel.basic_consume(queue, "".into(), options, <_>::default());
                *consumer = Some(consume.await.unwrap());
            }
        }
    }

    pub async fn send(&mut self, place: &Place, letter: &Letter) {
        self.send_to(place.spelled(self.protocol()), letter).await;
    }

    /// Answers as any responder on its protocol does.
    pub async fn answer(&mut self, request: &Letter, body: &str) {
        let prefix = if self.protocol() == Protocol::Amqp { ":" } else { "" };
        let address = [prefix, request.reply_to.as_ref().expect("a reply address")].concat();
        let correlation_id = request.correlation_id.clone();
        self.send_to(&address, &Letter { correlation_id, ..Letter::of(body) }).await;
    }

    async fn send_to(&mut self, address: &str, letter: &Letter) {
        let Letter { body, retained, .. } = letter;
        match self {
            Self::Mqtt(client) => {
                let (qos, properties) = (QoS::AtLeastOnce, letter.mqtt_properties());
                let handle = &client.handle;
                let publish = handle.publish_with_properties(
                    address,
                    qos,
                    *retained,
                    body.clone(),
                    properties,
                );
                publish.await.unwrap();
                client.acknowledged(qos).await;
            }
            Self::Amqp { channel, .. } => {
                let (exchange, key) = address.split_once(':').unwrap();
                amqp::publish_with(channel, exchange, key, body, letter.amqp_properties()).await;
            }
            Self::Stomp(client) => {
                let headers = letter.stomp_headers();
                let headers =
                    Vec::from_iter(headers.iter().map(|(name, value)| (&**name, &**value)));
                client.send_with(address, &headers, body).await;
            }
        }
    }

    /// Where the next message says that it was sent, and the message.
    pub async fn receive_from(&mut self) -> (String, Letter) {
        let (address, mut letter) = match self {
            Self::Mqtt(client) => from_mqtt(client.receive().await),
            Self::Amqp { consumer, .. } => {
                from_amqp(amqp::receive(consumer.as_mut().unwrap()).await)
            }
            Self::Stomp(client) => from_stomp(client.receive().await),
        };
        // An AMQP publisher's order to retain is a header like any other, and travels on.
        letter.headers.retain(|(name, _)| name != "x-retain");
        letter.headers.sort();
        (address, letter)
    }

    pub async fn receive(&mut self) -> Letter {
        self.receive_from().await.1
    }
}

pub fn table(entries: impl IntoIterator<Item = (impl AsRef<str>, AMQPValue)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.as_ref().into(), value);
    }
    table
}

pub fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

async fn own_queue(channel: &Channel, exchange: &str, key: &str) -> lapin::types::ShortString {
    let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
    let queue = channel.queue_declare("".into(), options, <_>::default()).await.unwrap();
    let (name, arguments) = (queue.name().clone(), table([("x-retained", true.into())]));
    let bind =
        channel.queue_bind(name.clone(), exchange.into(), key.into(), <_>::default(), arguments);
    bind.await.unwrap();
    name
}

impl Letter {
    fn expiration(&self) -> Option<String> {
        self.expiry_seconds.map(|seconds| format!("{seconds}000"))
    }

    fn correlation_text(&self) -> Option<String> {
        self.correlation_id.clone().map(|id| String::from_utf8(id).unwrap())
    }

    fn mqtt_properties(&self) -> PublishProperties {
        PublishProperties {
            message_expiry_interval: self.expiry_seconds,
            response_topic: self.reply_to.clone(),
            correlation_data: self.correlation_id.clone().map(Into::into),
            user_properties: self.headers.clone(),
            content_type: self.content_type.clone(),
            ..Default::default()
        }
    }

    fn amqp_properties(&self) -> BasicProperties {
        let headers = self.headers.iter().map(|(name, value)| (&**name, text(value)));
        let retain = self.retained.then_some(("x-retain", true.into()));
        let mut properties = BasicProperties::default().with_headers(table(headers.chain(retain)));
        for (value, set) in [
            (self.content_type.clone(), BasicProperties::with_content_type as fn(_, _) -> _),
            (self.correlation_text(), BasicProperties::with_correlation_id),
            (self.reply_to.clone(), BasicProperties::with_reply_to),
            (self.expiration(), BasicProperties::with_expiration),
        ] {
            if let Some(value) = value {
                properties = set(properties, value.into());
            }
        }
        properties
    }

    fn stomp_headers(&self) -> Vec<(String, String)> {
        let typed = [
            ("content-type", self.content_type.clone()),
            ("correlation-id", self.correlation_text()),
            ("reply-to", self.reply_to.clone()),
            ("expiration", self.expiration()),
            ("retain", self.retained.then(|| "true".into())),
        ];
        let typed = typed.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        typed.chain(self.headers.clone()).collect()
    }
}

fn whole_seconds(milliseconds: String) -> u32 {
    milliseconds.parse::<u32>().unwrap().div_ceil(1_000)
}

fn from_mqtt(publish: rumqttc::v5::mqttbytes::v5::Publish) -> (String, Letter) {
    let properties = publish.properties.unwrap_or_default();
    let letter = Letter {
        body: publish.payload.into(),
        headers: properties.user_properties,
        content_type: properties.content_type,
        correlation_id: properties.correlation_data.map(Into::into),
        reply_to: properties.response_topic,
        expiry_seconds: properties.message_expiry_interval,
        retained: publish.retain,
    };
    (String::from_utf8(publish.topic.into()).unwrap(), letter)
}

fn from_amqp(delivery: lapin::message::Delivery) -> (String, Letter) {
    let properties = &delivery.properties;
    let owned = |text: &Option<lapin::types::ShortString>| text.as_ref().map(ToString::to_string);
    let mut headers = properties.headers().clone().unwrap_or_default().inner().clone();
    let letter = Letter {
        retained: headers.remove("x-retained") == Some(true.into()),
        headers: Vec::from_iter(headers.iter().map(|(name, value)| {
            (
                name.to_string(),
                value.as_long_string().map_or(format!("{value:?}"), ToString::to_string),
            )
        })),
        content_type: owned(properties.content_type()),
        correlation_id: owned(properties.correlation_id()).map(Into::into),
        reply_to: owned(properties.reply_to()),
        expiry_seconds: owned(properties.expiration()).map(whole_seconds),
        body: delivery.data.clone(),
    };
    (format!("{}:{}", delivery.exchange, delivery.routing_key), letter)
}

fn from_stomp(frame: stomp::Frame) -> (String, Letter) {
    let mut headers = frame.headers;
    let mut take = |name| {
        let at = headers.iter().position(|(other, _)| other == name)?;
        Some(headers.remove(at).1)
    };
    for name in ["subscription", "message-id", "redelivered", "content-length"] {
        assert!(take(name).is_some(), "a MESSAGE has {name}");
    }
    let address = take("destination").unwrap();
    let letter = Letter {
        body: frame.body,
        content_type: take("content-type"),
        correlation_id: take("correlation-id").map(Into::into),
        reply_to: take("reply-to"),
        expiry_seconds: take("expiration").map(whole_seconds),
        retained: take("retained").as_deref() == Some("true"),
        headers,
    };
    (address, letter)
}
