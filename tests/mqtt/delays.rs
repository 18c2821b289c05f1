//! `$delayed/SECONDS/TOPIC`.

use std::time::{Duration, Instant};

use troika_test_support::mqtt_raw::*;

use crate::each_version;

#[test]
fn a_delayed_message_outlives_a_crash_and_is_routed_once_when_it_is_due() {
    each_version(|version, broker| {
        let mut subscriber = version.resume(broker, "subscriber");
        subscriber.subscribe_all(&[("t", 2), ("$queue/q", 1)], &[]);
        subscriber.disconnect();
        let start = Instant::now();
        let mut publisher = version.client(broker, "publisher");
        publisher.publish(message("$delayed/4294967295/t", 1, "never"));
        publisher.publish(message("$delayed/0/t", 1, "now"));
        publisher.publish(message("$delayed/1/t", 2, "first").with(user("k", "v")));
        publisher.publish(message("$delayed/1/t", 1, "second").retained());
        publisher.publish(message("$delayed/1/$queue/q", 1, "job"));
        publisher.publish(message("$delayed/1/$queue/undeclared", 1, "job"));
        broker.restart();

        let mut subscriber = version.resume(broker, "subscriber");
        assert_eq!(subscriber.take().text(), "now");
        let mut due = vec![subscriber.take()];
        assert!(start.elapsed() >= Duration::from_millis(990));
        due.extend([subscriber.take(), subscriber.take()]);
        due.sort_by_key(|got| got.topic != "t");
        let seen: Vec<_> = due.iter().map(|got| (&*got.topic, got.qos, got.text())).collect();
        assert_eq!(seen, [("t", 2, "first"), ("t", 1, "second"), ("$queue/q", 1, "job")]);
        assert_eq!(due[0].properties, version.pick(vec![], vec![user("k", "v")]));
        assert_eq!(
            version.subscriber(broker, "worker", "$queue/undeclared", 0).take().text(),
            "job"
        );
        subscriber.sync();
        broker.restart();
        assert_eq!(version.subscriber(broker, "newcomer", "#", 1).texts(), ["second"]);
        assert_eq!(version.resume(broker, "subscriber").texts(), NOTHING);
    });
}

#[test]
fn a_delay_is_no_way_round_the_rules() {
    each_version(|version, broker| {
        for (topic, code) in [("$delayed/soon/t", 0x90), ("$delayed/1/$SYS/broker/version", 0x87)] {
            let mut client = version.client(broker, "c");
            client.send_message(&message(topic, 1, ""));
            match version {
                V5 => assert_eq!(client.expect(PUBACK).code(), code),
                _ => assert_eq!(client.last_words(), None),
            }
        }
    });
}
