//! Offsets that the broker keeps.

use serde_json::{Value, json};
use troika_test_support::http::{Api, column};
use troika_test_support::{mqtt, stomp};

use crate::reader::{ALL, Terms, Via, from};
use crate::{LOG, PAGES, READERS, append, start_with};

fn named(start: &str) -> Terms<'_> {
    Terms { name: "audit", ..from(start) }
}

#[tokio::test]
async fn a_name_resumes_at_its_first_unacknowledged_message_on_any_protocol_and_after_a_crash() {
    let (mut broker, _) = start_with(12).await;
    for (via, first) in ALL.into_iter().zip([2, 4, 6, 8]) {
        // Only the first start counts.
        let mut reader = via.read(&broker, named(if first == 2 { "2" } else { "first" })).await;
        reader.expect([first, first + 1]).await;
        assert_eq!(reader.next(false).await, first + 2);
        reader.leave().await;
        broker.restart();
    }
    let expected = json!([{ "name": "audit", "offset": 10, "lag": 2, "active": false }]);
    assert_eq!(Api::guest(&broker).get(READERS).await, expected);
}

#[tokio::test]
async fn a_name_that_starts_at_the_end_misses_nothing_while_it_is_away() {
    let (mut broker, _) = start_with(2).await;
    let _reader = Via::Stomp.read(&broker, named("")).await;
    broker.restart();
    append(&broker, 2..4, 0).await;
    Via::Amqp.read(&broker, named("")).await.expect(2..4).await;
}

#[tokio::test]
async fn a_second_consumer_of_a_name_stands_by() {
    let (broker, api) = start_with(4).await;
    let mut first = Via::Stomp.read(&broker, named("first")).await;
    let mut standby = Via::Amqp.read(&broker, named("first")).await;
    first.expect(0..3).await;
    let path = format!("{READERS}/audit");
    api.call("DELETE", &path, Value::Null).await.expect_failure(409, "in use");
    api.call("PUT", &path, json!({ "offset": 0 })).await.expect_failure(409, "in use");
    drop(first);
    standby.expect([3]).await;
}

#[tokio::test]
async fn stomp_forgets_a_name_only_when_it_unsubscribes_for_good() {
    let (broker, api) = start_with(1).await;
    let login = [("login", "guest"), ("passcode", "guest")];
    let mut client = stomp::connect_with(&broker, &login).await.unwrap();
    for name in ["a", "b", "c"] {
        client.subscribe(LOG, &[("x-stream-name", name), ("id", name)]).await;
    }
    client.request("UNSUBSCRIBE", &[("id", "a")], "").await;
    client.request("UNSUBSCRIBE", &[("id", "b"), ("durable", "true")], "").await;
    assert_eq!(column(&api.get(READERS).await, "name"), json!(["a", "c"]));
    let away = [("destination", LOG), ("x-stream-name", "a"), ("durable", "true")];
    client.request("UNSUBSCRIBE", &away, "").await;
    assert_eq!(column(&api.get(READERS).await, "name"), json!(["c"]));
    assert_eq!(api.depth("log").await, 1);
}

#[tokio::test]
async fn a_lasting_mqtt_session_needs_no_name() {
    let (mut broker, _) = start_with(2).await;
    let mut device = mqtt::connect_persistent(&broker, "device").await;
    device.subscribe("$stream/log?offset=1", mqtt::QoS::AtLeastOnce).await;
    assert_eq!(device.receive().await.payload, "1");
    // Its answer follows a sync of the PUBACK.
    device.unsubscribe("nothing").await;
    broker.restart();
    append(&broker, 2..3, 0).await;
    let mut device = mqtt::connect_persistent(&broker, "device").await;
    assert_eq!(device.receive().await.payload, "2");

    device.unsubscribe("$stream/log").await;
    device.subscribe("$stream/log?offset=first", mqtt::QoS::AtLeastOnce).await;
    assert_eq!(device.receive().await.payload, "0");
}

#[tokio::test]
async fn http_sets_reads_from_and_forgets_an_offset() {
    let (mut broker, api) = start_with(5).await;
    let path = format!("{READERS}/audit");
    let page = format!("{PAGES}?reader=audit&offset=1&count=1");
    assert_eq!(api.get(&page).await["next_offset"], 2);
    for (start, offset) in [(json!("next"), 5), (json!("1h"), 0), (json!(99), 5), (json!(3), 3)] {
        api.put(&path, json!({ "offset": start })).await;
        assert_eq!(api.get(READERS).await[0]["offset"], offset, "{start}");
    }
    api.call("PUT", &path, json!({ "offset": -1 })).await.expect_failure(400, "expected first");

    broker.restart();
    let api = Api::guest(&broker);
    assert_eq!(api.get(&page).await["next_offset"], 4);
    let mut reader = Via::Stomp.read(&broker, named("first")).await;
    reader.expect([3]).await;
    reader.leave().await;
    api.wait_for(READERS, |readers| readers[0]["active"] == false).await;
    api.delete(&path).await;
    api.call("DELETE", &path, Value::Null).await.expect_failure(404, "audit");
    Via::Stomp.read(&broker, named("first")).await.expect([0]).await;
}

#[tokio::test]
async fn a_transaction_moves_an_offset_with_its_publishes_or_not_at_all() {
    let (mut broker, _) = start_with(2).await;
    let terms = [("x-stream-offset", "first"), ("x-stream-name", "audit"), ("ack", "client")];
    let within = [("transaction", "t")];
    for (expected, commits) in [("0", false), ("0", true), ("1", true)] {
        let mut client = stomp::connect(&broker).await;
        client.subscribe(LOG, &terms).await;
        let message = client.receive().await;
        assert_eq!(message.text(), expected);
        client.request("BEGIN", &within, "").await;
        client.settle("ACK", &message, &within).await;
        client.send_with("/queue/results", &within, message.text()).await;
        if commits {
            client.request("COMMIT", &within, "").await;
        }
        broker.restart();
    }
    assert_eq!(stomp::drain(&broker, "/queue/results").await, ["0", "1"]);
}

#[tokio::test]
async fn a_standby_waits_for_what_a_cancelled_consumer_may_still_settle() {
    let (broker, _) = start_with(1).await;
    let first = Via::Amqp.read(&broker, named("first")).await;
    let crate::reader::Reader::Amqp(_connection, channel, mut consumer) = first else { panic!() };
    let delivery = troika_test_support::amqp::receive(&mut consumer).await;
    let mut standby = Via::Stomp.read(&broker, named("first")).await;
    channel.basic_cancel(consumer.tag(), Default::default()).await.unwrap();
    append(&broker, 1..2, 0).await;
    delivery.ack(Default::default()).await.unwrap();
    standby.expect([1]).await;
}
