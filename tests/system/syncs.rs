//! No acknowledgement of any kind leaves before the sync that covers it.

use lapin::ExchangeKind;
use lapin::options::ExchangeDeclareOptions;
use rumqttc::{Packet, PubAck, PubComp, PubRec, PubRel, Publish, QoS, Unsubscribe};
use troika_test_support::mqtt_wire::{Wire, publish, subscribe};
use troika_test_support::{amqp, mqtt, stomp};

use crate::sync_gate::Gate;

#[tokio::test]
async fn mqtt_replies_wait() {
    let (broker, mut gate) = Gate::start().await;
    let (mut wire, _) = gate.own_sync("CONNACK", Wire::resume(broker.mqtt(), "a")).await.unwrap();
    let mut offline = mqtt::connect_persistent(&broker, "offline").await;
    offline.subscribe("t", QoS::ExactlyOnce).await;
    offline.disconnect().await;

    let reply = gate.own_sync("SUBACK", wire.exchange(subscribe("u", QoS::AtLeastOnce))).await;
    assert!(matches!(reply, Some(Packet::SubAck(_))), "{reply:?}");
    let unsubscribe = Packet::Unsubscribe(Unsubscribe { pkid: 1, ..Unsubscribe::new("u") });
    let reply = gate.own_sync("UNSUBACK", wire.exchange(unsubscribe)).await;
    assert!(matches!(reply, Some(Packet::UnsubAck(_))), "{reply:?}");

    let retained = |body| {
        let publish = Publish::new("r", QoS::AtLeastOnce, body);
        Packet::Publish(Publish { pkid: 1, retain: true, ..publish })
    };
    let puback = Packet::PubAck(PubAck::new(1));
    for (what, request, reply) in [
        ("PUBACK", publish(1, "t", QoS::AtLeastOnce, "x"), puback.clone()),
        ("PUBACK for a retained value", retained("x"), puback.clone()),
        ("PUBACK for its removal", retained(""), puback),
        ("PUBREC", publish(2, "t", QoS::ExactlyOnce, "x"), Packet::PubRec(PubRec::new(2))),
        ("PUBCOMP", Packet::PubRel(PubRel::new(2)), Packet::PubComp(PubComp::new(2))),
    ] {
        assert_eq!(gate.own_sync(what, wire.exchange(request)).await, Some(reply));
    }
}

#[tokio::test]
async fn qos_2_deliveries_wait() {
    let (broker, mut gate) = Gate::start().await;
    let (mut subscriber, _) = Wire::resume(broker.mqtt(), "subscriber").await.unwrap();
    subscriber.exchange(subscribe("t", QoS::ExactlyOnce)).await;
    let mut script = stomp::connect(&broker).await;
    script.subscribe("/queue/q", &[]).await;
    let (mut publisher, _) = Wire::resume(broker.mqtt(), "publisher").await.unwrap();

    let delivery = gate.own_sync("PUBLISH", async {
        publisher.send(publish(1, "t", QoS::ExactlyOnce, "x")).await;
        subscriber.receive().await
    });
    let Some(Packet::Publish(Publish { pkid, .. })) = delivery.await else { panic!("no PUBLISH") };
    let release = gate.own_sync("PUBREL", subscriber.exchange(Packet::PubRec(PubRec::new(pkid))));
    assert_eq!(release.await, Some(Packet::PubRel(PubRel::new(pkid))));

    let message = gate.own_sync("a STOMP delivery of a QoS 2 publish", async {
        publisher.send(publish(2, "$queue/q", QoS::ExactlyOnce, "y")).await;
        script.receive().await
    });
    assert_eq!(message.await.text(), "y");
}

#[tokio::test]
async fn amqp_replies_wait() {
    let (broker, mut gate) = Gate::start().await;
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
    let declare =
        channel.exchange_declare("x".into(), ExchangeKind::Direct, durable, Default::default());
    gate.own_sync("exchange.declare-ok", declare).await.unwrap();
    gate.own_sync("queue.declare-ok", amqp::declare(&channel, "q")).await;
    gate.own_sync("queue.bind-ok", amqp::bind(&channel, "q", "x", "k")).await;
    gate.own_sync("a confirm", amqp::publish(&channel, "x", "k", "one")).await;

    let transactional = connection.create_channel().await.unwrap();
    transactional.tx_select().await.unwrap();
    amqp::publish(&transactional, "x", "k", "two").await;
    gate.own_sync("tx.commit-ok", transactional.tx_commit()).await.unwrap();

    let purge = channel.queue_purge("q".into(), Default::default());
    assert_eq!(gate.own_sync("queue.purge-ok", purge).await.unwrap(), 2);
    let unbind = channel.queue_unbind("q".into(), "x".into(), "k".into(), Default::default());
    gate.own_sync("queue.unbind-ok", unbind).await.unwrap();
    let delete = channel.queue_delete("q".into(), Default::default());
    gate.own_sync("queue.delete-ok", delete).await.unwrap();
    let delete = channel.exchange_delete("x".into(), Default::default());
    gate.own_sync("exchange.delete-ok", delete).await.unwrap();
}

#[tokio::test]
async fn stomp_receipts_wait() {
    let (broker, mut gate) = Gate::start().await;
    let (mut sender, mut worker) = (stomp::connect(&broker).await, stomp::connect(&broker).await);
    gate.own_sync("SUBSCRIBE's receipt", worker.subscribe("/queue/q", &[("ack", "client")])).await;
    gate.own_sync("SEND's receipt", sender.send("/queue/q", "one")).await;
    let message = worker.receive().await;
    gate.own_sync("ACK's receipt", worker.ack(&message)).await;

    let transaction = ("transaction", "t");
    sender.request("BEGIN", &[transaction], "").await;
    sender.request("SEND", &[transaction, ("destination", "/queue/q")], "two").await;
    gate.own_sync("COMMIT's receipt", sender.request("COMMIT", &[transaction], "")).await;

    let send_and_leave = async {
        sender.write("SEND", &[("destination", "/queue/q")], "three").await;
        sender.disconnect().await;
    };
    gate.own_sync("DISCONNECT's receipt", send_and_leave).await;
}

#[tokio::test]
async fn replies_that_write_nothing_wait_for_the_state_they_confirm() {
    let (broker, mut gate) = Gate::start().await;
    let (one, other) = (amqp::connect(&broker).await, amqp::connect(&broker).await);
    let (one, other) = (amqp::channel(&one).await, amqp::channel(&other).await);
    gate.others_sync("a redeclare", amqp::declare(&one, "q"), amqp::declare(&other, "q")).await;
    let bind = |channel| amqp::bind(channel, "q", "amq.topic", "t");
    gate.others_sync("a repeated bind", bind(&one), bind(&other)).await;

    let (mut old, _) = Wire::resume(broker.mqtt(), "sensor").await.unwrap();
    let message = || publish(7, "t", QoS::ExactlyOnce, "once");
    let first = old.exchange(message());
    let repeat = async {
        let (mut new, _) = Wire::resume(broker.mqtt(), "sensor").await?;
        new.exchange(message()).await
    };
    let reply = gate.others_sync("a repeated PUBLISH's PUBREC", first, repeat).await;
    assert_eq!(reply, Some(Packet::PubRec(PubRec::new(7))));
    assert_eq!(amqp::declare(&one, "q").await, 1);
}

#[tokio::test]
async fn a_batch_that_is_written_during_a_sync_waits_for_the_next() {
    let (broker, mut gate) = Gate::start().await;
    let mut sender = stomp::connect(&broker).await;
    sender.send("/queue/q", "declares it").await;
    gate.own_sync("a large SEND's receipt", sender.send("/queue/q", vec![b'x'; 2 << 20])).await;
}

#[tokio::test]
async fn a_replay_reads_from_disk_during_a_sync() {
    let (broker, mut gate) = Gate::start().await;
    let (mut wire, _) = Wire::resume(broker.mqtt(), "sensor").await.unwrap();
    assert!(wire.exchange(publish(1, "$stream/s", QoS::AtLeastOnce, "on disk")).await.is_some());
    let mut reader = stomp::connect(&broker).await;
    let message = gate.during_a_sync(async {
        let headers = [("id", "1"), ("destination", "/amq/queue/s"), ("x-stream-offset", "first")];
        reader.write("SUBSCRIBE", &headers, "").await;
        reader.receive().await
    });
    assert_eq!(message.await.text(), "on disk");
}

#[tokio::test]
async fn a_failed_sync_stops_the_process_and_acknowledges_nothing() {
    let (mut broker, gate) = Gate::start().await;
    let (mut wire, _) = Wire::resume(broker.mqtt(), "sensor").await.unwrap();
    assert!(wire.exchange(publish(1, "$queue/q", QoS::AtLeastOnce, "kept")).await.is_some());

    gate.fail_the_next_sync();
    assert_eq!(wire.exchange(publish(2, "$queue/q", QoS::AtLeastOnce, "unsure")).await, None);
    assert!(!broker.wait().success());
    assert!(broker.log().contains("Input/output error"));

    broker.restart();
    let mut worker = stomp::connect(&broker).await;
    worker.subscribe("/queue/q", &[]).await;
    assert_eq!(worker.receive().await.text(), "kept");
}
