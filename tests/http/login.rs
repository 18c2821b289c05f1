//! Who gets in, and what each of them may see and do.

use serde_json::{Value, json};
use troika_test_support::http::{Api, assert_has, column};
use troika_test_support::{Broker, amqp, jwt};

use crate::routes::{fill_path, operations};

#[tokio::test]
async fn only_the_probes_answer_without_a_login() {
    let broker = Broker::start();
    let nobody = Api::anonymous(broker.http());
    for (method, path, _) in operations(&Api::guest(&broker)).await {
        let response = nobody.request(&method, &fill_path(&path, |_| "1".into()), "").await;
        response.expect_failure(401, "log in");
        assert!(response.head.contains("www-authenticate: basic"), "{response:?}");
    }
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(nobody.request("GET", probe, "").await.status, 200);
    }
    let script = nobody.with("X-Requested-With", "troika").try_get("whoami").await;
    assert!(script.status == 401 && !script.head.contains("www-authenticate"), "{script:?}");
    Api::user(&broker, "guest", "wrong").try_get("whoami").await.expect_failure(401, "password");
    let proxied = Api::guest(&broker).with("X-Forwarded-For", "192.0.2.1");
    assert_eq!(proxied.try_get("whoami").await.status, 401);
}

#[tokio::test]
async fn no_other_origin_can_use_a_login_that_the_browser_remembers() {
    let broker = Broker::start();
    let api = Api::guest(&broker).add_user(&broker, "ada", "administrator").await;
    for (name, value) in [
        ("Origin", "https://example.com"),
        ("Origin", "null"),
        ("Origin", "http://127.0.0.1:1"),
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
    ] {
        let response = api.with(name, value).call("POST", "login", Value::Null).await;
        response.expect_failure(403, "another origin");
    }
    api.with("Origin", &format!("http://{}", broker.http())).get("whoami").await;
    api.with("Origin", "https://proxy.example")
        .with("Sec-Fetch-Site", "same-origin")
        .get("whoami")
        .await;
}

#[tokio::test]
async fn a_token_ends_at_logout_or_with_its_password() {
    let broker = Broker::start();
    let guest = Api::guest(&broker);
    let ada = guest.add_user(&broker, "ada", "monitoring").await;
    let browser = async || {
        let token = ada.post("login", Value::Null).await["token"].take();
        let bearer = format!("Bearer {}", token.as_str().unwrap());
        Api::anonymous(broker.http()).with("Authorization", &bearer)
    };
    let (first, second) = (browser().await, browser().await);
    assert_eq!(first.get("whoami").await, json!({ "name": "ada", "tags": ["monitoring"] }));
    first.post("logout", Value::Null).await;
    first.try_get("whoami").await.expect_failure(401, "log in again");
    second.get("whoami").await;
    guest.put("users/ada", json!({ "password": "another" })).await;
    assert_eq!(second.try_get("whoami").await.status, 401);
    assert_eq!(guest.get("users/ada").await["tags"], json!(["monitoring"]));
}

#[tokio::test]
async fn too_many_tokens_end_only_their_own_users_oldest() {
    const SECRET: &str = "a secret of thirty-two bytes or more";
    let settings = format!("[jwt]\nissuer = 'us'\naudience = 'troika'\nsecret = '{SECRET}'");
    let broker = Broker::setup().settings(&settings).start();
    let browser = async |name: &str, sub: &str| {
        let claims = json!({
            "iss": "us", "aud": "troika", "sub": sub, "exp": u32::MAX, "troika_tags": ["management"],
        });
        let api = Api::user(&broker, name, &jwt::sign(&claims.to_string(), SECRET));
        let token = api.post("login", Value::Null).await["token"].take();
        let bearer = format!("Bearer {}", token.as_str().unwrap());
        Api::anonymous(broker.http()).with("Authorization", &bearer)
    };
    let (ada, eve) = (browser("ada", "ada").await, browser("first", "eve").await);
    for _ in 0..32 {
        browser("ada", "eve").await;
    }
    assert_eq!(ada.get("whoami").await["name"], "ada");
    eve.try_get("whoami").await.expect_failure(401, "log in again");
}

#[tokio::test]
async fn tags_decide_what_a_user_sees() {
    let broker = Broker::start();
    let guest = Api::guest(&broker);
    guest.put("vhosts/plant", Value::Null).await;
    guest.declare("secret", json!({})).await;
    guest.put("queues/plant/jobs", Value::Null).await;
    let _other = amqp::connect(&broker).await;
    let device = guest.add_user(&broker, "device", "").await;
    let manager = guest.add_user(&broker, "manager", "management").await;
    let monitor = guest.add_user(&broker, "monitor", "monitoring").await;
    let all = json!({ "configure": ".*", "write": ".*", "read": ".*" });
    assert_eq!(guest.put("permissions/plant/manager", all.clone()).await, 201);
    assert_has(&guest.get("users/manager/permissions").await[0], all);

    device.try_get("whoami").await.expect_failure(401, "tags");
    assert_eq!(column(&manager.get("queues").await, "name"), json!(["jobs"]));
    assert_eq!(column(&manager.get("vhosts").await, "name"), json!(["plant"]));
    assert_eq!(manager.get("overview").await["object_totals"]["queues"], 1);
    assert_eq!(manager.get("connections").await, json!([]));
    assert_eq!(column(&monitor.get("queues").await, "name"), json!(["secret", "jobs"]));
    assert_eq!(column(&monitor.get("connections").await, "user"), json!(["guest"]));
    for path in ["queues/%2F/secret", "queues/none", "nodes", "history", "users"] {
        assert_eq!(manager.try_get(path).await.status, 403, "{path}");
    }
    assert_eq!(manager.request("GET", "/metrics", "").await.status, 403);

    // Whoever only watches changes nothing, and reads no message.
    for (method, path, example) in operations(&guest).await {
        let is_private =
            ["/messages", "user", "permissions", "rules"].iter().any(|it| path.contains(it));
        let is_harmless = ["/login", "/logout", "/route"].iter().any(|end| path.ends_with(end));
        if (method != "GET" || is_private) && !is_harmless {
            let path = fill_path(&path, |name| match name {
                "vhost" => "%2F".into(),
                "kind" => "q".into(),
                "source" => "amq.topic".into(),
                _ => "secret".into(),
            });
            let response = monitor.request(&method, &path, &example.to_string()).await;
            assert_eq!(response.status / 100, 4, "{method} {path}: {response:?}");
        }
    }
}

#[tokio::test]
async fn messages_need_the_users_own_rights() {
    let broker = Broker::start();
    let guest = Api::guest(&broker);
    let ada = guest.add_user(&broker, "ada", "management").await;
    guest
        .put("permissions/%2F/ada", json!({ "configure": "", "write": "^own", "read": "^own" }))
        .await;
    for queue in ["own", "other"] {
        guest.declare(queue, json!({ "x-delivery-limit": 0 })).await;
        guest.send(queue, queue).await;
    }
    ada.send("own", "more").await;
    for (method, path, body) in [
        (
            "POST",
            "exchanges/%2F/amq.default/publish",
            json!({ "routing_key": "other", "payload": "" }),
        ),
        ("POST", "queues/%2F/other/get", json!({ "ackmode": "ack_requeue_false" })),
        ("POST", "queues/%2F/other/move", json!({ "destination": "own" })),
        ("POST", "queues/%2F/own/move", json!({ "destination": "other" })),
        ("GET", "queues/%2F/other/messages", Value::Null),
        ("DELETE", "queues/%2F/other/contents", Value::Null),
        ("DELETE", "queues/%2F/own", Value::Null),
    ] {
        ada.call(method, path, body).await.expect_failure(403, "refused for user 'ada'");
    }
    let forged =
        json!({ "routing_key": "own", "payload": "", "properties": { "user_id": "guest" } });
    ada.call("POST", "exchanges/%2F/amq.default/publish", forged)
        .await
        .expect_failure(403, "user_id");
    assert_eq!(ada.peek("own").await, json!(["own", "more"]));
    assert_eq!(guest.peek("other").await, json!(["other"]));
}
