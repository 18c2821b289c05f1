//! More limits just under and far over: channels, nesting, the time to log in, and memory itself.

use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use troika_test_support::{Raw, eventually};

use crate::client::Place::{Queue, Topic};
use crate::client::Step::*;
use crate::client::*;
use crate::limits::capped;

fn short(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &long(payload), b"\xce"].concat()
}

fn method(channel: u16, [class, id]: [u8; 2], fields: &[&[u8]]) -> Vec<u8> {
    frame(1, channel, &[&[0, class, 0, id][..], &fields.concat()].concat())
}

/// A field table with `depth` levels.
fn nested(depth: u32) -> Vec<u8> {
    let level = |left: u32| [&(7 * left).to_be_bytes()[..], b"\x01aF"].concat();
    (1..depth).rev().flat_map(level).chain([0; 4]).collect()
}

fn open_channel(number: u16) -> Vec<u8> {
    method(number, [20, 10], &[&[0]])
}

/// Says all this over AMQP as `ada`, and gives the answers up to the close.
async fn converse(doors: Doors, properties: &[u8], frames: &[u8]) -> String {
    let secret = long(format!("\0ada\0{PASSWORD}").as_bytes());
    let all = [
        &b"AMQP\0\0\x09\x01"[..],
        &method(0, [10, 11], &[properties, &short("PLAIN"), &secret, &short("en_US")]),
        &method(0, [10, 31], &[&[0, 8, 0, 2, 0, 0, 0, 0]]),
        &method(0, [10, 40], &[&short("/"), &[0, 0]]),
        frames,
        &method(1, [50, 10], &[&[0, 0], &short("all-was-well"), &[0; 5]]),
        &method(0, [10, 50], &[&[0; 7]]),
    ];
    let mut raw = Raw::connect(doors.0[1]).await;
    let _closed_already = raw.try_send(all.concat()).await;
    String::from_utf8_lossy(&raw.read_to_close().await).into()
}

#[tokio::test]
async fn channels_on_a_connection() {
    let (_broker, doors) = capped("channels = 8");
    for (count, words) in [(8, "all-was-well"), (9, "channel_max"), (u16::MAX, "channel_max")] {
        let frames: Vec<_> = (1..=count).flat_map(open_channel).collect();
        let answer = converse(doors, &nested(1), &frames).await;
        assert!(answer.contains(words), "{count}: {answer}");
    }
}

#[tokio::test]
async fn tables_within_tables_in_arguments_headers_and_the_handshake() {
    let (_broker, doors) = capped("table_depth = 8");
    let declare = |table: &[u8]| method(1, [50, 10], &[&[0, 0], &short("q"), &[0], table]);
    let publish = |table: &[u8]| {
        let header = [&[0, 60][..], &[0; 10], &[0x20, 0], table].concat();
        [method(1, [60, 40], &[&[0; 5]]), frame(2, 1, &header)].concat()
    };
    for (depth, is_accepted) in [(8, true), (9, false), (18_000, false)] {
        for frames in [declare(&nested(depth)), publish(&nested(depth))] {
            let answer = converse(doors, &nested(1), &[open_channel(1), frames].concat()).await;
            assert_eq!(answer.contains("all-was-well"), is_accepted, "{depth}: {answer}");
            assert!(is_accepted || answer.contains("deep"), "{depth}: {answer}");
        }
    }
    assert!(!converse(doors, &nested(18_000), &open_channel(1)).await.contains("all-was-well"));
    doors.enter(Protocol::Amqp, "bob").await;
}

#[tokio::test]
async fn a_body_over_mqtt_and_amqp() {
    let (_broker, doors) = capped("message_bytes = 50_000");
    for (size, is_accepted) in [(50_000, true), (50_001, false), (25_000_000, false)] {
        let mut ada = doors.mqtt(login("ada"), None).await.unwrap();
        assert_eq!(ada.publish("t", &vec![0; size], false).await.is_ok(), is_accepted, "{size}");

        let header = [&[0, 60, 0, 0][..], &(size as u64).to_be_bytes(), &[0, 0]].concat();
        let mut frames =
            vec![open_channel(1), method(1, [60, 40], &[&[0; 5]]), frame(2, 1, &header)];
        frames.extend(vec![0; size].chunks(100_000).map(|chunk| frame(3, 1, chunk)));
        let answer = converse(doors, &nested(1), &frames.concat()).await;
        assert_eq!(answer.contains("all-was-well"), is_accepted, "{size}: {answer}");
    }
}

#[tokio::test]
async fn the_time_to_log_in_ends_however_slowly_bytes_keep_coming() {
    let (broker, doors) = capped("login_seconds = 2");
    let starts: [&[u8]; 3] =
        [b"\x10\xff\xff\x01\0\x04MQTT\x05", b"AMQP\0\0\x09\x01\x01\0\0\0\0\x0f\0", b"CONNECT\na:"];
    let mut dawdlers = JoinSet::new();
    for index in 0..300 {
        dawdlers.spawn(async move {
            let begin = Instant::now();
            let mut raw = Raw::connect(doors.0[index % 3]).await;
            raw.send(starts[index % 3]).await;
            while raw.try_send("x").await.is_ok() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            begin.elapsed()
        });
    }
    let lives =
        troika_test_support::within("the dawdlers to be dropped", dawdlers.join_all()).await;
    assert!(lives.iter().all(|life| *life >= Duration::from_secs(2)));
    broker.0.wait_for_log("limits.login_seconds").await;
}

/// Goes on until it is refused for want of memory, and says how many were accepted.
async fn hoard(mut attempt: impl AsyncFnMut(String) -> Outcome) -> usize {
    for count in 0..2_000 {
        if let refusal @ Err(_) = attempt(fastrand::u64(..).to_string()).await {
            assert_refused(refusal, "limits.memory_bytes");
            return count;
        }
    }
    panic!("it was never refused");
}

#[tokio::test]
async fn one_users_topology_stops_short_of_the_memory_that_others_need() {
    let (broker, doors) = capped("");
    let mut ada = doors.mqtt(login("ada"), None).await.unwrap();
    let mut subscribe =
        async |name: String, bytes| ada.subscribe(&(name + &"x".repeat(bytes))).await;
    assert!(hoard(async |name| subscribe(name, 60_000).await).await > 50);
    let mut declarer = doors.enter(Protocol::Amqp, "ada").await;
    for is_queue in [true, false] {
        // Memory that was passing may come free meanwhile.
        hoard(async |name| {
            hoard(async |name| subscribe(name, 6_000).await).await;
            declarer
                .take(if is_queue { DeclareQueue(&name, &[]) } else { DeclareExchange(&name, &[]) })
                .await
        })
        .await;
    }

    let mut bob = doors.enter(Protocol::Amqp, "bob").await;
    for step in [DeclareQueue("q", &[]), Bind(Topic("t"), Queue("q")), Publish(Topic("t"))] {
        bob.take(step).await.unwrap();
    }
    assert!(!broker.0.log().contains("publishers are held back"));
    ada.hang_up().await;
    eventually("room", async || doors.mqtt(login("ada"), None).await.is_ok()).await;
}

#[tokio::test]
async fn retained_messages_stop_short_of_the_memory_that_others_need() {
    let (broker, doors) = capped("");
    let mut bob = doors.mqtt(login("bob"), None).await.unwrap();
    bob.publish("temp", b"21", true).await.unwrap();
    let mut ada = doors.mqtt(login("ada"), None).await.unwrap();
    assert!(hoard(async |topic| ada.publish(&topic, &[0; 50_000], true).await).await > 100);

    bob.publish("temp", b"21.5", true).await.unwrap();
    bob.publish("$queue/jobs", &[0; 100_000], false).await.unwrap();
    assert!(!broker.0.log().contains("publishers are held back"));
    ada.publish("temp", b"", true).await.unwrap();
}
