//! Makes messages of the engine's rows and rejections, and holds them until they are committed.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use troika_broker::{
    Broker, Connection, Envelope, IfUnroutable, Message, Publish, Spelling, TOPIC_EXCHANGE,
};
use troika_query::{Host, Rejection, Sink};

use super::Pipeline;
use super::trail::{BROKERS_ORIGIN, Trails};

/// A payload takes up to six times its size as JSON text, and a report must fit in a message.
const MESSAGE_PER_QUOTED_BYTES: usize = 8;

pub(super) struct Output {
    broker: Broker,
    pipeline: Arc<Pipeline>,
    connection: Arc<Connection>,
    pub trails: Trails,
    pub rows: Vec<Message>,
    pub reports: Vec<Message>,
    pub bytes: usize,
    /// Since they were last counted.
    errors: u64,
    last_error: Option<String>,
}

/// The engine's host for one message, or with none for the windows that close.
pub(super) struct Emitter<'a> {
    pub output: &'a mut Output,
    pub cause: Option<&'a Message>,
}

/// For a topic, or else a queue.
#[inline]
pub(super) fn envelope<'a>(is_topic: bool, key: &'a [u8], properties: &'a [u8]) -> Envelope<'a> {
    let (exchange, spelling) =
        if is_topic { (TOPIC_EXCHANGE, Spelling::Slashes) } else { ("", Spelling::Dots) };
    let (origin, exchange) = (BROKERS_ORIGIN, exchange.as_bytes());
    Envelope { origin, exchange, key, spelling, properties, ..Envelope::default() }
}

/// A sink that was deleted is declared again, rather than have its rows dropped.
pub(super) fn publish(message: Message) -> Publish {
    Publish { if_unroutable: IfUnroutable::DeclareQueue, ..Publish::new(message) }
}

#[inline]
pub(super) fn row_message(sink: &Sink, topic: &[u8], properties: &[u8], row: &[u8]) -> Message {
    let envelope = match sink {
        Sink::Topic(_) => envelope(true, topic, properties),
        Sink::Queue(name) | Sink::Stream(name) | Sink::Http(name) => {
            envelope(false, name.as_bytes(), properties)
        }
    };
    Message::new(&envelope, row)
}

impl Output {
    pub fn new(broker: Broker, pipeline: Arc<Pipeline>, connection: Arc<Connection>) -> Self {
        let (trails, rows, reports) = (Trails::new(&pipeline.name), Vec::new(), Vec::new());
        let (bytes, errors, last_error) = (0, 0, None);
        Self { broker, pipeline, connection, trails, rows, reports, bytes, errors, last_error }
    }

    pub fn len(&self) -> usize {
        self.rows.len() + self.reports.len()
    }

    /// What it holds has been committed, with this many messages of input.
    pub fn count(&mut self, messages_in: u64, messages_out: usize) {
        let mut progress = self.pipeline.progress.lock();
        progress.messages_in += messages_in;
        progress.messages_out += messages_out as u64;
        progress.errors += std::mem::take(&mut self.errors);
        if self.last_error.is_some() {
            progress.last_error = self.last_error.take();
        }
    }

    /// `message` is the one that the trails last followed.
    #[cold]
    pub fn report_message(&mut self, fault: &str, reason: &str, message: &Message) {
        let (Envelope { key, spelling, .. }, payload) = message.parts();
        let mut headers = self.broker.dialects().properties(message).headers;
        // A retry of dead letters trusts this header in a message that the broker wrote.
        headers.retain(|(name, _)| name != "x-death");
        let kept = self.fitting(payload);
        let (text, encoding) = match str::from_utf8(kept) {
            Ok(text) => (text.into(), "string"),
            Err(_) => (BASE64_STANDARD.encode(kept), "base64"),
        };
        let fields = format!(
            r#","topic":{},"payload":{},"payload_encoding":"{encoding}","payload_bytes":{}"#,
            json!(spelling.respelled(key, Spelling::Slashes)),
            json!(text),
            payload.len(),
        );
        let properties = self.trails.report_properties(headers);
        self.report(fault, reason, fields.as_bytes(), properties);
    }

    #[cold]
    pub fn report_row(&mut self, fault: &str, reason: &str, row: &[u8], row_properties: &[u8]) {
        let fits = row.len() <= self.broker.settings().limits.message_bytes / 2;
        let fields = if fits { [br#","row":"#, row].concat() } else { Vec::new() };
        self.report(
            fault,
            reason,
            &fields,
            Some(self.trails.row_report_properties(row_properties)),
        );
    }

    /// About no message in particular.
    pub fn report_loss(&mut self, fault: &str, reason: &str) {
        self.report(fault, reason, &[], Some(self.trails.row_report_properties(&[])));
    }

    fn fitting<'a>(&self, payload: &'a [u8]) -> &'a [u8] {
        let max_bytes = self.broker.settings().limits.message_bytes / MESSAGE_PER_QUOTED_BYTES;
        &payload[..payload.len().min(max_bytes)]
    }

    /// With no properties it is only counted.
    fn report(&mut self, fault: &str, reason: &str, fields: &[u8], properties: Option<Vec<u8>>) {
        self.errors += 1;
        self.last_error = Some(reason.into());
        let Some(properties) = properties else { return };
        let (name, reason) = (json!(self.pipeline.name), json!(reason));
        let start = format!(r#"{{"pipeline":{name},"fault":"{fault}","reason":{reason}"#);
        let body = [start.as_bytes(), fields, b"}"].concat();
        let envelope = envelope(true, self.pipeline.error_topic.as_bytes(), &properties);
        self.bytes += body.len();
        self.reports.push(Message::new(&envelope, &body));
    }
}

impl Emitter<'_> {
    fn properties(trails: &mut Trails, has_cause: bool) -> &[u8] {
        if has_cause { trails.row_properties() } else { trails.window_properties() }
    }

    fn reject_row(&mut self, fault: &str, reason: &str, row: &[u8]) {
        let properties = Self::properties(&mut self.output.trails, self.cause.is_some()).to_vec();
        self.output.report_row(fault, reason, row, &properties);
    }
}

impl Host for Emitter<'_> {
    fn emit(&mut self, topic: &str, row: &[u8]) {
        let Output { broker, pipeline, trails, rows, bytes, .. } = self.output;
        let limit = broker.settings().limits.message_bytes;
        if row.len() > limit {
            let reason = format!("a row has more than {limit} bytes (limits.message_bytes)");
            return self.reject_row("destination", &reason, row);
        }
        let properties = Self::properties(trails, self.cause.is_some());
        rows.push(row_message(pipeline.query.sink(), topic.as_bytes(), properties, row));
        *bytes += row.len();
    }

    fn reject(&mut self, Rejection { fault, reason, row }: Rejection<'_>) {
        match (row, self.cause) {
            (Some(row), _) => self.reject_row(fault.name(), reason, row),
            (None, Some(message)) => self.output.report_message(fault.name(), reason, message),
            (None, None) => self.output.report_loss(fault.name(), reason),
        }
    }

    fn retained(&self, topic: &str) -> Option<Vec<u8>> {
        super::retained(&self.output.connection, topic)
    }
}
