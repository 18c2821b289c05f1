//! Serves sockets in the order in which they became ready.
//!
//! Of the tasks that one look at the sockets wakes, the runtime runs the last first. A SUBSCRIBE
//! would then lose to a PUBLISH that a script sent after it on another connection. So that task
//! goes to the back of the line.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

thread_local! {
    /// Connections that this thread has woken since it last served one.
    static WOKEN: Cell<usize> = const { Cell::new(0) };
}

struct Counting(Waker);

impl Wake for Counting {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        WOKEN.set(WOKEN.get().saturating_add(1));
        self.0.wake_by_ref();
    }
}

/// Wraps a poll function of one spawned task, whose waker never changes.
#[derive(Default)]
pub(super) struct InOrder(Option<Waker>);

impl InOrder {
    pub fn poll<T>(
        &mut self,
        context: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        if WOKEN.take() > 1 {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let waker =
            self.0.get_or_insert_with(|| Arc::new(Counting(context.waker().clone())).into());
        poll(&mut Context::from_waker(waker))
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn tasks_that_are_woken_together_run_in_that_order() {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let ((parked, wakers), (ran, order)) = (mpsc::channel(), mpsc::channel());
        for number in 0..4 {
            let (mut parked, ran, mut in_order) =
                (Some(parked.clone()), ran.clone(), InOrder::default());
            runtime.spawn(poll_fn(move |context| {
                in_order.poll(context, |context| match parked.take() {
                    Some(parked) => {
                        parked.send((number, context.waker().clone())).unwrap();
                        Poll::Pending
                    }
                    None => Poll::Ready(ran.send(number)),
                })
            }));
        }
        let (numbers, wakers): (Vec<i32>, Vec<Waker>) = wakers.iter().take(4).unzip();
        runtime.spawn(async move { wakers.into_iter().for_each(Waker::wake) });
        assert_eq!(order.iter().take(4).collect::<Vec<_>>(), numbers);
    }
}
