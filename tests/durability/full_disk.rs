//! A disk that really runs out.

use troika_test_support::{Broker, Flow, Via, eventually};

use crate::image::Image;
use crate::load::{assert_sound, until_held_back};

const IMAGE_BYTES: u64 = 640 << 20;
const LARGE_BYTES: usize = 32 << 10;

/// Only what is truly on the disk is left after a cut, so it exposes a false acknowledgement.
async fn verify_after_a_power_cut(image: &Image, mut broker: Broker, flows: &[&Flow]) {
    image.cut_power();
    broker.kill();
    image.restore_power();
    assert_sound(&broker);
    broker.restart();
    for flow in flows {
        flow.verify(&broker).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root"]
async fn when_another_program_takes_the_disk_consumers_go_on_and_publishers_resume() {
    let image = Image::new(IMAGE_BYTES);
    let broker = Broker::setup().in_directory(image.data_dir()).start();
    let mut waiting = Vec::new();
    for to in [Via::MqttQos2, Via::Amqp, Via::Stomp] {
        let flow = Flow::create(&broker, Via::MqttQos2, to, 500).await;
        flow.publish(&broker, 10_000).await.unwrap().unwrap();
        waiting.push(flow);
    }
    let held = Flow::create(&broker, Via::Stomp, Via::Amqp, 4_000).await;
    let publisher = held.publish(&broker, u64::MAX);
    eventually("traffic", async || held.acknowledged() > 0).await;

    image.fill();
    until_held_back(&held).await;
    for flow in &waiting {
        flow.consume(&broker, 10_000).await.unwrap().expect("a consumer to be served");
    }

    // Afresh, since the consumers may have used up the deadline that every wait here has.
    publisher.abort();
    let publisher = held.publish(&broker, u64::MAX);
    until_held_back(&held).await;
    let before = held.acknowledged();
    image.make_room();
    eventually("the publisher to resume", async || held.acknowledged() > before + 1_000).await;
    publisher.abort();
    let flows: Vec<_> = waiting.iter().chain([&held]).collect();
    verify_after_a_power_cut(&image, broker, &flows).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root"]
async fn with_even_the_reserve_taken_nothing_false_is_acknowledged() {
    let image = Image::new(IMAGE_BYTES);
    // With no watermark, it is the journal's own writes that find the disk full.
    let setup = Broker::setup().settings("limits.free_disk_bytes = 0");
    let mut broker = setup.in_directory(image.data_dir()).start();
    let flow = Flow::create(&broker, Via::MqttQos2, Via::MqttQos2, 4_000).await;
    for is_cut_while_full in [false, true] {
        let before = flow.acknowledged();
        let publisher = flow.publish(&broker, u64::MAX);
        eventually("traffic", async || flow.acknowledged() > before).await;
        for _ in 0..2 {
            image.fill();
            until_held_back(&flow).await;
        }
        assert!(broker.is_running() && !publisher.is_finished());
        if !is_cut_while_full {
            let before = flow.acknowledged();
            image.make_room();
            eventually("the publisher to resume", async || flow.acknowledged() > before).await;
        }
        image.cut_power();
        broker.kill();
        publisher.await.unwrap();
        image.restore_power();
        if is_cut_while_full {
            image.make_room();
        }
        assert_sound(&broker);
        broker.restart();
    }
    flow.verify(&broker).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root"]
async fn a_broker_starts_on_a_full_disk_and_its_consumers_make_room() {
    let image = Image::new(IMAGE_BYTES);
    let mut broker = Broker::setup().in_directory(image.data_dir()).start();
    let flow = Flow::create(&broker, Via::Amqp, Via::MqttQos1, LARGE_BYTES).await;
    flow.publish(&broker, 7_000).await.unwrap().unwrap();
    broker.kill();
    image.fill();

    broker.restart();
    flow.verify(&broker).await;
    assert!(broker.terminate().success());
    assert_sound(&broker);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root"]
async fn one_abandoned_backlog_holds_back_only_its_own_publisher() {
    let image = Image::new(IMAGE_BYTES);
    let broker = Broker::setup().in_directory(image.data_dir()).start();
    let abandoned = Flow::create(&broker, Via::MqttQos1, Via::MqttQos1, LARGE_BYTES).await;
    let mut feeder = abandoned.publish(&broker, u64::MAX);
    until_held_back(&abandoned).await;
    assert!(abandoned.backlog_bytes() > IMAGE_BYTES / 4, "held back with most of the disk free");
    broker.wait_for_log(abandoned.name()).await;

    // In all, more than the whole disk passes by.
    let mut others = Vec::new();
    for via in [Via::MqttQos2, Via::Amqp, Via::Stomp] {
        let flow = Flow::create(&broker, via, via, LARGE_BYTES).await;
        for sixteenths in 1..=8 {
            let total = sixteenths * IMAGE_BYTES / 16 / LARGE_BYTES as u64;
            for client in [flow.consume(&broker, total), flow.publish(&broker, total)] {
                client.await.unwrap().expect("other clients to be served");
            }
            assert!(!feeder.is_finished(), "the publisher that was held back lost its connection");
            // It gives up and connects again, before the deadline that every wait here has.
            feeder.abort();
            feeder = abandoned.publish(&broker, u64::MAX);
        }
        others.push(flow);
    }

    let before = abandoned.acknowledged();
    let returned = abandoned.consume(&broker, before + 1_000);
    returned.await.unwrap().expect("the publisher to resume as its backlog drains");
    feeder.abort();
    let flows: Vec<_> = [&abandoned].into_iter().chain(&others).collect();
    verify_after_a_power_cut(&image, broker, &flows).await;
}
