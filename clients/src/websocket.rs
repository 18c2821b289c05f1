//! The bytes of a WebSocket's binary messages, as one stream.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use anyhow::{Result, anyhow};
use bytes::{Buf, Bytes};
use tungstenite::client::client_with_config;
use tungstenite::error::ProtocolError;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{ClientRequestBuilder, Error, Message};

pub struct WebSocket {
    socket: tungstenite::WebSocket<TcpStream>,
    unread: Bytes,
}

impl WebSocket {
    pub fn open(tcp: TcpStream, url: &str, subprotocol: &str) -> Result<Self> {
        let request = ClientRequestBuilder::new(url.parse()?).with_sub_protocol(subprotocol);
        let config = WebSocketConfig::default().max_message_size(None).max_frame_size(None);
        let (socket, _) = client_with_config(request, tcp, Some(config))
            .map_err(|error| anyhow!("the WebSocket handshake with {url} failed: {error}"))?;
        Ok(Self { socket, unread: Bytes::new() })
    }

    pub fn tcp(&self) -> &TcpStream {
        self.socket.get_ref()
    }
}

impl Read for WebSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.socket.read() {
                Ok(Message::Binary(bytes)) => self.unread = bytes,
                Ok(Message::Close(_))
                | Err(
                    Error::ConnectionClosed
                    | Error::Protocol(ProtocolError::ResetWithoutClosingHandshake),
                ) => return Ok(0),
                Ok(_) => {}
                Err(error) => return Err(to_io(error)),
            }
        }
        let bytes = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..bytes]);
        Ok(bytes)
    }
}

impl Write for WebSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match self.socket.write(Message::Binary(Bytes::copy_from_slice(bytes))).map_err(to_io) {
            // The library has kept the frame, and the next flush goes on with it.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(bytes.len()),
            written => written.map(|()| bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush().map_err(to_io)
    }
}

fn to_io(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        other => io::Error::other(other),
    }
}
