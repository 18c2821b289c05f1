//! Clients that the broker holds back, or that ask for the same thing again and again.

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::*;

use crate::{broker_with, let_pass};

const NO_DISK: &str = "limits.free_disk_bytes = 900000000000000";

#[test]
fn a_publish_that_is_held_at_a_takeover_gets_no_answer_and_nothing_overtakes_it() {
    let broker = &broker_with(NO_DISK);
    let mut watcher = V5.subscriber(broker, "watcher", "live", 0);
    let mut publisher = V5.resume(broker, "publisher");
    publisher.send_message(&message("$queue/jobs", 1, "held").numbered(1));
    publisher.send_message(&message("live", 1, "behind").numbered(2));
    publisher.send([0xC0, 0]);
    publisher.expect(0xD0);
    V5.resume(broker, "publisher");
    publisher.expect_disconnect(0x8E);
    assert!(watcher.arrived().is_empty());
}

#[test]
fn a_filter_that_one_packet_repeats_gets_its_retained_set_once() {
    let broker = &Broker::start();
    let mut client = V5.client(broker, "client");
    client.publish(message("state", 1, "on").retained());
    client.subscribe_all(&[("#", 1); 50], &[]);
    assert_eq!(client.texts(), ["on"]);
}

#[test]
fn a_member_gets_its_share_once_its_own_backlog_has_expired() {
    let mut broker = Broker::start();
    let mut member = V5.resume(&broker, "member");
    member.subscribe("own", 1);
    member.subscribe("$share/g/jobs", 1);
    member.disconnect();
    let mut publisher = V5.client(&broker, "publisher");
    publisher.publish_all((0..3_000).map(|_| message("own", 1, "").with(message_expiry(2))));
    publisher.publish(message("jobs", 1, "job"));
    broker.restart();
    let_pass(2_100);
    assert_eq!(V5.resume(&broker, "member").receive().text(), "job");
}

#[test]
fn on_a_full_disk_overlapping_filters_get_the_retained_set_but_not_copy_upon_copy() {
    let broker = Broker::start();
    V5.client(&broker, "publisher")
        .publish_all((0..100).map(|n| message(&format!("a/{n}"), 1, "on").retained()));
    let broker = &broker.into_setup().settings(NO_DISK).start();
    let mut client = V5.resume(broker, "client");
    client.subscribe_all(&[("#", 1), ("+/#", 1), ("+/+", 1), ("a/#", 1), ("a/+", 1)], &[]);
    (0..200).for_each(|_| assert!(client.take().retain));
    assert_eq!(client.arrived(), []);
}
