//! The topic tree names nothing that its reader could not learn by subscribing.

use serde_json::Value;
use troika_test_support::Broker;
use troika_test_support::http::Api;

use crate::client::Step::Retain;
use crate::client::*;

async fn get(broker: &Broker, user: &str, path: &str) -> Outcome<Value> {
    let response = Api::user(broker, user, PASSWORD).try_get(path).await;
    if response.status == 200 { Ok(response.json()) } else { Err(response.body) }
}

/// The names on ada's level, and whether there may be more.
async fn level(broker: &Broker, prefix: &str) -> (String, bool) {
    let level = get(broker, "ada", &format!("topics/%2F?prefix={prefix}")).await.unwrap();
    let names = level["children"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    (names.collect::<Vec<_>>().join(" "), level["more"] == true)
}

fn start_with_ada() -> (Broker, Doors) {
    let ada = user("ada", "tags = ['management']");
    start(&format!("{ada}[[rights]]\nuser = 'ada'\nsubscribe = ['+/+/pub']"))
}

#[tokio::test]
async fn a_branch_shows_only_if_a_readable_topic_is_under_it() {
    let (broker, doors) = start_with_ada();
    let topics = ["cust/hidden/priv", "cust/open/a/b", "cust/open/priv", "cust/open/pub", "x/y/z"];
    doors.arrange(&topics.map(Retain)).await;
    for (prefix, names) in [("", "cust"), ("cust/", "open"), ("cust/open/", "pub"), ("x/", "")] {
        assert_eq!(level(&broker, prefix).await, (names.into(), false), "{prefix}");
    }
}

#[tokio::test]
async fn the_search_of_a_large_branch_gives_up_and_hides_no_other() {
    let (broker, doors) = start_with_ada();
    let mut root = doors.mqtt(login("root"), None).await.unwrap();
    let topics = (0..5_000).map(|index| format!("a/{index}/priv")).chain(["b/c/pub".into()]);
    let packets = topics.flat_map(|topic| Mqtt::publish_packet(&topic, b"x", true));
    root.raw.send(packets.collect::<Vec<_>>()).await;
    root.raw.send([0xe0, 0]).await;
    root.raw.read_to_close().await;
    assert_eq!(level(&broker, "").await, ("b".into(), true));
}

#[tokio::test]
async fn a_monitor_sees_no_topic_of_a_vhost_that_it_may_not_enter() {
    let monitors = ["inside", "outside"].map(|name| user(name, "tags = ['monitoring']")).concat();
    let (broker, _) = start(&format!("{monitors}[[rights]]\nuser = 'inside'\nread = '^q$'"));
    for path in ["topics/%2F?prefix=$SYS/broker/", "retained/%2F"] {
        get(&broker, "inside", path).await.unwrap();
        assert_refused(get(&broker, "outside", path).await, "access to vhost '/' refused");
    }
    let value = get(&broker, "outside", "topics/%2F/value?topic=$SYS/broker/uptime").await;
    assert_refused(value, "access to vhost '/' refused");
}
