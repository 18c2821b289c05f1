//! ACK, NACK and prefetch.

use std::time::{Duration, Instant};

use troika_test_support::Broker;
use troika_test_support::stomp::{self, Client};

use crate::{CUMULATIVE, Headers, INDIVIDUAL, NOTHING, texts};

/// A subscriber to `/queue/q`, which holds the messages 1 to 4.
async fn worker(broker: &Broker, version: &str, headers: Headers<'_>) -> Client {
    let mut client = stomp::connect_with(broker, &[("accept-version", version)]).await.unwrap();
    for body in ["1", "2", "3", "4"] {
        client.send("/queue/q", body).await;
    }
    client.subscribe("/queue/q", headers).await;
    client
}

#[tokio::test]
async fn each_mode_settles_what_it_should_in_each_version() {
    let broker = Broker::start();
    for (version, from, to) in [
        ("1.0", "message-id", "message-id"),
        ("1.1", "message-id", "message-id"),
        ("1.2", "ack", "id"),
    ] {
        for (mode, left) in [(CUMULATIVE, &["4"][..]), (INDIVIDUAL, &["1", "2", "4"])] {
            let mut client = worker(&broker, version, &[mode]).await;
            let [_, _, third, _] = client.receive_many().await;
            client.request("ACK", &[(to, third.header(from).unwrap())], "").await;
            client.disconnect().await;
            assert_eq!(stomp::drain(&broker, "/queue/q").await, left, "{mode:?} in {version}");
        }
        let mut client = worker(&broker, version, &[]).await;
        assert_eq!(client.receive_many::<4>().await[0].header("ack"), None);
        client.disconnect().await;
        assert_eq!(stomp::drain(&broker, "/queue/q").await, NOTHING);
    }
}

#[tokio::test]
async fn a_cumulative_ack_stays_within_its_subscription() {
    let broker = Broker::start();
    let mut client = worker(&broker, "1.2", &[CUMULATIVE]).await;
    client.receive_many::<4>().await;
    client.subscribe("/queue/other", &[CUMULATIVE]).await;
    client.send("/queue/other", "later").await;
    let later = client.receive().await;
    client.ack(&later).await;
    client.disconnect().await;
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["1", "2", "3", "4"]);
    assert_eq!(stomp::drain(&broker, "/queue/other").await, NOTHING);
}

#[tokio::test]
async fn a_nack_requeues_unless_it_says_not_to() {
    let broker = Broker::start();
    let mut client = worker(&broker, "1.2", &[CUMULATIVE]).await;
    let [first, _, third, _] = client.receive_many().await;
    assert_eq!(first.header("redelivered"), Some("false"));
    client.settle("NACK", &first, &[("requeue", "false")]).await;
    client.settle("NACK", &third, &[]).await;
    let again: [_; 2] = client.receive_many().await;
    assert_eq!(texts(&again), ["2", "3"]);
    assert!(again.iter().all(|message| message.header("redelivered") == Some("true")));
    client.disconnect().await;
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["2", "3", "4"]);
}

#[tokio::test]
async fn a_message_that_is_always_nacked_slows_down_and_is_kept() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    client.subscribe("/queue/q", &[INDIVIDUAL, ("prefetch-count", "1")]).await;
    client.send("/queue/q", "poison").await;
    client.send("/queue/q", "good").await;
    let (start, mut deliveries) = (Instant::now(), Vec::new());
    while start.elapsed() < Duration::from_secs(1) || !deliveries.contains(&"good".to_owned()) {
        let message = client.receive().await;
        let command = if message.text() == "good" { "ACK" } else { "NACK" };
        client.write(command, &[("id", message.header("ack").unwrap())], "").await;
        deliveries.push(message.text().to_owned());
        assert!(deliveries.len() < 100, "the message spins");
    }
    client.disconnect().await;
    let mut next = stomp::connect(&broker).await;
    next.subscribe("/queue/q", &[]).await;
    assert_eq!(next.receive().await.text(), "poison");
}

#[tokio::test]
async fn what_was_not_acknowledged_comes_back_in_order_however_the_subscription_ends() {
    let mut broker = Broker::start();
    for ending in ["unsubscribe", "hang up", "error", "crash"] {
        let mut client = worker(&broker, "1.2", &[INDIVIDUAL]).await;
        let [_, second, _, _] = client.receive_many().await;
        client.ack(&second).await;
        match ending {
            "unsubscribe" => client.request("UNSUBSCRIBE", &[("id", "/queue/q")], "").await,
            "hang up" => drop(client),
            "error" => client.expect_refusal("SEND", &[], "destination").await,
            _ => broker.restart(),
        }
        let mut next = stomp::connect(&broker).await;
        next.subscribe("/queue/q", &[]).await;
        let again: [_; 3] = next.receive_many().await;
        assert_eq!(texts(&again), ["1", "3", "4"], "after {ending}");
        assert!(again.iter().all(|message| message.header("redelivered") == Some("true")));
        next.disconnect().await;
    }
}

#[tokio::test]
async fn prefetch_holds_in_both_spellings() {
    let broker = Broker::start();
    for header in ["prefetch-count", "activemq.prefetchSize"] {
        let mut client = worker(&broker, "1.2", &[INDIVIDUAL, (header, "2")]).await;
        let [first, _] = client.receive_many().await;
        client.ack(&first).await;
        assert_eq!(client.receive().await.text(), "3");
        assert_eq!(stomp::drain(&broker, "/queue/q").await, ["4"]);
        client.disconnect().await;
        assert_eq!(stomp::drain(&broker, "/queue/q").await, ["2", "3"]);
    }
}

#[tokio::test]
async fn an_ack_of_what_is_not_held_is_refused_and_settles_nothing() {
    let broker = Broker::start();
    let mut client = worker(&broker, "1.2", &[INDIVIDUAL]).await;
    let [first, second, _, _] = client.receive_many().await;
    let foreign = [("id", second.header("ack").unwrap())];
    stomp::connect(&broker).await.expect_refusal("ACK", &foreign, "this connection").await;
    client.ack(&first).await;
    let id = first.header("ack").unwrap();
    client.expect_refusal("ACK", &[("id", id)], "already").await;
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["2", "3", "4"]);
}

#[tokio::test]
async fn a_late_ack_cannot_reach_a_new_subscription_of_the_same_id() {
    let broker = Broker::start();
    let mut client = worker(&broker, "1.2", &[CUMULATIVE]).await;
    let [_, _, _, last] = client.receive_many().await;
    client.request("UNSUBSCRIBE", &[("id", "/queue/q")], "").await;
    client.subscribe("/queue/q", &[CUMULATIVE]).await;
    client.receive_many::<4>().await;
    client.write("ACK", &[("id", last.header("ack").unwrap())], "").await;
    client.disconnect().await;
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["1", "2", "3", "4"]);
}

#[tokio::test]
async fn an_automatic_subscriber_that_leaves_in_mid_flow_loses_nothing() {
    const TOTAL: usize = 5_000;
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    for number in 0..TOTAL {
        client.write("SEND", &[("destination", "/queue/q")], format!("{number:01000}")).await;
    }
    client.subscribe("/queue/q", &[]).await;
    client.write("UNSUBSCRIBE", &[("id", "/queue/q")], "").await;
    client.write("DISCONNECT", &[], "").await;
    let mut bodies = Vec::new();
    while let Some(message) = client.next_frame().await {
        bodies.push(message.text().to_owned());
    }
    bodies.extend(stomp::drain(&broker, "/queue/q").await);
    assert!(bodies.iter().map(|body| body.parse::<usize>().unwrap()).eq(0..TOTAL));
}
