//! A connection's place in the core, for the socket driver and for clients within the process.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use super::Broker;
use crate::keys::ConnectionKey;
use crate::{Client, Event, Parting, Request, Turn};

/// Dropping it closes it.
pub struct Connection {
    broker: Broker,
    key: ConnectionKey,
}

/// A client of the core that needs no socket and no login.
pub struct LocalConnection {
    connection: Connection,
    requests: VecDeque<Request>,
    events: std::vec::IntoIter<Event>,
}

impl Broker {
    pub fn connect(&self, address: Option<SocketAddr>) -> Connection {
        Connection { broker: self.clone(), key: self.0.shared.with(|core| core.connect(address)) }
    }

    pub fn connect_local(&self) -> LocalConnection {
        LocalConnection {
            connection: self.connect(None),
            requests: VecDeque::new(),
            events: Vec::new().into_iter(),
        }
    }
}

impl Connection {
    /// Hands the core `requests`, of which it leaves those that must wait, and takes its events.
    /// `waker` is woken when another turn is due.
    pub fn turn(&self, requests: &mut VecDeque<Request>, client: Client, waker: &Waker) -> Turn {
        self.broker.0.shared.with_state(|state| {
            let turn = state.core.turn(self.key, requests, client);
            if !state.wakers.get(self.key).is_some_and(|known| known.will_wake(waker)) {
                state.wakers.insert(self.key, waker.clone());
            }
            turn
        })
    }

    /// Its client has logged in, and may have given a name.
    pub fn introduce(&self, protocol: &'static str, name: Option<&str>) {
        self.broker.0.shared.with(|core| core.introduce(self.key, protocol, name));
    }

    /// Keeps, for the operator, how it ended. `client` is a protocol and a name, as above.
    pub fn note_departure(
        &self,
        client: (&'static str, Option<&str>),
        parting: Parting,
        reason: Cow<'static, str>,
    ) {
        self.broker.0.shared.with(|core| core.note_departure(self.key, client, parting, reason));
    }

    pub fn count_traffic(&self, read_bytes: usize, written_bytes: usize) {
        for (total, bytes) in self.broker.0.shared.traffic.iter().zip([read_bytes, written_bytes]) {
            if bytes > 0 {
                total.fetch_add(bytes as u64, Relaxed);
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.broker.0.shared.with_state(|state| {
            state.core.disconnected(self.key);
            state.wakers.remove(self.key)
        });
    }
}

impl LocalConnection {
    /// Queues a request, which [`LocalConnection::next`] submits.
    pub fn send(&mut self, request: Request) {
        self.requests.push_back(request);
    }

    /// Takes back the requests that the core has not carried out, and says how many there were.
    pub fn withdraw(&mut self) -> usize {
        self.requests.drain(..).count()
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Event {
        poll_fn(|context| {
            if self.events.len() == 0 {
                let turn =
                    self.connection.turn(&mut self.requests, Client::Reading, context.waker());
                self.events = turn.events.into_iter();
                if turn.again {
                    context.waker().wake_by_ref();
                }
            }
            self.events.next().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
