//! BEGIN, COMMIT and ABORT. The core sees nothing of a transaction until it is committed.

use foldhash::{HashMap, HashSet};
use troika_broker::{ChannelId, Command, TransactionStep};

use super::{Reply, Requests, Session};
use crate::fault::{Fault, Quoted, fault};
use crate::wire::{Frame, Verb};

const NAMES_IT: &str = "names the transaction";

#[derive(Default)]
pub struct Transactions {
    open: HashMap<Box<str>, Transaction>,
    bytes: usize,
    /// How many open transactions have an ACK or NACK on each channel.
    settling: HashMap<ChannelId, usize>,
}

#[derive(Default)]
struct Transaction {
    steps: Vec<TransactionStep>,
    bytes: usize,
    channels: HashSet<ChannelId>,
}

impl Transactions {
    pub fn add(
        &mut self,
        id: &str,
        step: TransactionStep,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        let transaction = self.open.get_mut(id).ok_or_else(|| not_open(id))?;
        let mut bytes = size_of::<TransactionStep>();
        match &step {
            TransactionStep::Publish(publish) => bytes += publish.message.size_bytes(),
            TransactionStep::Store(_) => {}
            TransactionStep::Settle(channel, _) => {
                if transaction.channels.insert(*channel) {
                    *self.settling.entry(*channel).or_default() += 1;
                }
            }
        }
        transaction.steps.push(step);
        transaction.bytes += bytes;
        self.grow(bytes, requests)
    }

    pub fn settles_on(&self, channel: ChannelId) -> bool {
        self.settling.contains_key(&channel)
    }

    /// Confirms the frame that added `bytes`, unless they are too many.
    fn grow(&mut self, bytes: usize, requests: &mut Requests<'_>) -> Result<(), Fault> {
        let limit = requests.link.settings().limits.transaction_bytes;
        self.bytes += bytes;
        if self.bytes > limit {
            return Err(fault!(
                "a connection's open transactions may hold at most {limit} bytes \
                 (limits.transaction_bytes). Commit more often"
            ));
        }
        requests.confirm();
        Ok(())
    }

    /// Its steps, and the channels on which no transaction settles any longer.
    fn remove(&mut self, id: &str) -> Result<(Vec<TransactionStep>, HashSet<ChannelId>), Fault> {
        let Transaction { steps, bytes, mut channels } =
            self.open.remove(id).ok_or_else(|| not_open(id))?;
        self.bytes -= bytes;
        channels.retain(|channel| {
            let others = self.settling.remove(channel).map_or(0, |count| count - 1);
            self.settling.extend((others > 0).then_some((*channel, others)));
            others == 0
        });
        Ok((steps, channels))
    }
}

impl Session {
    pub(super) fn begin(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        let id = frame.require("transaction", NAMES_IT)?;
        let bytes = id.len() + size_of::<(Box<str>, Transaction)>();
        let transaction = Transaction { bytes, ..Transaction::default() };
        if self.transactions.open.insert((*id).into(), transaction).is_some() {
            return Err(fault!(
                "the transaction {} is already open. Commit or abort it, or use another name",
                Quoted(&id)
            ));
        }
        self.transactions.grow(bytes, requests)
    }

    pub(super) fn end_transaction(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
        let (steps, freed) = self.transactions.remove(&frame.require("transaction", NAMES_IT)?)?;
        match frame.verb {
            Verb::Commit => requests.finish(0, Command::Commit(steps.into())),
            _ => requests.confirm(),
        }
        for channel in
            freed.into_iter().filter(|&channel| self.subscriptions.live(channel).is_none())
        {
            requests.link.ask(channel, Command::CloseChannel, Reply::Unsubscribed(channel));
        }
        Ok(())
    }
}

fn not_open(id: &str) -> Fault {
    fault!("no transaction {} is open on this connection. Send BEGIN first", Quoted(id))
}
