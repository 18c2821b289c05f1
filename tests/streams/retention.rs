//! What a stream keeps, and where.

use serde_json::json;
use troika_test_support::http::{Api, assert_has, column};
use troika_test_support::{Broker, stomp};

use crate::reader::{Terms, Via, from};
use crate::{LOG, PAGES, append, declare};

#[tokio::test]
async fn a_size_limit_cuts_the_oldest_and_readers_skip_to_what_is_left() {
    let mut broker = Broker::start();
    let api = declare(&broker, json!({ "x-max-length-bytes": 105_000 })).await;
    let named = Terms { name: "slow", ..from("first") };
    Via::Stomp.read(&broker, named).await.leave().await;
    append(&broker, 0..50, 10_000).await;
    let probe = format!("{PAGES}?count=1");
    api.wait_for(&probe, |page| page["first_offset"] == 40).await;
    // Its receipt follows a sync of the cut.
    append(&broker, 50..50, 0).await;

    broker.restart();
    for terms in [named, from("first"), from("3"), from("1h")] {
        Via::Amqp.read(&broker, terms).await.expect(40..50).await;
    }
    append(&broker, 50..53, 10_000).await;
    Api::guest(&broker).wait_for(&probe, |page| page["first_offset"] == 43).await;
}

#[tokio::test]
async fn no_offset_is_used_again_after_age_has_emptied_a_stream() {
    let mut broker = Broker::start();
    declare(&broker, json!({ "x-max-age": "1s" })).await;
    for (end, is_orderly) in [(3, false), (6, true)] {
        let mut reader = Via::Stomp.read(&broker, from("next")).await;
        append(&broker, end - 3..end, 0).await;
        reader.expect(end - 3..end).await;
        Api::guest(&broker).wait_for(PAGES, |page| page["first_offset"] == end).await;
        reader.leave().await;
        if is_orderly {
            assert!(broker.terminate().success());
        }
        broker.restart();
        let page = Api::guest(&broker).get(&format!("{PAGES}?offset=1h")).await;
        assert_has(&page, json!({ "messages": [], "first_offset": end, "next_offset": end }));
    }
}

#[tokio::test]
async fn a_policy_limits_a_stream_that_has_no_limit_of_its_own() {
    let broker = Broker::start();
    let api = declare(&broker, json!({})).await;
    append(&broker, 0..5, 10_000).await;
    let policy = json!({ "pattern": "^log$", "definition": { "max-length-bytes": 25_000 } });
    api.put("policies/%2F/short", policy).await;
    let page = format!("{PAGES}?truncate=0");
    api.wait_for(&page, |page| column(&page["messages"], "offset") == json!([3, 4])).await;
}

#[tokio::test]
async fn a_reader_gets_what_was_read_for_it_before_the_stream_was_emptied() {
    let broker = Broker::start();
    let api = declare(&broker, json!({})).await;
    append(&broker, 0..3, 10).await;
    let mut client = stomp::connect(&broker).await;
    let headers = [("x-stream-offset", "first"), ("ack", "client"), ("prefetch-count", "1")];
    client.subscribe(LOG, &headers).await;
    let first = client.receive().await;
    let policy = json!({ "pattern": "^log$", "definition": { "max-length-bytes": 1 } });
    api.put("policies/%2F/short", policy).await;
    api.wait_for(PAGES, |page| page["messages"] == json!([])).await;
    client.ack(&first).await;
    assert_eq!(client.receive().await.header("x-stream-offset"), Some("1"));
}

#[tokio::test]
async fn a_message_that_a_reader_holds_counts_once() {
    let broker = Broker::start();
    let api = declare(&broker, json!({})).await;
    append(&broker, 0..2, 10).await;
    let mut reader = Via::Stomp.read(&broker, from("first")).await;
    assert_eq!([reader.next(false).await, reader.next(false).await], [0, 1]);
    assert_eq!(api.depth("log").await, 2);
}

#[tokio::test]
async fn a_stream_larger_than_memory_is_replayed_from_disk() {
    const LIMIT_BYTES: u64 = 64 << 20;
    const BODY_BYTES: usize = 128 << 10;
    const TOTAL: u64 = LIMIT_BYTES * 5 / 4 / BODY_BYTES as u64;
    let broker = Broker::setup().settings(&format!("limits.memory_bytes = {LIMIT_BYTES}")).start();
    declare(&broker, json!({})).await;
    // One that takes nothing must not make the broker hold what it has missed.
    let _stalled = Via::Stomp.read(&broker, from("first")).await;
    append(&broker, 0..TOTAL, BODY_BYTES).await;
    assert!(broker.peak_bytes() < LIMIT_BYTES, "{}", broker.peak_bytes());

    let mut client = stomp::connect(&broker).await;
    client.subscribe(LOG, &[("x-stream-offset", "first"), ("ack", "client")]).await;
    for number in 0..TOTAL {
        let (frame, text) = (client.receive().await, number.to_string());
        assert!(frame.body.len() == BODY_BYTES && frame.body.ends_with(text.as_bytes()));
        assert_eq!(frame.header("x-stream-offset"), Some(text.as_str()));
    }
    assert!(broker.peak_bytes() < LIMIT_BYTES, "{}", broker.peak_bytes());
}
