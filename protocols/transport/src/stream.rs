//! What a connection's bytes come through.

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

/// TCP, or anything that is layered on it.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {
    /// The socket underneath.
    fn socket(&self) -> &TcpStream;

    /// Whether dropping it tells the client all that a shutdown would.
    fn is_bare(&self) -> bool {
        false
    }
}

impl Stream for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }

    fn is_bare(&self) -> bool {
        true
    }
}

impl<S: Stream> Stream for TlsStream<S> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0.socket()
    }
}
