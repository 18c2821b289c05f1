//! A connection's one timer. Its deadlines mostly move later, so it is left to ring early rather
//! than being reset for every frame.

use std::pin::Pin;
use std::task::Context;

use tokio::time::{Instant, Sleep, sleep_until};

#[derive(Default)]
pub(super) struct Alarm(Option<Pin<Box<Sleep>>>);

impl Alarm {
    /// Has the task woken no later than `deadline`.
    pub fn set(&mut self, deadline: Option<Instant>, context: &mut Context<'_>) {
        let Some(deadline) = deadline else { return self.0 = None };
        let sleep = match &mut self.0 {
            Some(sleep) if !sleep.is_elapsed() && sleep.deadline() <= deadline => return,
            Some(sleep) => {
                sleep.as_mut().reset(deadline);
                sleep
            }
            None => self.0.insert(Box::pin(sleep_until(deadline))),
        };
        if sleep.as_mut().poll(context).is_ready() {
            context.waker().wake_by_ref();
        }
    }
}
