//! MQTT 5.0, through rumqttc.

use rumqttc::v5::mqttbytes::v5::{ConnAck, Publish, SubAck};
pub use rumqttc::v5::mqttbytes::{QoS, v5::Packet};
use rumqttc::v5::{AsyncClient, ConnectionError, Event, MqttOptions};

/// A clean start with no login, and no limit on packet size.
pub fn options(broker: &crate::Broker, client_id: &str) -> MqttOptions {
    let address = broker.mqtt();
    let mut options = MqttOptions::new(client_id, address.ip().to_string(), address.port());
    options.set_max_packet_size(Some(crate::mqtt::LARGEST_PACKET_BYTES));
    options.set_connection_timeout(crate::DEADLINE.as_secs());
    options
}

/// Starts or resumes a session that never expires.
pub async fn connect_persistent(broker: &crate::Broker, client_id: &str) -> Client {
    let mut options = options(broker, client_id);
    options.set_clean_start(false).set_session_expiry_interval(Some(u32::MAX));
    Client::connect(options).await
}

crate::inbox::mqtt_client!();
