//! A connection that takes messages and checks their bodies.

use anyhow::Result;

use super::tally::Tally;
use crate::bench::body::{Bodies, Stamp};
use crate::bench::connection::Connection;
use crate::bench::protocols::Event;

pub struct Subscriber {
    pub connection: Connection,
    /// Counted over all groups.
    pub number: u32,
    pub delivered: u64,
}

impl Subscriber {
    pub fn new(number: u32, mut connection: Connection) -> Self {
        connection.client.consume(&mut connection.output);
        Self { connection, number, delivered: 0 }
    }

    /// Takes and acknowledges what has come, and gives its count. `accept` judges each stamp.
    pub fn serve(
        &mut self,
        is_closed: bool,
        bodies: &Bodies,
        tally: &mut Tally,
        mut accept: impl FnMut(Stamp) -> Result<()>,
    ) -> Result<u64> {
        let mut count = 0;
        self.connection.exchange(is_closed, |connection| {
            let now_ns = tally.now_ns();
            while let Some(event) = connection.next_event()? {
                let Event::Delivery(body) = event else { continue };
                count += 1;
                if let Some(stamp) = bodies.check(body)? {
                    accept(stamp)?;
                    tally.sample(stamp, now_ns);
                }
            }
            connection.client.end_batch(&mut connection.output);
            Ok(())
        })?;
        self.delivered += count;
        tally.delivered += count;
        Ok(count)
    }
}
