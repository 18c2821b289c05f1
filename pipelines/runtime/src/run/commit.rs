//! What a worker has done, as one transaction.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use troika_broker::{Outcome, QueueName, Refusal, Settle, TransactionStep};
use troika_query::Sink;

use super::outbox::MAX_PUBLISHES;
use super::output::publish;
use super::worker::Worker;
use super::{store, topology};
use crate::link::CHANNEL;
use crate::{Error, Status};

const HELD_BACK_AFTER: Duration = Duration::from_secs(1);

/// What has been done since the last commit.
#[derive(Default)]
pub(super) struct Batch {
    /// When it must be committed, if anything has been done.
    pub deadline: Option<Instant>,
    pub messages: u64,
    pub bytes: usize,
    pub last_tag: u64,
}

impl Worker {
    /// Acknowledges the batch's input, stores its state, and publishes or parks its output.
    pub async fn commit_batch(&mut self) -> Result<(), Error> {
        let Batch { messages, last_tag: tag, .. } = std::mem::take(&mut self.batch);
        let mut steps = Vec::with_capacity(3 + self.output.len());
        if messages > 0 {
            let settle = Settle { tag, cumulative: true, outcome: Outcome::Ack };
            steps.push(TransactionStep::Settle(CHANNEL, settle));
            steps.push(self.spaces.save_position(&self.position));
        }
        steps.extend(self.take_changes());

        let (own_steps, rows) = (steps.len(), self.output.rows.len());
        let mut is_sent = false;
        if self.output.len() <= MAX_PUBLISHES && (rows == 0 || self.pipeline.endpoint.is_none()) {
            let output = self.output.reports.iter().chain(&self.output.rows).cloned();
            steps.extend(output.map(publish).map(TransactionStep::Publish));
            is_sent = self.commit(&steps).await.is_ok();
        }
        if !is_sent {
            steps.truncate(own_steps);
            steps.push(self.park());
            self.note_parked();
            self.commit(&steps).await?;
        }
        self.output.count(messages, if is_sent { rows } else { 0 });
        self.output.rows.clear();
        self.output.reports.clear();
        self.output.bytes = 0;
        if is_sent { Ok(()) } else { self.drain().await }
    }

    fn take_changes(&mut self) -> Option<TransactionStep> {
        let mut engine = self.pipeline.engine.lock();
        let (running, mut changes) = (engine.as_mut()?, Vec::new());
        running.take_changes(&mut |key, value| changes.push((key.into(), value.map(Arc::from))));
        self.pipeline.progress.lock().state_bytes = running.state_bytes();
        (!changes.is_empty()).then(|| store::put(&self.spaces.state, changes))
    }

    /// Does not wait for the sync: the journal keeps the order, and rows wait for it themselves.
    pub async fn commit(&mut self, steps: &[TransactionStep]) -> Result<(), Refusal> {
        if let Sink::Stream(name) = self.pipeline.query.sink() {
            // If it was deleted, a publish would declare a plain queue in its place.
            self.link.tell(topology::declare(QueueName::Public(name.clone()), true));
        }
        let mut commit = pin!(self.link.connection.commit(steps));
        if let Ok(outcome) = timeout(HELD_BACK_AFTER, &mut commit).await {
            return outcome;
        }
        let reason =
            "publishers are held back, for memory, disk space, a slow disk or the user's rate";
        self.set_status(Status::Waiting(reason.into()));
        commit.await.inspect(|()| self.set_status(Status::Running))
    }
}
