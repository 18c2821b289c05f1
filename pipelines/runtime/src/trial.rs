//! Runs a statement on sample messages, and changes nothing.

use std::time::{Duration, Instant};

use troika_broker::{Connection, Filter, Properties};
use troika_query::{Host, Message, Query, Rejection, Running, Source};

use crate::run::{now_ms, retained};
use crate::{End, Sample, Trial};

/// Of rows and errors together. Past any of these, the answer says that it is cut short.
const MAX_RESULTS: usize = 1_000;
const MAX_RESULT_BYTES: usize = 4 << 20;
const MAX_TIME: Duration = Duration::from_secs(2);
const WINDOWS_PER_STEP: usize = 256;

struct Recorder<'a> {
    connection: &'a Connection,
    sink: String,
    sample: Option<usize>,
    bytes: usize,
    started: Instant,
    trial: Trial,
}

/// It blocks.
pub(crate) fn run(
    query: &Query,
    mut running: Running,
    samples: Vec<Sample>,
    connection: &Connection,
) -> Trial {
    let (sink, started, trial) = (End::from(query.sink()).name, Instant::now(), Trial::default());
    let mut recorder = Recorder { connection, sink, sample: None, bytes: 0, started, trial };
    let arrival_ms = now_ms();
    for (index, Sample { topic, payload, headers }) in samples.into_iter().enumerate() {
        recorder.sample = Some(index);
        match query.source() {
            _ if !recorder.has_room(0) => break,
            Source::Topic(filter) if !Filter(filter).matches(&topic) => {
                recorder.note(&format!("the topic {topic:?} does not match {filter:?}"));
                continue;
            }
            _ => {}
        }
        let properties = Properties { headers, ..Properties::default() };
        let (topic, payload, position) = (&topic, payload.as_bytes(), index as u64);
        let header = &|name: &str| properties.field(name);
        running.push(&Message { topic, payload, header, arrival_ms, position }, &mut recorder);
    }
    recorder.sample = None;
    running.finish();
    while running.close_windows(WINDOWS_PER_STEP, &mut recorder) && recorder.has_room(0) {}
    recorder.trial
}

impl Recorder<'_> {
    fn has_room(&mut self, bytes: usize) -> bool {
        self.bytes += bytes;
        self.trial.is_truncated |= self.trial.rows.len() + self.trial.errors.len() >= MAX_RESULTS
            || self.bytes > MAX_RESULT_BYTES
            || self.started.elapsed() > MAX_TIME;
        !self.trial.is_truncated
    }

    fn note(&mut self, reason: &str) {
        if self.has_room(reason.len()) {
            self.trial.errors.push((self.sample, reason.into()));
        }
    }
}

impl Host for Recorder<'_> {
    fn emit(&mut self, topic: &str, row: &[u8]) {
        if self.has_room(row.len()) {
            let to = if topic.is_empty() { &self.sink } else { topic };
            self.trial.rows.push((to.into(), String::from_utf8_lossy(row).into()));
        }
    }

    fn reject(&mut self, rejection: Rejection<'_>) {
        self.note(rejection.reason);
    }

    fn retained(&self, topic: &str) -> Option<Vec<u8>> {
        retained(self.connection, topic)
    }
}
