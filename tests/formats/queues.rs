//! Format 1: users, topology, queues, sessions, retained messages and wills.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use rumqttc::v5::mqttbytes::v5::{LastWill, PublishProperties};
use serde_json::{Value, json};
use troika_test_support::http::Api;
use troika_test_support::mqtt_wire::{self, Wire};
use troika_test_support::mqtt5::{self, QoS};
use troika_test_support::{Broker, amqp, stomp};

const NAME: &str = "1-queues";
const CENTURY_MS: u64 = 100 * 365 * 86_400_000;
const DECLARED: &str = "[[rights]]\ntag = 'declared'\npublish = ['#']\n";
const DECLARED_RULES: &str = "topic-rules/%2F/declared?tag=true";
const DURABLE: &[(&str, &str)] = &[("durable", "true"), ("auto-delete", "false"), ("id", "kept")];

fn definitions() -> Value {
    let queue = |name, arguments| json!({"vhost": "/", "name": name, "durable": true, "auto_delete": false, "arguments": arguments});
    let binding = |source, kind, destination, key| {
        json!({"vhost": "/", "source": source, "destination_type": kind, "destination": destination,
            "routing_key": key, "arguments": {}})
    };
    json!({
        "vhosts": [{"name": "team"}],
        "users": [{"name": "sensor", "password": "its own password", "tags": ["monitoring"]}],
        "permissions": [{"user": "sensor", "vhost": "team", "configure": "^a", "write": "^b", "read": "^c"}],
        "policies": [{"vhost": "/", "name": "cap", "pattern": "^dead$", "apply-to": "queues",
            "priority": 3, "definition": {"max-length": 99}}],
        "exchanges": [{"vhost": "/", "name": "orders", "type": "direct", "durable": true,
            "auto_delete": false, "internal": false, "arguments": {"alternate-exchange": "amq.fanout"}}],
        "queues": [
            queue("dead", json!({})),
            queue("work", json!({"x-max-priority": 5, "x-message-ttl": CENTURY_MS, "x-delivery-limit": 9,
                "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})),
        ],
        "bindings": [binding("orders", "queue", "work", "new"), binding("amq.direct", "exchange", "orders", "new")],
    })
}

fn amqp_properties() -> BasicProperties {
    let mut headers = FieldTable::default();
    headers.insert("narrow".into(), AMQPValue::ShortInt(-7));
    BasicProperties::default().with_priority(4).with_headers(headers)
}

fn mqtt_properties() -> PublishProperties {
    let user_properties = vec![("b".into(), "1".into()), ("a".into(), "2".into())];
    PublishProperties { user_properties, ..Default::default() }
}

async fn publish_once(broker: &Broker) {
    let (mut wire, _) = Wire::resume(broker.mqtt(), "once").await.unwrap();
    let publish = mqtt_wire::publish(7, "plant/once", rumqttc::QoS::ExactlyOnce, "once");
    assert!(matches!(wire.exchange(publish).await, Some(rumqttc::Packet::PubRec(_))));
}

#[tokio::test]
#[ignore = "it made the fixture"]
async fn write() {
    let mut broker = Broker::setup().settings(DECLARED).start();
    Api::guest(&broker).get(DECLARED_RULES).await;
    Api::guest(&broker).post("definitions", definitions()).await;
    let mut session = mqtt5::connect_persistent(&broker, "session").await;
    session.subscribe("plant/+", QoS::ExactlyOnce).await;
    session.subscribe("$share/group/jobs", QoS::AtLeastOnce).await;
    session.disconnect().await;
    let mut client = stomp::connect(&broker).await;
    client.subscribe("/topic/news", &[DURABLE, &[("selector", "kind = 'a'")]].concat()).await;
    client.disconnect().await;
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    for body in ["rejected", "delivered"] {
        amqp::publish(&channel, "amq.direct", "new", body).await;
    }
    let mut consumer = amqp::consume(&channel, "work").await;
    amqp::receive(&mut consumer).await.reject(Default::default()).await.unwrap();
    amqp::receive(&mut consumer).await;
    connection.close(200, "".into()).await.unwrap();
    crate::checkpoint(&mut broker);

    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    amqp::publish_with(&channel, "orders", "new", "urgent", amqp_properties()).await;
    stomp::connect(&broker).await.send_with("/topic/news", &[("kind", "a")], "news").await;
    let mut options = mqtt5::options(&broker, "testator");
    options.set_last_will(LastWill::new("plant/will", "gone", QoS::AtLeastOnce, false, None));
    let mut client = mqtt5::Client::connect(options).await;
    let (handle, qos) = (&client.handle, QoS::AtLeastOnce);
    handle.publish_with_properties("plant/1", qos, true, "kept", mqtt_properties()).await.unwrap();
    client.acknowledged(qos).await;
    client.publish("jobs", qos, "shared").await;
    client.publish("$delayed/4000000000/plant/2", qos, "later").await;
    publish_once(&broker).await;
    crate::save(&broker, NAME);
}

/// Whether `found` has all that `wanted` has.
fn covers(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Array(found), Value::Array(wanted)) => {
            wanted.iter().all(|wanted| found.iter().any(|found| covers(found, wanted)))
        }
        (_, Value::Object(wanted)) => {
            wanted.iter().all(|(key, wanted)| key == "password" || covers(&found[key], wanted))
        }
        _ => found == wanted,
    }
}

#[tokio::test]
async fn topology_and_users_open() {
    let broker = crate::open(NAME, Broker::setup());
    let api = Api::guest(&broker);
    let exported = api.get("definitions").await;
    assert!(covers(&exported, &definitions()), "{exported:#}");
    Api::user(&broker, "sensor", "its own password").get("whoami").await;
    // Only the record of what the settings declared says that these must go.
    assert_eq!(api.try_get(DECLARED_RULES).await.status, 404);
    let delays = api.get("queues?kind=delay").await;
    assert!(covers(&delays, &json!([{"messages": 1}])), "{delays:#}");
}

#[tokio::test]
async fn queues_and_subscriptions_open() {
    let broker = crate::open(NAME, Broker::setup());
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    let mut work = amqp::consume(&channel, "work").await;
    let (urgent, again) = (amqp::receive(&mut work).await, amqp::receive(&mut work).await);
    assert_eq!((&urgent.data[..], urgent.redelivered), (&b"urgent"[..], false));
    assert_eq!(
        urgent.properties.headers().as_ref().unwrap().inner()["narrow"],
        AMQPValue::ShortInt(-7)
    );
    assert_eq!((&again.data[..], again.redelivered), (&b"delivered"[..], true));
    let dead = amqp::receive(&mut amqp::consume(&channel, "dead").await).await;
    assert_eq!(dead.data, b"rejected");
    assert!(dead.properties.headers().as_ref().unwrap().contains_key("x-death"));

    let mut client = stomp::connect(&broker).await;
    for kind in ["b", "a"] {
        client.send_with("/topic/news", &[("kind", kind)], kind).await;
    }
    client.subscribe("/topic/news", &[DURABLE, &[("selector", "kind = 'a'")]].concat()).await;
    let [old, new] = client.receive_many().await;
    assert_eq!((old.text(), old.header("kind"), new.text()), ("news", Some("a"), "a"));
}

#[tokio::test]
async fn sessions_retained_messages_and_wills_open() {
    let broker = crate::open(NAME, Broker::setup().settings("mqtt.will_grace_seconds = 0"));
    // Its packet id is still in use, so this is a repeat.
    publish_once(&broker).await;
    let mut client = mqtt5::connect(&broker, "new").await;
    client.subscribe("plant/1", QoS::AtLeastOnce).await;
    let retained = client.receive().await;
    assert_eq!(retained.properties.unwrap().user_properties, mqtt_properties().user_properties);
    client.publish("plant/last", QoS::AtLeastOnce, "last").await;

    let mut session = mqtt5::connect_persistent(&broker, "session").await;
    let mut bodies = Vec::new();
    while bodies.len() < 5 {
        bodies.push(session.receive().await.payload);
    }
    bodies.sort();
    assert_eq!(bodies, ["gone", "kept", "last", "once", "shared"]);
}
