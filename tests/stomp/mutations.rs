//! Random conversations, some of them damaged, must leave the broker serving and its output framed.

use troika_test_support::stomp::{self, Frame};
use troika_test_support::{Broker, seeded_rng};

const DESTINATIONS: &[&str] = &[
    "/queue/a",
    "/queue/b",
    "/topic/a.b",
    "/topic/a.#",
    "/topic/*.>",
    "/amq/queue/a",
    "/exchange/amq.fanout",
    "/exchange/amq.match/k",
    "/temp-queue/r",
    "/queue/Consumer.x.VirtualTopic.y",
    "/topic/VirtualTopic.y",
];
const NUMBERS: &[&str] = &["0", "1", "3", "200", "9223372036854775807", "18446744073709551615"];
const FLAGS: &[&str] = &["true", "false"];
const NAMES: &[&str] = &["a", "b", "c"];
const OPTIONS: [(&str, &[&str]); 22] = [
    ("ack", &["client", "client-individual"]),
    ("selector", &["priority > 0", "type IS NULL", "type LIKE 'a%'"]),
    ("reply-to", DESTINATIONS),
    ("type", NAMES),
    ("x-queue-name", NAMES),
    ("activemq.subscriptionName", NAMES),
    ("x-dead-letter-exchange", &["", "amq.topic", "amq.fanout"]),
    ("durable", FLAGS),
    ("auto-delete", FLAGS),
    ("exclusive", FLAGS),
    ("retain", FLAGS),
    ("requeue", FLAGS),
    ("prefetch-count", NUMBERS),
    ("priority", NUMBERS),
    ("expiration", NUMBERS),
    ("expires", NUMBERS),
    ("x-delay", NUMBERS),
    ("x-expires", NUMBERS),
    ("x-message-ttl", NUMBERS),
    ("x-max-length", NUMBERS),
    ("x-max-priority", NUMBERS),
    ("x-delivery-limit", NUMBERS),
];

/// Frames that mostly make sense, so that a conversation gets far before its first ERROR.
struct Script {
    rng: fastrand::Rng,
    subscriptions: Vec<String>,
    held: Vec<String>,
    in_transaction: bool,
}

impl Script {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn next_frame(&mut self) -> Frame {
        let mut id = self.rng.u32(..).to_string();
        let mut joins = self.in_transaction && self.rng.bool();
        let command = match self.rng.u8(..12) {
            0 | 1 => {
                self.subscriptions.push(id.clone());
                "SUBSCRIBE"
            }
            2 if !self.subscriptions.is_empty() => {
                id = self.subscriptions.swap_remove(self.rng.usize(..self.subscriptions.len()));
                self.held.clear();
                "UNSUBSCRIBE"
            }
            3..=5 if !self.held.is_empty() => {
                id = self.held.remove(0);
                self.pick(&["ACK", "NACK"])
            }
            6 => {
                (joins, self.in_transaction) = (true, !self.in_transaction);
                if self.in_transaction { "BEGIN" } else { self.pick(&["COMMIT", "ABORT"]) }
            }
            _ => "SEND",
        };
        let mut headers =
            vec![("receipt", "r"), ("id", &id), ("destination", self.pick(DESTINATIONS))];
        headers.extend(joins.then_some(("transaction", "t")));
        headers.extend(self.rng.bool().then_some(("ack", "client-individual")));
        while self.rng.bool() {
            let (name, values) = self.pick(&OPTIONS);
            headers.push((name, self.pick(values)));
        }
        Frame::new(command, &headers, self.pick(&["", "body", "\0"]))
    }
}

/// `FUZZ_ROUNDS` makes it run for longer.
#[tokio::test]
async fn no_conversation_harms_the_broker() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    let (mut broker, mut rng) = (Broker::start(), seeded_rng());
    stomp::connect(&broker).await.send("/queue/untouched", "kept").await;
    for _ in 0..rounds {
        let mut client = stomp::connect_with(&broker, &[("client-id", "fuzz")]).await.unwrap();
        let mut script =
            Script { rng: rng.fork(), subscriptions: vec![], held: vec![], in_transaction: false };
        'conversation: for _ in 0..30 {
            client.raw.send(script.next_frame().encode()).await;
            loop {
                let frame = client.next_frame().await.expect("an ERROR before any close");
                match &*frame.command {
                    "MESSAGE" => script.held.extend(frame.header("ack").map(String::from)),
                    "RECEIPT" => break,
                    "ERROR" => break 'conversation,
                    _ => panic!("{frame:?}"),
                }
            }
        }
        let mut damaged = script.next_frame().encode();
        let at = rng.usize(..damaged.len());
        damaged[at] = rng.u8(..);
        let _may_be_closed = client.raw.try_send(damaged).await;
    }
    assert!(broker.is_running());
    broker.restart();
    assert_eq!(stomp::drain(&broker, "/queue/untouched").await, ["kept"]);
}
