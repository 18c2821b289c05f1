//! The header, in version 1 or 2 of the PROXY protocol, in which a proxy names its client.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use bytes::Buf;
use proxy_header::{Error, ParseConfig, ProxyHeader};
use tokio::io::AsyncReadExt;

use super::read_ahead::ReadAhead;

/// Any header without long extensions comes in one read.
const READ_BYTES: usize = 512;
const EITHER_VERSION: ParseConfig =
    ParseConfig { include_tlvs: false, allow_v1: true, allow_v2: true };

/// Takes the header off `stream`. It names no client if the proxy speaks for itself.
pub(super) async fn read_header(stream: &mut ReadAhead) -> io::Result<Option<SocketAddr>> {
    let ReadAhead { socket, unread } = stream;
    loop {
        unread.reserve(READ_BYTES);
        if socket.read_buf(unread).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        match ProxyHeader::parse(unread, EITHER_VERSION) {
            Ok((header, length)) => {
                let client = header.proxied_address().map(|addresses| addresses.source);
                unread.advance(length);
                return Ok(client);
            }
            Err(Error::BufferTooShort) => {}
            Err(_) => {
                let cause = "it did not start with a valid PROXY header (listen.proxy_protocol)";
                return Err(io::Error::new(ErrorKind::InvalidData, cause));
            }
        }
    }
}
