//! The protocols that this binary speaks.

use troika_broker::Dialects;
use troika_config::{Addresses, Listen};
use troika_transport::Protocol;

/// Each protocol, with where it is to listen.
pub fn all(listen: &Listen) -> [(Protocol, &Addresses); 3] {
    [
        (Protocol::of::<troika_mqtt::Mqtt>(), &listen.mqtt),
        (Protocol::of::<troika_amqp::Amqp>(), &listen.amqp),
        (Protocol::of::<troika_stomp::Stomp>(), &listen.stomp),
    ]
}

/// Those of listeners that are off too, since stored messages may be written in them.
pub fn dialects(listen: &Listen) -> Dialects {
    Dialects::new(all(listen).map(|(protocol, _)| protocol.dialect()))
}
