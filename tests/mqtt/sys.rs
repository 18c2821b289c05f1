//! The broker's own topics.

use std::collections::HashMap;

use troika_test_support::mqtt_raw::*;

use crate::{broker_with, each_version};

#[test]
fn statistics_have_mosquittos_names_and_follow_the_load() {
    let broker = &broker_with("mqtt.sys_interval_seconds = 1");
    V311.resume(broker, "away").disconnect();
    let mut publisher = V311.client(broker, "publisher");
    publisher.publish_all(vec![message("t", 1, "12345"); 7]);
    let mut client = V311.subscriber(broker, "c", "$SYS/#", 0);
    let expected = [
        ("clients/connected", "2"),
        ("clients/disconnected", "1"),
        ("clients/total", "3"),
        ("subscriptions/count", "1"),
        ("publish/messages/received", "7"),
        ("version", concat!("troika version ", env!("CARGO_PKG_VERSION"))),
    ];
    let present = ["uptime", "messages/received", "messages/sent", "retained messages/count"];
    let mut values = HashMap::<String, String>::new();
    let start = std::time::Instant::now();
    while expected.iter().any(|&(name, value)| values.get(name).is_none_or(|got| got != value))
        || present.iter().any(|&name| !values.contains_key(name))
    {
        assert!(start.elapsed() < troika_test_support::DEADLINE, "{values:#?}");
        let got = client.take();
        values.insert(got.topic.replace("$SYS/broker/", ""), got.text().into());
    }
    assert!(values["uptime"].ends_with(" seconds"));
    assert!(V311.subscriber(broker, "newcomer", "$SYS/broker/version", 0).take().retain);
    assert_eq!(V311.subscriber(broker, "all", "#", 0).texts(), NOTHING);
}

#[test]
fn connections_are_announced_in_order_as_json() {
    each_version(|version, broker| {
        let mut watcher = version.subscriber(broker, "watcher", "$SYS/broker/connection/+", 0);
        let client_id = "a \"sensor\"\n/#";
        let _old = version.client(broker, client_id);
        version.connect(client_id).login("guest", "guest").open(broker).disconnect();
        for (event, user) in [
            ("connected", None),
            ("disconnected", None),
            ("connected", Some("guest")),
            ("disconnected", Some("guest")),
        ] {
            let got = watcher.take();
            assert_eq!(
                (&got.topic, got.retain),
                (&format!("$SYS/broker/connection/{event}"), false)
            );
            let json: serde_json::Value = serde_json::from_slice(&got.payload).unwrap();
            assert_eq!(
                (json["client_id"].as_str(), json["user"].as_str()),
                (Some(client_id), user)
            );
        }
    });
}

#[test]
fn no_client_writes_there_by_a_publish_or_a_will() {
    each_version(|version, broker| {
        let mut watcher = version.subscriber(broker, "watcher", "$SYS/forged", 1);
        let forged = message("$SYS/forged", 0, "forged").retained();
        let mut client = version.client(broker, "c");
        client.publish_all([forged.clone()]);
        let refusal = version.connect("c").will(forged).refusal(broker);
        assert_eq!(refusal.unwrap().code(), version.pick(5, 0x87));
        watcher.subscribe("$SYS/forged", 1);
        assert_eq!(watcher.texts(), NOTHING);
    });
}

#[test]
fn the_state_reports_of_mosquittos_bridge_are_ignored_and_cost_it_no_connection() {
    const STATE: &str = "$SYS/broker/connection/edge/state";
    each_version(|version, broker| {
        let mut watcher = version.subscriber(broker, "watcher", STATE, 1);
        let mut bridge =
            version.connect("edge").will(message(STATE, 1, "0").retained()).open(broker);
        let ack = bridge.try_publish(message(STATE, 1, "1").retained());
        assert_eq!(ack.code(), version.pick(0, 0x87));
        bridge.hang_up();
        assert_eq!(watcher.texts(), NOTHING);
    });
}
