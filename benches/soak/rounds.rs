//! Short runs of `troika bench`. Each brings new clients, sessions and queues, checks that every
//! message came once and in order, and removes what it made.

use anyhow::Result;
use troika_clients::bench::Report;

use crate::Soak;

/// A command line, and by how much less than its lane's rate it publishes.
pub enum Round {
    Live(&'static str, u32),
    /// Its subscribers are away until all is published.
    Backlog(&'static str, u32),
}

use Round::{Backlog, Live};

/// They run side by side.
pub const LANES: [&[Round]; 3] = [
    &[
        Live("mqtt-q0 --subscribers 5", 2),
        Live("mqtt-q1 --mqtt-version 5 --user-properties 2", 1),
        Live("mqtt-q2", 1),
        Live("mqtt-q1 --subscribers 5 --competing", 1),
        Live("mqtt-q1-sensors --exact-filters", 4),
        Backlog("mqtt-q1 --subscribers 3 --body-bytes 500", 1),
    ],
    &[
        Live("amqp-durable --subscribers 10 --competing", 1),
        Live("amqp-priorities", 1),
        Live("amqp-dead-letter", 1),
        Live("amqp-delayed", 1),
        Live("amqp-transactions", 1),
        Live("amqp-durable --queues 100", 1),
        Live("amqp-durable-16k", 20),
        Backlog("amqp-durable --body-bytes 1000", 1),
        Backlog("amqp-stream --body-bytes 1000", 1),
    ],
    &[
        Live("stomp-durable", 1),
        Live("stomp-transient --subscribers 3", 1),
        Live("mqtt-to-amqp", 1),
        Backlog("stomp-durable --body-bytes 1000", 1),
    ],
];

const ROUND_SECONDS: u32 = 2;

pub fn run(soak: &Soak, lane: &[Round], lane_rate: u32) -> Result<()> {
    for round in lane.iter().cycle().take_while(|_| soak.goes_on()) {
        let (Live(command, divisor) | Backlog(command, divisor)) = round;
        let rate = (lane_rate / divisor).max(1);
        let (name, messages) = (fastrand::u64(..), rate * ROUND_SECONDS);
        let bench = |mode| {
            soak.server
                .bench(&format!("{command} --name {name:x} --rate {rate} --{mode} {messages}"))
        };
        let Report { count, shape, .. } = match round {
            Live(..) => bench("messages")?,
            Backlog(..) => bench("fill").and_then(|_| bench("drain"))?,
        };
        soak.count(count, (shape.publishers + shape.subscribers).into());
    }
    Ok(())
}
