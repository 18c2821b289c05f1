//! Looking at a broker while it works.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

/// Calls `sample` on another thread once each `interval`, or as often as it can, until `work` ends.
pub fn sample_during<T, S: Send>(
    interval: Duration,
    mut sample: impl FnMut() -> Result<S> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, Vec<S>)> {
    thread::scope(|scope| {
        let (working, finished) = mpsc::channel::<()>();
        let sampler = scope.spawn(move || -> Result<_> {
            let mut samples = Vec::new();
            loop {
                let started = Instant::now();
                samples.push(sample()?);
                let rest = interval.saturating_sub(started.elapsed());
                if finished.recv_timeout(rest) == Err(RecvTimeoutError::Disconnected) {
                    return Ok(samples);
                }
            }
        });
        let outcome = work();
        drop(working);
        let samples = sampler.join().expect("the sampler does not panic");
        Ok((outcome?, samples?))
    })
}
