//! A connection's place in the core, for the socket driver and for clients within the process.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use super::Broker;
use crate::keys::ConnectionKey;
use crate::{
    Client, Event, KeptOffset, Message, Parting, Publish, QueueName, Refusal, Request, StateKey,
    StateValue, TransactionStep, Turn,
};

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

    /// What [`StateChanges`](crate::StateChanges) have left in `space`, synced or not, in no order.
    pub fn state(&self, vhost: &str, space: &str) -> Vec<(StateKey, StateValue)> {
        self.0.shared.with(|core| core.state(vhost, space))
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
            // Acknowledgements alone do not let a subscriber jump the line.
            let stays_in_line = client == Client::Reading
                && state.wakers.is_in_line(self.key)
                && !requests.iter().any(|request| request.wants_reply);
            let client = if stays_in_line { Client::Busy } else { client };
            let turn = state.core.turn(self.key, requests, client);
            state.wakers.remember(self.key, waker);
            turn
        })
    }

    /// Like [`Command::Commit`](crate::Command), but it returns before the sync, and a refusal
    /// leaves the steps with the caller. Cancel safe.
    pub async fn commit(&self, steps: &[TransactionStep]) -> Result<(), Refusal> {
        poll_fn(|context| {
            self.broker.0.shared.with_state(|state| {
                state.wakers.remember(self.key, context.waker());
                state.core.commit_now(self.key, steps)
            })
        })
        .await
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

    /// Whether its rights, and the rules for topics, allow `publish`.
    pub fn may_publish(&self, publish: &Publish) -> Result<(), Refusal> {
        self.broker.0.shared.with(|core| core.may_publish(self.key, publish))
    }

    /// Refused unless it may publish to some topic that the MQTT `filter` matches.
    pub fn may_publish_within(&self, filter: &str) -> Result<(), Refusal> {
        self.broker.0.shared.with(|core| core.may_publish_within(self.key, filter))
    }

    /// The retained message of `topic`, which is spelled with slashes, if it may read that.
    pub fn retained(&self, topic: &str) -> Result<Option<Message>, Refusal> {
        self.broker.0.shared.with(|core| core.retained_for(self.key, topic))
    }

    /// How many messages of its consumers' queues they have yet to settle.
    pub fn lag(&self) -> u64 {
        self.broker.0.shared.with(|core| core.lag(self.key))
    }

    /// The first offset that its consumer of a stream has not looked at, once that is known.
    pub fn stream_position(&self) -> Option<u64> {
        self.broker.0.shared.with(|core| core.stream_position(self.key))
    }

    /// The offsets that a stream keeps for its user, by name.
    pub fn kept_offsets(&self, stream: &QueueName) -> Result<Vec<KeptOffset>, Refusal> {
        self.broker.0.shared.with(|core| core.kept_offsets(self.key, stream))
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
            state.wakers.forget(self.key)
        });
    }
}

impl LocalConnection {
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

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
