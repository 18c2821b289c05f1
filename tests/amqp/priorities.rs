//! Message priorities.

use crate::client::*;

fn publish_ranked(client: &mut Client, queue: &str, messages: &[(&str, u8)]) {
    for &(body, priority) in messages {
        client.publish_with("", queue, body, Properties::default().with_priority(priority));
    }
}

#[test]
fn higher_goes_first_and_equals_keep_their_order_across_a_crash() {
    let (mut broker, mut client) = start();
    client.queue_with("jobs", table! { "x-max-priority" => 5 });
    client.fill("jobs", "none");
    let messages = [("zero", 0), ("three", 3), ("five", 5), ("capped", 200), ("three again", 3)];
    publish_ranked(&mut client, "jobs", &messages);
    client.await_count("jobs", 6);
    let mut client = crash(&mut broker);
    publish_ranked(&mut client, "jobs", &[("four", 4)]);
    let expected = ["five", "capped", "four", "three", "three again", "none", "zero"];
    assert_eq!(client.drain("jobs"), expected);
}

#[test]
fn a_requeued_message_keeps_its_priority() {
    let (_broker, mut client) = start();
    client.queue_with("jobs", table! { "x-max-priority" => 255 });
    publish_ranked(&mut client, "jobs", &[("held", 100)]);
    let held = client.get("jobs");
    publish_ranked(&mut client, "jobs", &[("low", 1), ("equal", 100), ("high", 255)]);
    client.requeue(held.tag);
    client.await_count("jobs", 4);
    client.consume("jobs", "worker");
    assert_eq!(client.receive_texts(4), ["high", "held", "equal", "low"]);
}

#[test]
fn an_ordinary_queue_ignores_priorities() {
    let (_broker, mut client) = start();
    client.queue("jobs");
    publish_ranked(&mut client, "jobs", &[("low", 1), ("high", 9)]);
    assert_eq!(client.drain("jobs"), ["low", "high"]);
}

#[test]
fn a_quorum_queue_knows_two_priorities() {
    let (_broker, mut client) = start();
    client.queue_with("jobs", table! { "x-queue-type" => "quorum" });
    publish_ranked(&mut client, "jobs", &[("four", 4), ("zero", 0), ("five", 5), ("nine", 9)]);
    client.await_count("jobs", 4);
    assert_eq!(client.drain("jobs"), ["five", "nine", "four", "zero"]);
}
