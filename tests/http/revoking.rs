//! Taking rights away as one does in RabbitMQ, through the permission alone.

use serde_json::{Value, json};
use troika_test_support::Broker;
use troika_test_support::http::Api;

const OWN: &str = "permissions/%2F/ada";

fn permission(write: &str, read: &str) -> Value {
    json!({ "user": "ada", "vhost": "/", "configure": "", "write": write, "read": read })
}

async fn publishes(api: &Api, topic: &str) -> bool {
    let message = json!({ "topic": topic, "payload": "x", "retain": true });
    let response = api.call("POST", "exchanges/%2F/amq.topic/publish", message).await;
    assert!([200, 403].contains(&response.status), "{response:?}");
    response.status == 200
}

/// Whether it may publish to `a/b`, and whether it may read it.
async fn reach(api: &Api) -> (bool, bool) {
    (publishes(api, "a/b").await, api.get("retained/%2F").await != json!([]))
}

#[tokio::test]
async fn a_topic_permission_closes_with_its_permission() {
    let mut broker = Broker::start();
    Api::guest(&broker).add_user(&broker, "ada", "management").await;
    let keys = json!({ "user": "ada", "vhost": "/", "exchange": "amq.topic", "write": r"^a\.", "read": r"^a\." });
    let file = json!({ "permissions": [permission(".*", ".*")], "topic_permissions": [keys] });
    Api::guest(&broker).post("definitions", file).await;
    let exported = Api::guest(&broker).get("definitions").await;
    Api::guest(&broker).post("definitions", exported).await;
    broker.restart();

    let (guest, ada) = (Api::guest(&broker), Api::user(&broker, "ada", "ada"));
    assert_eq!(reach(&ada).await, (true, true));
    guest.post("definitions", json!({ "permissions": [permission("", ".*")] })).await;
    assert_eq!(reach(&ada).await, (false, true));
    guest.put(OWN, permission(".*", "^jobs$")).await;
    assert_eq!(reach(&ada).await, (false, false));
    guest.put("topic-permissions/%2F/ada", keys).await;
    assert_eq!(reach(&ada).await, (true, false));
    guest.put(OWN, permission("", "")).await;
    assert_eq!(reach(&ada).await, (false, false));
}

#[tokio::test]
async fn topic_rules_outlast_a_change_of_the_permission_but_not_its_removal() {
    let broker = Broker::start();
    let guest = Api::guest(&broker);
    let ada = guest.add_user(&broker, "ada", "management, crew").await;
    let grant = async || {
        let rules = json!({ "publish": ["a/#"], "deny_publish": ["b/secret"] });
        guest.put("topic-rules/%2F/ada", rules).await;
        guest.put(OWN, permission("", "")).await;
        assert!(publishes(&ada, "a/b").await);
    };
    grant().await;
    guest.delete(OWN).await;
    assert!(!publishes(&ada, "a/b").await);
    assert_eq!(guest.get("topic-rules").await, json!([]));

    // Nor does the removal open what the rules kept from a tag.
    guest.put("permissions/%2F/crew?tag=true", permission(".*", ".*")).await;
    grant().await;
    guest.delete(OWN).await;
    assert!(!publishes(&ada, "a/b").await && !publishes(&ada, "b/c").await);
    guest.put("topic-rules/%2F/crew?tag=true", json!({ "publish": ["b/#"] })).await;
    grant().await;
    guest.delete(OWN).await;
    assert!(!publishes(&ada, "a/b").await && !publishes(&ada, "b/secret").await);
    assert!(publishes(&ada, "b/c").await);
}
