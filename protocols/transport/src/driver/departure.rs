//! Tells the core why a connection ended, for the operator who wonders where a client went.

use std::borrow::Cow;

use troika_broker::Parting;

use super::Driver;
use crate::{Farewell, Frontend};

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
    pub(super) fn note_departure(&mut self) {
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
