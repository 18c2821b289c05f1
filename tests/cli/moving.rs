//! `troika move`.

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use serde_json::json;
use troika_test_support::{Broker, amqp};

use crate::{define, feed, json, refused, run};

fn numbers(count: u32) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

fn with_backlog(count: u32) -> (Broker, String) {
    let old = Broker::start();
    define(&old, json!({ "queues": [{ "name": "jobs" }, { "name": "idle" }] }));
    let url = format!("amqp://{}", old.amqp());
    feed(&old, &format!("pub -l -u {url} jobs"), numbers(count)).unwrap();
    (old, url)
}

#[test]
fn queues_arrive_in_order_and_outlive_a_crash() {
    let ((old, from), mut new) = (with_backlog(2_300), Broker::start());
    define(&new, json!({ "queues": [{ "name": "jobs" }] }));
    refused(&new, &format!("move --from {from} jobs idle"), "must have the queue first");
    refused(&old, &format!("move --from {from} jobs"), "are both");

    define(&new, json(&old, "export"));
    assert_eq!(
        run(&new, &format!("move --from {from} jobs idle")),
        "QUEUE  MOVED  LEFT\njobs    2300     0\nidle       0     0\n"
    );
    new.restart();
    assert_eq!(run(&new, &format!("sub -n 2300 -u amqp://{} jobs", new.amqp())), numbers(2_300));
}

#[test]
fn what_the_destination_refuses_stays_at_the_source() {
    let ((old, from), new) = (with_backlog(1_200), Broker::start());
    let arguments = json!({ "x-max-length": 700, "x-overflow": "reject-publish" });
    define(&new, json!({ "queues": [{ "name": "jobs", "arguments": arguments }] }));
    refused(&new, &format!("move --from {from} jobs"), "refused a message");

    let kept = run(&old, &format!("sub -n 700 -u {from} jobs"));
    let moved = run(&new, &format!("sub -n 700 -u amqp://{} jobs", new.amqp()));
    let mut all: Vec<u32> = (kept + &moved).lines().map(|line| line.parse().unwrap()).collect();
    all.sort_unstable();
    all.dedup();
    assert_eq!(all, Vec::from_iter(0..1_200));
}

#[tokio::test]
async fn properties_come_along_and_none_acts_a_second_time() {
    let ((old, from), new) = (with_backlog(0), Broker::start());
    let right = json!({ "user": "ada", "vhost": "/", "configure": "", "write": ".*", "read": "" });
    define(&old, json!({ "users": [{ "name": "ada", "password": "pw" }], "permissions": [right] }));
    define(&new, json!({ "queues": [{ "name": "jobs" }, { "name": "audit" }] }));
    let copies = AMQPValue::FieldArray(vec![AMQPValue::LongString("audit".into())].into());
    let mut headers = FieldTable::default();
    headers.insert("CC".into(), copies.clone()).insert("n".into(), AMQPValue::ShortInt(7));
    let plain = BasicProperties::default().with_priority(3).with_message_id("m".into());
    let sent = plain.clone().with_user_id("ada".into()).with_headers(headers);
    let connection = amqp::connect_as(&old, "ada", "pw").await.unwrap();
    amqp::publish_with(&amqp::channel(&connection).await, "", "jobs", "x", sent).await;

    run(&new, &format!("move --from {from} jobs"));
    let connection = amqp::connect(&new).await;
    let channel = amqp::channel(&connection).await;
    assert_eq!(amqp::declare(&channel, "audit").await, 0);
    let mut headers = FieldTable::default();
    headers.insert("x-original-cc".into(), copies).insert("n".into(), AMQPValue::ShortInt(7));
    headers.insert("x-original-user-id".into(), AMQPValue::LongString("ada".into()));
    let delivery = amqp::receive(&mut amqp::consume(&channel, "jobs").await).await;
    assert_eq!(delivery.properties, plain.with_headers(headers));
}

#[test]
fn retained_messages_are_copied_and_stay_where_they_were() {
    let (old, new) = (Broker::start(), Broker::start());
    run(&old, "pub -r -H unit=C plant/7 21");
    run(&old, "pub -r office/1 19");
    let report = json(&new, &format!("move --json --from mqtt://{} plant/#", old.mqtt()));
    assert_eq!(report, json!([{ "filter": "plant/#", "copied": 1 }]));
    let copy = json(&new, "sub --json -n 1 #");
    assert_eq!(copy, json(&old, "sub --json -n 1 plant/7"));
    assert_eq!((&copy["retain"], &copy["headers"]), (&json!(true), &json!({ "unit": "C" })));
}
