//! Publishers with no consumer, against the memory of a small container.

use troika_test_support::{Broker, amqp, stomp, within};

/// What a container of 128 MiB gives by default.
const LIMIT_BYTES: usize = (128 << 20) / 100 * 80;
const BODY_BYTES: usize = 1 << 20;
/// Read all at once, their messages would take the broker over that limit.
const PUBLISHERS: u8 = 100;

fn start() -> Broker {
    Broker::setup().settings(&format!("limits.memory_bytes = {LIMIT_BYTES}")).start()
}

fn frame(body: Vec<u8>) -> Vec<u8> {
    stomp::Frame::new("SEND", &[("destination", "/queue/q"), ("receipt", "r")], body).encode()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_large_messages_at_once_stay_within_the_limit_and_none_is_lost() {
    let broker = start();
    let (mut stomp_clients, mut channels) = (Vec::new(), Vec::new());
    for _ in 0..PUBLISHERS / 2 {
        stomp_clients.push(stomp::connect(&broker).await);
        let connection = amqp::connect(&broker).await;
        channels.push((amqp::channel(&connection).await, connection));
    }
    amqp::declare(&channels[0].0, "q").await;

    let mut publishers = tokio::task::JoinSet::new();
    for (number, mut client) in (0..).step_by(2).zip(stomp_clients) {
        publishers.spawn(async move {
            client.raw.send(frame(vec![number; BODY_BYTES])).await;
            client.expect("RECEIPT").await;
        });
    }
    for (number, (channel, connection)) in (1..).step_by(2).zip(channels) {
        publishers.spawn(async move {
            amqp::publish(&channel, "", "q", vec![number; BODY_BYTES]).await;
            drop(connection);
        });
    }
    within("the flood", publishers.join_all()).await;

    let peak_bytes = broker.peak_bytes() as usize;
    assert!(peak_bytes < LIMIT_BYTES, "{} MiB", peak_bytes >> 20);

    let mut consumer = stomp::connect(&broker).await;
    consumer.subscribe("/queue/q", &[]).await;
    let mut numbers = Vec::new();
    for _ in 0..PUBLISHERS {
        let body = consumer.receive().await.body;
        assert!(body == vec![body[0]; BODY_BYTES]);
        numbers.push(body[0]);
    }
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..PUBLISHERS));
}

#[tokio::test]
async fn publishers_that_stall_in_a_message_hold_nobody_up() {
    let broker = start();
    // One such message is over the budget for unfinished input, and two are under its ceiling.
    let large = frame(vec![b'x'; 7 << 20]);
    let (most, last) = large.split_at(large.len() - 1);
    let mut stalled = Vec::new();
    for _ in 0..2 {
        let mut client = stomp::connect(&broker).await;
        within("a stalled client's turn", client.raw.send(most)).await;
        stalled.push(client);
    }

    let mut other = stomp::connect(&broker).await;
    other.send("/queue/other", "small").await;
    other.send("/queue/other", vec![b'x'; BODY_BYTES]).await;
    for client in &mut stalled {
        client.raw.send(last).await;
        client.expect("RECEIPT").await;
    }
}
