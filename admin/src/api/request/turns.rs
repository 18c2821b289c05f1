//! A listing copies every object of its kind, so only a few may hold their copies at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Two, so that one long download leaves room for the dashboard.
const AT_ONCE: usize = 2;
/// How long a slow reader may keep others waiting: half of Prometheus's usual timeout.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Turns {
    free: Arc<Semaphore>,
    /// Each request that waits holds a clone, so one that gives up is not counted.
    waiting: Arc<()>,
}

pub(crate) struct Turn {
    turns: Arc<Turns>,
    _permit: OwnedSemaphorePermit,
}

impl Default for Turns {
    fn default() -> Self {
        Self { free: Arc::new(Semaphore::new(AT_ONCE)), waiting: Arc::default() }
    }
}

impl Turns {
    pub async fn take(self: &Arc<Self>) -> Turn {
        let _waiting = self.waiting.clone();
        let permit = self.free.clone().acquire_owned().await.expect("it is never closed");
        Turn { turns: self.clone(), _permit: permit }
    }
}

impl Turn {
    /// Ends once the turn has been long, and another request waits for it.
    pub async fn overstayed(&self) {
        loop {
            tokio::time::sleep(PATIENCE).await;
            if Arc::strong_count(&self.turns.waiting) > 1 {
                return;
            }
        }
    }
}
