//! A socket that is read in large pieces, and holds no buffer between them.
//!
//! rustls asks for 4 KiB at a time, which would be a system call each. What follows a PROXY header
//! in the same read is kept here too.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::io::poll_read_buf;

use crate::Stream;

const PIECE_BYTES: usize = 64 << 10;

pub(super) struct ReadAhead {
    pub socket: TcpStream,
    pub unread: BytesMut,
}

impl Stream for ReadAhead {
    fn socket(&self) -> &TcpStream {
        &self.socket
    }
}

impl AsyncRead for ReadAhead {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { socket, unread } = self.get_mut();
        if unread.is_empty() {
            *unread = BytesMut::new();
            if buffer.remaining() >= PIECE_BYTES {
                return Pin::new(socket).poll_read(context, buffer);
            }
            ready!(socket.poll_read_ready(context))?;
            let mut piece = BytesMut::with_capacity(PIECE_BYTES);
            ready!(poll_read_buf(Pin::new(socket), context, &mut piece))?;
            *unread = piece;
        }
        let length = unread.len().min(buffer.remaining());
        buffer.put_slice(&unread[..length]);
        if length == unread.len() {
            *unread = BytesMut::new();
        } else {
            unread.advance(length);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ReadAhead {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
