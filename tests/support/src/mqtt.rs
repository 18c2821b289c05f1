//! MQTT 3.1.1, through rumqttc.

use rumqttc::{AsyncClient, ConnAck, ConnectionError, Event, MqttOptions, Publish, SubAck};
pub use rumqttc::{Packet, QoS};

pub(crate) const LARGEST_PACKET_BYTES: u32 = (1 << 28) - 1;

/// A clean session with no login, and no limit on packet size.
pub fn options(broker: &crate::Broker, client_id: &str) -> MqttOptions {
    let address = broker.mqtt();
    let mut options = MqttOptions::new(client_id, address.ip().to_string(), address.port());
    options.set_max_packet_size(LARGEST_PACKET_BYTES as usize, LARGEST_PACKET_BYTES as usize);
    options
}

/// Starts or resumes a session that outlives its connection.
pub async fn connect_persistent(broker: &crate::Broker, client_id: &str) -> Client {
    let mut options = options(broker, client_id);
    options.set_clean_session(false);
    Client::connect(options).await
}

crate::inbox::mqtt_client!();
