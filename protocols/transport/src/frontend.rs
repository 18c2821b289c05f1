//! What a protocol implements.

use troika_broker::{Answer, Delivery, Dialect, Notice, Refusal};

use crate::Link;

/// One connection's protocol state. It does no I/O and holds no lock: it turns bytes into
/// commands and events into bytes, through its [`Link`].
pub trait Frontend: Default + Send + 'static {
    /// What to remember about a command until its reply comes.
    type Reply: Send;

    /// For logs.
    const NAME: &'static str;
    const DIALECT: Dialect;
    /// The WebSocket subprotocols that select this front-end, best first.
    const SUBPROTOCOLS: &'static [&'static str];

    /// Handles the first frame of `input`, which is never empty, and returns its length. While the
    /// frame is incomplete it returns 0, and is called again with the same bytes and more. It
    /// refuses a frame that is too long as soon as it can tell.
    fn decode(&mut self, input: &[u8], link: &mut Link<Self::Reply>) -> usize;

    /// What it has copied out of frames for messages that are not yet whole.
    fn unfinished_bytes(&self) -> usize {
        0
    }

    /// Called once for each [`Link::ask`], in order, even after [`Link::close`].
    fn reply(
        &mut self,
        reply: Self::Reply,
        result: Result<Answer, Refusal>,
        link: &mut Link<Self::Reply>,
    );

    fn deliver(&mut self, delivery: &Delivery, link: &mut Link<Self::Reply>);

    fn notice(&mut self, notice: Notice, link: &mut Link<Self::Reply>);

    /// A run of replies, deliveries and notices is over: write what was held to be merged.
    fn flush(&mut self, _link: &mut Link<Self::Reply>) {}

    /// Nothing was written for the interval given to [`Link::set_heartbeats`].
    fn heartbeat(&mut self, _link: &mut Link<Self::Reply>) {}

    /// The broker is ending the connection, and every reply is out: write the last words.
    fn farewell(&mut self, reason: Farewell, link: &mut Link<Self::Reply>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Farewell {
    ShuttingDown,
    /// Another connection asked for its session.
    TakenOver,
    /// An operator closed it.
    Dismissed,
    /// Its token expired, or its user may no longer be in its virtual host.
    Revoked,
    /// The client was silent for longer than [`Link::set_heartbeats`] allows.
    Silent,
    LoginTimedOut,
}

impl Farewell {
    /// The cause to give for [`Farewell::Revoked`].
    pub const REVOKED: &str = "the login is no longer valid: its token expired, or its user, rights or vhost were removed";
}
