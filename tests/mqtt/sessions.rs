//! What a session keeps, for how long, and who holds it.

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::*;

use crate::{broker_with, each_version, let_pass};

/// MQTT-3.1.2-5, MQTT-3.1.2-6, MQTT-3.1.2-23, MQTT-3.1.3-2, MQTT-3.2.2-3, MQTT-4.5.0-1.
#[test]
fn a_session_keeps_its_subscriptions_and_messages_through_a_crash() {
    each_version(|version, broker| {
        let mut client = version.resume(broker, "c");
        assert!(!client.connack.session_present);
        client.subscribe("t", 2);
        client.disconnect();
        version.client(broker, "publisher").publish(message("t", 1, "before"));
        broker.restart();
        version.client(broker, "publisher").publish(message("t", 2, "after"));
        let mut client = version.resume(broker, "c");
        // 3.1 has no such flag.
        assert_eq!(client.connack.session_present, version != V31);
        assert_eq!(client.texts(), ["before", "after"]);
    });
}

/// MQTT-3.1.2-4, MQTT-3.1.4-4, MQTT-3.2.2-2.
#[test]
fn a_clean_start_discards_the_session_for_good() {
    each_version(|version, broker| {
        let mut watcher = version.subscriber(broker, "watcher", "t", 0);
        let mut client = version.resume(broker, "c");
        client.subscribe("t", 1);
        client.send_message(&message("t", 2, "unreleased"));
        client.expect(PUBREC);
        let mut client = version.client(broker, "c");
        assert!(!client.connack.session_present);
        client.publish(message("t", 2, "same packet id"));
        assert_eq!(client.texts(), NOTHING);
        assert_eq!(watcher.texts(), ["unreleased", "same packet id"]);
        broker.restart();
        assert!(!version.resume(broker, "c").connack.session_present);
    });
}

#[test]
fn a_clean_session_is_not_resumed_by_the_connection_that_takes_it_over() {
    let broker = &Broker::start();
    for version in [V311, V5] {
        let _old = version.subscriber(broker, "c", "t", 1);
        let mut new = version.resume(broker, "c");
        assert!(!new.connack.session_present);
        new.publish(message("t", 1, ""));
        assert_eq!(new.texts(), NOTHING);
    }
}

/// MQTT-3.1.4-3.
#[test]
fn a_takeover_from_any_version_ends_the_old_connection_and_keeps_the_order() {
    each_version(|version, broker| {
        let mut old = version.connect("c").lasting().with(receive_maximum(2)).open(broker);
        old.subscribe("t", 1);
        let mut publisher = V5.client(broker, "publisher");
        publisher
            .publish_all(["1", "2", "3"].map(|text| message("t", 1, text).with(user("k", "v"))));
        let unacknowledged = old.receive();
        let mut new = V5.resume(broker, "c");
        old.expect_disconnect(0x8E);
        publisher.publish(message("t", 1, "4"));
        let resent = message("t", 1, "1").with(user("k", "v")).numbered(unacknowledged.id);
        assert_eq!(new.take(), resent.repeated());
        assert_eq!(new.texts(), ["2", "3", "4"]);
    });
}

#[test]
fn of_many_connections_that_race_for_a_session_exactly_one_keeps_it() {
    let broker = &Broker::start();
    let rivals: Vec<_> = (0..20).map(|_| V311.connect("c").lasting().send(broker, &[])).collect();
    let mut rivals: Vec<_> =
        rivals.into_iter().filter_map(|mut rival| rival.next_packet().map(|_| rival)).collect();
    rivals.retain_mut(|rival| {
        rival.send(V311.unsubscribe(1, &["t"]));
        rival.next_packet().is_some()
    });
    assert_eq!(rivals.len(), 1);
}

#[test]
fn a_takeover_does_not_wait_for_an_old_connection_that_reads_nothing() {
    let broker = &Broker::start();
    let mut old = V311.resume(broker, "c");
    old.subscribe("t", 1);
    V311.client(broker, "publisher")
        .publish_all((0..20).map(|number| message("t", 1, vec![number; 1 << 20])));
    let mut new = V311.resume(broker, "c");
    (0..20).for_each(|number| assert_eq!(new.take().payload[0], number));
}

/// MQTT-4.1.0-1, MQTT-4.1.0-2.
#[test]
fn a_session_expires_when_its_last_connect_or_disconnect_said() {
    let broker = &mut Broker::start();
    let open = |broker: &Broker, client_id, expiry: Option<u32>| {
        let connect = V5.connect(client_id).resuming();
        expiry.map(session_expiry).into_iter().fold(connect, Connect::with).open(broker)
    };
    let leave = |client: Client, seconds| {
        client.disconnect_with(&[&[0], &V5.properties(&[session_expiry(seconds)])]);
    };
    open(broker, "omitted", None).disconnect();
    open(broker, "zero", Some(0)).disconnect();
    open(broker, "short", Some(1)).hang_up();
    open(broker, "long", Some(600)).hang_up();
    leave(open(broker, "shortened", Some(600)), 0);
    leave(open(broker, "lengthened", Some(1)), 600);
    open(broker, "reconnected", Some(600)).disconnect();
    open(broker, "reconnected", None).disconnect();
    open(broker, "short across a restart", Some(1)).hang_up();
    let mut stays = open(broker, "stays", Some(1));
    let_pass(1_100);
    stays.sync();
    let is_present =
        |broker: &Broker, client_id| open(broker, client_id, Some(600)).connack.session_present;
    for client_id in ["omitted", "zero", "short", "shortened"] {
        assert!(!is_present(broker, client_id), "{client_id}");
    }
    assert!(is_present(broker, "stays"));
    broker.restart();
    assert!(is_present(broker, "long") && is_present(broker, "lengthened"));
    assert!(!is_present(broker, "reconnected") && !is_present(broker, "short across a restart"));
}

#[test]
fn the_cap_on_a_sessions_life_holds_for_older_versions_and_while_the_broker_is_down() {
    let broker = &mut broker_with("mqtt.max_session_expiry_seconds = 1");
    V311.resume(broker, "c").disconnect();
    V311.client(broker, "other").sync();
    broker.terminate();
    let_pass(1_100);
    broker.restart();
    assert!(!V311.resume(broker, "c").connack.session_present);
}
