//! A blocking socket and its two buffers.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::BytesMut;
use socket2::{SockRef, TcpKeepalive};

use super::{Options, Url};
use crate::socket::{self, Connector, Socket};

const READ_BYTES: usize = 64 << 10;
/// Notices a broker that has vanished, and keeps a quiet connection in the tables of routers.
const PROBE_AFTER: Duration = Duration::from_secs(60);

pub struct Link {
    socket: Socket,
    timeout: Duration,
    buffer: Box<[u8]>,
    pub input: BytesMut,
    /// It leaves before each read.
    pub output: Vec<u8>,
}

#[derive(PartialEq, Eq)]
enum Arrival {
    Bytes,
    Nothing,
    End,
}

impl Link {
    pub fn open(url: &Url, options: &Options) -> Result<Self> {
        let tcp = dial(url, options.timeout).with_context(|| format!("cannot connect to {url}"))?;
        let socket = if url.has_tls {
            let connector = Connector::new(&url.address.host, options.ca_file.as_deref())?;
            connector.connect(tcp).with_context(|| format!("TLS with {url} failed"))?
        } else {
            Socket::Plain(tcp)
        };
        let (buffer, input, output) = (vec![0; READ_BYTES].into(), BytesMut::new(), Vec::new());
        Ok(Self { socket, timeout: options.timeout, buffer, input, output })
    }

    pub fn flush(&mut self) -> Result<()> {
        let written = self.socket.write_all(&self.output).and_then(|()| self.socket.flush());
        self.output.clear();
        match written {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                bail!("the broker read nothing for {:?}", self.timeout)
            }
            written => written.context("the broker closed the connection"),
        }
    }

    /// Reads once, and says whether anything came by the deadline.
    pub fn read_until(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let wait = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let arrival = self.read(wait)?;
        ensure!(arrival != Arrival::End, "the broker closed the connection");
        Ok(arrival == Arrival::Bytes)
    }

    /// Reads once, when something is due.
    pub fn read_answer(&mut self) -> Result<()> {
        ensure!(self.read_answer_or_end()?, "the broker closed the connection");
        Ok(())
    }

    pub fn read_to_end(&mut self) -> Result<()> {
        while self.read_answer_or_end()? {}
        Ok(())
    }

    fn read_answer_or_end(&mut self) -> Result<bool> {
        let arrival = self.read(Some(self.timeout))?;
        ensure!(arrival != Arrival::Nothing, "the broker did not answer in {:?}", self.timeout);
        Ok(arrival == Arrival::Bytes)
    }

    fn read(&mut self, wait: Option<Duration>) -> Result<Arrival> {
        self.flush()?;
        if wait == Some(Duration::ZERO) {
            return Ok(Arrival::Nothing);
        }
        self.socket.tcp().set_read_timeout(wait)?;
        loop {
            return Ok(match self.socket.read(&mut self.buffer).map_err(|e| (e.kind(), e)) {
                Ok(0) | Err((ErrorKind::ConnectionReset, _)) => Arrival::End,
                Ok(bytes) => {
                    self.input.extend_from_slice(&self.buffer[..bytes]);
                    Arrival::Bytes
                }
                Err((ErrorKind::Interrupted, _)) => continue,
                Err((ErrorKind::WouldBlock, _)) => Arrival::Nothing,
                Err((_, error)) => return Err(error).context("cannot read from the broker"),
            });
        }
    }
}

fn dial(url: &Url, timeout: Duration) -> io::Result<TcpStream> {
    let tcp = socket::dial((url.address.host.as_str(), url.address.port), timeout)?;
    SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER))?;
    Ok(tcp)
}
