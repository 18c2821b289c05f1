//! The broker ends in mid-publish: nothing acknowledged is lost, and no QoS 2 message is doubled.

use troika_test_support::{Broker, Flow, Via, eventually, seeded_rng};

async fn interrupt_again_and_again(from: Via, to: Via, stop: fn(&mut Broker)) {
    let mut rng = seeded_rng();
    let mut broker = Broker::start();
    let flow = Flow::create(&broker, from, to, 200).await;
    // A consumer that always kept up would hide a loss.
    for is_consumed in [false, true, false, true] {
        let mut clients = vec![flow.publish(&broker, u64::MAX)];
        clients.extend(is_consumed.then(|| flow.consume(&broker, u64::MAX)));
        let (acknowledged, consumed) = (flow.acknowledged() + rng.u64(1..500), flow.consumed());
        eventually("traffic", async || {
            let is_under_way = !is_consumed || flow.consumed() > consumed;
            assert!(clients.iter().all(|client| !client.is_finished()), "a client ended early");
            is_under_way && flow.acknowledged() >= acknowledged
        })
        .await;
        tokio::task::block_in_place(|| stop(&mut broker));
        for client in clients {
            client.await.unwrap();
        }
        broker.restart();
    }
    flow.verify(&broker).await;
}

fn kill(broker: &mut Broker) {
    broker.kill();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn mqtt_qos_1_survives_kill_9() {
    interrupt_again_and_again(Via::MqttQos1, Via::MqttQos1, kill).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn mqtt_qos_2_survives_kill_9_exactly_once() {
    interrupt_again_and_again(Via::MqttQos2, Via::MqttQos2, kill).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn amqp_survives_kill_9() {
    interrupt_again_and_again(Via::Amqp, Via::Amqp, kill).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn stomp_survives_kill_9() {
    interrupt_again_and_again(Via::Stomp, Via::Stomp, kill).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn sigterm_under_load_exits_0_and_keeps_exactly_once() {
    let terminate = |broker: &mut Broker| assert!(broker.terminate().success());
    interrupt_again_and_again(Via::MqttQos2, Via::MqttQos2, terminate).await;
}
