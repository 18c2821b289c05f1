//! The memory watermark.

use lapin::options::QueueDeclareOptions;
use troika_test_support::{Broker, Flow, Via, amqp, eventually, stomp};

use crate::load::until_held_back;

const LIMIT_BYTES: u64 = 64 << 20;
const BODY_BYTES: usize = 16 << 10;

fn start() -> Broker {
    Broker::setup().settings(&format!("limits.memory_bytes = {LIMIT_BYTES}")).start()
}

/// Leaves twice the limit in an open transaction, which has nowhere to be but in memory.
async fn hoard(broker: &Broker) -> stomp::Client {
    let mut client = stomp::connect(broker).await;
    let headers = [("transaction", "t"), ("destination", "/queue/hoard")];
    client.request("BEGIN", &headers[..1], "").await;
    for _ in 0..2 * LIMIT_BYTES as usize / BODY_BYTES {
        client.write("SEND", &headers, [b'x'; BODY_BYTES]).await;
    }
    broker.wait_for_log("limits.memory_bytes").await;
    client
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "writes gigabytes"]
async fn backlogs_far_over_the_limit_go_to_disk() {
    let broker = start();
    let total = 8 * LIMIT_BYTES / BODY_BYTES as u64;
    let mut flows = Vec::new();
    for via in [Via::MqttQos2, Via::Amqp, Via::Stomp] {
        flows.push(Flow::create(&broker, via, via, BODY_BYTES).await);
    }
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    let transient = QueueDeclareOptions::default();
    channel.queue_declare("transient".into(), transient, Default::default()).await.unwrap();

    let publishers: Vec<_> = flows.iter().map(|flow| flow.publish(&broker, total)).collect();
    let mut sender = stomp::connect(&broker).await;
    for number in 0..total {
        let body = number.to_be_bytes().repeat(BODY_BYTES / 8);
        sender.write("SEND", &[("destination", "/amq/queue/transient")], body).await;
    }
    sender.disconnect().await;
    for publisher in publishers {
        publisher.await.unwrap().expect("a publisher to finish");
    }

    for flow in &flows {
        flow.verify(&broker).await;
    }
    let mut worker = stomp::connect(&broker).await;
    worker.subscribe("/amq/queue/transient", &[]).await;
    for number in 0..total {
        assert!(worker.receive().await.body == number.to_be_bytes().repeat(BODY_BYTES / 8));
    }
    let peak = broker.peak_bytes();
    println!("backlogs of {} MiB, memory at most {} MiB", (32 * LIMIT_BYTES) >> 20, peak >> 20);
    // The default limit leaves a quarter as much again for what arrives before it acts.
    assert!(peak <= LIMIT_BYTES + LIMIT_BYTES / 4);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes seconds"]
async fn over_the_limit_publishers_wait_consumers_go_on_and_it_ends_by_itself() {
    let broker = start();
    let flow = Flow::create(&broker, Via::MqttQos1, Via::Amqp, 1_000).await;
    flow.publish(&broker, 5_000).await.unwrap().unwrap();

    let mut hoarder = hoard(&broker).await;
    let publisher = flow.publish(&broker, 10_000);
    until_held_back(&flow).await;
    assert_eq!(flow.acknowledged(), 5_000);
    flow.consume(&broker, 5_000).await.unwrap().expect("a consumer to be served");

    hoarder.request("ABORT", &[("transaction", "t")], "").await;
    eventually("the publisher to resume", async || publisher.is_finished()).await;
    publisher.await.unwrap().expect("the publisher to keep its connection");
    flow.verify(&broker).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_transaction_is_not_held_back_by_its_own_memory() {
    let broker = start();
    hoard(&broker).await.request("COMMIT", &[("transaction", "t")], "").await;
    stomp::connect(&broker).await.send("/queue/other", "served").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes seconds"]
async fn nor_is_one_huge_message() {
    let broker = start();
    let headers = [("destination", "/queue/huge"), ("receipt", "r")];
    let frame = stomp::Frame::new("SEND", &headers, vec![b'x'; 100 << 20]).encode();
    let (most, last) = frame.split_at(frame.len() - 1);
    let mut sender = stomp::connect(&broker).await;
    sender.raw.send(most).await;
    broker.wait_for_log("limits.memory_bytes").await;
    sender.raw.send(last).await;
    sender.expect("RECEIPT").await;
    stomp::connect(&broker).await.send("/queue/other", "served").await;
}
