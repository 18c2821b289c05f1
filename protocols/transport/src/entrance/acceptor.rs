//! Takes sockets from a listener, and leaves storage the file descriptors that it needs.
//!
//! The kernel always hands out the lowest free descriptor. So as long as no client keeps one of
//! the highest, those stay free for the broker's own files, and nothing needs to be counted.

use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use troika_config::ListenerName;

/// Storage keeps some 40 files open. The rest is for backups, bridges and the control socket.
const RESERVED_DESCRIPTORS: u64 = 128;
/// Accepting fails when the machine is out of descriptors or memory, and would again at once.
const BACKOFF: Duration = Duration::from_millis(100);
/// A fleet that is turned away keeps trying, and must not fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Acceptor {
    name: ListenerName,
    listener: TcpListener,
    warned_at: Option<Instant>,
}

impl Acceptor {
    pub fn new(name: ListenerName, listener: TcpListener) -> Self {
        Self { name, listener, warned_at: None }
    }

    pub async fn next(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            match self.listener.accept().await {
                Ok((socket, mut address)) => {
                    // Read each time, so that `prlimit` helps a running broker.
                    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
                    if (socket.as_raw_fd() as u64) < limit - RESERVED_DESCRIPTORS.min(limit / 2) {
                        // At `[::]`, an IPv4 client comes as `::ffff:a.b.c.d`.
                        address.set_ip(address.ip().to_canonical());
                        return (socket, address);
                    }
                    self.warn(format_args!(
                        "out of file descriptors (`ulimit -n` is {limit}), \
                         so new clients are turned away"
                    ));
                }
                Err(cause) => {
                    self.warn(format_args!("cannot accept a connection: {cause}"));
                    tokio::time::sleep(BACKOFF).await;
                }
            }
        }
    }

    fn warn(&mut self, text: std::fmt::Arguments<'_>) {
        if self.warned_at.is_none_or(|time| time.elapsed() >= WARNING_INTERVAL) {
            self.warned_at = Some(Instant::now());
            tracing::warn!(listener = %self.name, "{text}");
        }
    }
}
