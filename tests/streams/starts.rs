//! Where a consumer starts, and what it is given.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use troika_test_support::http::{Api, column};
use troika_test_support::{Broker, eventually, stomp};

use crate::reader::{ALL, Terms, from};
use crate::{LOG, PAGES, append, start_with};

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap()
}

#[tokio::test]
async fn every_start_works_on_every_protocol_before_and_after_a_crash() {
    let (mut broker, _) = start_with(3).await;
    // AMQP's timestamps are whole seconds. The broker's clock may be a little off this one.
    let margin = Duration::from_millis(100);
    let second = (now() + margin).as_secs() + 1;
    eventually("the next second", async || now() > Duration::from_secs(second) + margin).await;
    append(&broker, 3..6, 0).await;

    let between = format!("timestamp={second}");
    let later = format!("timestamp={}", second + 3_600);
    for end in [6, 7] {
        let starts = [
            ("first", 0),
            ("last", end - 1),
            ("next", end),
            ("0", 0),
            ("4", 4),
            ("offset=2", 2),
            ("1000", end),
            ("timestamp=1", 0),
            (&between, 3),
            (&later, end),
            ("1h", 0),
        ];
        let (api, mut readers) = (Api::guest(&broker), Vec::new());
        for (start, first) in starts {
            let page = api.get(&format!("{PAGES}?offset={start}")).await;
            assert_eq!(
                column(&page["messages"], "offset"),
                json!(Vec::from_iter(first..end)),
                "{start}"
            );
            assert_eq!(page["next_offset"], end, "{start}");
            for via in ALL {
                readers.push((via.read(&broker, from(start)).await, first));
            }
        }
        for via in ALL {
            readers.push((via.read(&broker, from("")).await, end));
        }
        append(&broker, end..end + 1, 0).await;
        for (reader, first) in &mut readers {
            reader.expect(*first..=end).await;
        }
        broker.restart();
    }
}

#[tokio::test]
async fn a_selector_passes_over_stored_and_live_messages() {
    let (broker, _) = start_with(3_000).await;
    let mut readers = Vec::new();
    for via in ALL {
        readers.push(via.read(&broker, Terms { selector: "n % 1000 = 999", ..from("1000") }).await);
    }
    append(&broker, 3_000..4_000, 0).await;
    for reader in &mut readers {
        reader.expect([1_999, 2_999, 3_999]).await;
    }
}

#[tokio::test]
async fn wrong_terms_are_refused_with_the_cause() {
    let (broker, api) = start_with(1).await;
    for via in ALL {
        via.assert_refuses(&broker, from("soon"), "expected first, last, next").await;
        via.assert_refuses(&broker, from("-1"), "x-stream-offset").await;
        via.assert_refuses(&broker, Terms { selector: "n >", ..from("") }, "selector").await;
        via.assert_refuses(&broker, Terms { name: &"n".repeat(256), ..from("") }, "255 bytes")
            .await;
    }
    api.delete("queues/%2F/log").await;
    for via in ALL {
        via.assert_refuses(&broker, from("first"), "no queue").await;
    }
    api.declare("log", json!({})).await;
    for via in ALL {
        via.assert_refuses(&broker, from("first"), "is no stream").await;
    }
}

#[tokio::test]
async fn a_nack_repeats_a_message_to_its_own_consumer_only() {
    let broker = Broker::start();
    let (mut one, mut other) = (stomp::connect(&broker).await, stomp::connect(&broker).await);
    let declaring = [("x-queue-type", "stream"), ("ack", "client-individual")];
    one.subscribe("/queue/log", &declaring).await;
    other.subscribe(LOG, &[]).await;
    append(&broker, 0..2, 0).await;
    let [first, second] = one.receive_many().await;
    one.settle("NACK", &second, &[("requeue", "false")]).await;
    one.settle("NACK", &first, &[]).await;
    let again = one.receive().await;
    let shown = ["x-stream-offset", "redelivered"].map(|name| again.header(name).unwrap());
    assert_eq!(shown, ["0", "true"]);
    assert_eq!(other.texts_so_far(LOG, &[]).await, ["0", "1"]);
    assert_eq!(one.receive().await.header("x-stream-offset"), Some("2"));
}

#[tokio::test]
async fn a_stream_is_not_taken_for_a_queue_nor_a_queue_for_a_stream() {
    let (broker, api) = start_with(1).await;
    let mut client = troika_test_support::mqtt::connect(&broker, "client").await;
    let suback = client.subscribe("$queue/log", rumqttc::QoS::ExactlyOnce).await;
    assert_eq!(suback.return_codes, [rumqttc::SubscribeReasonCode::Failure]);
    api.declare("jobs", json!({ "x-max-age": 3600 })).await;
    assert_eq!(api.get("queues/%2F/jobs").await["arguments"], json!({}));
}
