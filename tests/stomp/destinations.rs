//! Queues, topics, exchanges and temporary queues.

use troika_test_support::{Broker, amqp, stomp};

use crate::{INDIVIDUAL, NOTHING};

#[tokio::test]
async fn subscribers_share_a_queue_and_each_gets_all_of_a_topic() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    for (destination, expected) in
        [("/queue/q", &["a1", "b2"][..]), ("/topic/t", &["a1", "a2", "b1", "b2"])]
    {
        for id in ["a", "b"] {
            client.subscribe(destination, &[("id", id), INDIVIDUAL]).await;
        }
        client.send(destination, "1").await;
        client.send(destination, "2").await;
        let mut seen = Vec::new();
        for _ in expected {
            let message = client.receive().await;
            assert_eq!(message.header("destination"), Some(destination));
            seen.push([message.header("subscription").unwrap(), message.text()].concat());
            client.ack(&message).await;
        }
        seen.sort();
        assert_eq!(seen, expected);
        for id in ["a", "b"] {
            client.request("UNSUBSCRIBE", &[("id", id)], "").await;
        }
    }
}

#[tokio::test]
async fn topic_patterns_match_by_level() {
    let broker = Broker::start();
    let keys = ["a", "a.b", "a.b.c", "a..c", "b.c", "a/b", "$a.c"];
    for (pattern, marker, expected) in [
        ("a.*", "a.z", &["a.b"][..]),
        ("a.#", "a", &["a", "a.b", "a.b.c", "a..c"]),
        ("a.>", "a.z", &["a", "a.b", "a.b.c", "a..c"]),
        ("a.*.c", "a.z.c", &["a.b.c", "a..c"]),
        ("#.c", "c", &["a.b.c", "a..c", "b.c"]),
        ("*", "z", &["a", "a/b"]),
        ("$a.#", "$a", &["$a.c"]),
    ] {
        let mut client = stomp::connect(&broker).await;
        client.subscribe(&format!("/topic/{pattern}"), &[]).await;
        for key in keys {
            client.send(&format!("/topic/{key}"), key).await;
        }
        let received = client.texts_so_far(&format!("/topic/{marker}"), &[]).await;
        assert_eq!(received, expected, "{pattern}");
    }
}

#[tokio::test]
async fn exchanges_and_existing_queues_are_reached_by_name() {
    let broker = Broker::start();
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    amqp::declare(&channel, "a/b, c").await;
    amqp::bind(&channel, "a/b, c", "amq.direct", "k/1").await;
    let mut client = stomp::connect(&broker).await;
    client.subscribe("/exchange/amq.direct/k/1", &[]).await;
    client.send("/exchange/amq.direct/other", "elsewhere").await;
    client.send("/exchange/amq.direct/k%2F1", "routed").await;
    let message = client.receive().await;
    assert_eq!(message.header("destination"), Some("/exchange/amq.direct/k/1"));
    client.send("/amq/queue/a/b%2C c", "direct").await;
    assert_eq!(stomp::drain(&broker, "/amq/queue/a/b%2C c").await, ["routed", "direct"]);

    client.subscribe("/exchange/amq.fanout", &[]).await;
    assert_eq!(client.texts_so_far("/exchange/amq.fanout", &[]).await, NOTHING);
}

#[tokio::test]
async fn amq_queue_declares_nothing() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    client.send("/amq/queue/absent", "dropped").await;
    let subscribe = [("id", "0"), ("destination", "/amq/queue/absent")];
    client.expect_refusal("SUBSCRIBE", &subscribe, "absent").await;
}

#[tokio::test]
async fn version_1_0_unsubscribes_by_destination() {
    let broker = Broker::start();
    let mut client = stomp::connect_with(&broker, &[("accept-version", "1.0")]).await.unwrap();
    client.request("SUBSCRIBE", &[("destination", "/queue/q")], "").await;
    client.send("/queue/q", "1").await;
    assert_eq!(client.receive().await.header("subscription"), None);
    client.request("UNSUBSCRIBE", &[("destination", "/queue/q")], "").await;
    client.send("/queue/q", "2").await;
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["2"]);
}

/// A mandatory publish comes back once no queue is bound to its key.
#[tokio::test]
async fn a_subscriptions_own_queue_goes_when_it_does() {
    let mut broker = Broker::start();
    for ending in ["UNSUBSCRIBE", "DISCONNECT", "hang up", "crash"] {
        let mut client = stomp::connect(&broker).await;
        client.subscribe("/topic/t", &[("id", "0"), INDIVIDUAL]).await;
        assert!(is_routed(&broker).await);
        match ending {
            "hang up" => drop(client),
            "crash" => broker.restart(),
            _ => client.request(ending, &[("id", "0")], "").await,
        }
        troika_test_support::eventually(ending, async || !is_routed(&broker).await).await;
    }
}

async fn is_routed(broker: &Broker) -> bool {
    let connection = amqp::connect(broker).await;
    let channel = amqp::channel(&connection).await;
    let options = lapin::options::BasicPublishOptions { mandatory: true, immediate: false };
    let publish =
        channel.basic_publish("amq.topic".into(), "t".into(), options, b"", <_>::default());
    publish.await.unwrap().await.unwrap().take_message().is_none()
}

#[tokio::test]
async fn a_subscriber_learns_that_its_queue_was_deleted() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    client.subscribe("/queue/q", &[]).await;
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    channel.queue_delete("q".into(), Default::default()).await.unwrap();
    assert!(client.error().await.text().contains("'/queue/q' was deleted"));
}

#[tokio::test]
async fn a_temporary_queue_is_its_connections_own() {
    let broker = Broker::start();
    let mut server = stomp::connect(&broker).await;
    server.subscribe("/queue/rpc", &[]).await;
    let mut clients = [stomp::connect(&broker).await, stomp::connect(&broker).await];
    let mut addresses = Vec::new();
    for (client, name) in clients.iter_mut().zip(["ann", "bob"]) {
        client.send_with("/queue/rpc", &[("reply-to", "/temp-queue/r")], name).await;
        addresses.push(server.receive().await.header("reply-to").unwrap().to_owned());
    }
    for address in addresses.iter().rev() {
        server.send(address, address).await;
    }
    for (mut client, address) in clients.into_iter().zip(&addresses) {
        let reply = client.receive().await;
        assert_eq!(reply.text(), address);
        assert_eq!(reply.header("subscription"), Some("/temp-queue/r"));
        let subscribe = [("id", "0"), ("destination", &**address)];
        stomp::connect(&broker).await.expect_refusal("SUBSCRIBE", &subscribe, "exclusive").await;
        client.disconnect().await;
        server.send(address, "too late, and no fault of the responder").await;
        stomp::connect(&broker).await.expect_refusal("SUBSCRIBE", &subscribe, "no queue").await;
    }
}
