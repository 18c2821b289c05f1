//! Selectors, on topics and on queues.

use troika_test_support::{Broker, stomp};

use crate::{Headers, INDIVIDUAL};

const MESSAGES: [(&str, Headers); 4] = [
    ("apple", &[("colour", "red"), ("weight", "150"), ("type", "fruit"), ("priority", "7")]),
    ("lime", &[("colour", "green"), ("weight", "67.5"), ("content-type", "text/plain")]),
    ("brick", &[("colour", "red"), ("weight", "2000"), ("correlation-id", "c1")]),
    ("air", &[("note", "it's: 100%")]),
];
const LAST: (&str, &str) = ("last", "true");

#[tokio::test]
async fn a_topic_drops_what_is_not_selected_and_a_queue_keeps_it() {
    let broker = Broker::start();
    for (selector, expected) in [
        ("colour = 'red'", &["apple", "brick"][..]),
        ("colour <> 'red'", &["lime"]),
        ("NOT (colour = 'red' AND weight > 1000)", &["apple", "lime"]),
        ("weight * 2 + 1 = 136", &["lime"]),
        ("weight BETWEEN 67.5 AND 150", &["apple", "lime"]),
        ("colour IN ('green', 'blue') OR colour IS NULL", &["lime", "air"]),
        ("colour LIKE '_re%' OR note LIKE 'it''s: %!%' ESCAPE '!'", &["lime", "air"]),
        ("JMSType = 'fruit' AND JMSPriority > 5 OR JMSCorrelationID = 'c1'", &["apple", "brick"]),
        ("\"content-type\" = 'text/plain'", &["lime"]),
        ("missing = 1 OR NOT missing = 1", &[]),
    ] {
        for destination in ["/topic/t", "/queue/q"] {
            let mut client = stomp::connect(&broker).await;
            client.subscribe(destination, &[("selector", &format!("last OR ({selector})"))]).await;
            for (body, headers) in MESSAGES {
                client.send_with(destination, headers, body).await;
            }
            assert_eq!(client.texts_so_far(destination, &[LAST]).await, expected, "{selector}");
            client.disconnect().await;
        }
        let others = MESSAGES.iter().map(|(body, _)| *body).filter(|body| !expected.contains(body));
        assert_eq!(stomp::drain(&broker, "/queue/q").await, Vec::from_iter(others), "{selector}");
    }
}

#[tokio::test]
async fn a_bad_selector_is_refused_with_its_place() {
    let broker = Broker::start();
    for destination in ["/topic/t", "/queue/q"] {
        let headers = [("id", "0"), ("destination", destination), ("selector", "a = 1 AND AND")];
        stomp::connect(&broker).await.expect_refusal("SUBSCRIBE", &headers, "character 11").await;
    }
}

#[tokio::test]
async fn a_durable_subscription_selects_while_away_and_after_a_crash() {
    let mut broker = Broker::start();
    let headers =
        [("durable", "true"), ("auto-delete", "false"), ("selector", "last OR colour = 'red'")];
    stomp::connect(&broker).await.subscribe("/topic/t", &headers).await;
    broker.restart();
    let mut client = stomp::connect(&broker).await;
    for (body, headers) in MESSAGES {
        client.send_with("/topic/t", headers, body).await;
    }
    client.subscribe("/topic/t", &headers).await;
    assert_eq!(client.texts_so_far("/topic/t", &[LAST]).await, ["apple", "brick"]);
}

#[tokio::test]
async fn the_retained_set_is_selected_too() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    for (body, headers) in MESSAGES {
        client
            .send_with(&format!("/topic/{body}"), &[headers, &[("retain", "true")]].concat(), body)
            .await;
    }
    client.subscribe("/topic/*", &[("selector", "last OR colour = 'green'")]).await;
    assert_eq!(client.texts_so_far("/topic/t", &[LAST]).await, ["lime"]);
}

#[tokio::test]
async fn a_message_that_comes_back_reaches_a_selector_that_had_moved_past_it() {
    let broker = Broker::start();
    let mut holder = stomp::connect(&broker).await;
    holder.subscribe("/queue/q", &[INDIVIDUAL, ("prefetch-count", "1")]).await;
    for (body, headers) in MESSAGES {
        holder.send_with("/queue/q", headers, body).await;
    }
    let mut red = stomp::connect(&broker).await;
    red.subscribe("/queue/q", &[("selector", "colour = 'red'")]).await;
    assert_eq!(red.receive().await.text(), "brick");
    holder.disconnect().await;
    assert_eq!(red.receive().await.text(), "apple");
}
