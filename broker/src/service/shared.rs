//! The one lock. Whoever a call to the core gave work to is woken once, after it is released.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::task::Waker;
use std::thread::{self, Thread};
use std::time::Instant;

use parking_lot::Mutex;
use slotmap::SecondaryMap;
use smallvec::SmallVec;
use troika_storage::Disk;

use super::sampler::Samples;
use crate::keys::{ConnectionKey, Time};
use crate::machine::Core;
use crate::store::Demand;

pub(super) struct Shared {
    state: Mutex<State>,
    /// One moment, on the machine's clock and on the core's.
    epoch: (Instant, Time),
    disk: Arc<dyn Disk>,
    /// Bytes read from and written to sockets.
    pub traffic: [AtomicU64; 2],
    pub samples: Mutex<Samples>,
}

pub(super) struct State {
    pub core: Core,
    pub wakers: SecondaryMap<ConnectionKey, Waker>,
    /// The journal's thread while it sleeps, with the demand that it knows of.
    journal: Option<(Thread, Demand)>,
    /// The clock's thread while it sleeps, with when it will wake.
    clock: Option<(Thread, Time)>,
    pub is_stopping: bool,
}

impl State {
    pub fn remember(&mut self, key: ConnectionKey, waker: &Waker) {
        if !self.wakers.get(key).is_some_and(|known| known.will_wake(waker)) {
            self.wakers.insert(key, waker.clone());
        }
    }

    /// The calling thread is about to park. It is woken if the demand rises.
    pub fn journal_sleeps(&mut self) {
        self.journal = Some((thread::current(), self.core.store.demand()));
    }

    /// The calling thread is about to park. It is woken if something is due before `until`.
    pub fn clock_sleeps(&mut self, until: Time) {
        self.clock = Some((thread::current(), until));
    }
}

impl Shared {
    pub fn new(core: Core, disk: Arc<dyn Disk>) -> Self {
        let epoch = (Instant::now(), core.now());
        let state = State {
            core,
            wakers: SecondaryMap::new(),
            journal: None,
            clock: None,
            is_stopping: false,
        };
        Self {
            state: Mutex::new(state),
            epoch,
            disk,
            traffic: Default::default(),
            samples: Mutex::default(),
        }
    }

    pub fn with<R>(&self, call: impl FnOnce(&mut Core) -> R) -> R {
        self.with_state(|state| call(&mut state.core))
    }

    pub fn with_state<R>(&self, call: impl FnOnce(&mut State) -> R) -> R {
        let now = self.epoch.1 + self.epoch.0.elapsed().as_millis() as Time;
        let mut state = self.state.lock();
        state.core.set_time(now);
        let result = call(&mut state);

        let State { core, wakers, journal, clock, .. } = &mut *state;
        let journal = journal.take_if(|(_, known)| core.store.demand() > *known);
        let clock = clock.take_if(|(_, until)| core.next_deadline() < *until);
        let woken = core.connections.woken.drain(..).filter_map(|key| wakers.remove(key));
        let woken: SmallVec<[Waker; 4]> = woken.collect();
        drop(state);
        woken.into_iter().for_each(Waker::wake);
        journal.inspect(|(thread, _)| thread.unpark());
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
