//! Many readers at once.

use serde_json::json;
use troika_test_support::{Broker, stomp};

use crate::{LOG, append, declare, start_with};

async fn subscribe_many(broker: &Broker, count: usize, start: &str) -> stomp::Client {
    let mut client = stomp::connect(broker).await;
    for id in 0..count {
        let headers = [("destination", LOG), ("id", &id.to_string()), ("x-stream-offset", start)];
        client.write("SUBSCRIBE", &headers, "").await;
    }
    client
}

#[tokio::test]
async fn readers_that_do_not_read_hold_no_page_each() {
    const LIMIT_BYTES: u64 = 96 << 20;
    const READERS: usize = 150;
    let broker = Broker::setup().settings(&format!("limits.memory_bytes = {LIMIT_BYTES}")).start();
    let api = declare(&broker, json!({})).await;
    append(&broker, 0..1, 1 << 20).await;
    let mut client = subscribe_many(&broker, READERS, "first").await;
    api.wait_for("queues/%2F/log", |queue| queue["consumers"] == READERS).await;
    // Pages are read in the order in which they were asked for.
    api.get(crate::PAGES).await;
    assert!(broker.peak_bytes() < LIMIT_BYTES, "{} bytes", broker.peak_bytes());

    let mut served = std::collections::BTreeSet::new();
    while served.len() < READERS {
        assert!(served.insert(client.receive().await.header("subscription").unwrap().to_owned()));
    }
}

#[tokio::test]
async fn more_idle_readers_than_one_slice_serves_each_get_the_next_message() {
    const READERS: usize = 33_000;
    let (broker, api) = start_with(1).await;
    let mut client = subscribe_many(&broker, READERS, "next").await;
    api.wait_for("queues/%2F/log", |queue| queue["consumers"] == READERS).await;
    append(&broker, 1..2, 0).await;
    for id in 0..READERS {
        let frame = client.receive().await;
        assert_eq!((frame.header("subscription"), frame.text()), (Some(&*id.to_string()), "1"));
    }
}
