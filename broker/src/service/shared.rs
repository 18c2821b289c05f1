//! The one lock. Whoever a call to the core gave work to is woken once, after it is released.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::thread::{self, JoinHandle, Thread};
use std::time::Instant;

use parking_lot::Mutex;
use troika_storage::Disk;

use super::sampler::Samples;
use super::wakers::{self, Wakers};
use crate::keys::Time;
use crate::machine::Core;
use crate::store::Demand;

pub(super) struct Shared {
    state: Mutex<State>,
    /// One moment, on the machine's clock and on the core's.
    epoch: (Instant, Time),
    disk: Arc<dyn Disk>,
    this: Weak<Self>,
    /// Bytes read from and written to sockets.
    pub traffic: [AtomicU64; 2],
    pub samples: Mutex<Samples>,
}

pub(super) struct State {
    pub core: Core,
    pub wakers: Wakers,
    /// The journal's thread while it sleeps, with the demand that it knows of.
    journal: Option<(Thread, Demand)>,
    /// The journal's second thread while it sleeps. It is needed only while the first syncs.
    second_writer: Option<Thread>,
    pub is_syncing: bool,
    /// The clock's thread while it sleeps, with when it will wake.
    clock: Option<(Thread, Time)>,
    pub is_stopping: bool,
}

impl State {
    /// The calling thread is about to park. It is woken if the demand rises.
    pub fn journal_sleeps(&mut self) {
        self.journal = Some((thread::current(), self.core.store.demand()));
    }

    /// The calling thread is about to park. It is woken if a batch cannot wait for a sync to end.
    pub fn second_writer_sleeps(&mut self) {
        self.second_writer = Some(thread::current());
    }

    /// The calling thread is about to park. It is woken if something is due before `until`.
    pub fn clock_sleeps(&mut self, until: Time) {
        self.clock = Some((thread::current(), until));
    }
}

impl Shared {
    pub fn new(core: Core, disk: Arc<dyn Disk>) -> Arc<Self> {
        let epoch = (Instant::now(), core.now());
        let state = State {
            core,
            wakers: Wakers::default(),
            journal: None,
            second_writer: None,
            is_syncing: false,
            clock: None,
            is_stopping: false,
        };
        Arc::new_cyclic(|this| Self {
            state: Mutex::new(state),
            epoch,
            disk,
            this: this.clone(),
            traffic: Default::default(),
            samples: Mutex::default(),
        })
    }

    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        run: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let shared = self.clone();
        thread::Builder::new().name(name.into()).spawn(move || run(&shared))
    }

    pub fn with<R>(&self, call: impl FnOnce(&mut Core) -> R) -> R {
        self.with_state(|state| call(&mut state.core))
    }

    pub fn with_state<R>(&self, call: impl FnOnce(&mut State) -> R) -> R {
        let now = self.epoch.1 + self.epoch.0.elapsed().as_millis() as Time;
        let mut state = self.state.lock();
        state.core.set_time(now);
        let result = call(&mut state);

        let State { core, wakers, journal, second_writer, is_syncing, clock, .. } = &mut *state;
        let journal = journal.take_if(|(_, known)| core.store.demand() > *known);
        let second_writer = second_writer.take_if(|_| *is_syncing && core.store.must_write());
        let clock = clock.take_if(|(_, until)| core.next_deadline() < *until);
        let (due, runtime) = wakers.sort(core);
        drop(state);
        due.into_iter().for_each(Waker::wake);
        if let Some(runtime) = runtime {
            runtime.spawn(wakers::serve_line(self.this.upgrade().expect("it is in use")));
        }
        journal.inspect(|(thread, _)| thread.unpark());
        second_writer.inspect(Thread::unpark);
        clock.inspect(|(thread, _)| thread.unpark());
        result
    }

    pub fn measure_disk(&self) {
        match self.disk.free_bytes() {
            Ok(free_bytes) => self.with(|core| core.set_free_disk(free_bytes)),
            Err(error) => tracing::debug!("cannot tell how much disk is free: {error}"),
        }
    }

    pub fn stop(&self) {
        self.with_state(|state| {
            state.core.stop();
            state.is_stopping = true;
        });
    }
}
