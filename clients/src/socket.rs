//! A TCP socket, plain or under TLS or WebSocket. It blocks or not, as the TCP socket is set.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, ClientConnection};

use crate::trust::Trust;
use crate::websocket::WebSocket;

/// rustls asks for 4 KiB at a time, which would be a system call each.
const READ_BYTES: usize = 64 * 1024;

/// Connects to the first address that answers. Each read and write gets the same timeout.
pub fn dial(addresses: impl ToSocketAddrs, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the host has no address"));
    for address in addresses.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let tcp = outcome?;
    tcp.set_nodelay(true)?;
    tcp.set_read_timeout(Some(timeout))?;
    tcp.set_write_timeout(Some(timeout))?;
    Ok(tcp)
}

/// Starts TLS with one host.
pub struct Connector {
    config: Arc<ClientConfig>,
    host: ServerName<'static>,
}

impl Connector {
    pub fn new(host: &str, ca_file: Option<&Path>) -> Result<Self> {
        let mut config = Trust::from_flag(ca_file).config()?.with_no_client_auth();
        // Each connection stands for a client of its own, which has no session to resume.
        config.resumption = Resumption::disabled();
        Ok(Self { config: config.into(), host: host.to_owned().try_into()? })
    }

    pub fn connect(&self, mut tcp: TcpStream) -> Result<Socket> {
        let mut session = ClientConnection::new(self.config.clone(), self.host.clone())?;
        while session.is_handshaking() {
            session.complete_io(&mut tcp)?;
        }
        let tcp = BufReader::with_capacity(READ_BYTES, tcp);
        Ok(Socket::Tls(Box::new(Tls { tcp, session, is_drained: true })))
    }
}

pub enum Socket {
    Plain(TcpStream),
    Tls(Box<Tls>),
    Web(Box<WebSocket>),
}

pub struct Tls {
    tcp: BufReader<TcpStream>,
    session: ClientConnection,
    /// The last read of `tcp` did not fill its buffer.
    is_drained: bool,
}

impl Socket {
    pub fn tcp(&self) -> &TcpStream {
        match self {
            Self::Plain(tcp) => tcp,
            Self::Tls(tls) => tls.tcp.get_ref(),
            Self::Web(web) => web.tcp(),
        }
    }

    /// Whether the last read, if it was short, left nothing in the kernel.
    pub fn is_drained(&self) -> bool {
        match self {
            Self::Plain(_) => true,
            Self::Tls(tls) => tls.is_drained,
            Self::Web(_) => false,
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.read(buffer),
            Self::Tls(tls) => tls.read(buffer),
            Self::Web(web) => web.read(buffer),
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.write(bytes),
            Self::Tls(tls) => tls.flush().and_then(|()| tls.session.writer().write(bytes)),
            Self::Web(web) => web.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Tls(tls) => tls.flush(),
            Self::Web(web) => web.flush(),
        }
    }
}

impl Tls {
    /// Decrypts all that has been read, and reads the socket only while that gives nothing.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.session.reader().read(&mut buffer[filled..]) {
                Ok(bytes @ 1..) => filled += bytes,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if self.tcp.buffer().is_empty() {
                        if filled > 0 {
                            break;
                        }
                        match self.tcp.fill_buf()?.len() {
                            0 => break,
                            bytes => self.is_drained = bytes < READ_BYTES,
                        }
                    }
                    self.session.read_tls(&mut self.tcp)?;
                    self.session.process_new_packets().map_err(io::Error::other)?;
                }
                _closed => break,
            }
        }
        Ok(filled)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.session.wants_write() {
            self.session.write_tls(self.tcp.get_mut())?;
        }
        Ok(())
    }
}
