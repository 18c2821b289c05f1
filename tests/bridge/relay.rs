//! A TCP relay that a test can cut, and that can take TLS off.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use troika_test_support::{Broker, eventually};

pub struct Relay {
    pub address: String,
    target: watch::Sender<Option<SocketAddr>>,
    swallowed_bytes: Arc<AtomicU64>,
    muted: watch::Sender<()>,
}

impl Relay {
    /// It starts out cut.
    pub async fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap().to_string(),
            target: watch::Sender::new(None),
            swallowed_bytes: Arc::default(),
            muted: watch::Sender::new(()),
        };
        let (target, muted, swallowed) =
            (relay.target.clone(), relay.muted.clone(), relay.swallowed_bytes.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (mut target, muted) = (target.subscribe(), muted.subscribe());
                let Some(address) = *target.borrow() else { continue };
                let (tls, swallowed) = (tls.clone(), swallowed.clone());
                let serve = async move {
                    match tls {
                        Some(tls) => {
                            carry(tls.accept(stream).await?, address, muted, &swallowed).await
                        }
                        None => carry(stream, address, muted, &swallowed).await,
                    }
                };
                tokio::spawn(async move {
                    tokio::select! { biased; _ = target.changed() => {}, _ = serve => {} }
                });
            }
        });
        relay
    }

    /// Closes the open connections, and sends new ones to `broker`.
    pub fn connect(&self, broker: &Broker) {
        self.target.send_replace(Some(broker.mqtt()));
    }

    /// Closes the open connections, and new ones too.
    pub fn cut(&self) {
        self.target.send_replace(None);
    }

    /// Keeps the open connections open, but loses what they carry in either direction.
    pub fn mute(&self) {
        self.muted.send_replace(());
    }

    pub async fn has_swallowed(&self, bytes: usize) {
        let enough = async || self.swallowed_bytes.load(Ordering::Relaxed) >= bytes as u64;
        eventually("the relay to swallow a message", enough).await;
    }
}

async fn carry(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    address: SocketAddr,
    mut muted: watch::Receiver<()>,
    swallowed_bytes: &AtomicU64,
) -> io::Result<()> {
    let mut server = TcpStream::connect(address).await?;
    server.set_nodelay(true)?;
    tokio::select! {
        biased;
        _ = muted.changed() => {}
        copied = io::copy_bidirectional(&mut client, &mut server) => return copied.map(drop),
    }
    let (mut up, mut down) = ([0; 4096], [0; 4096]);
    loop {
        let bytes = tokio::select! {
            read = client.read(&mut up) => read?,
            Ok(bytes @ 1..) = server.read(&mut down) => bytes,
        };
        if bytes == 0 {
            return client.shutdown().await;
        }
        swallowed_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}
