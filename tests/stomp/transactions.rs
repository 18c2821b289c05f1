//! BEGIN, COMMIT and ABORT.

use troika_test_support::stomp::{self, Client, Frame};
use troika_test_support::{Broker, seeded_rng};

use crate::{INDIVIDUAL, NOTHING};

const IN_T: (&str, &str) = ("transaction", "t");

/// Leaves open a transaction that acknowledges 1, rejects 2 and sends to two queues.
async fn work(broker: &Broker) -> Client {
    let mut client = stomp::connect(broker).await;
    for body in ["1", "2", "3"] {
        client.send("/queue/in", body).await;
    }
    client.subscribe("/queue/in", &[INDIVIDUAL]).await;
    let [first, second, _] = client.receive_many().await;
    client.request("BEGIN", &[IN_T], "").await;
    client.settle("ACK", &first, &[IN_T]).await;
    client.settle("NACK", &second, &[IN_T, ("requeue", "false")]).await;
    client.send_with("/queue/a", &[IN_T], "out").await;
    client.send_with("/queue/b", &[IN_T], "out").await;
    client
}

async fn assert_outcome(broker: &Broker, committed: bool) {
    let (left, sent) =
        if committed { (&["3"][..], &["out"][..]) } else { (&["1", "2", "3"][..], &[][..]) };
    assert_eq!(stomp::drain(broker, "/queue/in").await, left);
    assert_eq!(stomp::drain(broker, "/queue/a").await, sent);
    assert_eq!(stomp::drain(broker, "/queue/b").await, sent);
}

#[tokio::test]
async fn only_a_commit_has_an_effect_and_it_survives_a_crash() {
    let mut broker = Broker::start();
    for ending in ["COMMIT", "ABORT", "DISCONNECT", "crash"] {
        let mut client = work(&broker).await;
        assert_eq!(stomp::drain(&broker, "/queue/a").await, NOTHING);
        if ending != "crash" {
            client.request(ending, &[IN_T], "").await;
        }
        broker.restart();
        assert_outcome(&broker, ending == "COMMIT").await;
    }
}

#[tokio::test]
async fn a_commit_may_follow_the_unsubscribe() {
    let broker = Broker::start();
    for ending in ["COMMIT", "ABORT"] {
        let mut client = work(&broker).await;
        client.request("UNSUBSCRIBE", &[("id", "/queue/in")], "").await;
        client.request(ending, &[IN_T], "").await;
        client.send("/topic/barrier", "").await;
        assert_outcome(&broker, ending == "COMMIT").await;
    }
}

#[tokio::test]
async fn one_refused_step_undoes_them_all() {
    let broker = Broker::start();
    let full = [("x-max-length", "0"), ("x-overflow", "reject-publish"), IN_T];
    for (destination, headers, cause) in
        [("/exchange/missing/k", &[IN_T][..], "missing"), ("/queue/full", &full, "full")]
    {
        let mut client = work(&broker).await;
        client.send_with(destination, headers, "x").await;
        client.expect_refusal("COMMIT", &[IN_T], cause).await;
        assert_outcome(&broker, false).await;
    }
}

#[tokio::test]
async fn transactions_interleave_and_an_aborted_ack_can_be_made_again() {
    let broker = Broker::start();
    let mut client = stomp::connect(&broker).await;
    client.send("/queue/in", "job").await;
    client.subscribe("/queue/in", &[INDIVIDUAL]).await;
    let job = client.receive().await;
    for name in ["a", "b", "c"] {
        client.request("BEGIN", &[("transaction", name)], "").await;
        client.send_with("/queue/out", &[("transaction", name)], name).await;
    }
    client.settle("ACK", &job, &[("transaction", "b")]).await;
    client.request("ABORT", &[("transaction", "b")], "").await;
    client.settle("NACK", &job, &[("transaction", "c")]).await;
    client.send("/queue/out", "outside").await;
    for name in ["c", "a"] {
        client.request("COMMIT", &[("transaction", name)], "").await;
    }
    assert_eq!(client.receive().await.header("redelivered"), Some("true"));
    assert_eq!(stomp::drain(&broker, "/queue/out").await, ["outside", "c", "a"]);
}

/// Each transaction moves one message to two other queues, and the broker is killed among them.
#[tokio::test]
async fn a_crash_among_commits_splits_none() {
    const TOTAL: usize = 600;
    let (mut broker, mut rng) = (Broker::start(), seeded_rng());
    let all: Vec<String> = (0..TOTAL).map(|number| number.to_string()).collect();
    for _ in 0..3 {
        let mut client = stomp::connect(&broker).await;
        for body in &all {
            client.write("SEND", &[("destination", "/queue/in")], body).await;
        }
        client.subscribe("/queue/in", &[INDIVIDUAL]).await;
        let (jobs, confirmed) = (client.receive_many::<TOTAL>().await, rng.usize(1..TOTAL / 2));
        for job in &jobs {
            let frames = [
                Frame::new("BEGIN", &[IN_T], ""),
                Frame::new("SEND", &[IN_T, ("destination", "/queue/a")], &job.body),
                Frame::new("ACK", &[IN_T, ("id", job.header("ack").unwrap())], ""),
                Frame::new("SEND", &[IN_T, ("destination", "/queue/b")], &job.body),
                Frame::new("COMMIT", &[IN_T, ("receipt", job.text())], ""),
            ];
            client.raw.send(frames.map(|frame| frame.encode()).concat()).await;
            if job.text() == all[confirmed] {
                for _ in 0..confirmed {
                    client.expect("RECEIPT").await;
                }
            }
        }
        broker.restart();
        let moved = stomp::drain(&broker, "/queue/a").await;
        assert!(moved.len() >= confirmed);
        assert_eq!(stomp::drain(&broker, "/queue/b").await, moved);
        assert_eq!([moved, stomp::drain(&broker, "/queue/in").await].concat(), all);
    }
}
