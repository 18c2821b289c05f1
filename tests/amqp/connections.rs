//! The handshake, channels, heartbeats and the ends of a connection.

use amq_protocol::frame::{AMQPFrame, WriteContext};
use amq_protocol::types::generation::gen_field_table;
use amq_protocol::types::{AMQPValue, FieldTable};
use troika_test_support::{Broker, amqp};

use crate::client::wire::{HEARTBEAT, PROTOCOL_HEADER, Wire, frame, method_frame};
use crate::client::*;

#[test]
fn the_greeting_names_the_product_and_its_capabilities() {
    let broker = Broker::start();
    let (_, is!(connection::Start, start)) = Client::greet(broker.amqp()) else { panic!() };
    let properties = start.server_properties.inner();
    let AMQPValue::FieldTable(capabilities) = &properties["capabilities"] else { panic!() };
    let expected = table! {
        "authentication_failure_close" => true,
        "basic.nack" => true,
        "connection.blocked" => true,
        "consumer_cancel_notify" => true,
        "consumer_priorities" => true,
        "direct_reply_to" => true,
        "exchange_exchange_bindings" => true,
        "per_consumer_qos" => true,
        "publisher_confirms" => true,
    };
    assert_eq!(*capabilities, expected);
    assert_eq!(properties["product"], value("Troika"));
}

#[test]
fn another_protocol_is_told_which_one_is_spoken() {
    let broker = Broker::start();
    for greeting in [&b"AMQP\0\x01\0\0"[..], b"GET / HTTP/1.1\r\n\r\n"] {
        let mut wire = Wire::connect(broker.amqp());
        wire.write(greeting);
        assert_eq!(wire.read(8).unwrap(), PROTOCOL_HEADER);
        assert_eq!(wire.read(1), None);
    }
}

#[test]
fn amqplain_logs_in() {
    let broker = Broker::start();
    let login: FieldTable = table! { "LOGIN" => "guest", "PASSWORD" => "guest" };
    let table = gen_field_table(&login)(WriteContext::from(Vec::new())).unwrap().write;
    let start_ok = method!(connection::StartOk { mechanism: "AMQPLAIN", response: &table[4..] });
    Client::connect_with(broker.amqp(), start_ok, tune_ok(4_096, 0)).queue("jobs");
}

#[test]
fn a_bad_login_is_refused_and_what_was_sent_behind_it_is_not_run() {
    let (broker, mut honest) = start();
    for response in ["\0guest\0wrong", "\0nobody\0guest", "\0guest\0"] {
        let mut client = Client::greet(broker.amqp()).0;
        let frames = [
            method_frame(0, method!(connection::StartOk { mechanism: "PLAIN", response })),
            method_frame(0, tune_ok(4_096, 0)),
            method_frame(0, method!(connection::Open { virtual_host: "/" })),
            method_frame(1, method!(channel::Open)),
            method_frame(1, method!(queue::Declare { queue: "smuggled", durable: true })),
        ];
        client.wire.write(frames.concat());
        let closed = client.closed();
        assert_eq!(closed.code, 403);
        assert!(closed.text.starts_with("ACCESS_REFUSED - Login was refused"), "{closed:?}");
        assert_eq!(client.wire.read(1), None);
    }
    assert_eq!(honest.inspect("smuggled"), None);
}

#[test]
fn an_unknown_vhost_and_wrong_tuning_are_not_allowed() {
    let broker = Broker::start();
    for (frame_max, virtual_host) in [(8_192, "nowhere"), (4_095, "/"), (1 << 30, "/")] {
        let mut client = Client::greet(broker.amqp()).0;
        client.call(start_ok());
        client.send(tune_ok(frame_max, 0));
        let closed = client.try_call(method!(connection::Open { virtual_host })).unwrap_err();
        assert_eq!((closed.code, closed.is_connection), (530, true), "{closed:?}");
    }
}

#[test]
fn heartbeats_go_both_ways_and_silence_ends_the_connection() {
    let (broker, mut other) = start();
    let mut client = Client::connect_with(broker.amqp(), start_ok(), tune_ok(8_192, 1));
    client.queue("jobs");
    client.fill("jobs", "held");
    client.get("jobs");
    // Longer than the two periods that the broker allows.
    for _ in 0..5 {
        assert_eq!(client.wire.frame(), Some(AMQPFrame::Heartbeat));
        client.wire.write(frame(HEARTBEAT, 0, b""));
    }
    client.sync();
    while let Some(frame) = client.wire.frame() {
        assert_eq!(frame, AMQPFrame::Heartbeat);
    }
    assert!(other.get("jobs").redelivered);
}

#[test]
fn an_error_closes_only_its_channel_and_skips_what_was_sent_behind_it() {
    let (broker, mut client) = start();
    client.queue("jobs");
    client.open(2);
    client.consume("jobs", "worker");
    client.on(1).publish("missing", "key", "lost");
    client.fill("jobs", "skipped");
    let closed = client.closed();
    assert_eq!((closed.code, closed.culprit, closed.is_connection), (404, (60, 40), false));
    assert_eq!(closed.text, "NOT_FOUND - no exchange 'missing' in vhost '/'");
    client.fill("jobs", "fresh");
    assert_eq!(client.receive().text(), "fresh");
    eventually("the cause in the log", || broker.log_line("no exchange 'missing'").is_some());
}

#[test]
fn a_reopened_channel_starts_afresh() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    client.call(method!(confirm::Select));
    client.prefetch(1);
    client.fill("jobs", "a b");
    client.confirms(1, 2);
    client.consume("jobs", "worker");
    client.receive();
    client.reopen();
    client.call(method!(tx::Select));
    client.consume("jobs", "worker");
    assert_eq!([client.receive().tag, client.receive().tag], [1, 2]);
}

#[test]
fn both_sides_may_close_a_channel_at_once() {
    let (_broker, mut client) = start();
    let get = method_frame(1, method!(basic::Get { queue: "missing" }));
    client.wire.write([get, method_frame(1, method!(channel::Close))].concat());
    assert!(matches!(client.wire.frame(), Some(AMQPFrame::Method(1, is!(channel::Close)))));
    client.send(method!(channel::CloseOk));
    assert!(matches!(client.next_method(), is!(channel::CloseOk)));
    client.open(1);
    client.queue("jobs");
}

#[test]
fn no_wait_methods_take_effect_and_get_no_reply() {
    let (_broker, mut client) = start();
    let (nowait, queue, exchange) = (true, "jobs", "work");
    let (source, destination) = ("amq.fanout", exchange);
    client.send(method!(exchange::Declare { exchange, kind: "fanout", nowait }));
    client.send(method!(exchange::Bind { source, destination, nowait }));
    client.send(method!(queue::Declare { queue, durable: true, nowait }));
    client.send(method!(queue::Bind { queue, exchange, nowait }));
    client.send(method!(queue::Purge { queue, nowait }));
    client.send(method!(basic::Consume { queue, consumer_tag: "worker", nowait }));
    client.publish(source, "", "routed");
    assert_eq!(client.receive().text(), "routed");
    client.send(method!(basic::Cancel { consumer_tag: "worker", nowait }));
    client.send(method!(exchange::Unbind { source, destination, nowait }));
    client.send(method!(exchange::Delete { exchange, nowait }));
    client.send(method!(queue::Delete { queue, nowait }));
    client.send(method!(confirm::Select { nowait }));
    client.publish("", "nowhere", "");
    assert_eq!(client.confirms(1, 1), [true]);
    assert_eq!((client.inspect(queue), client.has_exchange(exchange)), (None, false));
}

#[test]
fn the_rare_methods_are_answered() {
    let (_broker, mut client) = start();
    let answer = client.call(method!(connection::UpdateSecret { new_secret: "guest" }));
    assert_eq!(answer, Incoming::Method(method!(connection::UpdateSecretOk)));
    let answer = client.call(method!(access::Request { realm: "/data" }));
    assert_eq!(answer, Incoming::Method(method!(access::RequestOk)));
    let answer = client.call(method!(connection::Close { reply_code: 200u16 }));
    assert_eq!(answer, Incoming::Method(method!(connection::CloseOk)));
    assert_eq!(client.wire.read(1), None);
}

#[test]
fn shutdown_tells_the_client_why() {
    let (mut broker, mut client) = start();
    let client = std::thread::spawn(move || client.closed());
    assert!(broker.terminate().success());
    assert_eq!(client.join().unwrap().code, 320);
}

#[test]
fn a_full_disk_blocks_publishers_and_still_serves_consumers() {
    let (broker, mut client) = start();
    client.queue("jobs");
    client.fill("jobs", "a b");
    client.sync();
    let broker = broker.into_setup().settings("limits.free_disk_bytes = 1_000_000_000_000_000");
    let broker = broker.start();
    let mut publisher = Client::connect(&broker);
    publisher.fill("jobs", "held");
    let is!(connection::Blocked, blocked) = publisher.next_method() else { panic!() };
    assert!(blocked.reason.as_str().contains("disk"), "{blocked:?}");
    let mut worker = Client::connect(&broker);
    worker.consume("jobs", "worker");
    assert_eq!(worker.receive_texts(2), ["a", "b"]);
}

#[test]
fn a_publisher_held_back_for_memory_is_unblocked_and_loses_nothing() {
    let (broker, mut publisher) = start_with("limits.memory_bytes = 150_000_000");
    publisher.queue("jobs");
    let mut hoarder = Client::connect(&broker);
    hoarder.call(method!(tx::Select));
    let body = vec![1; 120_000];
    (0..1_300).for_each(|_| hoarder.publish("", "jobs", &body));
    eventually("the warning", || broker.log_line("limits.memory_bytes").is_some());
    publisher.fill("jobs", "a b");
    assert!(matches!(publisher.next_method(), is!(connection::Blocked)));
    drop(hoarder);
    assert!(matches!(publisher.next_method(), is!(connection::Unblocked)));
    assert_eq!(publisher.drain("jobs"), ["a", "b"]);
}

#[tokio::test]
async fn lapin_publishes_consumes_and_closes() {
    let broker = Broker::start();
    let connection = amqp::connect(&broker).await;
    let channel = amqp::channel(&connection).await;
    amqp::declare(&channel, "jobs").await;
    amqp::publish(&channel, "", "jobs", "resize").await;
    let delivery = amqp::receive(&mut amqp::consume(&channel, "jobs").await).await;
    assert_eq!(delivery.data, b"resize");
    delivery.ack(Default::default()).await.unwrap();
    amqp::declare(&channel, "jobs").await;
    connection.close(200, "done".into()).await.unwrap();
    assert_eq!(Client::connect(&broker).inspect("jobs"), Some((0, 0)));
}
