//! The Message Expiry Interval.

use std::time::Instant;

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::*;

use crate::let_pass;

/// MQTT-3.3.2-5, MQTT-3.3.2-6.
#[test]
fn it_counts_down_wherever_a_message_waits_and_while_the_broker_is_down() {
    const FILTERS: [&str; 3] = ["t/+", "$share/g/t/+", "$queue/q"];
    let broker = &mut Broker::start();
    for filter in FILTERS {
        let mut client = V5.resume(broker, filter);
        client.subscribe(filter, 1);
        client.disconnect();
    }
    let start = Instant::now();
    let mut publisher = V5.client(broker, "publisher");
    for (name, seconds) in [("brief", 1), ("long", 1_000)] {
        for topic in [&format!("t/{name}"), "$queue/q"] {
            publisher.publish(message(topic, 1, name).retained().with(message_expiry(seconds)));
        }
    }
    broker.kill();
    let_pass(1_100);
    broker.restart();
    let newcomer = V5.subscriber(broker, "newcomer", "t/+", 1);
    for mut client in FILTERS.map(|filter| V5.resume(broker, filter)).into_iter().chain([newcomer])
    {
        let got = client.take();
        assert_eq!(got.text(), "long");
        let left =
            u32::from_be_bytes(find(&got.properties, MESSAGE_EXPIRY).unwrap().try_into().unwrap());
        assert!((999 - start.elapsed().as_secs() as u32..1_000).contains(&left), "{left}");
        assert_eq!(client.texts(), NOTHING);
    }
}

/// MQTT-3.3.2-5, MQTT-4.3.3-7, MQTT-4.3.3-13.
#[test]
fn it_ends_messages_that_wait_but_no_delivery_that_has_begun() {
    let broker = &mut Broker::start();
    let mut client = V5.connect("c").lasting().with(receive_maximum(1)).open(broker);
    client.subscribe("t", 2);
    for (qos, text) in [(2, "begun"), (1, "waiting"), (0, "waiting at QoS 0")] {
        client.publish(message("t", qos, text).retained().with(message_expiry(1)));
    }
    let begun = client.receive();
    assert_eq!(begun.properties, [message_expiry(1)]);
    client.sync();
    let_pass(1_100);
    assert_eq!(V5.subscriber(broker, "newcomer", "t", 1).texts(), NOTHING);
    let resent = |broker: &Broker| -> Vec<_> {
        V5.resume(broker, "c").exactly(1).iter().map(|got| (got.id, got.payload.clone())).collect()
    };
    assert_eq!(resent(broker), [(begun.id, begun.payload.clone())]);
    broker.restart();
    let mut client = V5.resume(broker, "c");
    assert_eq!(client.take().id, begun.id);
    assert_eq!(client.texts(), NOTHING);
}
