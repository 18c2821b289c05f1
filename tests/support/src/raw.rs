//! A bare TCP connection, for bytes that no client library would send.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::within;

#[derive(Debug)]
pub struct Raw(BufReader<TcpStream>);

impl Raw {
    pub async fn connect(address: SocketAddr) -> Self {
        Self::try_connect(address).await.expect("the broker to listen")
    }

    pub async fn try_connect(address: SocketAddr) -> Option<Self> {
        let stream = within("a connection", TcpStream::connect(address)).await.ok()?;
        stream.set_nodelay(true).ok()?;
        Some(Self(BufReader::new(stream)))
    }

    pub fn stream(&mut self) -> &mut BufReader<TcpStream> {
        &mut self.0
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.try_send(bytes).await.expect("the connection to be open");
    }

    pub async fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> std::io::Result<()> {
        within("the broker to read", self.0.write_all(bytes.as_ref())).await
    }

    /// Closes the sending half only.
    pub async fn finish_sending(&mut self) {
        self.0.shutdown().await.unwrap();
    }

    /// Exactly `length` bytes.
    pub async fn read(&mut self, length: usize) -> Vec<u8> {
        self.try_read(length).await.expect("the connection to be open")
    }

    /// Exactly `length` bytes, or `None` if the connection ends first.
    pub async fn try_read(&mut self, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        within(&format!("{length} bytes"), self.0.read_exact(&mut bytes)).await.ok()?;
        Some(bytes)
    }

    /// What comes before `delimiter`, or `None` if the connection ends first.
    pub async fn read_until(&mut self, delimiter: u8) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        within("more bytes", self.0.read_until(delimiter, &mut bytes)).await.ok()?;
        (bytes.pop()? == delimiter).then_some(bytes)
    }

    pub async fn expect(&mut self, bytes: impl AsRef<[u8]>) {
        assert_eq!(self.read(bytes.as_ref().len()).await, bytes.as_ref());
    }

    /// All that comes until the broker closes or resets the connection.
    pub async fn read_to_close(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _reset = within("the broker to close", self.0.read_to_end(&mut bytes)).await;
        bytes
    }

    /// Whether neither a byte nor a close comes for `duration`.
    pub async fn is_silent_for(&mut self, duration: Duration) -> bool {
        tokio::time::timeout(duration, self.0.fill_buf()).await.is_err()
    }
}
