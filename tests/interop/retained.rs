//! Retained messages, which every protocol can set, read and clear.

use lapin::BasicProperties;
use lapin::options::QueueDeclareOptions;
use troika_test_support::stomp::{self, Frame};
use troika_test_support::{Broker, amqp};

use crate::party::{Letter, PROTOCOLS, Party, Place, Protocol, pairs, table, text};

fn retained(body: &str) -> Letter {
    Letter { retained: true, ..Letter::of(body) }
}

#[tokio::test]
async fn the_last_value_and_its_removal_cross_all_nine_pairs_and_a_crash() {
    let mut broker = Broker::start();
    let topic = |from, to, last| {
        Place::topic(&format!("{from:?}/{to:?}/{last}"), &format!("{from:?}.{to:?}.{last}"))
    };
    let value = Letter {
        content_type: Some("text/plain".into()),
        headers: vec![("unit".into(), "°C".into())],
        ..retained("21")
    };
    for (from, to) in pairs() {
        let (mut one, mut other) =
            (Party::connect(&broker, from).await, Party::connect(&broker, to).await);
        other.send(&topic(from, to, "kept"), &retained("replaced")).await;
        one.send(&topic(from, to, "kept"), &value).await;
        one.send(&topic(from, to, "kept"), &Letter::of("passing")).await;
        other.send(&topic(from, to, "cleared"), &retained("cleared")).await;
        one.send(&topic(from, to, "cleared"), &retained("")).await;
    }
    broker.restart();
    for (from, to) in pairs() {
        let mut receiver = Party::subscriber(&broker, to, &topic(from, to, "#")).await;
        let kept = topic(from, to, "kept");
        Party::connect(&broker, from).await.send(&kept, &retained("live")).await;
        assert_eq!(receiver.receive_from().await, (kept.spelled(to).into(), value.clone()));
        assert_eq!(receiver.receive().await, Letter::of("live"), "{from:?} to {to:?}");
    }
}

#[tokio::test]
async fn a_large_set_arrives_whole_and_ahead_of_live_messages() {
    const TOTAL: usize = 5_000;
    let broker = Broker::start();
    let mut sender = stomp::connect(&broker).await;
    let frames = (0..TOTAL).flat_map(|number| {
        let headers = [("destination", &*format!("/topic/set.{number}")), ("retain", "true")];
        Frame::new("SEND", &headers, format!("{number:0200}")).encode()
    });
    sender.raw.send(frames.collect::<Vec<_>>()).await;
    sender.send("/topic/barrier", "").await;
    for to in PROTOCOLS {
        let mut receiver = Party::subscriber(&broker, to, &Place::topic("set/+", "set.*")).await;
        sender.send("/topic/set.live", "live").await;
        let mut numbers = Vec::new();
        for _ in 0..TOTAL {
            numbers.push(String::from_utf8(receiver.receive().await.body).unwrap());
        }
        numbers.sort();
        assert!(numbers.iter().map(|text| text.parse()).eq((0..TOTAL).map(Ok)), "{to:?}");
        assert_eq!(receiver.receive().await, Letter::of("live"));
    }
}

#[tokio::test]
async fn only_a_new_binding_that_asks_gets_the_set() {
    let broker = Broker::start();
    Party::connect(&broker, Protocol::Mqtt)
        .await
        .send(&Place::topic("t", "t"), &retained("x"))
        .await;
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    amqp::declare(&channel, "plain").await;
    amqp::bind(&channel, "plain", "amq.topic", "t").await;
    amqp::declare(&channel, "asking").await;
    for _ in 0..2 {
        let (queue, exchange, arguments) =
            ("asking".into(), "amq.topic".into(), table([("x-retained", true.into())]));
        channel.queue_bind(queue, exchange, "t".into(), <_>::default(), arguments).await.unwrap();
    }
    assert_eq!(stomp::drain(&broker, "/queue/plain").await, [""; 0]);
    assert_eq!(stomp::drain(&broker, "/queue/asking").await, ["x"]);
}

#[tokio::test]
async fn nothing_is_retained_by_a_queue_another_exchange_or_dead_lettering() {
    let broker = Broker::start();
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    let arguments = table([
        ("x-message-ttl", 0.into()),
        ("x-dead-letter-exchange", text("amq.topic")),
        ("x-dead-letter-routing-key", text("dead")),
    ]);
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    channel.queue_declare("brief".into(), durable, arguments).await.unwrap();
    let (to, from) = ("amq.topic".into(), "amq.fanout".into());
    channel.exchange_bind(to, from, "".into(), <_>::default(), <_>::default()).await.unwrap();

    let everything = Place::topic("#", "#");
    let mut watcher = Party::subscriber(&broker, Protocol::Stomp, &everything).await;
    for from in PROTOCOLS {
        Party::connect(&broker, from).await.send(&Place::queue("brief"), &retained("dead")).await;
        assert_eq!(watcher.receive().await.body, b"dead");
    }
    let properties = BasicProperties::default().with_headers(table([("x-retain", true.into())]));
    amqp::publish_with(&channel, "amq.fanout", "forwarded", "forwarded", properties).await;
    assert_eq!(watcher.receive().await.body, b"forwarded");

    let mut late = Party::subscriber(&broker, Protocol::Stomp, &everything).await;
    late.send(&Place::topic("t", "t"), &Letter::of("live")).await;
    assert_eq!(late.receive().await, Letter::of("live"));
}

#[tokio::test]
async fn a_retained_message_expires_whoever_set_it() {
    let broker = Broker::start();
    for from in PROTOCOLS {
        let place = Place::topic(&format!("{from:?}"), &format!("{from:?}"));
        let brief = Letter { expiry_seconds: Some(1), ..retained("stale") };
        Party::connect(&broker, from).await.send(&place, &brief).await;
    }
    tokio::time::sleep(std::time::Duration::from_millis(1_100)).await;
    for to in PROTOCOLS {
        let mut late = Party::subscriber(&broker, to, &Place::topic("#", "#")).await;
        late.send(&Place::topic("t", "t"), &Letter::of("live")).await;
        assert_eq!(late.receive().await, Letter::of("live"), "{to:?}");
    }
}
