//! ACK and NACK. A message id is `SESSION-CHANNEL-TAG`, so it says all that they need.

use troika_broker::{ChannelId, Command, Outcome, Settle, TransactionStep};

use super::subscriptions::AckMode;
use super::{Requests, Session};
use crate::fault::{Fault, Quoted, fault};
use crate::wire::{Frame, Verb, Version};

impl Session {
    #[inline]
    pub(super) fn acknowledge(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        let (usual, other, purpose) = match self.version {
            Version::V1_2 => ("id", "message-id", "repeats the MESSAGE's 'ack' header"),
            _ => ("message-id", "id", "repeats the MESSAGE's header of that name"),
        };
        let id = frame.require(usual, purpose);
        let id = id.or_else(|fault| frame.get(other).ok_or(fault))?;
        let (channel, tag) = self.parse_message_id(&id).ok_or_else(|| {
            fault!(
                "no message {} was delivered on this connection. The header '{usual}' {purpose}, \
                 and holds only until the connection ends",
                Quoted(&id)
            )
        })?;
        let outcome = match frame.verb {
            Verb::Ack => Outcome::Ack,
            _ if frame.flag("requeue")? == Some(false) => Outcome::Reject,
            _ => Outcome::Requeue,
        };
        let transaction = frame.get("transaction");
        let cumulative = match self.subscriptions.live(channel).map(|subscription| subscription.ack)
        {
            Some(AckMode::Cumulative) => true,
            Some(AckMode::Individual) => false,
            Some(AckMode::Auto) => {
                requests.confirm();
                return Ok(());
            }
            // A listener's thread may lose the race with UNSUBSCRIBE. It was promised nothing.
            None if requests.receipt.is_none() && transaction.is_none() => return Ok(()),
            None => {
                return Err(fault!(
                    "the subscription of message {} has ended, and gave back what it had not \
                     acknowledged. Acknowledge before UNSUBSCRIBE",
                    Quoted(&id)
                ));
            }
        };
        let settle = Settle { tag, cumulative, outcome };
        match transaction {
            Some(id) => {
                self.transactions.add(&id, TransactionStep::Settle(channel, settle), requests)?
            }
            None => requests.finish(channel, Command::Settle(settle)),
        }
        Ok(())
    }

    #[inline]
    fn parse_message_id(&self, id: &str) -> Option<(ChannelId, u64)> {
        let numbers = id.strip_prefix(&*self.id)?.strip_prefix('-')?;
        let (channel, tag) = numbers.split_at(numbers.bytes().position(|byte| byte == b'-')?);
        let (channel, tag) = (channel.parse().ok()?, tag[1..].parse().ok()?);
        // To the core, a cumulative 0 means every message.
        (tag > 0 && self.subscriptions.has_used(channel)).then_some((channel, tag))
    }
}
