//! Frames on a socket, in amq-protocol's encoding.

use std::io::{BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame, parse_frame};
use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::basic::gen_properties;
use troika_test_support::DEADLINE;

use super::Properties;

pub const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
pub const METHOD: u8 = 1;
pub const HEADER: u8 = 2;
pub const BODY: u8 = 3;
pub const HEARTBEAT: u8 = 8;

pub fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&[kind][..], &channel.to_be_bytes(), &length, payload, b"\xce"].concat()
}

pub fn method_frame(channel: u16, method: AMQPClass) -> Vec<u8> {
    gen_frame(&AMQPFrame::Method(channel, method))(WriteContext::from(Vec::new())).unwrap().write
}

pub fn header_frame(channel: u16, body_bytes: u64, properties: &[u8]) -> Vec<u8> {
    frame(HEADER, channel, &[&[0, 60, 0, 0][..], &body_bytes.to_be_bytes(), properties].concat())
}

pub fn property_bytes(properties: &Properties) -> Vec<u8> {
    gen_properties(properties)(WriteContext::from(Vec::new())).unwrap().write
}

pub struct Wire {
    stream: BufReader<TcpStream>,
    /// No frame from the broker may be longer.
    pub frame_max: usize,
}

impl Wire {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.set_write_timeout(Some(DEADLINE)).unwrap();
        Self { stream: BufReader::new(stream), frame_max: 128 << 10 }
    }

    /// If the broker has hung up, the next read says so.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        if let Err(error) = self.stream.get_mut().write_all(bytes.as_ref()) {
            assert_ne!(error.kind(), ErrorKind::WouldBlock, "the broker stopped reading");
        }
    }

    pub fn socket(&self) -> &TcpStream {
        self.stream.get_ref()
    }

    /// `None` if the connection ends first.
    pub fn read(&mut self, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let outcome = self.stream.read_exact(&mut bytes).map_err(|error| error.kind());
        assert_ne!(outcome, Err(ErrorKind::WouldBlock), "timed out waiting for the broker");
        outcome.ok().map(|()| bytes)
    }

    pub fn frame_bytes(&mut self) -> Option<Vec<u8>> {
        let mut bytes = self.read(7)?;
        let length = u32::from_be_bytes(bytes[3..].try_into().unwrap()) as usize;
        assert!(length + 8 <= self.frame_max, "a payload of {length} bytes");
        bytes.extend(self.read(length + 1)?);
        assert_eq!(bytes.last(), Some(&0xce));
        Some(bytes)
    }

    pub fn frame(&mut self) -> Option<AMQPFrame> {
        Some(parse_frame(&self.frame_bytes()?[..]).expect("a well-formed frame").1)
    }
}
