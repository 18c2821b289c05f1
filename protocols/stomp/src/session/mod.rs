//! What a connection's frames mean.
//!
//! Each subscription has a channel of the core to itself, so that a cumulative ACK and a prefetch
//! limit reach no other. Everything else goes on channel 0.

mod acknowledge;
mod connect;
mod deliver;
mod own_queue;
mod queue_headers;
mod replies;
mod requests;
mod send;
mod subscribe;
mod subscriptions;
mod temporary;
mod transactions;
mod unsubscribe;

use foldhash::HashMap;
use troika_broker::Command;

pub use self::replies::Reply;
use self::requests::Requests;
use self::subscriptions::Subscriptions;
use self::transactions::Transactions;
use crate::fault::{Fault, fault};
use crate::wire::{Frame, Verb, Version};

/// A header that is echoed is held for each unread reply, or repeated in each delivery.
const MAX_ECHOED_BYTES: usize = 1 << 10;

pub type Link = troika_transport::Link<Reply>;

#[derive(Default)]
pub struct Session {
    version: Version,
    /// Random, and empty until CONNECT. It keeps message ids and queue names apart.
    id: Box<str>,
    /// Half of the name of an ActiveMQ durable subscription.
    client_id: Option<Box<str>>,
    subscriptions: Subscriptions,
    /// The queue behind each `/temp-queue/` destination.
    temporary_queues: HashMap<Box<str>, String>,
    transactions: Transactions,
    /// Reused to gather the headers of each SEND.
    stored_headers: Vec<u8>,
    /// The last frame asked for no receipt, so the next receipt must answer for it too.
    is_unconfirmed: bool,
    /// An ERROR has been written, and nothing may follow it.
    failed: bool,
}

impl Session {
    #[inline]
    pub fn version(&self) -> Version {
        self.version
    }

    #[inline]
    pub fn handle(&mut self, frame: Frame<'_>, link: &mut Link) {
        let receipt = frame.raw("receipt");
        if let Err(fault) = check_length("receipt", receipt) {
            return Self::refuse(fault, None, link);
        }
        if let Err(fault) = self.dispatch(frame, &mut Requests { link, receipt }) {
            Self::refuse(fault, receipt, link);
        }
        self.is_unconfirmed = receipt.is_none();
    }

    #[inline]
    fn dispatch(&mut self, frame: Frame<'_>, requests: &mut Requests<'_>) -> Result<(), Fault> {
        match frame.verb {
            Verb::Connect | Verb::Stomp => self.connect(frame, requests.link),
            verb if self.id.is_empty() => {
                Err(fault!("{} came before CONNECT, which must be the first frame", verb.name()))
            }
            Verb::Send => self.send(&frame, requests),
            Verb::Ack | Verb::Nack => self.acknowledge(&frame, requests),
            Verb::Subscribe => self.subscribe(&frame, requests),
            Verb::Unsubscribe => self.unsubscribe(&frame, requests),
            Verb::Begin => self.begin(&frame, requests),
            Verb::Commit | Verb::Abort => self.end_transaction(&frame, requests),
            Verb::Disconnect => {
                requests.finish(0, Command::Close);
                requests.link.close();
                Ok(())
            }
        }
    }
}

#[inline]
fn check_length(header: &str, echoed: Option<&str>) -> Result<(), Fault> {
    if echoed.is_some_and(|value| value.len() > MAX_ECHOED_BYTES) {
        return Err(fault!("the header '{header}' may be at most {MAX_ECHOED_BYTES} bytes"));
    }
    Ok(())
}
