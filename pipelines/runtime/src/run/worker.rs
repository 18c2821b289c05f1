//! Reads a pipeline's source, runs its statement, and commits what comes of that.
//!
//! The engine is ahead of the stored state by one batch at most. That batch's commit is either
//! carried out before the next is read, or the worker ends and its engine goes with it.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{block_in_place, yield_now};
use tokio::time::{Instant, timeout_at};
use troika_broker::{
    Broker, Command, Consume, Delivery, Filter, QueueName, Refusal, Spelling, StreamRead,
    StreamStart,
};
use troika_query::{Running, Source};

use super::commit::Batch;
use super::outbox::{MAX_PUBLISHES, Parcel};
use super::output::{Emitter, Output};
use super::spaces::Position;
use super::trail::Passage;
use super::{Pipeline, Spaces, input_queue, now_ms, provision};
use crate::catalog::Site;
use crate::link::Link;
use crate::{Error, Status};

/// After this long at work, other tasks get the thread. It is enough for what one read of a socket
/// brings: with less, a fast publisher would push the input through the disk for no gain.
const SLICE: Duration = Duration::from_millis(5);
/// The clock is read after this many messages, or this many bytes of them.
const STRIDE_MESSAGES: usize = 16;
const STRIDE_BYTES: usize = 16 << 10;
/// One message as large as this can outlast a slice, so other tasks move to another thread.
const LARGE_BYTES: usize = 256 << 10;
/// Once a slice has taken this long, other tasks move to another thread for every later one.
const OVERRUN: Duration = Duration::from_millis(500);
const WINDOWS_PER_STRIDE: usize = 256;
/// A batch with no output keeps nobody waiting, and each key that it changes is written once
/// however long it grows. So it stays open for a while, within a size.
const LINGER: Duration = Duration::from_millis(100);
const MAX_BATCH_MESSAGES: u64 = 64 << 10;
const MAX_BATCH_BYTES: usize = 8 << 20;
/// How soon to look again whether a source is silent, if its messages were still on their way.
const RECHECK: Duration = Duration::from_millis(50);
/// The wall clock may be set meanwhile.
const LONGEST_SLEEP_MS: i64 = 3_600_000;

pub(super) struct Worker {
    pub broker: Broker,
    pub vhost: String,
    pub pipeline: Arc<Pipeline>,
    pub spaces: Spaces,
    pub link: Link,
    pub output: Output,
    pub outbox: VecDeque<Parcel>,
    pub position: Position,
    pub batch: Batch,
    /// Kept for its room.
    topic: Vec<u8>,
}

/// Runs the pipeline from its stored state, until something keeps it from reading.
pub(crate) async fn work(site: &Site, pipeline: &Arc<Pipeline>) -> Result<Infallible, Error> {
    let (broker, vhost) = (site.broker.clone(), site.vhost.clone());
    let link = site.link(pipeline.record.creator.clone()).await?;
    let spaces = Spaces::of(&pipeline.name);
    let mut worker = Worker {
        output: Output::new(broker.clone(), pipeline.clone(), link.connection.clone()),
        position: spaces.load_position(&broker, &vhost, pipeline.query.source()),
        pipeline: pipeline.clone(),
        outbox: VecDeque::new(),
        batch: Batch::default(),
        topic: Vec::new(),
        broker,
        vhost,
        spaces,
        link,
    };
    worker.start(site).await?;
    worker.run().await
}

impl Worker {
    async fn start(&mut self, site: &Site) -> Result<(), Error> {
        let (pipeline, queue) = (self.pipeline.clone(), input_queue(&self.pipeline));
        site.check_needs(&pipeline)?;
        provision(&self.broker, &self.vhost, &mut self.link, &pipeline).await?;
        self.forget_offset_unless_held(&queue).await?;
        block_in_place(|| {
            // Locked first, so that a table that is replaced meanwhile is not missed.
            let mut engine = pipeline.engine.lock();
            let running = engine.insert(site.new_engine(&pipeline.query)?);
            let entries = self.broker.state(&self.vhost, &self.spaces.state);
            running.restore(entries).map_err(|damage| Error::Invalid(damage.to_string()))?;
            pipeline.progress.lock().state_bytes = running.state_bytes();
            self.load_outbox()
        })?;
        let start = self.position.offset.map_or(StreamStart::First, StreamStart::Offset);
        let is_stream = matches!(pipeline.query.source(), Source::Stream(_));
        let consume = Consume {
            tag: Some(format!("pipeline {}", pipeline.name).into()),
            stream: is_stream.then_some(StreamRead { start, name: None }),
            ..Consume::new(queue)
        };
        self.link.ask(Command::Consume(Box::new(consume))).await?;
        self.note_parked();
        pipeline.live.lock().connection = Some(self.link.connection.clone());
        self.set_status(Status::Running);
        self.drain().await
    }

    /// A stream that was deleted and declared again counts from 0.
    async fn forget_offset_unless_held(&mut self, queue: &QueueName) -> Result<(), Refusal> {
        let end = self.broker.queue(&self.vhost, queue).and_then(|it| it.offsets).map(|it| it.end);
        if self.position.offset > end {
            self.position.offset = None;
            self.link.store(vec![self.spaces.save_position(&self.position)]).await?;
        }
        Ok(())
    }

    async fn run(&mut self) -> Result<Infallible, Error> {
        let mut is_costly = false;
        loop {
            let started = Instant::now();
            let (has_more, tick_at) = match is_costly {
                true => block_in_place(|| self.work_for_a_slice(started)),
                false => self.work_for_a_slice(started),
            };
            is_costly |= started.elapsed() > OVERRUN;
            let is_full =
                self.batch.messages >= MAX_BATCH_MESSAGES || self.batch.bytes >= MAX_BATCH_BYTES;
            let is_due = self.batch.deadline.is_some_and(|deadline| deadline <= Instant::now());
            if is_full || is_due || self.output.len() > 0 {
                self.commit_batch().await?;
            }
            yield_now().await;
            if has_more {
                continue;
            }
            let deliveries = poll_fn(|context| self.link.poll_deliveries(context));
            match self.batch.deadline.into_iter().chain(tick_at).min() {
                Some(deadline) => _ = timeout_at(deadline, deliveries).await,
                None => deliveries.await,
            }
            if self.link.deliveries.is_empty() {
                self.link.check_open()?;
            }
            if self.link.is_cancelled {
                return Err(self.give_up().await);
            }
        }
    }

    async fn give_up(&mut self) -> Error {
        let queue = input_queue(&self.pipeline);
        let outcome = async {
            self.commit_batch().await?;
            Ok(self.forget_offset_unless_held(&queue).await?)
        };
        let cause = format!("{queue} was deleted, or may no longer be read");
        outcome.await.err().unwrap_or(Error::Unavailable(cause))
    }

    /// Says whether there is more to do at once, and if not, when time alone will bring some.
    fn work_for_a_slice(&mut self, started: Instant) -> (bool, Option<Instant>) {
        let pipeline = self.pipeline.clone();
        let mut engine = pipeline.engine.lock();
        let running = engine.as_mut().expect("a worker has started its engine");
        let mut has_ticked = false;
        while started.elapsed() < SLICE
            && self.output.len() < MAX_PUBLISHES / 2
            && self.output.bytes < MAX_BATCH_BYTES
        {
            let host = &mut Emitter { output: &mut self.output, cause: None };
            let is_closing = running.close_windows(WINDOWS_PER_STRIDE, host);
            if is_closing || self.link.has_deliveries() {
                self.batch.deadline.get_or_insert(started + LINGER);
                if !is_closing {
                    self.take_stride(running);
                }
                continue;
            }
            let now_ms = now_ms();
            let Some(wait_ms) = running.next_tick_ms().map(|at| at.saturating_sub(now_ms)) else {
                return (false, None);
            };
            if wait_ms > 0 || has_ticked {
                let wait = Duration::from_millis(wait_ms.clamp(1, LONGEST_SLEEP_MS) as u64);
                return (false, Some(Instant::now() + wait));
            }
            if self.link.connection.lag() > self.batch.messages {
                return (false, Some(started + RECHECK));
            }
            running.tick(now_ms);
            self.batch.deadline.get_or_insert(started + LINGER);
            has_ticked = true;
        }
        (true, None)
    }

    fn take_stride(&mut self, running: &mut Running) {
        let end_bytes = self.batch.bytes + STRIDE_BYTES;
        for _ in 0..STRIDE_MESSAGES {
            let Some(delivery) = self.link.deliveries.pop_front() else { return };
            if delivery.message.size_bytes() < LARGE_BYTES {
                self.take(running, &delivery);
            } else {
                block_in_place(|| self.take(running, &delivery));
            }
            if self.batch.bytes >= end_bytes || running.has_toiled() {
                return;
            }
        }
    }

    fn take(&mut self, running: &mut Running, delivery: &Delivery) {
        let message = &delivery.message;
        self.batch.messages += 1;
        self.batch.bytes += message.size_bytes();
        self.batch.last_tag = delivery.tag;
        self.position.count += 1;
        if let Some(offset) = delivery.stream_offset()
            && let Some(expected) = self.position.offset.replace(offset + 1)
            && expected < offset
        {
            let reason = format!("{} messages left the stream unread", offset - expected);
            self.output.report_loss("lost", &reason);
        }

        let (envelope, payload) = message.parts();
        // The key on the default exchange is a queue's name, which has one spelling.
        let spelling =
            if envelope.exchange.is_empty() { Spelling::Slashes } else { envelope.spelling };
        self.topic.clear();
        spelling.respell(envelope.key, Spelling::Slashes, &mut self.topic);
        let topic = str::from_utf8(&self.topic).unwrap_or_default();
        if let Source::Topic(filter) = self.pipeline.query.source()
            && !Filter(filter).matches(topic)
        {
            return;
        }
        let dialects = self.broker.dialects();
        match self.output.trails.follow(message, dialects) {
            Passage::First => {}
            Passage::Echo => return,
            Passage::Loop => {
                let reason = "the message comes of this pipeline's own output";
                return self.output.report_message("loop", reason, message);
            }
        }
        let properties = OnceCell::new();
        let header =
            |name: &str| properties.get_or_init(|| dialects.properties(message)).field(name);
        let (arrival_ms, position) = (delivery.arrived_ms as i64, self.position.count);
        let input = troika_query::Message { topic, payload, header: &header, arrival_ms, position };
        running.push(&input, &mut Emitter { output: &mut self.output, cause: Some(message) });
    }

    pub fn set_status(&self, status: Status) {
        self.pipeline.set_status(&self.vhost, status);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.pipeline.live.lock().connection = None;
        self.pipeline.engine.lock().take();
    }
}
