//! A connection's events, in order. This is the one place where they wait for the disk.

use std::collections::VecDeque;
use std::mem;

use crate::Event;
use crate::store::{Gate, NO_GATE};

/// Consumers are served only while less than this waits: about what one write takes.
const CREDIT_BYTES: usize = 512 << 10;
const PRESIZE_EVENTS: usize = 512;

#[derive(Default)]
struct Run {
    events: Vec<Event>,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct Outbox {
    ready: Run,
    /// Nothing overtakes these.
    gated: VecDeque<(Gate, Run)>,
    bytes: usize,
    /// How many events it gave last time. The next run starts with that much room.
    last_len: usize,
}

/// What a push asks of the caller.
pub(crate) enum Pushed {
    Wake,
    /// Call [`Outbox::release`] once the gate opens.
    Gated,
    Nothing,
}

impl Outbox {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.bytes < CREDIT_BYTES
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.events.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_ready() && self.gated.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, gate: Gate, event: Event, bytes: usize) -> Pushed {
        let mut pushed = Pushed::Nothing;
        if gate > self.gated.back().map_or(NO_GATE, |(last, _)| *last) {
            self.gated.push_back((gate, Run::default()));
            pushed = Pushed::Gated;
        }
        let run = match self.gated.back_mut() {
            Some((_, run)) => run,
            None => {
                pushed = Pushed::Wake;
                &mut self.ready
            }
        };
        if let (Event::Done(more), Some(Event::Done(count))) = (&event, run.events.last_mut()) {
            *count += more;
            return pushed;
        }
        if run.events.capacity() == 0 {
            run.events.reserve_exact(self.last_len.clamp(1, PRESIZE_EVENTS));
        }
        run.events.push(event);
        run.bytes += bytes;
        self.bytes += bytes;
        pushed
    }

    /// Opens the oldest gate.
    pub fn release(&mut self) {
        let (_, mut run) = self.gated.pop_front().expect("one release for each gate");
        if self.ready.events.is_empty() {
            self.ready = run;
        } else {
            self.ready.events.append(&mut run.events);
            self.ready.bytes += run.bytes;
        }
    }

    pub fn take(&mut self) -> Vec<Event> {
        let run = mem::take(&mut self.ready);
        self.bytes -= run.bytes;
        self.last_len = run.events.len();
        run.events
    }
}
