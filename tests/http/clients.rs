//! Who is connected, what they listen to, and why they left.

use lapin::options::{BasicConsumeOptions, BasicQosOptions};
use rumqttc::QoS;
use serde_json::{Value, json};
use troika_test_support::http::{Api, assert_has, column, fill};
use troika_test_support::{Broker, Raw, amqp, mqtt, stomp};

async fn path_of(api: &Api, filter: &str) -> String {
    let found = api.get(&format!("connections?name={filter}")).await;
    format!("connections/{}", found[0]["name"].as_str().unwrap().replace(' ', "%20"))
}

#[tokio::test]
async fn clients_of_every_protocol_are_listed_with_their_subscriptions() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let mut sensor = mqtt::connect(&broker, "sensor").await;
    sensor.subscribe("plant/+/v1.2", QoS::AtLeastOnce).await;
    sensor.subscribe("$share/g/yard/#", QoS::AtMostOnce).await;
    let mut page = stomp::connect_with(&broker, &[("client-id", "page")]).await.unwrap();
    page.subscribe("/topic/news.*", &[]).await;
    let _worker = amqp::connect(&broker).await;

    let all = api.get("connections?sort=protocol").await;
    assert_eq!(column(&all, "protocol"), json!(["AMQP 0-9-1", "MQTT", "STOMP"]));
    assert_eq!(column(&all, "user"), json!(["guest", null, null]));
    let filters = async |client| {
        column(&api.get(&path_of(&api, client).await).await["subscriptions"], "filter")
    };
    assert_eq!(filters("sensor").await, json!(["plant/+/v1.2", "$share/g/yard/#"]));
    assert_eq!(filters("page").await, json!(["news/+"]));
    assert_eq!(column(&api.get("subscriptions?name=sensor").await, "qos"), json!([0, 1]));
    assert_eq!(api.get("queues").await, json!([]));
    let kinds = column(&api.get("queues?kind=all&sort=kind").await, "kind");
    assert_eq!(kinds, json!(["session", "share", "subscription"]));
}

/// The figures are those that RabbitMQ 4.2 gives after the same steps.
#[tokio::test]
async fn a_busy_queue_has_the_fields_that_flower_keda_and_telegraf_read() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    fill(&broker, "jobs", 8).await;
    api.post("queues/%2F/jobs/get", json!({ "ackmode": "ack_requeue_false" })).await;
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    channel.basic_qos(3, BasicQosOptions::default()).await.unwrap();
    let (options, arguments) = (BasicConsumeOptions::default(), Default::default());
    let mut consumer =
        channel.basic_consume("jobs".into(), "w".into(), options, arguments).await.unwrap();
    amqp::receive(&mut consumer).await.ack(Default::default()).await.unwrap();
    api.wait_for("queues/%2F/jobs", |queue| queue["messages"] == 6).await;

    let depths = json!({ "messages": 6, "messages_ready": 3, "messages_unacknowledged": 3 });
    let stats = json!({ "publish": 8, "deliver": 4, "deliver_get": 5, "ack": 1, "redeliver": 0 });
    let (queue, overview) = (api.get("queues/%2F/jobs").await, api.get("overview").await);
    assert_has(&queue, depths.clone());
    assert_has(&queue, json!({ "message_stats": stats, "consumers": 1, "message_bytes": 6 }));
    let counts = json!({ "channels": 1, "connections": 1, "consumers": 1, "queues": 1 });
    assert_has(
        &overview,
        json!({ "queue_totals": depths, "message_stats": stats, "object_totals": counts }),
    );
    let expected =
        json!({ "consumer_tag": "w", "prefetch_count": 3, "channel_details": { "number": 1 } });
    assert_has(&queue["consumer_details"][0], expected.clone());
    assert_has(&api.get("consumers/%2F").await[0], expected);
    assert_has(
        &api.get("channels").await[0],
        json!({ "consumer_count": 1, "messages_unacknowledged": 3 }),
    );
    let through = json!({ "message_stats": { "publish_in": 8, "publish_out": 8 } });
    assert_has(&api.get("exchanges/%2F/amq.default").await, through);
    let node = format!("nodes/{}/memory", overview["node"].as_str().unwrap());
    assert!(api.get(&node).await["memory"]["total"]["rss"].as_u64() > Some(1 << 20));
}

#[tokio::test]
async fn each_ending_is_kept_with_its_reason() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let mut count = 0;
    let mut latest = async || {
        count += 1;
        api.wait_for("disconnections", |all| all.as_array().unwrap().len() == count).await;
        api.get("disconnections").await[0].take()
    };
    drop(Raw::connect(broker.mqtt()).await);
    mqtt::connect(&broker, "polite").await.disconnect().await;
    assert_has(&latest().await, json!({ "client_id": "polite", "cause": "goodbye" }));
    drop(stomp::connect(&broker).await);
    assert_has(&latest().await, json!({ "protocol": "STOMP", "cause": "lost" }));
    let (_first, _second) =
        (mqtt::connect(&broker, "twin").await, mqtt::connect(&broker, "twin").await);
    assert_has(&latest().await, json!({ "client_id": "twin", "cause": "taken_over" }));
    stomp::connect(&broker).await.expect_refusal("SEND", &[], "destination").await;
    let fault = latest().await;
    assert!(
        fault["cause"] == "fault" && fault["reason"].to_string().contains("destination"),
        "{fault}"
    );
    amqp::connect_as(&broker, "guest", "wrong").await.unwrap_err();
    assert_has(&latest().await, json!({ "cause": "bad_login", "vhost": null }));

    let sensor = mqtt::connect_persistent(&broker, "sensor").await;
    api.delete(&path_of(&api, "sensor").await).await;
    sensor.closed().await;
    let reason = json!({ "cause": "by_broker", "reason": "an operator closed it" });
    assert_has(&latest().await, reason.clone());
    assert_has(
        &api.get("sessions/%2F/sensor").await,
        json!({ "connected": false, "last_disconnect": reason }),
    );
}

#[tokio::test]
async fn only_an_administrator_reaches_into_a_session() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    let ada = api.add_user(&broker, "ada", "management").await;
    api.put("permissions/%2F/ada", json!({ "configure": ".*", "write": ".*", "read": ".*" })).await;
    let mut options = mqtt::options(&broker, "sensor");
    options.set_clean_session(false).set_credentials("ada", "ada");
    let mut sensor = mqtt::Client::connect(options.clone()).await;
    sensor.subscribe("t", QoS::AtLeastOnce).await;
    sensor.disconnect().await;
    api.post("exchanges/%2F/amq.topic/publish", json!({ "topic": "t", "payload": "x" })).await;

    let peek = "queues/%2F/sensor/messages?kind=session";
    assert_eq!(api.get(peek).await[0]["payload"], "x");
    ada.try_get(peek).await.expect_failure(403, "administrator");
    ada.call("DELETE", "sessions/%2F/sensor", Value::Null)
        .await
        .expect_failure(403, "administrator");
    let sensor = mqtt::Client::connect(options).await;
    api.delete("sessions/%2F/sensor").await;
    sensor.closed().await;
    assert_eq!(api.get("sessions").await, json!([]));
}
