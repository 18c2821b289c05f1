//! A connection that sends numbered messages while it has room in its window.

use anyhow::{Result, ensure};

use super::tally::Tally;
use crate::bench::body::{Bodies, Stamp};
use crate::bench::connection::Connection;
use crate::bench::plan::{Mode, Plan};
use crate::bench::protocols::Event;

pub struct Publisher {
    pub connection: Connection,
    /// Counted over all groups.
    pub number: u32,
    pub sent: u64,
    /// It stops once `sent` reaches this.
    pub quota: u64,
    /// Whether it is waiting for a turn in its group.
    pub in_line: bool,
    /// 0 if the broker confirms nothing.
    window: u16,
    confirmed: u64,
    /// The one message whose confirm is being timed.
    probe: Option<Stamp>,
}

impl Publisher {
    pub fn new(plan: &Plan, number: u32, connection: Connection) -> Self {
        let quota = match plan.mode {
            Mode::Counted(messages) | Mode::Fill(messages) => {
                plan.share(messages, number % plan.shape.publishers)
            }
            Mode::Timed | Mode::Drain(_) => u64::MAX,
        };
        Self {
            connection,
            number,
            sent: 0,
            quota,
            in_line: false,
            window: plan.shape.window,
            confirmed: 0,
            probe: None,
        }
    }

    /// How many messages it could send now.
    pub fn room(&self) -> u64 {
        if !self.connection.output.is_empty() || self.connection.client.is_committing() {
            return 0;
        }
        let limit = match self.window {
            0 => self.quota,
            window => self.quota.min(self.confirmed + u64::from(window)),
        };
        limit - self.sent
    }

    pub fn send(&mut self, count: u64, bodies: &Bodies, now_ns: u64) -> Result<()> {
        let Connection { client, output, .. } = &mut self.connection;
        let first = Stamp { publisher: self.number, sequence: self.sent, sent_ns: now_ns };
        for sequence in self.sent..self.sent + count {
            client.publish(Stamp { sequence, ..first }, bodies, output);
        }
        if count > 0 {
            client.end_batch(output);
            self.probe.get_or_insert(first);
        }
        self.sent += count;
        self.connection.flush()
    }

    /// Takes its confirms, and goes on with a write that the socket had no room for.
    pub fn serve(&mut self, is_closed: bool, tally: &mut Tally) -> Result<()> {
        self.connection.exchange(is_closed, |connection| {
            while let Some(event) = connection.next_event()? {
                let Event::Confirmed(count) = event else { continue };
                let unconfirmed = self.sent - self.confirmed;
                ensure!(count <= unconfirmed, "the broker confirmed more than was sent");
                self.confirmed += count;
                tally.confirmed += count;
            }
            Ok(())
        })?;
        if let Some(probe) = self.probe.take_if(|probe| probe.sequence < self.confirmed) {
            tally.meter.confirm_latency.record(tally.now_ns() - probe.sent_ns);
        }
        Ok(())
    }

    pub fn check_complete(&self) -> Result<()> {
        let Self { number, sent, confirmed, .. } = self;
        ensure!(
            self.window == 0 || confirmed == sent,
            "only {confirmed} of the {sent} messages of publisher {number} were confirmed"
        );
        Ok(())
    }
}
