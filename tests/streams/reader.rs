//! One consumer of the stream, on any protocol that pushes.

use lapin::options::BasicConsumeOptions;
use lapin::types::{AMQPValue, FieldTable};
use rumqttc::v5::mqttbytes::v5::{SubscribeProperties, SubscribeReasonCode};
use troika_test_support::{Broker, amqp, mqtt, mqtt5, stomp};

use crate::LOG;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Amqp,
    Stomp,
    Mqtt5,
    Mqtt311,
}

pub const ALL: [Via; 4] = [Via::Amqp, Via::Stomp, Via::Mqtt5, Via::Mqtt311];

/// Empty for what is not given.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    pub start: &'a str,
    pub name: &'a str,
    pub selector: &'a str,
    pub user: &'a str,
}

pub fn from(start: &str) -> Terms<'_> {
    Terms { start, ..Terms::default() }
}

#[allow(clippy::large_enum_variant)]
pub enum Reader {
    Amqp(lapin::Connection, lapin::Channel, lapin::Consumer),
    Stomp(stomp::Client),
    Mqtt5(mqtt5::Client),
    Mqtt311(mqtt::Client),
}

impl Via {
    pub async fn read(self, broker: &Broker, terms: Terms<'_>) -> Reader {
        self.try_read(broker, terms).await.unwrap_or_else(|cause| panic!("{self:?}: {cause}"))
    }

    /// The error is the broker's own text, which MQTT 3.1.1 has no place for.
    pub async fn try_read(self, broker: &Broker, terms: Terms<'_>) -> Result<Reader, String> {
        let user = if terms.user.is_empty() { "guest" } else { terms.user };
        let given = |names: [&'static str; 3]| {
            let all = names.into_iter().zip([terms.start, terms.name, terms.selector]);
            all.filter(|(_, value)| !value.is_empty()).collect::<Vec<_>>()
        };
        let arguments = given(["x-stream-offset", "x-stream-name", "x-selector"]);
        let client_id = format!("c{}", fastrand::u64(..));
        match self {
            Self::Amqp => {
                let connection = amqp::connect_as(broker, user, user).await.unwrap();
                let (channel, mut table) =
                    (amqp::channel(&connection).await, FieldTable::default());
                for (name, text) in arguments {
                    table.insert(name.into(), typed(text));
                }
                let options = BasicConsumeOptions::default();
                let consumer = channel.basic_consume("log".into(), "".into(), options, table).await;
                Ok(Reader::Amqp(connection, channel, consumer.map_err(|error| error.to_string())?))
            }
            Self::Stomp => {
                let login = [("login", user), ("passcode", user)];
                let mut client = stomp::connect_with(broker, &login).await.unwrap();
                let mut headers = given(["x-stream-offset", "x-stream-name", "selector"]);
                headers.extend([
                    ("destination", LOG),
                    ("id", "0"),
                    ("ack", "client"),
                    ("receipt", "0"),
                ]);
                client.write("SUBSCRIBE", &headers, "").await;
                let answer = client.next_frame().await.unwrap();
                answer.header("message").map_or(Ok(()), |cause| Err(cause.to_owned()))?;
                assert_eq!(answer.command, "RECEIPT");
                Ok(Reader::Stomp(client))
            }
            Self::Mqtt5 => {
                let mut options = mqtt5::options(broker, &client_id);
                options.set_credentials(user, user).set_manual_acks(true);
                let mut client = mqtt5::Client::connect(options).await;
                let user_properties =
                    arguments.iter().map(|&(a, b)| (a.into(), b.into())).collect();
                let (properties, qos) =
                    (SubscribeProperties { id: None, user_properties }, mqtt5::QoS::ExactlyOnce);
                client
                    .handle
                    .subscribe_with_properties("$stream/log", qos, properties)
                    .await
                    .unwrap();
                let suback = client.suback().await;
                match suback.return_codes[..] {
                    [SubscribeReasonCode::Success(mqtt5::QoS::AtLeastOnce)] => {
                        Ok(Reader::Mqtt5(client))
                    }
                    _ => Err(suback.properties.unwrap().reason_string.unwrap()),
                }
            }
            Self::Mqtt311 => {
                let mut options = mqtt::options(broker, &client_id);
                options.set_credentials(user, user).set_manual_acks(true);
                let mut client = mqtt::Client::connect(options).await;
                let options = given(["offset", "reader", "selector"]);
                let options: Vec<_> = options.iter().map(|(a, b)| format!("{a}={b}")).collect();
                let filter = format!("$stream/log?{}", options.join("&"));
                match client.subscribe(&filter, mqtt::QoS::AtLeastOnce).await.return_codes[..] {
                    [rumqttc::SubscribeReasonCode::Failure] => Err(String::new()),
                    _ => Ok(Reader::Mqtt311(client)),
                }
            }
        }
    }

    pub async fn assert_refuses(self, broker: &Broker, terms: Terms<'_>, cause: &str) {
        let text = self.try_read(broker, terms).await.err().expect(cause);
        assert!(self == Self::Mqtt311 || text.contains(cause), "{self:?}: {text}");
    }
}

/// As an AMQP client would give it.
fn typed(text: &str) -> AMQPValue {
    let seconds = text.strip_prefix("timestamp=").and_then(|seconds| seconds.parse().ok());
    let number = text.parse().ok().map(AMQPValue::LongLongInt);
    seconds.map(AMQPValue::Timestamp).or(number).unwrap_or(AMQPValue::LongString(text.into()))
}

impl Reader {
    /// The number in the next message, which it checks is that message's offset.
    pub async fn next(&mut self, acknowledges: bool) -> u64 {
        let (offset, body) = match self {
            Self::Amqp(_, _, consumer) => {
                let delivery = amqp::receive(consumer).await;
                if acknowledges {
                    delivery.ack(Default::default()).await.unwrap();
                }
                let offset =
                    &delivery.properties.headers().as_ref().unwrap().inner()["x-stream-offset"];
                (Some(offset.as_long_long_int().unwrap().to_string()), delivery.data)
            }
            Self::Stomp(client) => {
                let frame = client.receive().await;
                if acknowledges {
                    client.ack(&frame).await;
                }
                (Some(frame.header("x-stream-offset").unwrap().into()), frame.body)
            }
            Self::Mqtt5(client) => {
                let publish = client.receive().await;
                if acknowledges {
                    client.handle.ack(&publish).await.unwrap();
                }
                let (name, offset) = publish.properties.unwrap().user_properties.remove(0);
                assert_eq!(name, "x-stream-offset");
                (Some(offset), publish.payload.into())
            }
            Self::Mqtt311(client) => {
                let publish = client.receive().await;
                if acknowledges {
                    client.handle.ack(&publish).await.unwrap();
                }
                (None, publish.payload.into())
            }
        };
        let number = str::from_utf8(&body).unwrap().trim();
        assert_eq!(offset.as_deref().unwrap_or(number), number);
        number.parse().unwrap()
    }

    /// Takes and acknowledges exactly these.
    pub async fn expect(&mut self, numbers: impl IntoIterator<Item = u64>) {
        for number in numbers {
            assert_eq!(self.next(true).await, number);
        }
    }

    /// Returns once the broker has ended it, and its acknowledgements are on disk.
    pub async fn leave(self) {
        match self {
            Self::Amqp(connection, channel, _consumer) => {
                channel.basic_qos(0, Default::default()).await.unwrap();
                connection.close(200, "".into()).await.unwrap();
            }
            Self::Stomp(client) => client.disconnect().await,
            Self::Mqtt5(mut client) => client.unsubscribe("$stream/log").await,
            Self::Mqtt311(mut client) => client.unsubscribe("$stream/log?offset=first").await,
        }
    }
}
