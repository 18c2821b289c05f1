//! RECEIPT and ERROR.

use smallvec::SmallVec;
use troika_broker::{Answer, ChannelId, Command, Refusal, RefusalKind};

use super::connect::Handshake;
use super::{Link, Session};
use crate::fault::{Fault, Quoted, fault};
use crate::wire::Version;

/// A receipt's id as the client wrote it. A UUID fits without an allocation.
pub type Receipt = SmallVec<[u8; 36]>;

pub enum Reply {
    Finished(Receipt),
    Prepared(Receipt),
    LoggedIn(Box<Handshake>),
    Opened(Box<Handshake>),
    /// Nothing more will be delivered on the channel.
    Unsubscribed(ChannelId),
    /// All that came before the faulty frame has been answered.
    Faulted(Box<(Fault, Option<Receipt>)>),
}

impl Session {
    /// Ends the connection with an ERROR, behind the receipts that earlier frames have earned.
    #[cold]
    pub fn refuse(fault: Fault, receipt: Option<&str>, link: &mut Link) {
        let receipt = receipt.map(|id| Receipt::from_slice(id.as_bytes()));
        link.ask(0, Command::Close, Reply::Faulted(Box::new((fault, receipt))));
        link.close();
    }

    #[inline]
    pub fn reply(&mut self, reply: Reply, result: Result<Answer, Refusal>, link: &mut Link) {
        match (reply, result) {
            _ if self.failed => {}
            (Reply::Finished(receipt), Ok(_)) => {
                let out = link.output();
                out.extend_from_slice(b"RECEIPT\nreceipt-id:");
                out.extend_from_slice(&receipt);
                out.extend_from_slice(b"\n\n\0");
            }
            (Reply::Prepared(_), Ok(_)) => {}
            (Reply::Finished(receipt) | Reply::Prepared(receipt), Err(refusal)) => {
                self.refused(refusal, Some(&receipt), link);
            }
            (Reply::LoggedIn(handshake), Ok(_)) => Self::open(handshake, link),
            (Reply::Opened(handshake), Ok(_)) => self.write_connected(&handshake, link),
            (Reply::LoggedIn(_) | Reply::Opened(_), Err(refusal)) => {
                self.refused(refusal, None, link);
            }
            (Reply::Unsubscribed(channel), _) => self.subscriptions.forget(channel),
            (Reply::Faulted(faulted), _) => self.fail(&faulted.0, faulted.1.as_ref(), link),
        }
    }

    pub fn refused(&mut self, refusal: Refusal, receipt: Option<&Receipt>, link: &mut Link) {
        if refusal.kind != RefusalKind::Skipped {
            self.fail(&refusal.into(), receipt, link);
        }
    }

    /// STOMP has no other way to tell a subscriber that it waits in vain.
    pub fn cancelled(&mut self, channel: ChannelId, link: &mut Link) {
        if let Some(subscription) = self.subscriptions.live(channel) {
            let destination = Quoted(&subscription.destination);
            let fault = fault!("the queue behind the subscription to {destination} was deleted");
            // Deliveries behind this notice may have left their queues, so they must go out first.
            Self::refuse(fault, None, link);
        }
    }

    #[cold]
    fn fail(&mut self, fault: &Fault, receipt: Option<&Receipt>, link: &mut Link) {
        if !self.failed {
            link.blame(&fault.0);
        }
        self.write_error(fault, receipt, link);
        link.close();
    }

    pub fn write_error(&mut self, Fault(text): &Fault, receipt: Option<&Receipt>, link: &mut Link) {
        if std::mem::replace(&mut self.failed, true) {
            return;
        }
        let (version, out) = (self.version, link.output());
        let text = text.replace('\0', " ");
        out.extend_from_slice(b"ERROR\n");
        version.write_header("message", &text, out);
        if let Some(receipt) = receipt {
            out.extend([b"receipt-id:", &receipt[..], b"\n"].concat());
        }
        if self.id.is_empty() {
            version.write_header("version", &Version::ALL.map(Version::name).join(","), out);
        }
        version.write_header("content-type", "text/plain", out);
        version.write_header("content-length", &(text.len() + 1).to_string(), out);
        out.extend(["\n", &text, "\n\0"].concat().into_bytes());
    }
}
