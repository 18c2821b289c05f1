//! The commands for one frame, tied to its receipt.

use troika_broker::{ChannelId, Command};

use super::replies::Receipt;
use super::{Link, Reply};

pub struct Requests<'a> {
    pub link: &'a mut Link,
    pub receipt: Option<&'a str>,
}

impl Requests<'_> {
    /// Sends a command that others will follow. If it is refused, the ERROR names the receipt.
    pub fn prepare(&mut self, channel: ChannelId, command: Command) {
        self.submit(channel, command, Reply::Prepared);
    }

    /// Sends the frame's last command, whose success earns the receipt.
    #[inline]
    pub fn finish(&mut self, channel: ChannelId, command: Command) {
        self.submit(channel, command, Reply::Finished);
    }

    /// Finishes a frame that has no last command. Its receipt still keeps its place in line.
    pub fn confirm(&mut self) {
        if self.receipt.is_some() {
            self.finish(0, Command::Barrier);
        }
    }

    #[inline]
    fn submit(&mut self, channel: ChannelId, command: Command, reply: impl Fn(Receipt) -> Reply) {
        match self.receipt {
            Some(id) => self.link.ask(channel, command, reply(Receipt::from_slice(id.as_bytes()))),
            None => self.link.send(channel, command),
        }
    }
}
