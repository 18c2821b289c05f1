//! Streams against the real binary, on every protocol.

mod crowds;
mod headers;
mod names;
mod pages;
mod reader;
mod retention;
mod rights;
mod starts;

use serde_json::{Value, json};
use troika_test_support::http::Api;
use troika_test_support::{Broker, stomp};

/// The stream of every test.
const LOG: &str = "/amq/queue/log";
const PAGES: &str = "streams/%2F/log/messages";
const READERS: &str = "streams/%2F/log/readers";

async fn declare(broker: &Broker, mut arguments: Value) -> Api {
    let api = Api::guest(broker);
    arguments["x-queue-type"] = "stream".into();
    api.declare("log", arguments).await;
    api
}

/// A broker whose stream holds the numbers below `count`.
async fn start_with(count: u64) -> (Broker, Api) {
    let broker = Broker::start();
    let api = declare(&broker, json!({})).await;
    append(&broker, 0..count, 0).await;
    (broker, api)
}

/// Publishes each number, padded to `width`, as a body and as the header `n`.
async fn append(broker: &Broker, numbers: std::ops::Range<u64>, width: usize) {
    let mut client = stomp::connect(broker).await;
    for number in numbers {
        let text = number.to_string();
        let body = " ".repeat(width.saturating_sub(text.len())) + &text;
        client.write("SEND", &[("destination", LOG), ("n", &text)], body).await;
    }
    client.disconnect().await;
}
