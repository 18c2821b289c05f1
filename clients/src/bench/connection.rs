//! A socket, its buffers and its protocol client.
//!
//! It blocks, up to the timeout, while it is set up and torn down. In between, the engine makes it non-blocking.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};

use anyhow::{Context, Result, bail, ensure};

use super::plan::Plan;
use super::protocols::{self, Client, Event, Identity, Request};
use super::workload::Protocol;
use crate::socket::{Connector, Socket};
use crate::websocket::WebSocket;

/// Small, because most connections only ever get acknowledgements.
const FIRST_READ_BYTES: usize = 1024;
/// The buffer doubles up to this while reads fill it, and beyond only for one larger frame.
const FULL_READ_BYTES: usize = 256 * 1024;

/// Opens connections to one of the broker's listeners.
pub struct Dialer<'a> {
    plan: &'a Plan,
    protocol: Protocol,
    addresses: Vec<SocketAddr>,
    tls: Option<Connector>,
}

impl<'a> Dialer<'a> {
    pub fn new(plan: &'a Plan, protocol: Protocol) -> Result<Self> {
        let address = plan.address(protocol);
        let addresses = address.to_socket_addrs();
        let addresses = addresses.with_context(|| format!("bad {protocol} address {address:?}"))?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let connector =
            || Connector::new(host.trim_matches(['[', ']']), plan.target.ca_file.as_deref());
        let tls = plan.target.tls.then(connector).transpose()?;
        Ok(Self { plan, protocol, addresses: addresses.collect(), tls })
    }

    /// Connects and sends the login, without waiting for the reply.
    pub fn dial(&self, identity: Identity) -> Result<Connection> {
        let stream = self.connect()?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.plan.timeout))?;
        stream.set_write_timeout(Some(self.plan.timeout))?;
        let stream = match &self.tls {
            Some(tls) => tls.connect(stream).context("the TLS handshake failed")?,
            None if self.plan.target.websocket && self.protocol == Protocol::Mqtt => {
                let url = format!("ws://{}/mqtt", self.plan.address(self.protocol));
                Socket::Web(Box::new(WebSocket::open(stream, &url, "mqtt")?))
            }
            None => Socket::Plain(stream),
        };
        let mut connection =
            Connection::new(stream, protocols::client(self.protocol, self.plan, identity));
        connection.send(&connection.client.login())?;
        Ok(connection)
    }

    /// Connects and logs in.
    pub fn open(&self, identity: Identity) -> Result<Connection> {
        let mut connection = self.dial(identity)?;
        connection
            .await_reply()
            .with_context(|| format!("{identity} cannot log in over {}", self.protocol))?;
        Ok(connection)
    }

    fn connect(&self) -> Result<TcpStream> {
        // An error is made only on failure: it may capture a backtrace, which is slow.
        let mut failure = None;
        for address in &self.addresses {
            match TcpStream::connect_timeout(address, self.plan.timeout) {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = Some((address, error)),
            }
        }
        let (address, error) =
            failure.with_context(|| format!("the {} host has no address", self.protocol))?;
        bail!("cannot connect to {} at {address}: {error}", self.protocol)
    }
}

/// How a read ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// It filled the buffer, so more may be waiting.
    Full,
    /// It left room in the buffer.
    Short,
    /// Nothing came: at once on a non-blocking socket, within the timeout on a blocking one.
    None,
    Closed,
}

pub struct Connection<S = Socket> {
    pub stream: S,
    pub client: Box<dyn Client>,
    /// Bytes to send. Append to it, then [`flush`](Self::flush).
    pub output: Vec<u8>,
    written_bytes: usize,
    input: Vec<u8>,
    /// The part of `input` that has been read and not yet decoded.
    start: usize,
    end: usize,
}

impl<S: Read + Write> Connection<S> {
    pub fn new(stream: S, client: Box<dyn Client>) -> Self {
        let input = vec![0; FIRST_READ_BYTES];
        Self { stream, client, output: Vec::new(), written_bytes: 0, input, start: 0, end: 0 }
    }

    /// Reads once.
    pub fn read(&mut self) -> io::Result<Input> {
        let was_full = self.end == self.input.len();
        if self.start > 0 {
            self.input.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if was_full && (self.input.len() < FULL_READ_BYTES || self.end == self.input.len()) {
            self.input.resize(self.input.len() * 2, 0);
        }
        loop {
            return match self.stream.read(&mut self.input[self.end..]) {
                Ok(0) => Ok(Input::Closed),
                Ok(bytes) => {
                    self.end += bytes;
                    Ok(if self.end == self.input.len() { Input::Full } else { Input::Short })
                }
                Err(error) => match error.kind() {
                    ErrorKind::Interrupted => continue,
                    ErrorKind::WouldBlock => Ok(Input::None),
                    ErrorKind::ConnectionReset => Ok(Input::Closed),
                    _ => Err(error),
                },
            };
        }
    }

    /// Decodes one frame, if a whole one has been read.
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>> {
        let decoded = self.client.decode(&self.input[self.start..self.end], &mut self.output)?;
        Ok(decoded.map(|(frame_bytes, event)| {
            self.start += frame_bytes;
            event
        }))
    }

    /// Writes as much of the output as the socket takes, and leaves `output` empty if that was all.
    pub fn flush(&mut self) -> Result<()> {
        loop {
            match self.write_all() {
                Ok(()) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error).context("cannot write to the broker"),
            }
        }
        self.output.clear();
        self.written_bytes = 0;
        Ok(())
    }

    fn write_all(&mut self) -> io::Result<()> {
        while self.written_bytes < self.output.len() {
            self.written_bytes += self.stream.write(&self.output[self.written_bytes..])?;
        }
        self.stream.flush()
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.output.extend_from_slice(bytes);
        self.flush()
    }

    /// Sends each request in turn and waits for its reply.
    pub fn call(&mut self, requests: Vec<Request>) -> Result<()> {
        requests.iter().try_for_each(|request| {
            self.send(request)?;
            self.await_reply()
        })
    }

    pub fn await_reply(&mut self) -> Result<()> {
        ensure!(self.await_reply_or_close(Self::flush)?, "the broker closed the connection");
        Ok(())
    }

    pub fn send_logout(&mut self) -> Result<()> {
        self.send(&self.client.logout())
    }

    /// Waits until the broker has seen the logout, and so everything before it. Nothing may be sent after a logout.
    pub fn await_logout(mut self) -> Result<()> {
        self.await_reply_or_close(|_| Ok(())).map(drop)
    }

    pub fn close(mut self) -> Result<()> {
        self.send_logout()?;
        self.await_logout()
    }

    /// True for a reply, false for a close.
    fn await_reply_or_close(&mut self, before_read: fn(&mut Self) -> Result<()>) -> Result<bool> {
        loop {
            match self.next_event()? {
                Some(Event::Reply) => return Ok(true),
                Some(Event::Delivery(_)) => bail!("surplus: a message came when none was due"),
                Some(Event::Confirmed(_) | Event::Nothing) => {}
                None => {
                    before_read(self)?;
                    match self.read()? {
                        Input::Full | Input::Short => {}
                        Input::None => bail!("the broker did not answer within --timeout"),
                        Input::Closed => return Ok(false),
                    }
                }
            }
        }
    }
}
