//! Queue arguments, priority, expiry and delay, all given as headers.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use troika_test_support::{Broker, amqp, stomp};

use crate::{INDIVIDUAL, NOTHING, texts};

const TO_DEAD: [(&str, &str); 2] =
    [("x-dead-letter-exchange", ""), ("x-dead-letter-routing-key", "dead")];

fn in_ms(from_now: i64) -> String {
    (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64 + from_now)
        .to_string()
}

#[tokio::test]
async fn arguments_compare_equal_to_those_declared_over_amqp() {
    let broker = Broker::start();
    let mut arguments = FieldTable::default();
    arguments.insert("x-message-ttl".into(), AMQPValue::LongInt(60_000));
    arguments.insert("x-max-length".into(), AMQPValue::ShortShortInt(2));
    arguments.insert("x-dead-letter-exchange".into(), AMQPValue::LongString("7".into()));
    let headers =
        [("x-message-ttl", "60000"), ("x-max-length", "2"), ("x-dead-letter-exchange", "7")];
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    let options = QueueDeclareOptions { durable: true, ..Default::default() };
    let declare = |name: &str| channel.queue_declare(name.into(), options, arguments.clone());

    let mut client = stomp::connect(&broker).await;
    declare("amqp-first").await.unwrap();
    for queue in ["/queue/amqp-first", "/queue/stomp-first"] {
        client.send_with(queue, &headers, "1").await;
        client.send(queue, "2").await;
        client.send(queue, "3").await;
    }
    assert_eq!(declare("stomp-first").await.unwrap().message_count(), 2);
    client.subscribe("/queue/amqp-first", &headers).await;
    assert_eq!(texts(&client.receive_many::<2>().await), ["2", "3"]);
    let other = [("id", "0"), ("destination", "/queue/amqp-first"), ("x-message-ttl", "5")];
    client.expect_refusal("SUBSCRIBE", &other, "x-message-ttl").await;
}

#[tokio::test]
async fn a_full_queue_that_rejects_gives_an_error_with_or_without_a_receipt() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    let limited = [("x-max-length", "1"), ("x-overflow", "reject-publish")];
    client.send_with("/queue/q", &limited, "1").await;
    client.expect_refusal("SEND", &[("destination", "/queue/q")], "full").await;
    let mut client = stomp::connect(&broker).await;
    client.write("SEND", &[("destination", "/queue/q")], "2").await;
    client.write("DISCONNECT", &[("receipt", "all stored")], "").await;
    assert!(client.error().await.text().contains("full"));
}

#[tokio::test]
async fn priority_orders_a_queue_that_has_levels() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    for priority in ["1", "9", "0", "4", "200"] {
        client
            .send_with("/queue/q", &[("x-max-priority", "9"), ("priority", priority)], priority)
            .await;
    }
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["9", "200", "4", "1", "0"]);
}

#[tokio::test]
async fn a_message_expires_by_either_header() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    client.subscribe("/queue/dead", &[]).await;
    client.send_with("/queue/q", &[TO_DEAD[0], TO_DEAD[1], ("expiration", "20")], "after").await;
    assert_eq!(client.receive().await.text(), "after");
    client.send_with("/queue/q", &[("expires", &in_ms(1_500))], "at").await;
    for (name, value) in [
        ("expires", "0"),
        ("expires", &in_ms(600_000)),
        ("expires", &in_ms(-1)),
        ("expiration", "600000"),
    ] {
        client.send_with("/queue/q", &[(name, value)], name).await;
    }
    let dead = client.receive().await;
    assert_eq!((dead.text(), dead.header("expires")), ("at", None));
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["expires", "expires", "expiration"]);
}

#[tokio::test]
async fn a_rejected_or_worn_out_message_is_dead_lettered_with_its_headers() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    let headers = [INDIVIDUAL, TO_DEAD[0], TO_DEAD[1], ("x-delivery-limit", "2")];
    client.subscribe("/queue/q", &headers).await;
    client.subscribe("/queue/dead", &[]).await;
    for (requeue, deliveries, reason) in [("false", 1, "rejected"), ("true", 3, "delivery_limit")] {
        client.send_with("/queue/q", &[("colour", "red"), ("content-type", "a/b")], "job").await;
        for _ in 0..deliveries {
            let job = client.receive().await;
            client.settle("NACK", &job, &[("requeue", requeue)]).await;
        }
        let dead = client.receive().await;
        let seen = ["destination", "colour", "content-type", "x-first-death-reason"];
        assert_eq!(
            seen.map(|name| dead.header(name)),
            ["/queue/dead", "red", "a/b", reason].map(Some)
        );
    }
}

#[tokio::test]
async fn a_delay_in_either_spelling_holds_a_message_back_across_a_crash() {
    let mut broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    let start = Instant::now();
    client.send_with("/queue/q", &[("x-delay", "600000")], "much later").await;
    client.send_with("/queue/q", &[("AMQ_SCHEDULED_DELAY", "700")], "activemq").await;
    client.send_with("/queue/q", &[("x-delay", "700")], "rabbitmq").await;
    broker.restart();
    let mut client = stomp::connect(&broker).await;
    client.subscribe("/queue/q", &[]).await;
    assert_eq!(client.receive().await.text(), "activemq");
    // The broker's clock counts whole milliseconds.
    assert!(start.elapsed() >= Duration::from_millis(698));
    assert_eq!(client.receive().await.text(), "rabbitmq");
    assert_eq!(client.texts_so_far("/queue/q", &[]).await, NOTHING);

    client.subscribe("/topic/t", &[]).await;
    client.send_with("/topic/t", &[("x-delay", "10")], "to a topic").await;
    assert_eq!(client.receive().await.header("destination"), Some("/topic/t"));
}

#[tokio::test]
async fn a_queue_keeps_a_message_whatever_persistent_says() {
    let mut broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    client.send_with("/queue/q", &[("persistent", "false")], "kept").await;
    broker.restart();
    assert_eq!(stomp::drain(&broker, "/queue/q").await, ["kept"]);
}
