//! What 5.0 carries beside a payload.

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::*;

/// MQTT-3.3.2-4, MQTT-3.3.2-15 to MQTT-3.3.2-18, MQTT-3.3.2-20.
#[test]
fn properties_arrive_as_they_were_sent_whether_live_stored_or_retained() {
    let broker = &mut Broker::start();
    let properties = vec![
        user("b", "1"),
        correlation_data(&[0, 0xFF]),
        user("a", ""),
        payload_format(0),
        content_type(""),
        response_topic("replies/10.0.0.1"),
        user("b", "1"),
    ];
    V5.resume(broker, "offline").subscribe("t", 1);
    let mut live = V5.subscriber(broker, "live", "t", 0);
    let mut sent = Message { properties: properties.clone(), ..message("t", 1, "x").retained() };
    // This belongs to the publisher's connection, and not to the message.
    sent.properties.insert(3, topic_alias(1));
    V5.client(broker, "publisher").publish(sent);
    assert_eq!(live.take().properties, properties);
    broker.restart();
    assert_eq!(V5.resume(broker, "offline").take().properties, properties);
    assert_eq!(V5.subscriber(broker, "newcomer", "t", 1).take().properties, properties);
}

#[test]
fn a_request_finds_its_way_back() {
    let broker = &Broker::start();
    let mut responder = V5.subscriber(broker, "responder", "requests", 1);
    for reply_to in ["replies/7", "$queue/replies"] {
        let mut requester = V5.subscriber(broker, "requester", reply_to, 1);
        let request = message("requests", 1, "ping").with(response_topic(reply_to));
        requester.publish(request.with(correlation_data(b"42")));
        let [Property(_, topic), correlation] = &responder.take().properties[..] else { panic!() };
        let topic = str::from_utf8(&topic[2..]).unwrap();
        responder.publish(message(topic, 1, "pong").with(correlation.clone()));
        let response = requester.take();
        assert_eq!((&*response.topic, response.text()), (reply_to, "pong"));
        assert_eq!(response.properties, [correlation_data(b"42")]);
    }
}
