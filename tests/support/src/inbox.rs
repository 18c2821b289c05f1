//! Packets that a client has received and its test has not yet looked at.

use std::collections::VecDeque;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;

use crate::within;

pub(crate) struct Inbox<Packet, Error> {
    incoming: UnboundedReceiver<Packet>,
    passed_over: VecDeque<Packet>,
    reader: JoinHandle<Error>,
}

impl<Packet, Error: Send + 'static> Inbox<Packet, Error> {
    /// `read` forwards packets until the connection ends, and returns why it did.
    pub fn spawn<Reader>(read: impl FnOnce(UnboundedSender<Packet>) -> Reader) -> Self
    where
        Reader: Future<Output = Error> + Send + 'static,
    {
        let (sender, incoming) = unbounded_channel();
        Self { incoming, passed_over: VecDeque::new(), reader: tokio::spawn(read(sender)) }
    }

    /// The first packet that `pick` accepts, or `None` once the connection has ended.
    pub async fn take<T>(&mut self, what: &str, pick: impl Fn(&Packet) -> Option<T>) -> Option<T> {
        let mut earlier = self.passed_over.iter().enumerate();
        if let Some((index, picked)) = earlier.find_map(|(i, packet)| Some((i, pick(packet)?))) {
            self.passed_over.remove(index);
            return Some(picked);
        }
        loop {
            let packet = within(what, self.incoming.recv()).await?;
            match pick(&packet) {
                Some(picked) => return Some(picked),
                None => self.passed_over.push_back(packet),
            }
        }
    }

    pub async fn expect<T>(&mut self, what: &str, pick: impl Fn(&Packet) -> Option<T>) -> T {
        self.take(what, pick).await.unwrap_or_else(|| panic!("the connection ended before {what}"))
    }

    pub async fn closed(mut self) -> Error {
        within("the connection to end", &mut self.reader).await.unwrap()
    }
}

impl<Packet, Error> Drop for Inbox<Packet, Error> {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

/// Defines `Client` over the rumqttc types in scope, which both MQTT versions name alike.
macro_rules! mqtt_client {
    () => {
        /// A connection that never reconnects. Dropping it closes the socket with no DISCONNECT.
        pub struct Client {
            /// For what the methods here do not cover.
            pub handle: AsyncClient,
            pub connack: ConnAck,
            inbox: crate::inbox::Inbox<Packet, ConnectionError>,
        }

        /// Connects with a clean session and no login.
        pub async fn connect(broker: &crate::Broker, client_id: &str) -> Client {
            Client::connect(options(broker, client_id)).await
        }

        impl Client {
            pub async fn connect(options: MqttOptions) -> Self {
                Self::try_connect(options).await.expect("the broker to accept CONNECT")
            }

            pub async fn try_connect(options: MqttOptions) -> Result<Self, Box<ConnectionError>> {
                let (handle, mut events) = AsyncClient::new(options, 1_024);
                let connack = match crate::within("CONNACK", events.poll()).await? {
                    Event::Incoming(Packet::ConnAck(connack)) => connack,
                    other => panic!("expected CONNACK, got {other:?}"),
                };
                let inbox = crate::inbox::Inbox::spawn(|packets| async move {
                    loop {
                        match events.poll().await {
                            Ok(Event::Incoming(packet)) => drop(packets.send(packet)),
                            Ok(Event::Outgoing(_)) => {}
                            Err(error) => {
                                for event in events.state.events.drain(..) {
                                    if let Event::Incoming(packet) = event {
                                        drop(packets.send(packet));
                                    }
                                }
                                return error;
                            }
                        }
                    }
                });
                Ok(Self { handle, connack, inbox })
            }

            /// The first unread packet that `pick` accepts. The others stay unread.
            pub async fn expect<T>(
                &mut self,
                what: &str,
                pick: impl Fn(&Packet) -> Option<T>,
            ) -> T {
                self.inbox.expect(what, pick).await
            }

            /// The next unread packet, or `None` once the connection has ended.
            pub async fn next_packet(&mut self) -> Option<Packet> {
                self.inbox.take("a packet", |packet| Some(packet.clone())).await
            }

            pub async fn subscribe(&mut self, filter: &str, qos: QoS) -> SubAck {
                self.handle.subscribe(filter, qos).await.unwrap();
                self.suback().await
            }

            pub async fn suback(&mut self) -> SubAck {
                self.expect("SUBACK", |packet| match packet {
                    Packet::SubAck(suback) => Some(suback.clone()),
                    _ => None,
                })
                .await
            }

            pub async fn unsubscribe(&mut self, filter: &str) {
                self.handle.unsubscribe(filter).await.unwrap();
                self.expect("UNSUBACK", |packet| {
                    matches!(packet, Packet::UnsubAck(_)).then_some(())
                })
                .await;
            }

            /// Publishes, and waits for the last acknowledgement that `qos` has.
            pub async fn publish(&mut self, topic: &str, qos: QoS, body: impl AsRef<[u8]>) {
                self.handle.publish(topic, qos, false, body.as_ref().to_vec()).await.unwrap();
                self.acknowledged(qos).await;
            }

            pub async fn publish_retained(
                &mut self,
                topic: &str,
                qos: QoS,
                body: impl AsRef<[u8]>,
            ) {
                self.handle.publish(topic, qos, true, body.as_ref().to_vec()).await.unwrap();
                self.acknowledged(qos).await;
            }

            /// Waits for one publish at `qos` to complete.
            pub async fn acknowledged(&mut self, qos: QoS) {
                if qos == QoS::ExactlyOnce {
                    self.expect("PUBREC", |packet| {
                        matches!(packet, Packet::PubRec(_)).then_some(())
                    })
                    .await;
                }
                if qos != QoS::AtMostOnce {
                    self.expect("PUBACK or PUBCOMP", |packet| {
                        matches!(packet, Packet::PubAck(_) | Packet::PubComp(_)).then_some(())
                    })
                    .await;
                }
            }

            pub async fn receive(&mut self) -> Publish {
                self.expect("PUBLISH", |packet| match packet {
                    Packet::Publish(publish) => Some(publish.clone()),
                    _ => None,
                })
                .await
            }

            /// Sends DISCONNECT, and waits for the broker to close.
            pub async fn disconnect(self) {
                self.handle.disconnect().await.unwrap();
                self.closed().await;
            }

            /// Waits for the connection to end, and says why it did.
            pub async fn closed(self) -> ConnectionError {
                self.inbox.closed().await
            }
        }
    };
}

pub(crate) use mqtt_client;
