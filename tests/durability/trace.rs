//! A broker's system calls, as `strace` reports them.

use std::collections::HashMap;
use std::ops::Range;
use std::process::Command;

use tempfile::NamedTempFile;
use troika_test_support::{Broker, Process};

const CALLS: &str = "trace=/^(p?write.*|send.*|f(data)?sync|rename.*|unlink.*|openat)$";

/// A call that succeeded.
#[derive(Debug)]
pub struct Call {
    text: String,
    /// The lines of the trace at which it began and ended. Other threads' calls may lie between.
    pub start: usize,
    pub end: usize,
}

impl Call {
    /// The file or socket that it wrote to.
    pub fn written(&self) -> Option<&str> {
        self.descriptor(&["write", "pwrite", "send"])
    }

    pub fn synced(&self) -> Option<&str> {
        self.descriptor(&["fsync", "fdatasync"])
    }

    pub fn created(&self) -> Option<&str> {
        self.path("openat", 0).filter(|_| self.mentions("O_CREAT"))
    }

    pub fn renamed(&self) -> Option<(&str, &str)> {
        self.path("rename", 0).zip(self.path("rename", 1))
    }

    pub fn unlinked(&self) -> Option<&str> {
        self.path("unlink", 0)
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.text.contains(text)
    }

    fn descriptor(&self, names: &[&str]) -> Option<&str> {
        names.iter().find(|name| self.text.starts_with(**name))?;
        self.text.split(['<', '>']).nth(1)
    }

    fn path(&self, name: &str, index: usize) -> Option<&str> {
        self.text.strip_prefix(name)?.split('"').nth(1 + 2 * index)
    }
}

pub struct Tracer {
    strace: Process,
    output: NamedTempFile,
}

impl Tracer {
    pub async fn attach(broker: &Broker) -> Self {
        let output = NamedTempFile::new().unwrap();
        let mut command = Command::new("strace");
        command.args(["-f", "-y", "-s", "300", "-e", CALLS, "-p", &broker.id().to_string(), "-o"]);
        command.arg(output.path());
        let strace = Process::spawn(command);
        strace.wait_for_log("attached").await;
        Self { strace, output }
    }

    /// Waits for the broker to end.
    pub fn finish(mut self) -> Trace {
        self.strace.wait();
        let (mut calls, mut unfinished) = (Vec::new(), HashMap::new());
        let text = std::fs::read_to_string(self.output.path()).unwrap();
        for (end, line) in text.lines().enumerate() {
            let (thread, rest) = line.split_once(' ').unwrap();
            let (start, head) = unfinished.remove(thread).unwrap_or((end, rest.trim_start()));
            let result = rest.rsplit_once(" = ").map(|(_, result)| result);
            if rest.ends_with("<unfinished ...>") {
                unfinished.insert(thread, (start, head));
            } else if result.is_some_and(|result| !result.starts_with(['-', '?'])) {
                calls.push(Call { text: head.into(), start, end });
            }
        }
        Trace(calls)
    }
}

/// In the order in which the calls ended.
pub struct Trace(pub Vec<Call>);

impl Trace {
    /// The calls that had ended when `call` began, latest first.
    pub fn before(&self, call: &Call) -> impl Iterator<Item = &Call> {
        self.0[..self.0.partition_point(|other| other.end < call.start)].iter().rev()
    }

    /// Whether a sync of `path` both began and ended within `lines`.
    pub fn is_synced(&self, path: &str, lines: Range<usize>) -> bool {
        let later = &self.0[self.0.partition_point(|call| call.end <= lines.start)..];
        let mut within = later.iter().take_while(|call| call.end < lines.end);
        within.any(|call| call.start > lines.start && call.synced() == Some(path))
    }

    /// Whether all that was written to `path` had been synced when `call` began.
    pub fn is_clean(&self, path: &str, call: &Call) -> bool {
        let write = self.before(call).find(|other| other.written() == Some(path));
        write.is_none_or(|write| self.is_synced(path, write.end..call.start))
    }
}
