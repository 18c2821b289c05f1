//! STOMP 1.0 to 1.2, against the real binary.

mod acknowledgements;
mod activemq;
mod backlogs;
mod connecting;
mod destinations;
mod durable;
mod errors;
mod frames;
mod mutations;
mod queue_features;
mod selectors;
mod transactions;

use troika_test_support::stomp::Frame;

type Headers<'a> = &'a [(&'a str, &'a str)];

const INDIVIDUAL: (&str, &str) = ("ack", "client-individual");
const CUMULATIVE: (&str, &str) = ("ack", "client");
const NOTHING: [&str; 0] = [];

fn texts(messages: &[Frame]) -> Vec<&str> {
    messages.iter().map(Frame::text).collect()
}
