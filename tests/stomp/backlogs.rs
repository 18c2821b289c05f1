//! Selectors over backlogs that are on disk.

use std::cmp::Reverse;
use std::ops::Range;

use troika_test_support::stomp::{self, Client, Frame};
use troika_test_support::{Broker, seeded_rng};

use crate::{INDIVIDUAL, NOTHING};

/// Sends messages whose header `n`, and whose padded body, give their number.
async fn send_numbered(client: &mut Client, numbers: Range<usize>) {
    let frames = numbers.flat_map(|number| {
        let headers = [
            ("destination", "/queue/q"),
            ("n", &number.to_string()),
            ("priority", &(number % 3).to_string()),
        ];
        Frame::new("SEND", &headers, format!("{number:0500}")).encode()
    });
    client.raw.send(frames.collect::<Vec<_>>()).await;
    client.send("/topic/barrier", "").await;
}

/// Receives and acknowledges exactly these, in order.
async fn take(client: &mut Client, numbers: impl Iterator<Item = usize>) {
    for number in numbers {
        let message = client.receive().await;
        assert_eq!(message.text().parse(), Ok(number));
        client.write("ACK", &[("id", message.header("ack").unwrap())], "").await;
    }
    client.request("SEND", &[("destination", "/topic/barrier")], "").await;
}

/// After a restart the backlog is on disk, and what selectors take leaves holes in it.
#[tokio::test]
async fn selectors_search_a_backlog_on_disk_and_leave_the_rest_in_order() {
    const BACKLOG: usize = 12_000;
    const TOTAL: usize = BACKLOG + 500;
    let (mut broker, mut rng) = (Broker::start(), seeded_rng());
    let (rare, common) = (rng.usize(900..3_000), rng.usize(2..7));
    send_numbered(&mut stomp::connect(&broker).await, 0..BACKLOG).await;
    assert!(broker.terminate().success());
    broker.restart();

    let is_rare = |number: &usize| number % rare == rare - 1;
    let is_common = |number: &usize| number.is_multiple_of(common) && !is_rare(number);
    let rare_selector = format!("n % {rare} = {rare} - 1");
    let common_selector = format!("n % {common} = 0 AND NOT {rare_selector}");
    let (mut first, mut second) = (stomp::connect(&broker).await, stomp::connect(&broker).await);
    first.subscribe("/queue/q", &[INDIVIDUAL, ("selector", &rare_selector)]).await;
    let limited = [INDIVIDUAL, ("prefetch-count", "50"), ("selector", &common_selector)];
    second.subscribe("/queue/q", &limited).await;
    send_numbered(&mut stomp::connect(&broker).await, BACKLOG..TOTAL).await;
    take(&mut first, (0..TOTAL).filter(is_rare)).await;
    take(&mut second, (0..TOTAL).filter(is_common)).await;
    first.disconnect().await;
    second.disconnect().await;
    broker.restart();

    let mut rest = stomp::connect(&broker).await;
    rest.subscribe("/queue/q", &[INDIVIDUAL]).await;
    take(&mut rest, (0..TOTAL).filter(|number| !is_rare(number) && !is_common(number))).await;
    assert_eq!(rest.texts_so_far("/queue/q", &[]).await, NOTHING);
}

/// A consumer whose prefetch is used up, so that it is sent nothing more.
struct Holder {
    client: Client,
    held: Vec<(usize, Frame)>,
}

impl Holder {
    /// Subscribes, and checks that it is sent exactly `expected`.
    async fn start(broker: &Broker, selector: &str, expected: &[usize]) -> Self {
        let (mut client, prefetch) = (stomp::connect(broker).await, expected.len().to_string());
        let headers = [INDIVIDUAL, ("prefetch-count", &prefetch), ("selector", selector)];
        client.subscribe("/queue/q", &headers).await;
        println!("{selector:?} must give {prefetch} from {}", expected[0]);
        let mut held = Vec::new();
        for &number in expected {
            let message = client.receive().await;
            assert_eq!(message.text().parse(), Ok(number), "with the selector {selector:?}");
            held.push((number, message));
        }
        Self { client, held }
    }

    /// Acknowledges a random part, and returns the rest. The transaction keeps new messages away.
    async fn finish(mut self, rng: &mut fastrand::Rng) -> Vec<usize> {
        let (transaction, share) = (("transaction", "t"), rng.u8(..=4));
        self.client.write("BEGIN", &[transaction], "").await;
        for (_, message) in self.held.extract_if(.., |_| rng.u8(..4) < share) {
            let id = ("id", message.header("ack").unwrap());
            self.client.write("ACK", &[id, transaction], "").await;
        }
        self.client.write("UNSUBSCRIBE", &[("id", "/queue/q")], "").await;
        self.client.write("COMMIT", &[transaction], "").await;
        self.client.disconnect().await;
        self.held.into_iter().map(|(number, _)| number).collect()
    }
}

/// `FUZZ_ROUNDS` makes it run for longer.
#[tokio::test]
async fn consumers_that_come_and_go_get_what_a_plain_list_would_give_them() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    let (mut broker, mut rng) = (Broker::start(), seeded_rng());
    let top_priority = rng.usize(..3);
    let mut client = stomp::connect(&broker).await;
    client.subscribe("/queue/q", &[("x-max-priority", &top_priority.to_string())]).await;
    client.disconnect().await;
    let (mut sent, mut waiting, mut holders) = (0, Vec::new(), Vec::<Holder>::new());
    for _ in 0..rounds {
        match rng.u8(..12) {
            0 | 1 => {
                let batch = sent..sent + rng.usize(..1_500);
                sent = batch.end;
                waiting.extend(batch.clone());
                send_numbered(&mut stomp::connect(&broker).await, batch).await;
            }
            2 => {
                if rng.bool() {
                    broker.terminate();
                }
                broker.restart();
                waiting.extend(holders.drain(..).flat_map(|holder| holder.held).map(|held| held.0));
            }
            3..=6 if !holders.is_empty() => {
                let holder = holders.swap_remove(rng.usize(..holders.len()));
                waiting.extend(holder.finish(&mut rng).await);
            }
            _ => {
                let (every, from) = ([1, 2, 7, 400][rng.usize(..4)], rng.usize(..=sent));
                let (selector, every, from) = match rng.u8(..4) {
                    0 => (String::new(), 1, 0),
                    _ => (format!("n % {every} = 0 AND n >= {from}"), every, from),
                };
                waiting.sort_by_key(|number| (Reverse(top_priority.min(number % 3)), *number));
                let selected = waiting.extract_if(.., |n| *n % every == 0 && *n >= from);
                let expected = Vec::from_iter(selected.take(rng.usize(1..600)));
                if !expected.is_empty() {
                    holders.push(Holder::start(&broker, &selector, &expected).await);
                }
            }
        }
    }
    for holder in holders {
        waiting.extend(holder.finish(&mut rng).await);
    }
    let left = stomp::drain(&broker, "/queue/q").await;
    waiting.sort_by_key(|number| (Reverse(top_priority.min(number % 3)), *number));
    // The marker that ends a drain has the lowest priority.
    assert!(left.iter().map(|text| text.parse()).eq(waiting.into_iter().map(Ok)));
}
