//! RabbitMQ's definitions, and Troika's own. The fixture is an export of RabbitMQ 4.2.5.

use serde_json::{Value, json};
use troika_test_support::Broker;

use crate::{define, feed, json, received, refused, run, subscribe};

const IMPORT: &str = "import rabbitmq-4.2.json";

fn amqp_as(broker: &Broker, login: &str, vhost: &str) -> String {
    format!("-u amqp://{login}@{}/{vhost}", broker.amqp())
}

fn permission(user: &str, write: &str, read: &str) -> Value {
    json!({ "user": user, "vhost": "/", "configure": "", "write": write, "read": read })
}

#[test]
fn a_real_export_works_after_a_crash_and_its_users_keep_their_passwords() {
    let mut broker = Broker::start();
    let report = json(&broker, &format!("{IMPORT} --json"));
    let counts = json!({
        "users": 6, "vhosts": 2, "permissions": 4, "topic_rules": 1,
        "policies": 1, "exchanges": 2, "queues": 3, "bindings": 4,
    });
    assert_eq!(report["imported"], counts);
    let skipped: Vec<_> = report["skipped"].as_array().unwrap().iter().map(Value::as_str).collect();
    let named = [
        "user \"guest\"",
        "max-channels",
        "(?!secret)",
        "policy \"ae\"",
        "policy \"qq\"",
        "queue-leader-locator",
        "mqtt-subscription-dev1qos1\"",
        "x-queue-mode",
        "vhost-limits",
        "operator_policy",
        "x-local-random",
        "binding \"a.*\"",
    ];
    for name in named {
        assert!(skipped.iter().flatten().any(|line| line.contains(name)), "{name}: {skipped:#?}");
    }
    assert_eq!(skipped.len(), named.len(), "{skipped:#?}");

    broker.restart();
    let (alice, bob) = ("alice:w%C3%B6nder%20land", amqp_as(&broker, "bob:builder", "shop"));
    run(&broker, &format!("pub {} jobs x", amqp_as(&broker, alice, "")));
    refused(&broker, &format!("pub {} jobs x", amqp_as(&broker, "alice:wrong", "")), "403");
    run(&broker, &format!("pub {bob} -e orders eu.fr baguette"));
    let guest = amqp_as(&broker, "guest:guest", "shop");
    assert_eq!(run(&broker, &format!("sub {guest} -n 1 bob.orders")), "baguette\n");
    assert_eq!(json(&broker, "queues --json bob")[0]["policy"], "cap");
    assert_eq!(json(&broker, "queues --json log")[0]["type"], "stream");
    assert_eq!(json(&broker, &format!("{IMPORT} --json")), report);

    refused(&broker, &format!("sub {bob} bob.orders"), "403");
    refused(&broker, &format!("sub {} bob.orders", amqp_as(&broker, alice, "shop")), "403");
    let sensor = format!("-u mqtt://sensor:sensor@{}", broker.mqtt());
    run(&broker, &format!("sub {sensor} --wait 0 commands/sensor"));
    refused(&broker, &format!("sub {sensor} commands/other"), "NotAuthorized");
    refused(&broker, &format!("pub {sensor} plant/other/x x"), "NotAuthorized");
}

#[test]
fn a_topic_permission_never_opens_more_than_it_did() {
    let broker = Broker::start();
    let topics = |user, exchange, write| json!({ "user": user, "vhost": "/", "exchange": exchange, "write": write, "read": "" });
    let users = ["fits", "odd", "barred", "absent", "elsewhere"];
    define(
        &broker,
        json!({
            "users": users.map(|name| json!({ "name": name, "password": "pw" })),
            "exchanges": [{ "name": "logs", "type": "topic" }],
            "permissions": [
                permission("fits", ".*", ""), permission("odd", ".*", ".*"),
                permission("barred", "^logs$", ""), permission("elsewhere", ".*", ""),
            ],
            "topic_permissions": [
                topics("fits", "amq.topic", r"^a\."), topics("odd", "amq.topic", r"^\d+$"),
                topics("barred", "amq.topic", ".*"), topics("absent", "amq.topic", ".*"),
                topics("elsewhere", "logs", "^own$"),
            ],
        }),
    );
    let publish = |user| format!("pub -u mqtt://{user}:pw@{} a/b x", broker.mqtt());
    run(&broker, &publish("fits"));
    users[1..4].iter().for_each(|user| refused(&broker, &publish(user), "NotAuthorized"));
    refused(&broker, &format!("pub {} -e logs k x", amqp_as(&broker, "elsewhere:pw", "")), "403");
}

#[test]
fn an_imported_permission_publishes_to_a_queue_only_through_amq_default() {
    let (first, mut second) = (Broker::start(), Broker::start());
    let users =
        ["binder", "sender", "native"].map(|name| json!({ "name": name, "password": "pw" }));
    let permissions =
        [permission("binder", "^jobs$", ""), permission("sender", "^amq.default$", "")];
    define(
        &first,
        json!({ "users": users, "permissions": permissions, "queues": [{ "name": "jobs" }] }),
    );
    for user in ["binder", "native"] {
        run(&first, &format!("users permit {user} --write ^jobs"));
    }
    define(&second, json(&first, "export"));
    second.restart();

    for broker in [&first, &second] {
        let publish = |user| format!("pub -u mqtt://{user}:pw@{} $queue/jobs x", broker.mqtt());
        run(broker, &publish("sender"));
        run(broker, &publish("native"));
        refused(broker, &publish("binder"), "NotAuthorized");
        refused(broker, &format!("pub {} jobs x", amqp_as(broker, "binder:pw", "")), "403");
    }
}

#[test]
fn older_exports_are_read_and_a_mirroring_policy_still_shields_its_queues() {
    let broker = Broker::start();
    let policy = |name, priority, definition| json!({ "name": name, "pattern": "", "priority": priority, "definition": definition });
    let report = define(
        &broker,
        json!({
            "rabbit_version": "3.7.8",
            "users": [{
                "name": "old", "tags": "monitoring, impersonator", "limits": [],
                "password_hash": "AAAAAAAAAAAAAAAAAAAAAAAAAAA=", "hashing_algorithm": "rabbit_password_hashing_md5",
            }],
            "parameters": [{ "component": "shovel", "name": "s", "value": { "src-uri": "amqp://u:secret@h" } }],
            "policies": [
                policy("ha", 1, json!({ "ha-mode": "all" })),
                policy("short", 0, json!({ "message-ttl": 1 })),
            ],
            "queues": [{ "name": "q", "arguments": [] }],
        }),
    );
    for name in ["password of user \"old\"", "impersonator", "shovel \"s\"", "ha-mode"] {
        assert!(report.contains(name) && !report.contains("secret"), "{name}: {report}");
    }
    assert_eq!(json(&broker, "queues --json")[0]["policy"], "ha");
    assert_eq!(json(&broker, "users --json")[0]["tags"], json!(["monitoring"]));
}

#[test]
fn a_faulty_file_changes_nothing() {
    let broker = Broker::start();
    let before = run(&broker, "export");
    let good = r#""vhosts": [{"name": "v"}], "users": [{"name": "a"}], "queues": [{"name": "q"}]"#;
    for (rest, reason) in [
        (format!(r#""permissions": [{}]"#, permission("nobody", "", "")), "no user 'nobody'"),
        (r#""bindings": [{"source": "x"}]"#.into(), "missing field `destination` at line 1"),
        (r#""Topic-Permissions": []"#.into(), "must be written \"topic_permissions\""),
        (r#""exchanges": ["#.into(), "line 1"),
    ] {
        let error = feed(&broker, "import /dev/stdin", format!("{{{good}, {rest}}}")).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
    refused(&broker, "import acl", "not a file of definitions");
    assert_eq!(run(&broker, "export"), before);
}

#[tokio::test]
async fn an_export_restores_the_same_broker_with_its_bindings_still_bounded() {
    let (first, second) = (Broker::start(), Broker::start());
    run(&first, IMPORT);
    run(&first, "import --passwords passwords --acl acl");
    feed(&first, "users add root --tag administrator --password-stdin", "pw").unwrap();
    let binding = json!({
        "source": "amq.topic", "destination": "feed", "destination_type": "queue",
        "routing_key": "#", "user": "panel",
    });
    define(&first, json!({ "queues": [{ "name": "feed" }], "bindings": [binding] }));

    let exported = json(&first, "export");
    assert!(!define(&second, exported.clone()).contains("skipped"));
    assert_eq!(json(&second, "export"), exported);
    let feed = subscribe(&second, &format!("{} -n 1 feed", amqp_as(&second, "root:pw", ""))).await;
    run(&second, "pub plant/secret/code 1234");
    run(&second, "pub plant/7 21");
    assert_eq!(received(feed), ["21"]);
}

#[test]
fn one_vhost_is_exported_and_imported_under_another_name() {
    let broker = Broker::start();
    run(&broker, IMPORT);
    define(&broker, json!({ "vhosts": [{ "name": "copy" }] }));
    let mut shop = json(&broker, "export --vhost shop");
    assert_eq!((&shop["users"], &shop["queues"][0]["name"]), (&json!([]), &json!("bob.orders")));
    feed(&broker, "import /dev/stdin --vhost copy", shop.to_string()).unwrap();
    shop["original_vhost_name"] = "copy".into();
    assert_eq!(json(&broker, "export --vhost copy"), shop);
}

#[test]
fn an_exchange_whose_name_no_message_could_hold_refuses_the_whole_import() {
    let broker = Broker::start();
    let definitions = |bytes| {
        let exchanges = [json!({ "name": "x".repeat(bytes), "type": "fanout" })];
        json!({ "vhosts": [{ "name": "new" }], "queues": [{ "name": "q" }], "exchanges": exchanges })
    };
    let before = json(&broker, "export");
    for bytes in [0, 256] {
        let error = feed(&broker, "import /dev/stdin", definitions(bytes).to_string()).unwrap_err();
        assert!(error.contains(&format!("1 to 255 bytes, not {bytes}")), "{error}");
        assert_eq!(json(&broker, "export"), before);
    }
    assert!(define(&broker, definitions(255)).contains("exchanges 1"));
}

#[test]
fn only_an_administrator_imports_or_exports() {
    let broker = Broker::start();
    run(&broker, IMPORT);
    for line in ["export", "export --vhost shop", IMPORT, "import --acl acl"] {
        refused(&broker, &format!("{line} -u http://bob:builder@{}", broker.http()), "403");
    }
}

#[test]
fn the_settings_import_at_each_start_and_keep_the_last_word() {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fixtures");
    let settings = format!(
        "[import]\ndefinitions = '{fixtures}/rabbitmq-4.2.json'\n\
         mosquitto_passwords = '{fixtures}/passwords'\nmosquitto_acl = '{fixtures}/acl'\n\
         [[users]]\nname = 'carol'\npassword = 'new'"
    );
    let mut broker = Broker::setup().settings(&settings).start();
    broker.restart();
    assert!(broker.log_line("the import skipped user \"carol\"").is_some());
    run(&broker, &format!("pub {} jobs x", amqp_as(&broker, "alice:w%C3%B6nder%20land", "")));
    run(&broker, &format!("pub -u mqtt://sensor-7:seven@{} plant/sensor-7/t x", broker.mqtt()));
    refused(&broker, &format!("pub {} jobs x", amqp_as(&broker, "carol:new", "")), "vhost");

    let setup = Broker::setup().env("TROIKA_IMPORT_DEFINITIONS", "missing.json");
    let mut failed = setup.spawn();
    assert!(!failed.wait().success() && failed.log().contains("cannot read missing.json"));
}
