//! Acknowledgements that come in runs, and deliveries to crowds.

use std::collections::BTreeSet;

use troika_test_support::mqtt_raw::*;
use troika_test_support::{Broker, seeded_rng};

/// A session's own queue has this many packet ids, and those that it shares have the next.
const OWN_IDS: usize = 32_767;

fn numbered(topic: &str, numbers: std::ops::Range<usize>) -> impl Iterator<Item = Message> {
    numbers.map(move |number| message(topic, 1, format!("{topic} {number}")))
}

fn acks(ids: impl IntoIterator<Item = u16>) -> Vec<u8> {
    ids.into_iter().flat_map(|id| packet(PUBACK, &[&id.to_be_bytes()])).collect()
}

/// MQTT-4.3.2-3, MQTT-4.4.0-1.
#[test]
fn a_run_of_acks_settles_its_own_ids_and_no_others() {
    let (broker, mut rng, version) = (&Broker::start(), seeded_rng(), Version::V5);
    let mut publisher = version.client(broker, "publisher");
    let mut subscriber = version.resume(broker, "subscriber");
    subscriber.subscribe("own", 1);
    subscriber.subscribe("$share/group/shared", 1);
    // The rounds below then straddle the wrap of its ids, which is also where the shared ones begin.
    for _ in 0..(OWN_IDS - 60) / 100 {
        publisher.publish_all(numbered("own", 0..100));
        let ids: Vec<u16> = (0..100).map(|_| subscriber.receive().id).collect();
        subscriber.send(acks(ids));
    }

    for round in 0..8 {
        publisher.publish_all(numbered("own", 40 * round..40 * (round + 1)));
        publisher.publish_all(numbered("shared", 20 * round..20 * (round + 1)));
        let delivered = subscriber.exactly(60);
        let mut acknowledged = Vec::new();
        for _ in 0..rng.usize(1..6) {
            let first = delivered[rng.usize(..delivered.len())].id.saturating_sub(rng.u16(..4));
            acknowledged.extend(first.max(1)..first + rng.u16(1..30));
        }
        subscriber.send(acks(acknowledged.iter().copied()));
        subscriber.sync();
        subscriber.disconnect();

        subscriber = version.resume(broker, "subscriber");
        let left = delivered.iter().filter(|message| !acknowledged.contains(&message.id));
        let left: BTreeSet<_> = left.map(Message::text).collect();
        let again = subscriber.exactly(left.len());
        assert_eq!(again.iter().map(Message::text).collect::<BTreeSet<_>>(), left);
        subscriber.send(acks(again.iter().map(|message| message.id)));
    }
}

#[test]
fn each_of_a_crowd_gets_every_message_in_order_whether_it_acknowledges_or_leaves() {
    let (broker, mut rng, version) = (&Broker::start(), seeded_rng(), Version::V5);
    let mut publisher = version.client(broker, "publisher");
    let join = |number| version.subscriber(broker, &format!("subscriber-{number}"), "t", 1);
    let mut crowd: Vec<_> = (0..60).map(join).collect();
    for round in 0..20 {
        let batch = || numbered("t", 5 * round..5 * (round + 1));
        batch().for_each(|message| publisher.send_message(&message.numbered(1)));
        crowd.swap_remove(rng.usize(..crowd.len())).hang_up();
        for subscriber in &mut crowd {
            batch().for_each(|sent| assert_eq!(subscriber.take().text(), sent.text()));
        }
    }
}

#[test]
fn a_flood_to_a_crowd_does_not_pile_up_for_those_who_wait_in_line() {
    const MESSAGES: usize = 2_000;
    let (broker, version) = (&Broker::start(), Version::V5);
    let join = |number| version.subscriber(broker, &format!("subscriber-{number}"), "t", 0);
    let mut crowd: Vec<_> = (0..800).map(join).collect();
    let before = broker.peak_bytes();
    version.client(broker, "publisher").publish_all((0..MESSAGES).map(|_| message("t", 0, "")));
    let last = crowd.last_mut().unwrap();
    (0..MESSAGES).for_each(|_| assert_eq!(last.receive().topic, "t"));
    let growth = broker.peak_bytes() - before;
    assert!(growth < 80 << 20, "{} MiB", growth >> 20);
}
