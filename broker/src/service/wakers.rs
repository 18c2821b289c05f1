//! Wakes connections: a few at once, and a crowd in waves.
//!
//! One publish can give thousands of subscribers something to write. Woken together, they would all
//! run before any other client's input is looked at. In waves, that input is served in between, and
//! a subscriber that is still in line gets what it brings in the same write. So that outboxes stay
//! small, whoever has seen a part of the memory budget delivered while it waited goes at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use slotmap::SecondaryMap;
use smallvec::SmallVec;
use tokio::runtime::Handle;

use super::shared::Shared;
use crate::keys::ConnectionKey;
use crate::machine::Core;

/// So many are no crowd. It is also the size of a wave, for each thread of the runtime.
const FEW: usize = 4;
/// The line keeps its core for this long at least, or syncs would be many and small. It also keeps it
/// for as long as it last lent it, in case another program took it.
const MIN_RUN: Duration = Duration::from_micros(500);

/// To be woken once the lock is released.
pub(super) type Due = SmallVec<[Waker; FEW]>;

#[derive(Default)]
pub(super) struct Wakers {
    places: SecondaryMap<ConnectionKey, Place>,
    /// Each with [`Core::sent_bytes`] when it joined. [`serve_line`] runs while anyone is in it.
    line: VecDeque<(ConnectionKey, u64)>,
}

#[derive(Default)]
struct Place {
    waker: Option<Waker>,
    is_in_line: bool,
}

impl Wakers {
    pub fn remember(&mut self, key: ConnectionKey, waker: &Waker) {
        let place = self.places.entry(key).expect("a connection that is there").or_default();
        if !place.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            place.waker = Some(waker.clone());
        }
    }

    /// Gives its waker, to be dropped once the lock is released.
    pub fn forget(&mut self, key: ConnectionKey) -> Option<Waker> {
        self.places.remove(key)?.waker
    }

    pub fn is_in_line(&self, key: ConnectionKey) -> bool {
        self.places.get(key).is_some_and(|place| place.is_in_line)
    }

    /// Of those that the core has woken, gives the ones that are due now. The others join the line,
    /// and if that was empty, it also gives the runtime on which to start [`serve_line`].
    #[inline]
    pub fn sort(&mut self, core: &mut Core) -> (Due, Option<Handle>) {
        let (sent_bytes, woken) = (core.sent_bytes(), &mut core.connections.woken);
        // What other threads wake, the runtime itself takes in a few at a time.
        let is_crowd = woken.len() > FEW;
        let Some(Ok(runtime)) = is_crowd.then(Handle::try_current) else {
            return (woken.drain(..).filter_map(|key| self.call(key)).collect(), None);
        };
        let was_empty = self.line.is_empty();
        for key in woken.drain(..) {
            if let Some(place) = self.places.get_mut(key).filter(|place| !place.is_in_line) {
                place.is_in_line = true;
                self.line.push_back((key, sent_bytes));
            }
        }
        (Due::new(), (was_empty && !self.line.is_empty()).then_some(runtime))
    }

    fn call(&mut self, key: ConnectionKey) -> Option<Waker> {
        let place = self.places.get_mut(key)?;
        place.is_in_line = false;
        place.waker.take()
    }

    /// The next wave, and whether it is the last.
    fn next_wave(&mut self, size: usize, core: &Core) -> (Due, bool) {
        let overdue = core.sent_bytes().saturating_sub(core.store.line_limit_bytes() as u64);
        let mut wave = Due::new();
        while let Some((key, _)) =
            self.line.pop_front_if(|(_, joined)| wave.len() < size || *joined < overdue)
        {
            if self.is_in_line(key) {
                wave.extend(self.call(key));
            }
        }
        (wave, self.line.is_empty())
    }
}

pub(super) async fn serve_line(shared: Arc<Shared>) {
    let size = FEW * Handle::current().metrics().num_workers();
    let mut lend_at = Instant::now();
    loop {
        let ((wave, is_last), awaits_sync) = shared.with_state(|state| {
            (state.wakers.next_wave(size, &state.core), state.core.store.is_awaited())
        });
        wave.into_iter().for_each(Waker::wake);
        if is_last {
            return;
        }
        // On a shared core, each step of a sync would wait for this thread's time slice to end, and
        // its publishers for the whole crowd.
        let now = Instant::now();
        if awaits_sync && now >= lend_at {
            thread::yield_now();
            let lent = now.elapsed();
            lend_at = now + lent + MIN_RUN.max(lent);
        }
        // This resumes once the wave has run, and the runtime has looked at its sockets.
        tokio::task::yield_now().await;
    }
}
