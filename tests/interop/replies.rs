//! A responder that answers in its own protocol's way reaches a requester on any protocol.

use troika_test_support::{Broker, amqp, stomp};

use crate::party::{Letter, PROTOCOLS, Party, Place, Protocol};

#[tokio::test]
async fn every_kind_of_reply_address_works_from_every_protocol() {
    for to in PROTOCOLS {
        let (broker, service) = (Broker::start(), Place::queue("service"));
        let mut responder = Party::subscriber(&broker, to, &service).await;
        for (from, subscription, reply_to, id) in [
            (Protocol::Mqtt, Some("replies/10.0.0.1"), "replies/10.0.0.1", &b"17"[..]),
            (Protocol::Mqtt, Some("replies/a,b:c"), "replies/a,b:c", b"\0\xff\n"),
            (Protocol::Mqtt, Some("$queue/a/b.c"), "$queue/a/b.c", b"hex:41"),
            (Protocol::Mqtt, Some("replies/c"), "replies/c", b"binary-ff"),
            (Protocol::Mqtt, Some("replies/j"), "replies/j", b"hex:ff"),
            (Protocol::Stomp, Some("/topic/replies.k"), "/topic/replies.k", b"hex:00"),
            (Protocol::Amqp, Some(":replies/d.e"), "replies/d.e", b"17"),
            (Protocol::Amqp, Some(":amq.rabbitmq.reply-to"), "amq.rabbitmq.reply-to", b" 17\n"),
            (Protocol::Amqp, Some("amq.topic:replies.f"), "amq.topic.replies.f", b"hex:00"),
            (Protocol::Stomp, None, "/temp-queue/r", b"17"),
            (Protocol::Stomp, Some("/queue/replies.g"), "/queue/replies.g", b"binary-00"),
            (Protocol::Stomp, Some("/topic/replies.h/i"), "/topic/replies.h/i", b"a:b"),
        ] {
            let mut requester = Party::connect(&broker, from).await;
            if let Some(address) = subscription {
                requester.subscribe(address).await;
            }
            println!("{reply_to} on {from:?}, answered by {to:?}");
            let correlation_id = Some(id.to_vec());
            let reply_to = Some(reply_to.into());
            let request = Letter { reply_to, correlation_id, ..Letter::of("ping") };
            requester.send(&service, &request).await;
            let received = responder.receive().await;
            responder.answer(&received, "pong").await;
            let reply = requester.receive().await;
            assert_eq!(
                (&*reply.body, reply.correlation_id),
                (&b"pong"[..], request.correlation_id)
            );
        }
    }
}

#[tokio::test]
async fn a_reply_that_comes_too_late_harms_no_responder_and_leaves_no_queue() {
    for protocol in PROTOCOLS {
        let (broker, service) = (Broker::start(), Place::queue("service"));
        let mut responder = Party::subscriber(&broker, protocol, &service).await;
        let mut requester = stomp::connect(&broker).await;
        requester.send_with("/queue/service", &[("reply-to", "/temp-queue/r")], "").await;
        requester.disconnect().await;
        let request = responder.receive().await;
        responder.answer(&request, "late").await;
        responder.send(&service, &Letter::of("still serving")).await;
        assert_eq!(responder.receive().await, Letter::of("still serving"));

        let queue = request.reply_to.as_ref().unwrap().rsplit('/').next().unwrap();
        let connection = amqp::connect(&broker).await;
        let passive = lapin::options::QueueDeclareOptions { passive: true, ..Default::default() };
        let channel = amqp::channel(&connection).await;
        let refusal =
            channel.queue_declare(queue.into(), passive, <_>::default()).await.unwrap_err();
        assert!(refusal.to_string().contains("NOT_FOUND"), "{protocol:?}: {refusal}");
    }
}

#[tokio::test]
async fn correlation_data_too_long_for_amqp_travels_in_a_header() {
    let broker = Broker::start();
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    amqp::declare(&channel, "service").await;
    let mut worker = amqp::consume(&channel, "service").await;
    let mut device = Party::subscriber(&broker, Protocol::Mqtt, &Place::topic("r", "r")).await;
    let (reply_to, correlation_id) = (Some("r".into()), Some(vec![0xff; 300]));
    let request = Letter { reply_to, correlation_id, ..Letter::default() };
    device.send(&Place::queue("service"), &request).await;

    let asked = amqp::receive(&mut worker).await.properties;
    let echo = lapin::BasicProperties::default().with_headers(asked.headers().clone().unwrap());
    amqp::publish_with(&channel, "", asked.reply_to().as_ref().unwrap().as_str(), "", echo).await;
    assert_eq!(device.receive().await.correlation_id, request.correlation_id);
}
