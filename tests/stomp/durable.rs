//! Durable subscriptions, as RabbitMQ and as ActiveMQ spell them.

use troika_test_support::Broker;
use troika_test_support::stomp::{self, Client};

use crate::{Headers, INDIVIDUAL, NOTHING};

const RABBITMQ: Headers = &[("id", "s"), ("durable", "true"), ("auto-delete", "false")];
const SPELLINGS: [Headers; 4] = [
    RABBITMQ,
    &[("id", "s"), ("persistent", "true"), ("auto-delete", "false")],
    &[("id", "s"), ("activemq.subscriptionName", "news")],
    &[("id", "s"), ("durable-subscription-name", "news")],
];

async fn subscriber(broker: &Broker, destination: &str, headers: Headers<'_>) -> Client {
    let mut client = stomp::connect_with(broker, &[("client-id", "desk")]).await.unwrap();
    client.subscribe(destination, headers).await;
    client
}

async fn publish(broker: &Broker, destination: &str, body: &str) {
    stomp::connect(broker).await.send(destination, body).await;
}

#[tokio::test]
async fn it_outlives_its_connection_and_a_crash_until_it_is_removed() {
    for spelling in SPELLINGS {
        let mut broker = Broker::start();
        let mut client =
            subscriber(&broker, "/topic/t.*", &[spelling, &[INDIVIDUAL]].concat()).await;
        client.send("/topic/t.a", "unacknowledged").await;
        client.receive().await;
        client.request("UNSUBSCRIBE", &[("id", "s")], "").await;
        client.send("/topic/t.a", "paused").await;
        client.disconnect().await;
        publish(&broker, "/topic/t.b", "away").await;
        broker.restart();
        publish(&broker, "/topic/t.c", "restarted").await;

        let mut client = subscriber(&broker, "/topic/t.*", spelling).await;
        let backlog = client.texts_so_far("/topic/t.z", &[]).await;
        assert_eq!(backlog, ["unacknowledged", "paused", "away", "restarted"], "{spelling:?}");
        client.request("UNSUBSCRIBE", spelling, "").await;
        broker.restart();
        publish(&broker, "/topic/t.a", "removed").await;
        let mut client = subscriber(&broker, "/topic/t.*", spelling).await;
        assert_eq!(client.texts_so_far("/topic/t.z", &[]).await, NOTHING, "{spelling:?}");
    }
}

#[tokio::test]
async fn it_can_be_removed_without_resuming_it() {
    let broker = Broker::start();
    for spelling in SPELLINGS {
        subscriber(&broker, "/topic/t", spelling).await.disconnect().await;
        let mut client = stomp::connect_with(&broker, &[("client-id", "desk")]).await.unwrap();
        client.send("/topic/t", "waiting").await;
        client
            .request("UNSUBSCRIBE", &[spelling, &[("destination", "/topic/t")]].concat(), "")
            .await;
        client.subscribe("/topic/t", spelling).await;
        assert_eq!(client.texts_so_far("/topic/t", &[]).await, NOTHING, "{spelling:?}");
        client.request("UNSUBSCRIBE", spelling, "").await;
    }
}

#[tokio::test]
async fn another_topic_or_selector_replaces_the_old_and_keeps_the_backlog() {
    let broker = Broker::start();
    let name = SPELLINGS[2];
    subscriber(&broker, "/topic/old", name).await.disconnect().await;
    publish(&broker, "/topic/old", "kept").await;
    subscriber(&broker, "/topic/new", &[name, &[INDIVIDUAL]].concat()).await.disconnect().await;
    let selective = [name, &[("selector", "wanted = 1")]].concat();
    let mut client = subscriber(&broker, "/topic/new", &selective).await;
    client.send_with("/topic/old", &[("wanted", "1")], "old topic").await;
    client.send("/topic/new", "old selector").await;
    assert_eq!(client.texts_so_far("/topic/new", &[("wanted", "1")]).await, ["kept"]);
}

#[tokio::test]
async fn the_same_name_is_another_subscription_for_another_user_or_client() {
    let broker = Broker::start();
    for (spelling, stranger) in [
        (RABBITMQ, &[("login", "guest"), ("passcode", "guest")][..]),
        (SPELLINGS[2], &[("client-id", "other")]),
    ] {
        subscriber(&broker, "/topic/t", spelling).await.disconnect().await;
        let mut client = stomp::connect_with(&broker, stranger).await.unwrap();
        client.send("/topic/t", "private").await;
        client.subscribe("/topic/t", spelling).await;
        assert_eq!(client.texts_so_far("/topic/t", &[]).await, NOTHING);
    }
}

#[tokio::test]
async fn x_queue_name_gives_it_a_public_name() {
    let mut broker = Broker::start();
    let named = [RABBITMQ, &[("x-queue-name", "audit")]].concat();
    subscriber(&broker, "/topic/t", &named).await.disconnect().await;
    broker.restart();
    publish(&broker, "/topic/t", "kept").await;
    assert_eq!(stomp::drain(&broker, "/amq/queue/audit").await, ["kept"]);
    let login = [("login", "guest"), ("passcode", "guest")];
    let mut client = stomp::connect_with(&broker, &login).await.unwrap();
    client.subscribe("/topic/t", &named).await;
    client.request("UNSUBSCRIBE", &named, "").await;
    let subscribe = [("id", "0"), ("destination", "/amq/queue/audit")];
    client.expect_refusal("SUBSCRIBE", &subscribe, "no queue").await;
}

#[tokio::test]
async fn a_refused_subscription_leaves_no_new_queue_and_spares_an_old_one() {
    let mut broker = Broker::start();
    let (named, bad) = (("x-queue-name", "new"), ("selector", "a ="));
    let deep_topic = format!("/topic/{}", "a.".repeat(200));
    let mistakes: [(&str, Headers, &str); 6] = [
        ("/topic/t", &[bad], "invalid selector"),
        ("/topic/t", &[bad, named], "invalid selector"),
        ("/exchange/absent/k", &[], "no exchange"),
        (&deep_topic, &[], "limits.topic_depth"),
        ("/queue/Consumer.a.VirtualTopic.t", &[bad], "invalid selector"),
        ("/queue/new", &[bad], "invalid selector"),
    ];
    for (destination, headers, cause) in mistakes {
        let headers = [RABBITMQ, headers, &[("destination", destination)]].concat();
        // A queue that the first left behind would have the second refused as inequivalent.
        for length in ["7", "8"] {
            let headers = [&[("x-max-length", length)], &headers[..]].concat();
            stomp::connect(&broker).await.expect_refusal("SUBSCRIBE", &headers, cause).await;
        }
    }
    broker.restart();
    subscriber(&broker, "/topic/t", RABBITMQ).await.disconnect().await;
    let resume = [RABBITMQ, &[("destination", "/topic/t"), bad]].concat();
    stomp::connect(&broker).await.expect_refusal("SUBSCRIBE", &resume, "selector").await;
    publish(&broker, "/topic/t", "kept").await;
    assert_eq!(subscriber(&broker, "/topic/t", RABBITMQ).await.receive().await.text(), "kept");
}
