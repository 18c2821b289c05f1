//! The protocols that this binary speaks.

use troika_broker::Dialects;
use troika_config::ListenerName;
use troika_transport::Protocol;

/// Each protocol, with its listeners.
pub const ALL: [(Protocol, [ListenerName; 2]); 3] = [
    (Protocol::of::<troika_mqtt::Mqtt>(), [ListenerName::Mqtt, ListenerName::Mqtts]),
    (Protocol::of::<troika_amqp::Amqp>(), [ListenerName::Amqp, ListenerName::Amqps]),
    (Protocol::of::<troika_stomp::Stomp>(), [ListenerName::Stomp, ListenerName::Stomps]),
];

/// Those of listeners that are off too, since stored messages may be written in them.
pub fn dialects() -> Dialects {
    Dialects::new(ALL.map(|(protocol, _)| protocol.dialect()))
}
