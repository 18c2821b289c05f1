//! What a new socket goes through before its protocol starts: a PROXY header, then TLS.

mod acceptor;
mod proxy;
mod read_ahead;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use troika_broker::Peer;
use troika_config::{ListenerName, Settings};

pub(crate) use self::acceptor::Acceptor;
use self::read_ahead::ReadAhead;
use crate::{Stream, Tls};

/// How one listener lets clients in.
pub struct Entrance {
    pub(crate) name: ListenerName,
    expects_proxy: bool,
    tls: Option<Arc<Tls>>,
    anonymous_user: Option<Arc<str>>,
    login_time: Duration,
}

/// A client that has come through an [`Entrance`].
#[derive(Clone)]
pub struct Arrival {
    pub peer: Peer,
    /// What it has used of its time to log in.
    pub handshake_time: Duration,
}

impl Entrance {
    pub fn new(name: ListenerName, tls: Option<Arc<Tls>>, settings: &Settings) -> Self {
        Self {
            name,
            expects_proxy: settings.listen.proxy_protocol.contains(&name),
            tls,
            anonymous_user: settings.listen.anonymous_user.get(&name).map(|user| user[..].into()),
            login_time: Duration::from_secs(settings.limits.login_seconds),
        }
    }

    pub(crate) fn has_handshake(&self) -> bool {
        self.expects_proxy || self.tls.is_some()
    }

    /// What is known of a client before any handshake.
    pub(crate) fn arrival(&self, address: SocketAddr) -> Arrival {
        let (relayed, anonymous_user) = (self.expects_proxy, self.anonymous_user.clone());
        let peer = Peer { relayed, anonymous_user, ..Peer::at(address) };
        Arrival { peer, handshake_time: Duration::ZERO }
    }

    /// Completes `arrival`, or logs why the client is not let in.
    pub(crate) async fn admit(
        &self,
        socket: TcpStream,
        arrival: &mut Arrival,
    ) -> Option<Box<dyn Stream>> {
        let started = Instant::now();
        let outcome = timeout(self.login_time, self.shake_hands(socket, &mut arrival.peer)).await;
        arrival.handshake_time = started.elapsed();
        let cause = match outcome {
            Ok(Ok(stream)) => return Some(stream),
            // A load balancer's probe connects and hangs up, every few seconds.
            Ok(Err(cause)) if is_hang_up(&cause) => return None,
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => "it did not finish its handshake in time (limits.login_seconds)".into(),
        };
        let (listener, peer) = (self.name, arrival.peer.address);
        tracing::warn!(%listener, %peer, "closing the connection: {cause}");
        None
    }

    async fn shake_hands(&self, socket: TcpStream, peer: &mut Peer) -> io::Result<Box<dyn Stream>> {
        let mut stream = ReadAhead { socket, unread: BytesMut::new() };
        if self.expects_proxy {
            peer.address = proxy::read_header(&mut stream).await?.unwrap_or(peer.address);
        }
        let Some(tls) = &self.tls else { return Ok(Box::new(stream)) };
        let (stream, name) = tls.accept(self.name, stream).await?;
        peer.certificate_name = name;
        Ok(Box::new(stream))
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}
