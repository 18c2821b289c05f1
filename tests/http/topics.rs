//! The topic tree, and retained messages.

use std::collections::BTreeMap;

use rumqttc::QoS;
use serde_json::{Value, json};
use troika_test_support::http::{Api, assert_has, column};
use troika_test_support::{Broker, mqtt, seeded_rng};

async fn publish(api: &Api, topic: &str, retain: bool) -> Value {
    let message = json!({ "topic": topic, "payload": topic, "retain": retain });
    api.post("exchanges/%2F/amq.topic/publish", message).await
}

async fn names(api: &Api, prefix: &str) -> Value {
    column(&api.get(&format!("topics/%2F?prefix={prefix}")).await["children"], "name")
}

#[tokio::test]
async fn live_values_are_kept_only_from_the_first_look() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    publish(&api, "plant/unseen", false).await;
    publish(&api, "plant/kept", true).await;
    assert_eq!(names(&api, "plant/").await, json!(["kept"]));

    assert_eq!(publish(&api, "plant/temp", false).await["routed"], false);
    mqtt::connect(&broker, "sensor")
        .await
        .publish("plant/temp", QoS::AtLeastOnce, [b'x'; 70_000])
        .await;
    let children = api.get("topics/%2F?prefix=plant/").await["children"].take();
    assert_has(&children[0], json!({ "topic": "plant/kept", "retained": true, "time": null }));
    assert_has(&children[1], json!({ "messages": 2, "last": { "payload_bytes": 70_000 } }));
    let value = api.get("topics/%2F/value?topic=plant/temp").await;
    assert_eq!(value["last"]["payload"].as_str().unwrap().len(), 64 << 10);
    assert_eq!(api.get("topics/%2F?prefix=plant/&limit=1").await["more"], true);

    assert_eq!(column(&api.get("retained/%2F?name=plant").await, "topic"), json!(["plant/kept"]));
    api.delete("retained/%2F?topic=plant/kept").await;
    assert_eq!(api.get("retained/%2F?name=plant").await, json!([]));
}

#[tokio::test]
async fn every_level_has_exactly_its_children() {
    let broker = Broker::start();
    let (api, mut rng) = (Api::guest(&broker), seeded_rng());
    let mut sensor = mqtt::connect(&broker, "sensor").await;
    names(&api, "").await;
    // Whether each child has a value, and children. The words sort on both sides of the separators.
    let mut tree: BTreeMap<String, BTreeMap<String, (bool, bool)>> = BTreeMap::new();
    for _ in 0..30 {
        let (mut topic, depth) = ("t".to_string(), rng.usize(1..4));
        for level in 1..=depth {
            let word = rng.choice(["a", "a-b", "a.b", "a0", ""]).unwrap();
            topic.push('/');
            let child = tree.entry(topic.clone()).or_default().entry(word.into()).or_default();
            *child = (child.0 || level == depth, child.1 || level < depth);
            topic.push_str(word);
        }
        match rng.bool() {
            true => sensor.publish_retained(&topic, QoS::AtLeastOnce, "x").await,
            false => sensor.publish(&topic, QoS::AtLeastOnce, "x").await,
        }
    }
    for (prefix, expected) in tree {
        let level = api.get(&format!("topics/%2F?prefix={prefix}")).await;
        let found = level["children"].as_array().unwrap().iter().map(|child| {
            let name = child["name"].as_str().unwrap().to_string();
            (name, (!child["last"].is_null(), child["has_children"] == true))
        });
        assert_eq!(found.collect::<BTreeMap<_, _>>(), expected, "{prefix}");
    }
}

#[tokio::test]
async fn a_user_sees_only_what_it_could_subscribe_to() {
    let broker = Broker::start();
    let guest = Api::guest(&broker);
    let ada = guest.add_user(&broker, "ada", "management").await;
    let rules = json!({ "subscribe": ["plant/#"], "deny_subscribe": ["plant/keys/#"] });
    guest.put("topic-rules/%2F/ada", rules).await;
    names(&guest, "").await;
    for (topic, retain) in
        [("plant/a", true), ("plant/keys/1", true), ("plant/keys/2", false), ("yard/a", true)]
    {
        publish(&guest, topic, retain).await;
    }
    assert_eq!(names(&guest, "").await, json!(["$SYS", "plant", "yard"]));
    assert_eq!(
        (names(&ada, "").await, names(&ada, "plant/").await),
        (json!(["plant"]), json!(["a"]))
    );
    assert_eq!(names(&ada, "plant/keys/").await, json!([]));
    assert_eq!(ada.try_get("topics/%2F/value?topic=plant/keys/2").await.status, 404);
    assert_eq!(column(&ada.get("retained/%2F").await, "topic"), json!(["plant/a"]));
    let removal = ada.call("DELETE", "retained/%2F?topic=plant/a", Value::Null).await;
    removal.expect_failure(403, "write access");
}

#[tokio::test]
async fn a_topic_permission_becomes_topic_rules_and_opens_nothing() {
    let broker = Broker::start();
    let guest = Api::guest(&broker);
    let ada = guest.add_user(&broker, "ada", "management").await;
    let path = "topic-permissions/%2F/ada";
    let keys = |write| json!({ "exchange": "amq.topic", "write": write, "read": ".*" });
    guest.call("PUT", path, keys(".*")).await.expect_failure(400, "permission in the vhost first");
    guest.put("permissions/%2F/ada", json!({ "configure": "", "write": ".*", "read": "" })).await;
    guest.call("PUT", path, keys("^a[0-9]$")).await.expect_failure(400, "no MQTT filter");
    let own = r"^plant\.{username}\.[^.]*$";
    assert_eq!(guest.put(path, keys(own)).await, 201);

    assert_has(&guest.get(path).await[0], json!({ "user": "ada", "write": own, "read": "^$" }));
    assert_eq!(guest.get("topic-rules/%2F/ada").await["publish"], json!(["plant/{username}/+"]));
    publish(&ada, "plant/ada/1", true).await;
    assert_eq!(names(&ada, "").await, json!([]));
    let elsewhere = json!({ "topic": "plant/eve/1", "payload": "" });
    assert_eq!(ada.call("POST", "exchanges/%2F/amq.topic/publish", elsewhere).await.status, 403);
    guest.delete(path).await;
    assert_eq!(guest.get("topic-permissions").await, json!([]));
}
