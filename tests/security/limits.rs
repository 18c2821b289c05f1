//! Each limit just under and far over, in a broker whose memory is capped.

use std::time::{Duration, Instant};

use lapin::types::{AMQPValue, FieldTable};
use troika_test_support::{Broker, Raw, eventually, stomp};

use crate::client::Place::{Exchange, Queue, Topic};
use crate::client::Step::*;
use crate::client::*;

const MEMORY_BYTES: u64 = 96 << 20;
const KIB: usize = 1 << 10;

/// Fails the test if the broker ever used more than [`MEMORY_BYTES`].
pub struct Capped(pub Broker);

impl Drop for Capped {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert!(self.0.peak_bytes() < MEMORY_BYTES, "{} bytes", self.0.peak_bytes());
        }
    }
}

pub fn capped(limits: &str) -> (Capped, Doors) {
    let rights = "configure = '.*'\nwrite = '.*'\nread = '.*'";
    let users = ["ada", "bob"].map(|name| user_with_rights(name, rights)).concat();
    let (broker, doors) =
        start(&format!("[limits]\nmemory_bytes = {MEMORY_BYTES}\n{limits}\n{users}"));
    (Capped(broker), doors)
}

/// How many of `tries` were accepted, each before any was refused for `cause`.
async fn accepted(
    tries: usize,
    cause: &str,
    mut attempt: impl AsyncFnMut(usize) -> Outcome,
) -> usize {
    let mut count = 0;
    for index in 0..tries {
        match attempt(index).await {
            Ok(()) if index == count => count += 1,
            outcome => assert_refused(outcome, cause),
        }
    }
    count
}

#[tokio::test]
async fn connections_of_the_broker_and_of_a_user() {
    for (limit, others_enter) in [("limits.connections", false), ("limits.user_connections", true)]
    {
        let (_broker, doors) = capped(&format!("{} = 6", &limit["limits.".len()..]));
        let mut clients = Vec::new();
        let enter = async |index: usize| {
            doors.try_enter(PROTOCOLS[index % 3], login("ada")).await.map(|it| clients.push(it))
        };
        assert_eq!(accepted(90, limit, enter).await, 6);
        assert_eq!(doors.mqtt(login("bob"), None).await.is_ok(), others_enter);
        clients.pop();
        eventually("room", async || doors.mqtt(login("ada"), None).await.is_ok()).await;
    }
}

#[tokio::test]
async fn a_device_at_its_limit_can_replace_its_own_dead_connection() {
    let (_broker, doors) = capped("user_connections = 1\nuser_queues = 1");
    let device = Login { client_id: "7", ..login("ada") };
    let _dead = doors.mqtt(device, None).await.unwrap();
    let _live = doors.mqtt(device, None).await.unwrap();
    assert_refused(doors.mqtt(Login { client_id: "8", ..device }, None).await, "0x97");
}

#[tokio::test]
async fn queues_sessions_and_share_groups_of_a_user() {
    let (_broker, doors) = capped("user_queues = 10");
    let mut ada = doors.mqtt(login("ada"), None).await.unwrap();
    let subscribe = async |index: usize| {
        ada.subscribe(&format!("{}/{index}", ["$queue", "$share/group"][index % 2])).await
    };
    assert_eq!(accepted(100, "limits.user_queues", subscribe).await, 9);
    assert_refused(doors.mqtt(login("ada"), None).await, "limits.user_queues");
    doors.arrange(&[DeleteQueue("0")]).await;
    eventually("room", async || doors.mqtt(login("ada"), None).await.is_ok()).await;
}

#[tokio::test]
async fn exchanges_count_as_queues_even_after_a_restart() {
    let settings =
        format!("limits.user_queues = 3\n{}", user_with_rights("ada", "configure = '.*'"));
    let (broker, doors) = start(&settings);
    let mut ada = doors.enter(Protocol::Amqp, "ada").await;
    let declare = async |index: usize| ada.take(DeclareExchange(&index.to_string(), &[])).await;
    assert_eq!(accepted(10, "limits.user_queues", declare).await, 3);
    let (_broker, doors) = restart(broker, &settings);
    let mut ada = doors.enter(Protocol::Amqp, "ada").await;
    ada.take(DeclareExchange("0", &[])).await.unwrap();
    assert_refused(ada.take(DeclareQueue("q", &[])).await, "limits.user_queues");
    ada.take(DeleteExchange("0")).await.unwrap();
    ada.take(DeclareQueue("q", &[])).await.unwrap();
}

#[tokio::test]
async fn bindings_to_a_queue_and_to_an_exchange() {
    let (_broker, doors) = capped("subscriptions = 5");
    doors.arrange(&[DeclareQueue("q", &[]), DeclareExchange("x", &[])]).await;
    let mut ada = doors.enter(Protocol::Amqp, "ada").await;
    for target in [Queue("q"), Exchange("x")] {
        let bind = async |index: usize| ada.take(Bind(Topic(&index.to_string()), target)).await;
        assert_eq!(accepted(10, "limits.subscriptions", bind).await, 5);
        ada.take(Bind(Topic("0"), target)).await.unwrap();
    }
    ada.take(Unbind(Topic("0"), Queue("q"))).await.unwrap();
    ada.take(Bind(Topic("next"), Queue("q"))).await.unwrap();
}

#[tokio::test]
async fn arguments_of_a_binding_and_of_an_exchange() {
    let (_broker, doors) = capped("");
    let mut ada = doors.enter(Protocol::Amqp, "ada").await;
    let [most, more] = [0, 1].map(|over| "x".repeat(4_096 - 32 - "p".len() + over));
    assert_refused(ada.take(DeclareExchange("x", &[("p", &more)])).await, "limits.argument_bytes");
    ada.take(DeclareExchange("x", &[("p", &most)])).await.unwrap();
    ada.take(DeclareQueue("q", &[])).await.unwrap();
    let bind = async |value| {
        let mut arguments = FieldTable::default();
        arguments.insert("p".into(), value);
        let channel = ada.amqp().create_channel().await.unwrap();
        let bound =
            channel.queue_bind("q".into(), "x".into(), "".into(), <_>::default(), arguments);
        bound.await.map_err(|error| error.to_string())
    };
    bind(AMQPValue::LongString(most.into())).await.unwrap();
    let many = AMQPValue::FieldArray(vec![AMQPValue::Void; 200].into());
    for value in [AMQPValue::LongString(more.into()), many] {
        assert_refused(bind(value).await, "limits.argument_bytes");
    }
}

#[tokio::test]
async fn a_subscription_misses_the_retained_messages_that_it_has_no_room_for() {
    for limit in ["user_stored_bytes = 350_000", "vhost_stored_bytes = 1_380_000"] {
        for protocol in PROTOCOLS {
            let (broker, doors) = capped(limit);
            let mut bob = doors.mqtt(login("bob"), None).await.unwrap();
            for index in 0..10 {
                bob.publish(&format!("t/{index}"), &[0; 100 * KIB], true).await.unwrap();
            }
            bob.publish("t/end", b"end", true).await.unwrap();
            let mut ada = doors.enter(protocol, "ada").await;
            ada.take(Subscribe(Topic("t/#"))).await.unwrap();
            assert_eq!(ada.receive_until("end").await.len(), 3, "{limit} over {protocol:?}");
            broker.0.wait_for_log("misses messages").await;
        }
    }
}

#[tokio::test]
async fn stored_bytes_of_a_user_and_of_a_vhost() {
    for (limit, others_go_on) in [("user_stored_bytes", true), ("vhost_stored_bytes", false)] {
        let (broker, doors) = capped(&format!("{limit} = 1_050_000"));
        let mut ada = doors.mqtt(login("ada"), None).await.unwrap();
        let publish = async |_| ada.publish("$queue/hoard", &[0; 100 * KIB], false).await;
        assert_eq!(accepted(100, limit, publish).await, 10);
        let mut bob = doors.mqtt(login("bob"), None).await.unwrap();
        assert_eq!(bob.publish("$queue/own", &[0; 100 * KIB], false).await.is_ok(), others_go_on);

        let big = "x".repeat(30 * KIB);
        let login = [("login", "ada"), ("passcode", PASSWORD)];
        let mut sender = stomp::connect_with(&broker.0, &login).await.unwrap();
        sender.write("SEND", &[("destination", "/queue/hoard")], &big).await;
        assert!(sender.error().await.header("message").unwrap().contains(limit));
        doors.arrange(&[Purge("hoard")]).await;
        ada.publish("$queue/hoard", &[0; 1_000 * KIB], false).await.unwrap();
    }
}

#[tokio::test]
async fn retained_messages_count_against_their_vhost_until_they_are_removed() {
    let (_broker, doors) = capped("vhost_stored_bytes = 1_050_000");
    let mut ada = doors.mqtt(login("ada"), None).await.unwrap();
    let retain = async |index: usize| ada.publish(&index.to_string(), &[0; 100 * KIB], true).await;
    assert_eq!(accepted(100, "vhost_stored_bytes", retain).await, 10);
    ada.publish("0", b"", true).await.unwrap();
    ada.publish("next", &[0; 100 * KIB], true).await.unwrap();
}

#[tokio::test]
async fn a_subscriber_with_no_room_misses_messages_and_stops_no_publisher() {
    let (broker, doors) = capped("user_stored_bytes = 1_050_000");
    let device = Login { client_id: "7", ..login("ada") };
    let mut ada = doors.mqtt(device, None).await.unwrap();
    ada.subscribe("#").await.unwrap();
    ada.hang_up().await;
    let mut bob = doors.mqtt(login("bob"), None).await.unwrap();
    for _ in 0..100 {
        bob.publish("news", &[0; 100 * KIB], false).await.unwrap();
    }
    bob.publish("end", b"end", false).await.unwrap();
    broker.0.wait_for_log("misses messages").await;
    let mut ada = Client::Mqtt(doors.mqtt(device, None).await.unwrap());
    assert_eq!(ada.receive_until("end").await.len(), 10);
}

#[tokio::test]
async fn a_user_over_its_publish_rate_waits_loses_nothing_and_holds_up_nobody() {
    let (_broker, doors) = capped("user_publishes_per_second = 20");
    let mut root = doors.enter(Protocol::Mqtt, "root").await;
    root.take(Subscribe(Queue("q"))).await.unwrap();
    let start = Instant::now();
    for protocol in PROTOCOLS {
        let mut ada = doors.enter(protocol, "ada").await;
        for _ in 0..20 {
            ada.take(Publish(Queue("q"))).await.unwrap();
            assert_eq!(root.receive().await.unwrap(), "q");
        }
    }
    assert!(start.elapsed() >= Duration::from_millis(1_900));

    let mut flood = doors.mqtt(login("ada"), None).await.unwrap();
    let packet = Mqtt::publish_packet("flood", &[0; 1_024 * KIB], false);
    tokio::spawn(async move { while flood.raw.try_send(&packet).await.is_ok() {} });
    let mut bob = doors.enter(Protocol::Mqtt, "bob").await;
    for _ in 0..30 {
        bob.take(Publish(Topic("own"))).await.unwrap();
    }
}

/// STOMP frames that take a size to the given figure.
type Frames = fn(usize) -> String;

const CONNECT: &str = "CONNECT\naccept-version:1.2\nlogin:root\npasscode:test12\n";

fn behind_login(frames: String) -> String {
    format!("{CONNECT}\n\0{frames}")
}

#[rustfmt::skip]
const SIZES: [(&str, usize, usize, Frames); 6] = [
    ("bytes_before_login", 8_192, 8_000, |size| format!("{CONNECT}a:{}\n\n\0", "x".repeat(size))),
    ("message_bytes", 50_000, 50_000, |size| behind_login(format!("SEND\ndestination:/topic/a\n\n{}\0", "x".repeat(size)))),
    ("headers", 100, 99, |count| behind_login(format!("SEND\ndestination:/topic/a\n{}\n\0", "a:b\n".repeat(count)))),
    ("topic_depth", 10, 9, |dots| behind_login(format!("SEND\ndestination:/topic/a{}\n\n\0", ".a".repeat(dots)))),
    ("subscriptions", 20, 20, |count| behind_login((0..count).map(|id| format!("SUBSCRIBE\ndestination:/topic/b\nid:{id}\n\n\0")).collect())),
    ("transaction_bytes", 100_000, 80, |count| {
        let send = format!("SEND\ndestination:/topic/a\ntransaction:t\n\n{}\0", "x".repeat(1_000));
        behind_login(format!("BEGIN\ntransaction:t\n\n\0{}COMMIT\ntransaction:t\n\n\0", send.repeat(count)))
    }),
];

#[tokio::test]
async fn sizes_and_counts_on_one_connection() {
    let limits = SIZES.map(|(key, limit, ..)| format!("{key} = {limit}\n")).concat();
    let (_broker, doors) = capped(&limits);
    for (key, _, most, frames) in SIZES {
        for (size, last_words) in [(most, "receipt-id:done"), (500 * most, key)] {
            let (mut raw, frames) = (Raw::connect(doors.0[2]).await, frames(size));
            let _closed_already = raw.try_send(frames + "DISCONNECT\nreceipt:done\n\n\0").await;
            let answer = String::from_utf8(raw.read_to_close().await).unwrap();
            assert!(answer.contains(last_words), "{key} at {size}: {answer}");
        }
    }
}
