//! Output that cannot leave with its batch: for an endpoint, or because the core refused it.
//!
//! It is parked in the batch's commit instead, so the input, the state and the output still change
//! together. Each piece then leaves in the commit that unparks it, or is unparked after an endpoint
//! has taken it. No more input is read meanwhile.

use std::collections::VecDeque;
use std::time::Duration;

use minicbor::{Decode, Encode};
use troika_broker::{Command, Filter, Message, Refusal, RefusalKind, TransactionStep};
use troika_query::Sink;

use super::output::{envelope, publish, row_message};
use super::worker::Worker;
use super::{Backoff, store};
use crate::endpoint::{Endpoint, Failure};
use crate::{Error, Status};

/// Bounds the time for which a commit holds the core's lock.
pub(super) const MAX_PUBLISHES: usize = 4_096;
/// A request is full once it has this much.
const POST_BYTES: usize = 1 << 20;
/// A full queue says nothing when it has room again, so it is asked often at first.
const QUEUE_RETRY: [Duration; 2] = [Duration::from_millis(1), Duration::from_secs(1)];
const ENDPOINT_RETRY: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(30)];

pub(super) struct Parcel {
    /// Its key, which keeps the order.
    number: u64,
    is_report: bool,
    message: Message,
}

/// A parcel has no sink of its own, so that it follows a pipeline that is replaced.
#[derive(Encode, Decode)]
#[rustfmt::skip]
struct Stored<'a> {
    #[n(0)] is_report: bool,
    /// Empty unless its sink was a topic.
    #[cbor(b(1), with = "minicbor::bytes")] topic: &'a [u8],
    #[cbor(b(2), with = "minicbor::bytes")] properties: &'a [u8],
    #[cbor(b(3), with = "minicbor::bytes")] body: &'a [u8],
}

impl Parcel {
    fn change(&self) -> store::Change {
        let (envelope, body) = self.message.parts();
        let topic = if envelope.exchange.is_empty() { &[] } else { envelope.key };
        let stored =
            Stored { is_report: self.is_report, topic, properties: envelope.properties, body };
        store::encoded(&self.number.to_be_bytes(), &stored)
    }
}

impl Worker {
    pub(super) fn load_outbox(&mut self) -> Result<(), Error> {
        let mut entries = self.broker.state(&self.vhost, &self.spaces.outbox);
        entries.sort_unstable();
        let (sink, error_topic) =
            (self.pipeline.query.sink(), self.pipeline.error_topic.as_bytes());
        let read = |key: &[u8], value: &[u8]| {
            let Stored { is_report, mut topic, properties, body } = minicbor::decode(value).ok()?;
            if let Sink::Topic(only) = sink
                && !only.contains('+')
            {
                topic = only.as_bytes();
            }
            let message = match is_report {
                true => Message::new(&envelope(true, error_topic, properties), body),
                false => row_message(sink, topic, properties, body),
            };
            Some(Parcel { number: u64::from_be_bytes(key.try_into().ok()?), is_report, message })
        };
        let parcels: Option<VecDeque<_>> = entries.iter().map(|(key, it)| read(key, it)).collect();
        self.outbox =
            parcels.ok_or_else(|| Error::Invalid("its stored rows are damaged".into()))?;
        Ok(())
    }

    /// Moves the output to the outbox, which is empty, and gives the step that stores it.
    pub(super) fn park(&mut self) -> TransactionStep {
        let reports = self.output.reports.drain(..).map(|message| (true, message));
        let all = reports.chain(self.output.rows.drain(..).map(|message| (false, message)));
        let parcel = |(number, (is_report, message))| Parcel { number, is_report, message };
        self.outbox.extend((0..).zip(all).map(parcel));
        store::put(&self.spaces.outbox, self.outbox.iter().map(Parcel::change).collect())
    }

    /// Returns once the outbox is empty. After a refusal it tries with half as many, down to one.
    pub(super) async fn drain(&mut self) -> Result<(), Error> {
        let endpoint = self.pipeline.endpoint.clone();
        let [first, longest] = if endpoint.is_some() { ENDPOINT_RETRY } else { QUEUE_RETRY };
        if endpoint.is_some() && !self.outbox.is_empty() {
            // Rows that a crash could take back, or work out otherwise, must not be seen.
            self.link.ask(Command::Barrier).await?;
        }
        let (mut most, mut backoff) = (MAX_PUBLISHES, Backoff::new(first, longest));
        while let Some(&Parcel { is_report, .. }) = self.outbox.front() {
            self.note_parked();
            self.link.check_open()?;
            let alike = self.outbox.iter().take(most).take_while(|it| it.is_report == is_report);
            let (count, outcome) = match endpoint.as_ref().filter(|_| !is_report) {
                Some(endpoint) => self.post(endpoint, alike.count()).await,
                None => self.publish(alike.count()).await,
            };
            match outcome {
                Ok(()) => {
                    self.outbox.drain(..count);
                    self.output.count(0, if is_report { 0 } else { count });
                    (most, backoff) = (MAX_PUBLISHES.min(2 * most), Backoff::new(first, longest));
                    self.set_status(Status::Running);
                }
                Err(Setback::Wait(_) | Setback::Reject(_)) if count > 1 => most = count / 2,
                Err(Setback::Reject(reason)) => self.reject_first(&reason).await?,
                Err(Setback::Wait(reason) | Setback::Retry(reason)) => {
                    self.set_status(Status::Waiting(reason));
                    backoff.pause().await;
                }
            }
            tokio::task::yield_now().await;
        }
        self.note_parked();
        Ok(())
    }

    async fn publish(&mut self, count: usize) -> (usize, Result<(), Setback>) {
        let stray = self.outbox.iter().take(count).position(|parcel| !self.fits_sink(parcel));
        if stray == Some(0) {
            return (1, Err(Setback::Reject("the row was for an earlier sink".into())));
        }
        let count = stray.unwrap_or(count);
        let messages = self.outbox.iter().take(count).map(|parcel| parcel.message.clone());
        let mut steps: Vec<_> = messages.map(publish).map(TransactionStep::Publish).collect();
        steps.push(self.unpark(count));
        (count, self.commit(&steps).await.map_err(|refusal| self.judge(refusal)))
    }

    fn fits_sink(&self, Parcel { is_report, message, .. }: &Parcel) -> bool {
        let Sink::Topic(filter) = self.pipeline.query.sink() else { return true };
        let topic = String::from_utf8_lossy(message.envelope().key);
        *is_report || !topic.is_empty() && Filter(filter).matches(&topic)
    }

    /// A row is at fault only if its data chose a topic that is closed while others are open.
    fn judge(&self, Refusal { kind, text }: Refusal) -> Setback {
        match self.pipeline.query.sink() {
            Sink::Topic(filter)
                if kind == RefusalKind::AccessRefused
                    && !self.outbox[0].is_report
                    && self.link.connection.may_publish_within(filter).is_ok()
                    && filter.contains('+') =>
            {
                Setback::Reject(text)
            }
            _ => Setback::Wait(text),
        }
    }

    async fn post(&mut self, endpoint: &Endpoint, count: usize) -> (usize, Result<(), Setback>) {
        let mut bytes = 0;
        let rows = self.outbox.iter().take(count.min(endpoint.batch_rows));
        let rows = rows.map(|parcel| parcel.message.body()).take_while(|row| {
            bytes += row.len();
            bytes - row.len() < POST_BYTES
        });
        let rows: Vec<_> = rows.collect();
        let count = rows.len();
        let outcome = match endpoint.post(&rows).await {
            Ok(()) => {
                self.commit(&[self.unpark(count)]).await.map_err(|it| Setback::Retry(it.text))
            }
            Err(Failure::Rejected(reason)) => Err(Setback::Reject(reason)),
            Err(Failure::Passing(reason)) => Err(Setback::Retry(reason)),
        };
        (count, outcome)
    }

    fn unpark(&self, count: usize) -> TransactionStep {
        let keys = self.outbox.iter().take(count).map(|parcel| parcel.number.to_be_bytes());
        store::put(&self.spaces.outbox, keys.map(|key| (key.into(), None)).collect())
    }

    /// Puts a report in the place of the first row.
    async fn reject_first(&mut self, reason: &str) -> Result<(), Refusal> {
        let (envelope, row) = self.outbox[0].message.parts();
        self.output.report_row("destination", reason, row, envelope.properties);
        let message = self.output.reports.pop().expect("a row always has its report");
        self.outbox[0] = Parcel { number: self.outbox[0].number, is_report: true, message };
        self.commit(&[store::put(&self.spaces.outbox, vec![self.outbox[0].change()])]).await?;
        self.output.count(0, 0);
        Ok(())
    }

    pub(super) fn note_parked(&self) {
        self.pipeline.live.lock().parked_rows = self.outbox.len();
    }
}

enum Setback {
    /// Fewer might pass now, and all will later.
    Wait(String),
    /// The same may pass later.
    Retry(String),
    /// One of them never will.
    Reject(String),
}
