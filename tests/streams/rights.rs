//! Reading a stream takes the right to read it, and each user has its own names.

use serde_json::{Value, json};
use troika_test_support::http::Api;
use troika_test_support::{Broker, mqtt5};

use crate::reader::{ALL, Terms, Via, from};
use crate::{PAGES, READERS, start_with};

async fn add_user(broker: &Broker, name: &str, read: &str) -> Api {
    let api = Api::guest(broker);
    let user = api.add_user(broker, name, "management").await;
    let rights = json!({ "configure": "", "write": "", "read": read });
    api.put(&format!("permissions/%2F/{name}"), rights).await;
    user
}

#[tokio::test]
async fn a_user_without_the_right_gets_nothing() {
    let (broker, _) = start_with(1).await;
    let api = add_user(&broker, "outsider", "^other$").await;
    for via in ALL {
        via.assert_refuses(&broker, Terms { user: "outsider", ..from("first") }, "refused").await;
    }
    let reader = format!("{READERS}/a");
    for (method, path, body) in [
        ("GET", PAGES, Value::Null),
        ("GET", READERS, Value::Null),
        ("PUT", &reader, json!({ "offset": 0 })),
        ("DELETE", &reader, Value::Null),
    ] {
        api.call(method, path, body).await.expect_failure(403, "refused");
    }
}

#[tokio::test]
async fn the_right_to_read_is_enough_and_allows_no_publish() {
    let (broker, guest) = start_with(2).await;
    add_user(&broker, "reader", "^log$").await;
    for via in ALL {
        via.read(&broker, Terms { user: "reader", ..from("first") }).await.expect(0..2).await;
    }
    let mut options = mqtt5::options(&broker, "device");
    options.set_credentials("reader", "reader");
    let mut device = mqtt5::Client::connect(options).await;
    for topic in ["$stream/log", "$stream/new"] {
        device.handle.publish(topic, mqtt5::QoS::AtLeastOnce, false, "x").await.unwrap();
        let answer = device.next_packet().await;
        assert!(format!("{answer:?}").contains("NotAuthorized"), "{answer:?}");
    }
    assert_eq!(guest.depth("log").await, 2);
    assert_eq!(guest.try_get("queues/%2F/new").await.status, 404);
}

#[tokio::test]
async fn users_do_not_share_a_name() {
    let (broker, guest) = start_with(3).await;
    let other = add_user(&broker, "other", "^log$").await;
    guest.put(&format!("{READERS}/audit"), json!({ "offset": 2 })).await;
    assert_eq!(other.get(READERS).await, json!([]));
    let terms = Terms { user: "other", name: "audit", ..from("first") };
    Via::Stomp.read(&broker, terms).await.expect(0..3).await;
    assert_eq!(guest.get(READERS).await[0]["offset"], 2);
}
