//! Accepts connections, and owns the task of each.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use troika_broker::{Broker, Dialect, Peer};

use crate::Frontend;
use crate::driver::Driver;

/// Accepting fails when descriptors or memory run out, and would again at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// How long clients have, at shutdown, to take their last replies.
const DRAIN_WITHIN: Duration = Duration::from_secs(5);

/// TCP, or anything that is layered on it.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for S {}

/// A front-end, as a value.
#[derive(Clone, Copy)]
pub struct Protocol {
    name: &'static str,
    dialect: Dialect,
    subprotocols: &'static [&'static str],
    spawn: fn(&Server, Box<dyn Stream>, Peer),
}

impl Protocol {
    pub const fn of<F: Frontend>() -> Self {
        Self {
            name: F::NAME,
            dialect: F::DIALECT,
            subprotocols: F::SUBPROTOCOLS,
            spawn: |server, stream, peer| {
                server.tasks.spawn(Box::new(Driver::<F>::new(&server.broker, stream, peer)).run());
            },
        }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub fn subprotocols(&self) -> &'static [&'static str] {
        self.subprotocols
    }
}

#[derive(Clone)]
pub struct Server {
    broker: Broker,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Server {
    pub fn new(broker: Broker) -> Self {
        Self { broker, tasks: TaskTracker::new(), stopping: CancellationToken::new() }
    }

    /// Serves all who connect, until [`Server::shut_down`].
    pub fn listen(&self, listener: TcpListener, protocol: Protocol) {
        let server = self.clone();
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, address)) => {
                        // It fails only on a socket that is dead already, which the first read shows.
                        let _ = stream.set_nodelay(true);
                        server.serve(stream, Peer::at(address), protocol);
                    }
                    Err(error) => {
                        tracing::warn!(
                            protocol = protocol.name,
                            "cannot accept a connection: {error}"
                        );
                        tokio::time::sleep(ACCEPT_BACKOFF).await;
                    }
                }
            }
        }));
    }

    pub fn serve(&self, stream: impl Stream, peer: Peer, protocol: Protocol) {
        (protocol.spawn)(self, Box::new(stream), peer);
    }

    /// Stops listening, handles what clients have sent, tells them, and closes their connections.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.broker.end_connections();
        self.tasks.close();
        if tokio::time::timeout(DRAIN_WITHIN, self.tasks.wait()).await.is_err() {
            tracing::warn!(
                count = self.tasks.len(),
                "some clients did not read their last replies"
            );
        }
    }
}
