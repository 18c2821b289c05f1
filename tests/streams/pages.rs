//! Reading over HTTP.

use serde_json::json;
use troika_test_support::http::{assert_has, column};
use troika_test_support::seeded_rng;

use crate::{PAGES, append, start_with};

#[tokio::test]
async fn pages_of_any_size_join_up_with_and_without_a_selector() {
    const TOTAL: u64 = 3_000;
    let (_broker, api) = start_with(TOTAL).await;
    let mut random = seeded_rng();
    for step in [1, 7, 1_100, TOTAL + 1] {
        let (mut offset, mut seen) = (random.u64(..50), Vec::new());
        let expected: Vec<_> = (offset..TOTAL).filter(|number| (number + 1) % step == 0).collect();
        while offset < TOTAL {
            let count = random.u64(1..=1 + 1_000 / step);
            let selector = format!("(n%2B1)%25{step}=0");
            let page = api
                .get(&format!("{PAGES}?offset={offset}&count={count}&selector={selector}"))
                .await;
            let messages = page["messages"].as_array().unwrap();
            assert!(messages.len() as u64 <= count);
            seen.extend(messages.iter().map(|message| message["offset"].as_u64().unwrap()));
            offset = page["next_offset"].as_u64().unwrap();
        }
        assert_eq!((seen, offset), (expected, TOTAL), "every {step}");
    }
}

#[tokio::test]
async fn a_page_shows_arrival_times_that_it_can_start_from() {
    let (broker, api) = start_with(0).await;
    let empty = json!({ "messages": [], "next_offset": 0, "first_offset": 0, "end_offset": 0 });
    assert_eq!(api.get(PAGES).await, empty);
    for number in 0..10 {
        append(&broker, number..number + 1, 0).await;
    }
    let page = api.get(PAGES).await;
    assert_has(
        &page["messages"][7],
        json!({ "payload": "7", "properties": { "headers": { "n": "7" } } }),
    );
    let times: Vec<u64> = serde_json::from_value(column(&page["messages"], "arrived_at")).unwrap();
    for &time in &times {
        let start = format!("timestamp={}.{:03}", time / 1_000, time % 1_000);
        let page = api.get(&format!("{PAGES}?offset={start}")).await;
        assert_eq!(page["messages"][0]["offset"], times.partition_point(|&other| other < time));
    }
}

#[tokio::test]
async fn a_page_of_large_messages_ends_early() {
    let (broker, api) = start_with(0).await;
    append(&broker, 0..3, 8 << 20).await;
    let page = api.get(&format!("{PAGES}?truncate=1")).await;
    assert_eq!(column(&page["messages"], "offset"), json!([0, 1]));
    assert_has(&page, json!({ "next_offset": 2, "end_offset": 3 }));
}

#[tokio::test]
async fn wrong_requests_name_their_cause() {
    let (_broker, api) = start_with(1).await;
    for (query, cause) in [
        ("offset=soon", "expected first"),
        ("count=0", "1 to 10000"),
        ("count=10001", "1 to 10000"),
        ("selector=n%3E", "selector"),
    ] {
        api.try_get(&format!("{PAGES}?{query}")).await.expect_failure(400, cause);
    }
    api.try_get("queues/%2F/log/messages").await.expect_failure(400, "is a stream");
    api.declare("plain", json!({})).await;
    api.try_get("streams/%2F/plain/messages").await.expect_failure(404, "stream");
}
