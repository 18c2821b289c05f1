//! A script written for ActiveMQ works, or is told why not.

use troika_test_support::{Broker, stomp};

use crate::INDIVIDUAL;

#[tokio::test]
async fn each_consumer_queue_of_a_virtual_topic_gets_a_copy() {
    let mut broker = Broker::start();
    let queues = ["/queue/Consumer.A.VirtualTopic.Orders", "/queue/Consumer.B.VirtualTopic.>"];
    let mut client = stomp::connect(&broker).await;
    for queue in queues {
        client.subscribe(queue, &[]).await;
    }
    client.disconnect().await;
    broker.restart();
    let mut sender = stomp::connect(&broker).await;
    sender.send("/topic/VirtualTopic.Orders", "order").await;
    for queue in queues {
        let mut client = stomp::connect(&broker).await;
        client.subscribe(queue, &[]).await;
        let message = client.receive().await;
        assert_eq!((message.text(), message.header("destination")), ("order", Some(queue)));
        assert_eq!(message.header("original-destination"), Some("/topic/VirtualTopic.Orders"));
    }
}

#[tokio::test]
async fn a_script_may_subscribe_to_its_temporary_queue_before_or_after_it_asks() {
    let broker = Broker::start();
    let mut server = stomp::connect(&broker).await;
    server.subscribe("queue://rpc", &[]).await;
    for subscribes_first in [true, false] {
        let mut client = stomp::connect(&broker).await;
        let own = [("id", "mine"), INDIVIDUAL];
        if subscribes_first {
            client.subscribe("/temp-queue/r", &own).await;
        }
        client.send_with("rpc", &[("reply-to", "/temp-queue/r")], "").await;
        if !subscribes_first {
            client.subscribe("/temp-queue/r", &own).await;
        }
        let request = server.receive().await;
        for _ in 0..2 {
            server.send(request.header("reply-to").unwrap(), "reply").await;
            let reply = client.receive().await;
            assert_eq!(reply.header("subscription"), Some("mine"));
            assert_eq!(reply.header("destination"), Some("/temp-queue/r"));
            client.ack(&reply).await;
        }
        client.request("UNSUBSCRIBE", &[("id", "mine")], "").await;
        let gone = [("id", "0"), ("destination", request.header("reply-to").unwrap())];
        client.expect_refusal("SUBSCRIBE", &gone, "no queue").await;
    }
}

#[tokio::test]
async fn what_is_not_supported_gets_an_error_and_never_silence() {
    let broker = Broker::start();
    for (command, destination, header, cause) in [
        ("SUBSCRIBE", "/queue/a,/queue/b", None, "is a list"),
        ("SEND", "/topic/a,b", None, "is a list"),
        ("SUBSCRIBE", "/queue/orders.*", None, "wildcard"),
        ("SUBSCRIBE", "/queue/orders.>", None, "wildcard"),
        ("SUBSCRIBE", "/topic/a.>.b", None, "last level"),
        ("SUBSCRIBE", "/queue/a?consumer.prefetchSize=1", None, "options"),
        ("SUBSCRIBE", "/topic/ActiveMQ.Advisory.Connection", None, "advisor"),
        ("SUBSCRIBE", "/queue/a", Some(("browser", "true")), "browser:true"),
        ("SUBSCRIBE", "/topic/a", Some(("activemq.noLocal", "true")), "noLocal"),
        ("SUBSCRIBE", "/topic/a", Some(("activemq.subscriptionName", "s")), "client-id"),
        ("SUBSCRIBE", "/topic/a", Some(("selector", "XPATH '//a'")), "selector"),
        ("SEND", "/queue/a", Some(("AMQ_SCHEDULED_CRON", "0 * * * *")), "AMQ_SCHEDULED_CRON"),
    ] {
        let headers =
            Vec::from_iter([("id", "0"), ("destination", destination)].into_iter().chain(header));
        stomp::connect(&broker).await.expect_refusal(command, &headers, cause).await;
    }
}

#[tokio::test]
async fn an_exclusive_consumer_keeps_others_out() {
    let broker = Broker::start();
    let mut first = stomp::connect(&broker).await;
    first.subscribe("/queue/q", &[("activemq.exclusive", "true")]).await;
    let subscribe = [("id", "0"), ("destination", "/queue/q")];
    stomp::connect(&broker).await.expect_refusal("SUBSCRIBE", &subscribe, "exclusive").await;
}

#[tokio::test]
async fn a_message_that_has_already_expired_leaves_no_header_to_the_next() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    client.send_with("/queue/q", &[("expires", "1"), ("colour", "red")], "stale").await;
    client.send("/queue/q", "fresh").await;
    client.subscribe("/queue/q", &[]).await;
    let message = client.receive().await;
    assert_eq!((message.text(), message.header("colour")), ("fresh", None));
}
