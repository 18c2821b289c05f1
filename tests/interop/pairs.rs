//! Bodies, properties, odd names and expiry, across all nine pairs.

use std::time::Duration;

use troika_test_support::Broker;

use crate::party::{Letter, PROTOCOLS, Party, Place, pairs};

fn letters() -> Vec<Letter> {
    let headers = |headers: &[(&str, &str)]| Letter {
        headers: headers.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        ..Letter::default()
    };
    vec![
        Letter::of(""),
        Letter::of(b"\0\r\n\n\xce\xff\0"),
        Letter::of(Vec::from_iter((0..300_000u32).map(|n| (n % 251) as u8))),
        Letter {
            content_type: Some("text/plain; charset=utf-8".into()),
            correlation_id: Some("request:17 é".into()),
            ..headers(&[("empty", ""), ("größe", " 5 € "), ("number", "007")])
        },
        headers(&[("a:b\\", "c\\n:d"), ("text", "x\r\n\nMESSAGE\nforged:1")]),
    ]
}

/// One subscriber on each protocol, each of which gets its own copy.
async fn subscribers(broker: &Broker, place: &Place) -> Vec<Party> {
    let mut parties = Vec::new();
    for protocol in PROTOCOLS {
        parties.push(Party::subscriber(broker, protocol, place).await);
    }
    parties
}

#[tokio::test]
async fn bodies_and_properties_arrive_as_sent_through_a_queue_and_a_crash() {
    let mut broker = Broker::start();
    let queue = |from, to| Place::queue(&format!("{from:?}/to.{to:?}"));
    for (from, to) in pairs() {
        // Only STOMP and MQTT declare a queue by sending to it.
        let (mut sender, place) = (Party::connect(&broker, from).await, queue(from, to));
        Party::connect(&broker, PROTOCOLS[2]).await.send(&place, &Letter::of("first")).await;
        for letter in letters() {
            sender.send(&place, &letter).await;
        }
    }
    broker.restart();
    for (from, to) in pairs() {
        let place = queue(from, to);
        let mut receiver = Party::subscriber(&broker, to, &place).await;
        for letter in [vec![Letter::of("first")], letters()].concat() {
            let (address, received) = receiver.receive_from().await;
            assert_eq!(address, place.spelled(to));
            assert!(received == letter, "{from:?} to {to:?}: {:?}", received.headers);
        }
    }
}

#[tokio::test]
async fn bodies_and_properties_arrive_as_sent_through_a_topic() {
    let (broker, place) = (Broker::start(), Place::topic("a/b", "a.b"));
    let mut receivers = subscribers(&broker, &place).await;
    for from in PROTOCOLS {
        let mut sender = Party::connect(&broker, from).await;
        for letter in letters() {
            sender.send(&place, &letter).await;
            for (receiver, to) in receivers.iter_mut().zip(PROTOCOLS) {
                let received = receiver.receive().await;
                assert!(received == letter, "{from:?} to {to:?}: {:?}", received.headers);
            }
        }
    }
}

#[tokio::test]
async fn an_odd_topic_is_the_same_topic_on_every_protocol() {
    let broker = Broker::start();
    let mut everything = subscribers(&broker, &Place::topic("#", "#")).await;
    let mut senders = Vec::new();
    for from in PROTOCOLS {
        senders.push(Party::connect(&broker, from).await);
    }
    for place in [
        Place::topic("host/10.0.0.1", "host.10/0/0/1"),
        Place::topic("/", "."),
        Place::topic(".", "/"),
        Place::topic("/a//b/", ".a..b."),
        Place::topic("a b/ü/温度", "a b.ü.温度"),
        Place::topic("a:b\\c/100%", "a:b\\c.100%"),
        Place::topic("a,b/%2F", "a,b.%2F").in_stomp("/topic/a%2Cb.%252F"),
        Place::topic("a*/>b/$c", "a*.>b.$c"),
        Place::topic(&"é".repeat(127), &"é".repeat(127)),
    ] {
        let mut exact = subscribers(&broker, &place).await;
        for (sender, from) in senders.iter_mut().zip(PROTOCOLS) {
            sender.send(&place, &Letter::of("x")).await;
            for receivers in [&mut exact, &mut everything] {
                for (receiver, to) in receivers.iter_mut().zip(PROTOCOLS) {
                    let (address, _) = receiver.receive_from().await;
                    assert_eq!(address, place.spelled(to), "{from:?} to {to:?}");
                }
            }
        }
    }
}

#[tokio::test]
async fn expiry_crosses_in_each_protocols_unit_and_takes_effect() {
    let broker = Broker::start();
    let queue = |from, to| Place::queue(&format!("{from:?}-{to:?}"));
    for (from, to) in pairs() {
        let (mut sender, place) = (Party::connect(&broker, from).await, queue(from, to));
        Party::connect(&broker, PROTOCOLS[2]).await.send(&place, &Letter::of("for ever")).await;
        for (body, seconds) in [("brief", 1), ("lasting", 600)] {
            sender
                .send(&place, &Letter { expiry_seconds: Some(seconds), ..Letter::of(body) })
                .await;
        }
    }
    tokio::time::sleep(Duration::from_millis(1_100)).await;
    for (from, to) in pairs() {
        let mut receiver = Party::subscriber(&broker, to, &queue(from, to)).await;
        assert_eq!(receiver.receive().await, Letter::of("for ever"));
        let letter = receiver.receive().await;
        assert_eq!(letter.body, b"lasting", "{from:?} to {to:?}");
        assert!(matches!(letter.expiry_seconds, Some(500..=600)), "{from:?} to {to:?}: {letter:?}");
    }
}

#[tokio::test]
async fn workers_on_all_three_share_one_queue() {
    let (broker, place) = (Broker::start(), Place::queue("jobs"));
    let mut workers = subscribers(&broker, &place).await;
    let mut sender = Party::connect(&broker, PROTOCOLS[0]).await;
    for job in 0..6 {
        sender.send(&place, &Letter::of([job])).await;
    }
    let mut done = Vec::new();
    for worker in &mut workers {
        done.extend([worker.receive().await.body, worker.receive().await.body].concat());
    }
    done.sort();
    assert_eq!(done, [0, 1, 2, 3, 4, 5]);
}
