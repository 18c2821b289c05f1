//! `troika health`, `status`, `queues`, `clients` and `users`.

use serde_json::json;
use troika_test_support::{Broker, mqtt};

use crate::{command, define, feed, json, outcome, refused, run};

fn words(table: &str) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn health_needs_no_login_and_fails_when_nothing_answers() {
    let setup = Broker::setup().env("TROIKA_DEFAULT_USER", "root").env("TROIKA_DEFAULT_PASS", "pw");
    let mut broker = setup.start();
    assert_eq!(run(&broker, "health"), "ok\n");
    refused(&broker, &format!("health -u http://{}/elsewhere", broker.http()), "404");
    refused(&broker, "status", "TROIKA_USER and TROIKA_PASSWORD");
    for (user, password) in [("USER", "PASSWORD"), ("DEFAULT_USER", "DEFAULT_PASS")] {
        let mut status = command(&broker, "status");
        status.env(format!("TROIKA_{user}"), "root").env(format!("TROIKA_{password}"), "pw");
        assert!(outcome(&mut status, "").unwrap().starts_with("Broker      Troika "));
    }
    broker.signal(rustix::process::Signal::STOP);
    refused(&broker, "health --timeout 1", "no answer");
}

#[tokio::test]
async fn queues_and_clients_are_listed_for_people_and_for_scripts() {
    let broker = Broker::start();
    define(&broker, json!({ "queues": [{ "name": "jobs" }, { "name": "a&b\u{1b}[2J" }] }));
    feed(&broker, "pub -l $queue/jobs", "1\n2\n").unwrap();
    let _sensor = mqtt::connect_persistent(&broker, "sensor-7").await;

    assert_eq!(run(&broker, "queues --names"), "a&b\\u{1b}[2J\njobs\n");
    assert_eq!(json(&broker, "queues --json A&B")[0]["name"], "a&b\u{1b}[2J");
    assert_eq!(words(&run(&broker, "queues --vhost / job"))[1][..5], ["/", "jobs", "2", "0", "0"]);
    assert_eq!(words(&run(&broker, "queues --all sensor"))[1][..3], ["session", "/", "sensor-7"]);
    assert_eq!(words(&run(&broker, "clients sensor"))[1][..2], ["MQTT", "sensor-7"]);
    assert_eq!(json(&broker, "clients --json --vhost / sensor")[0]["client_id"], "sensor-7");
    assert_eq!(json(&broker, "clients --json --gone")[0]["protocol"], "MQTT");
    refused(&broker, "queues --vhost nope", "no vhost 'nope'");
    assert!(json(&broker, "status --json")["nodes"][0]["mem_used"].as_u64() > Some(0));
}

#[test]
fn a_user_is_added_permitted_and_removed() {
    let broker = Broker::start();
    feed(&broker, "users add a/b --tag monitoring --password-stdin", "pw\r\n").unwrap();
    refused(&broker, "users add a/b", "already");
    assert_eq!(run(&broker, "users"), "NAME  TAGS\na/b   monitoring\n");

    let publish = format!("pub -u mqtt://a%2Fb:pw@{} t x", broker.mqtt());
    refused(&broker, &publish, "NotAuthorized");
    run(&broker, "users permit a/b --write ^amq.topic$");
    run(&broker, &publish);
    run(&broker, "users topics a/b --publish # --deny t");
    refused(&broker, &publish, "NotAuthorized");
    run(&broker, &publish.replace(" t x", " other x"));
    run(&broker, "users remove a/b");
    refused(&broker, &publish, "BadUserNamePassword");
    assert_eq!(json(&broker, "users list --json"), json!([]));
}

#[test]
fn pipelines_are_listed_when_no_subcommand_is_given() {
    let broker = Broker::start();
    feed(&broker, "pipelines put copy --file -", r#"INSERT INTO "b" SELECT * FROM "a""#).unwrap();
    assert_eq!(json(&broker, "pipelines --json --vhost /")[0]["name"], "copy");
}
