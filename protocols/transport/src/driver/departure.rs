//! A connection's end: its last words, and a note for the operator who wonders where it went.

use std::borrow::Cow;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout};
use troika_broker::Parting;

use super::Driver;
use crate::{Farewell, Frontend};

/// A closing connection is dropped if its client reads nothing for this long.
const STALL: Duration = Duration::from_secs(30);
/// Closing a socket that has unread input resets it, which can destroy the last words.
/// So it is read until its client has been silent for the first of these, or for the second in all.
const LINGER: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
const LINGER_READ_BYTES: usize = 8 << 10;

fn explain(farewell: Farewell) -> (Parting, &'static str) {
    match farewell {
        Farewell::ShuttingDown => (Parting::ByBroker, "the broker shut down"),
        Farewell::Dismissed => (Parting::ByBroker, "an operator closed it"),
        Farewell::Revoked => (Parting::ByBroker, Farewell::REVOKED),
        Farewell::TakenOver => (Parting::TakenOver, "another connection took its client id"),
        Farewell::Silent => {
            (Parting::Silent, "it was silent for longer than its keep-alive allows")
        }
        Farewell::LoginTimedOut => (Parting::Silent, "it did not log in in time"),
    }
}

impl<F: Frontend> Driver<F> {
    pub(super) async fn finish(mut self: Box<Self>) {
        self.note_departure();
        self.share.release();
        if let Some((reason, _)) = self.farewell {
            self.frontend.farewell(reason, &mut self.link);
        }
        self.wrote_at = Instant::now();
        poll_fn(|context| {
            let now = Instant::now();
            self.write(context, now);
            self.alarm.set(Some(self.wrote_at + STALL), context);
            if self.is_flushed || now >= self.wrote_at + STALL {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
        let may_get_more = self.link.expects_input || !self.input.bytes().is_empty();
        let Self { mut stream, core, .. } = *self;
        drop(core);
        if stream.is_bare() && !may_get_more {
            return;
        }
        let linger = async {
            timeout(LINGER[0], stream.shutdown()).await??;
            if may_get_more {
                let mut ignored = vec![0; LINGER_READ_BYTES];
                while timeout(LINGER[0], stream.read(&mut ignored)).await?? > 0 {}
            }
            std::io::Result::Ok(())
        };
        // Whatever happens now, there is nobody left to tell.
        let _ = timeout(LINGER[1], linger).await;
    }

    fn note_departure(&mut self) {
        let (parting, reason) = match (self.farewell, self.link.parting.take()) {
            (Some((farewell, _)), _) => {
                let (parting, reason) = explain(farewell);
                (parting, Cow::from(reason))
            }
            (None, Some((parting, Some(cause)))) => (parting, String::from(cause).into()),
            // A load balancer's probe would crowd out the clients.
            (None, _) if self.link.identity.is_none() => return,
            (None, Some((parting, None))) => (parting, "its socket closed with no goodbye".into()),
            (None, None) => (Parting::Goodbye, "it said goodbye".into()),
        };
        self.core.note_departure((F::NAME, self.link.client_name.as_deref()), parting, reason);
    }
}
