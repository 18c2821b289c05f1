//! Joins the parser and the session to the connection driver.

use troika_broker::{Answer, Delivery, Dialect, Notice, Refusal};
use troika_transport::{Farewell, Frontend};

use crate::fault::fault;
use crate::properties;
use crate::session::{Link, Reply, Session};
use crate::wire::{FrameLimits, Parsed, Parser, find_receipt};

#[derive(Default)]
pub struct Stomp {
    parser: Parser,
    session: Session,
}

impl Frontend for Stomp {
    type Reply = Reply;

    const NAME: &'static str = "stomp";
    const DIALECT: Dialect = properties::DIALECT;
    const SUBPROTOCOLS: &'static [&'static str] = &["v12.stomp", "v11.stomp", "v10.stomp", "stomp"];

    #[inline]
    fn decode(&mut self, input: &[u8], link: &mut Link) -> usize {
        let limits = &link.settings().limits;
        let limits = FrameLimits {
            headers: limits.headers,
            body_bytes: limits.message_bytes,
            bytes_before_login: link.identity().is_none().then_some(limits.bytes_before_login),
        };
        match self.parser.parse(input, self.session.version(), limits) {
            Ok(Parsed::Incomplete) => 0,
            Ok(Parsed::Gap(length)) => length,
            Ok(Parsed::Frame(frame, length)) => {
                self.session.handle(frame, link);
                length
            }
            Err(fault) => {
                Session::refuse(fault, find_receipt(input), link);
                input.len()
            }
        }
    }

    #[inline]
    fn reply(&mut self, reply: Reply, result: Result<Answer, Refusal>, link: &mut Link) {
        self.session.reply(reply, result, link);
    }

    #[inline]
    fn deliver(&mut self, delivery: &Delivery, link: &mut Link) {
        self.session.deliver(delivery, link);
    }

    fn notice(&mut self, notice: Notice, link: &mut Link) {
        match notice {
            Notice::Refused { refusal, .. } => self.session.refused(refusal, None, link),
            Notice::Cancelled { channel, .. } => self.session.cancelled(channel, link),
            // STOMP cannot say that it is blocked, and asks for neither returns nor sessions.
            Notice::Blocked(_) | Notice::Unblocked => {}
            Notice::Returned { .. } | Notice::Release { .. } => {}
        }
    }

    fn heartbeat(&mut self, link: &mut Link) {
        link.output().push(b'\n');
    }

    fn farewell(&mut self, reason: Farewell, link: &mut Link) {
        let fault = match reason {
            Farewell::ShuttingDown => fault!("the broker is shutting down"),
            Farewell::Dismissed => fault!("an operator closed the connection"),
            Farewell::TakenOver => fault!("another connection took this one's place"),
            Farewell::Revoked => fault!("{}", Farewell::REVOKED),
            Farewell::Silent => fault!(
                "nothing came for two heart-beat intervals. Send a line feed in each, or promise \
                 none with heart-beat:0,0"
            ),
            Farewell::LoginTimedOut => fault!(
                "no whole CONNECT frame came within {} s (limits.login_seconds). A frame ends \
                 with a blank line and a NUL, typed as Ctrl-@",
                link.settings().limits.login_seconds
            ),
        };
        self.session.write_error(&fault, None, link);
    }
}
