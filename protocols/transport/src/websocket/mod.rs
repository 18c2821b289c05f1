//! A WebSocket connection, after its handshake, as a stream of bytes.
//!
//! Message boundaries mean nothing to the protocols inside, so no message is ever assembled. The
//! driver's limits thus hold here as they do over TCP, and an idle connection holds no buffer.

mod decoder;

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use self::decoder::{Decoder, End};
use crate::Stream;

/// Bounds what a slow reader makes us hold, and is small enough for any client to accept.
const MAX_PAYLOAD_BYTES: usize = 64 << 10;

/// Which kinds of data frame a subprotocol has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Binary,
    /// Either kind comes in. What is valid UTF-8 goes out as text, which browsers expect.
    TextOrBinary,
}

pub struct WebSocket {
    stream: Box<dyn Stream>,
    /// What came in the same read as the handshake.
    early: Bytes,
    framing: Framing,
    decoder: Decoder,
    /// What the stream has not yet taken of one frame.
    outgoing: Vec<u8>,
    close_is_queued: bool,
}

impl WebSocket {
    pub fn new(stream: Box<dyn Stream>, early: &[u8], framing: Framing) -> Self {
        let (early, decoder) = (Bytes::copy_from_slice(early), Decoder::new(framing));
        Self { stream, early, framing, decoder, outgoing: Vec::new(), close_is_queued: false }
    }

    fn queue(&mut self, opcode: OpCode, payload: &[u8]) {
        let (header, length) = (FrameHeader { opcode, ..Default::default() }, payload.len() as u64);
        self.outgoing.reserve(header.len(length) + payload.len());
        header.format(length, &mut self.outgoing).expect("a vector to take any write");
        self.outgoing.extend_from_slice(payload);
    }

    /// Writes the queued frame, and the answer to the latest ping.
    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            while !self.outgoing.is_empty() {
                match ready!(Pin::new(&mut self.stream).poll_write(context, &self.outgoing))? {
                    0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    written => self.outgoing.drain(..written),
                };
            }
            match self.decoder.ping.take() {
                Some(ping) if !self.close_is_queued => {
                    self.queue(OpCode::Control(Control::Pong), &ping);
                }
                _ => break,
            }
        }
        self.outgoing = Vec::new();
        Poll::Ready(Ok(()))
    }
}

/// The kind of frame for the start of `payload`, and how many bytes go in it.
fn choose_frame(payload: &[u8], framing: Framing) -> (Data, usize) {
    if framing == Framing::Binary {
        return (Data::Binary, payload.len());
    }
    match str::from_utf8(payload) {
        Ok(_) => (Data::Text, payload.len()),
        // The last character is cut short, and will start the next frame.
        Err(error) if error.error_len().is_none() && error.valid_up_to() > 0 => {
            (Data::Text, error.valid_up_to())
        }
        Err(_) => (Data::Binary, payload.len()),
    }
}

impl Stream for WebSocket {
    fn socket(&self) -> &TcpStream {
        self.stream.socket()
    }
}

impl AsyncRead for WebSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        loop {
            // A write that fails must not hide what the client sent before it hung up.
            let _ = self.poll_drain(context);
            if buffer.filled().len() > start {
                return Poll::Ready(Ok(()));
            }
            match self.decoder.end {
                Some(End::Closed) => return Poll::Ready(Ok(())),
                Some(End::Violation(cause)) => {
                    return Poll::Ready(Err(io::Error::new(io::ErrorKind::InvalidData, cause)));
                }
                None => {}
            }
            match self.early.len().min(buffer.remaining()) {
                0 => ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?,
                length => buffer.put_slice(&self.early.split_to(length)),
            }
            if buffer.filled().len() == start {
                return Poll::Ready(Ok(()));
            }
            let length = self.decoder.decode(&mut buffer.filled_mut()[start..]);
            buffer.set_filled(start + length);
        }
    }
}

impl AsyncWrite for WebSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_drain(context))?;
        let mut payload = Vec::new();
        for slice in slices {
            payload.extend_from_slice(&slice[..slice.len().min(MAX_PAYLOAD_BYTES - payload.len())]);
        }
        let (kind, length) = choose_frame(&payload, self.framing);
        self.queue(OpCode::Data(kind), &payload[..length]);
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(context))?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.close_is_queued {
            let code = match self.decoder.end {
                Some(End::Violation(_)) => CloseCode::Protocol,
                _ => CloseCode::Normal,
            };
            self.queue(OpCode::Control(Control::Close), &u16::from(code).to_be_bytes());
            self.close_is_queued = true;
        }
        ready!(self.poll_drain(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters() {
        let bytes = "añ".as_bytes();
        assert_eq!(choose_frame(bytes, Framing::TextOrBinary), (Data::Text, 3));
        assert_eq!(choose_frame(&bytes[..2], Framing::TextOrBinary), (Data::Text, 1));
        assert_eq!(choose_frame(&bytes[1..2], Framing::TextOrBinary), (Data::Binary, 1));
        assert_eq!(choose_frame(b"a\xffb", Framing::TextOrBinary), (Data::Binary, 3));
        assert_eq!(choose_frame(bytes, Framing::Binary), (Data::Binary, 3));
    }
}
