//! Wills: when they are published, with what, and that it happens once.

use std::time::{Duration, Instant};

use troika_test_support::Broker;
use troika_test_support::mqtt_raw::*;

use crate::{broker_with, each_version, each_version_with, let_pass};

fn mortal(version: Version, client_id: &str) -> Connect {
    version.connect(client_id).will(message("will", 1, client_id))
}

fn delayed(client_id: &str, delay_seconds: u32, expiry_seconds: u32) -> Connect {
    let will = message("will", 1, client_id).with(will_delay(delay_seconds));
    V5.connect(client_id).resuming().with(session_expiry(expiry_seconds)).will(will)
}

/// MQTT-3.1.2-7, MQTT-3.1.2-8, MQTT-3.1.2-10, MQTT-3.14.4-3.
#[test]
fn a_will_is_published_once_unless_its_client_says_goodbye() {
    each_version(|version, broker| {
        let mut watcher = version.subscriber(broker, "watcher", "will", 1);
        mortal(version, "polite").open(broker).disconnect();
        mortal(version, "dropped").lasting().open(broker).hang_up();
        version.resume(broker, "dropped").hang_up();
        let _old = mortal(version, "taken over").lasting().open(broker);
        version.resume(broker, "taken over").hang_up();
        mortal(V5, "asked for it").open(broker).disconnect_with(&[&[0x04]]);
        mortal(V5, "explicit success").open(broker).disconnect_with(&[&[0, 0]]);
        assert_eq!(watcher.texts(), ["dropped", "taken over", "asked for it"]);
    });
}

/// MQTT-3.1.2-14, MQTT-3.1.2-15.
#[test]
fn a_will_has_its_own_qos_and_retain_flag_and_is_stored_like_any_message() {
    each_version(|version, broker| {
        version.resume(broker, "offline").subscribe("will/+", 2);
        for will in [message("will/kept", 2, [0, 0xFF]).retained(), message("will/passing", 1, "")]
        {
            version.connect("c").will(will).open(broker).hang_up();
        }
        let mut newcomer = version.resume(broker, "newcomer");
        newcomer.subscribe("will/+", 0);
        assert_eq!(newcomer.take_all(), [message("will/kept", 0, [0, 0xFF]).retained()]);
        broker.restart();
        let stored = version.resume(broker, "offline").take_all();
        let flags: Vec<_> = stored.iter().map(|will| (will.qos, will.retain)).collect();
        assert_eq!(flags, [(2, false), (1, false)]);
    });
}

/// MQTT-3.1.3-9, MQTT-3.1.3-10.
#[test]
fn a_delayed_will_waits_for_its_delay_or_its_sessions_end_and_a_return_cancels_it() {
    let broker = &Broker::start();
    let mut watcher = V5.subscriber(broker, "watcher", "will", 1);
    delayed("no session", 600, 0).open(broker).hang_up();
    delayed("started clean", 600, 600).open(broker).hang_up();
    V5.client(broker, "started clean").disconnect();
    assert_eq!(watcher.texts(), ["no session", "started clean"]);

    let _old = delayed("taken over", 1, 600).open(broker);
    let _new = V5.resume(broker, "taken over");
    delayed("returned", 2, 600).open(broker).hang_up();
    V5.resume(broker, "returned").disconnect();
    let start = Instant::now();
    delayed("session ended", 600, 1).open(broker).hang_up();
    let forwarded = [user("b", "1"), content_type("text/plain"), user("a", "2")];
    let properties = [&[will_delay(2), message_expiry(1_000)], &forwarded[..]].concat();
    let will = Message { properties, ..message("will", 1, "waited") };
    V5.connect("waited").lasting().will(will).open(broker).hang_up();

    assert_eq!(watcher.take().text(), "session ended");
    assert!(start.elapsed() >= Duration::from_millis(990));
    let will = watcher.take();
    assert!(start.elapsed() >= Duration::from_millis(1_990));
    // Its life starts when it is published.
    assert_eq!(will.properties, [&[message_expiry(1_000)], &forwarded[..]].concat());
    assert_eq!(watcher.texts(), NOTHING);
}

#[test]
fn after_a_crash_the_wills_of_clients_that_stay_away_are_published_once() {
    each_version_with("mqtt.will_grace_seconds = 2", |version, broker| {
        version.resume(broker, "watcher").subscribe("will", 1);
        mortal(version, "polite").open(broker).disconnect();
        let _connected = [
            mortal(version, "away clean").open(broker),
            mortal(version, "away lasting").lasting().open(broker),
            mortal(version, "back clean").open(broker),
            mortal(version, "back lasting").lasting().open(broker),
        ];
        let start = Instant::now();
        broker.restart();
        let _back = [version.client(broker, "back clean"), version.resume(broker, "back lasting")];
        let mut watcher = version.resume(broker, "watcher");
        let mut wills = [(); 2].map(|()| watcher.take().text().to_owned());
        assert!(start.elapsed() >= Duration::from_secs(2));
        wills.sort();
        assert_eq!(wills, ["away clean", "away lasting"]);
        assert_eq!(watcher.texts(), NOTHING);
    });
}

#[test]
fn a_will_that_was_published_or_cancelled_does_not_come_back_with_a_restart() {
    let broker = &mut broker_with("mqtt.will_grace_seconds = 0");
    V5.resume(broker, "watcher").subscribe("will", 1);
    mortal(V5, "published").lasting().open(broker).hang_up();
    mortal(V5, "polite").lasting().open(broker).disconnect();
    delayed("returned", 1, 600).open(broker).hang_up();
    let _returned = V5.resume(broker, "returned");
    delayed("pending", 1, 600).open(broker).hang_up();
    V5.resume(broker, "other").sync();
    broker.restart();
    let mut watcher = V5.resume(broker, "watcher");
    assert_eq!([watcher.take().text(), watcher.take().text()], ["published", "pending"]);
    assert_eq!(watcher.texts(), NOTHING);
    broker.restart();
    let_pass(300);
    assert_eq!(V5.resume(broker, "watcher").texts(), NOTHING);
}

#[test]
fn a_clean_stop_gives_clients_the_same_grace_as_a_crash() {
    let broker = &mut broker_with("mqtt.will_grace_seconds = 2");
    V311.resume(broker, "watcher").subscribe("will", 1);
    let _connected = ["back", "away"].map(|client_id| mortal(V311, client_id).open(broker));
    assert!(broker.terminate().success());
    broker.restart();
    let _back = V311.client(broker, "back");
    let mut watcher = V311.resume(broker, "watcher");
    assert_eq!(watcher.take().text(), "away");
    assert_eq!(watcher.texts(), NOTHING);
}

#[test]
fn after_a_crash_a_will_still_waits_for_its_delay_or_its_sessions_end() {
    let broker = &mut broker_with("mqtt.will_grace_seconds = 0");
    V5.resume(broker, "watcher").subscribe("will", 1);
    let terms = [("waiting", 600, 600), ("brief session", 600, 1), ("no session", 600, 0)];
    let _connected =
        terms.map(|(client_id, delay, expiry)| delayed(client_id, delay, expiry).open(broker));
    broker.restart();
    let mut watcher = V5.resume(broker, "watcher");
    assert_eq!([watcher.take().text(), watcher.take().text()], ["no session", "brief session"]);
    assert_eq!(watcher.texts(), NOTHING);
}

#[test]
fn a_will_cannot_name_a_stream() {
    let connect = V5.connect("c").will(message("$stream/log", 1, "gone"));
    let refusal = connect.refusal(&Broker::start()).unwrap();
    assert!(refusal.reason_string().unwrap().contains("a topic that the stream is bound to"));
}
