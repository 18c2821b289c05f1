//! The `tx` class. Publishes and settlements wait here, and reach the core as one commit.

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::tx::{self, AMQPMethod as Method};
use troika_broker::{Command, TransactionStep};

use super::publish::memory_bytes;
use super::{Mode, Request, not_for_a_broker};
use crate::exception::{Code, Result};

#[derive(Default)]
pub struct Transaction {
    steps: Vec<TransactionStep>,
    bytes: usize,
    /// The steps before this are all publishes, so a repeated `basic.recover` need not search them.
    searched: usize,
}

impl Request<'_> {
    pub(super) fn transaction_method(&mut self, method: &Method) -> Result {
        let (command, ok) = match (method, &self.channel.mode) {
            (Method::Select(_), Mode::Confirming) => {
                return Err(
                    Code::PreconditionFailed.because("cannot switch from confirm to tx mode")
                );
            }
            (Method::Select(_), mode) => {
                if let Mode::Plain = mode {
                    self.channel.mode = Mode::Transactional(Transaction::default());
                }
                (Command::Barrier, Method::SelectOk(tx::SelectOk {}))
            }
            (Method::Commit(_) | Method::Rollback(_), Mode::Plain | Mode::Confirming) => {
                return Err(Code::PreconditionFailed.because("channel is not transactional"));
            }
            (Method::Commit(_), _) => {
                (Command::Commit(self.take_transaction().into()), Method::CommitOk(tx::CommitOk {}))
            }
            (Method::Rollback(_), _) => {
                self.take_transaction();
                (Command::Barrier, Method::RollbackOk(tx::RollbackOk {}))
            }
            _ => return Err(not_for_a_broker()),
        };
        self.ask(command, AMQPClass::Tx(ok).into());
        Ok(())
    }

    pub(super) fn add_to_transaction(&mut self, step: TransactionStep) -> Result {
        let Mode::Transactional(transaction) = &mut self.channel.mode else {
            unreachable!("callers check the mode");
        };
        let (bytes, max) = (size_bytes(&step), self.link.settings().limits.transaction_bytes);
        if self.held.transaction_bytes + bytes > max {
            return Err(Code::PreconditionFailed.because(format_args!(
                "open transactions are larger than configured max size {max}"
            )));
        }
        self.held.transaction_bytes += bytes;
        transaction.bytes += bytes;
        transaction.steps.push(step);
        Ok(())
    }

    /// Empties the open transaction, if there is one.
    pub(super) fn take_transaction(&mut self) -> Vec<TransactionStep> {
        let Mode::Transactional(transaction) = &mut self.channel.mode else { return Vec::new() };
        let Transaction { steps, bytes, .. } = std::mem::take(transaction);
        self.held.transaction_bytes -= bytes;
        steps
    }

    /// For when the deliveries that they settle go back to their queues.
    pub(super) fn forget_settlements(&mut self) {
        if let Mode::Transactional(Transaction { steps, searched, .. }) = &mut self.channel.mode {
            let is_settlement = |step: &mut _| matches!(step, TransactionStep::Settle(..));
            steps.extract_if(*searched.., is_settlement).for_each(drop);
            *searched = steps.len();
        }
    }
}

fn size_bytes(step: &TransactionStep) -> usize {
    let TransactionStep::Publish(publish) = step else { return size_of_val(step) };
    size_of_val(step) + memory_bytes(publish)
}
