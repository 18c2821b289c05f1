//! A socket, its buffers and its protocol client.
//!
//! It blocks, up to the timeout, while it is set up and torn down. In between, the engine makes it non-blocking.

use std::io::{self, ErrorKind, Read, Write};

use anyhow::{Context, Result, bail, ensure};

use super::protocols::{Client, Event, Request};
use crate::socket::Socket;

/// Small, because most connections only ever get acknowledgements.
const FIRST_READ_BYTES: usize = 1024;
/// The buffer doubles up to this while reads fill it, and beyond only for one larger frame.
const FULL_READ_BYTES: usize = 256 * 1024;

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

impl Connection {
    /// Reads a non-blocking socket dry, handing each read to `decode` and sending what that answers.
    pub fn exchange(
        &mut self,
        is_closed: bool,
        mut decode: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        loop {
            let input = self.read()?;
            decode(self)?;
            ensure!(input != Input::Closed, "the broker closed the connection");
            self.flush()?;
            // After a short read, new bytes raise a new event. A close that is already waiting does not.
            let is_dry = input == Input::Short && self.stream.is_drained();
            if input == Input::None || (is_dry && !is_closed) {
                return Ok(());
            }
        }
    }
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
