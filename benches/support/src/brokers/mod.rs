//! The brokers, and what each can run.

mod installed;
mod setup;

use std::fmt;

use clap::ValueEnum;
use troika_clients::bench::{Feature, MqttVersion, Protocol, Target, Workload};

pub use self::installed::{Installed, peers_directory};
pub(crate) use self::setup::Setup;
use crate::ports::{Ports, loopback};
use crate::testbed::Transport;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Broker {
    #[value(skip)]
    Troika,
    Mosquitto,
    Rabbitmq,
    RabbitmqQuorum,
    Rumqttd,
    Nats,
    Activemq,
}

impl fmt::Display for Broker {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Troika => "Troika",
            Self::Mosquitto => "Mosquitto",
            Self::Rabbitmq => "RabbitMQ",
            Self::RabbitmqQuorum => "RabbitMQ (quorum queues)",
            Self::Rumqttd => "rumqttd",
            Self::Nats => "NATS",
            Self::Activemq => "ActiveMQ",
        })
    }
}

impl Broker {
    pub(crate) fn protocols(self) -> &'static [Protocol] {
        match self {
            Self::Troika | Self::Rabbitmq | Self::RabbitmqQuorum => {
                &[Protocol::Mqtt, Protocol::Amqp, Protocol::Stomp]
            }
            Self::Mosquitto | Self::Rumqttd | Self::Nats => &[Protocol::Mqtt],
            Self::Activemq => &[Protocol::Stomp],
        }
    }

    pub fn is_rabbitmq(self) -> bool {
        matches!(self, Self::Rabbitmq | Self::RabbitmqQuorum)
    }

    pub fn syncs_before_acknowledging(self) -> bool {
        matches!(self, Self::Troika | Self::RabbitmqQuorum | Self::Activemq)
    }

    pub fn is_set_up_for_tls(self) -> bool {
        matches!(self, Self::Troika | Self::Mosquitto | Self::Rabbitmq | Self::RabbitmqQuorum)
    }

    /// What it runs in place of `workload`, if it can run anything like it.
    pub fn equivalent(self, workload: Workload, mqtt_version: MqttVersion) -> Option<Workload> {
        match workload.feature {
            _ if !self.can_run(&workload, mqtt_version) => None,
            // RabbitMQ's delayed exchange is a plugin that it does not come with.
            Some(Feature::DelayedExchange) if self != Self::Troika => {
                Some(Workload { feature: Some(Feature::DelayByExpiry), ..workload })
            }
            _ => Some(workload),
        }
    }

    pub(crate) fn can_run(self, workload: &Workload, mqtt_version: MqttVersion) -> bool {
        let speaks = [workload.publish_over, workload.consume_over]
            .iter()
            .all(|used| self.protocols().contains(used));
        speaks
            && match self {
                Self::Rabbitmq => workload.qos < 2,
                // A clean MQTT session has no quorum queue, so it would only repeat the row above.
                Self::RabbitmqQuorum if workload.consume_over == Protocol::Mqtt => {
                    workload.qos == 1
                }
                // Quorum queues refuse `x-max-priority`, are not meant to come in thousands, and
                // have no part in a stream.
                Self::RabbitmqQuorum => {
                    !matches!(workload.feature, Some(Feature::Priorities | Feature::Stream))
                        && workload.shape.queues == 1
                }
                Self::Nats => workload.qos < 2 && mqtt_version == MqttVersion::V3,
                _ => true,
            }
    }

    pub(crate) fn target(self, ports: Ports, transport: &Transport) -> Target {
        let (tls, websocket) = (transport.certificate(), matches!(transport, Transport::WebSocket));
        let ports = Ports {
            mqtt: if websocket && self == Self::Troika { ports.http } else { ports.mqtt },
            ..ports
        };
        let address =
            |protocol| self.protocols().contains(&protocol).then(|| loopback(ports.of(protocol)));
        let [mqtt, amqp, stomp] = [Protocol::Mqtt, Protocol::Amqp, Protocol::Stomp].map(address);
        let ca_file = tls.map(|certificate| certificate.cert_file.clone());
        Target { mqtt, amqp, stomp, tls: tls.is_some(), ca_file, websocket, ..Target::default() }
    }
}
