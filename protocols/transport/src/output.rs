//! Bytes on their way to a client.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::AsyncWrite;
use troika_broker::Message;

/// From here on, a vectored write is cheaper than a copy.
const SHARED_BODY_BYTES: usize = 8 << 10;
/// Enough slices to fill a socket's buffer in one call.
const SLICES_PER_WRITE: usize = 128;

/// A buffer that grew past this is not kept for the next connection.
const SPARE_BYTES: usize = 2 << 20;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[derive(Default)]
pub(crate) struct Output {
    /// Finished pieces, which come before `buffer`.
    chunks: VecDeque<Bytes>,
    chunk_bytes: usize,
    buffer: Vec<u8>,
}

struct BodyOf(Message);

impl AsRef<[u8]> for BodyOf {
    fn as_ref(&self) -> &[u8] {
        self.0.body()
    }
}

impl Output {
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    /// Takes the thread's buffer, so that an idle connection needs none of its own.
    pub fn borrow_buffer(&mut self) {
        self.seal();
        self.buffer = SPARE.take();
    }

    pub fn return_buffer(&mut self) {
        self.seal();
        let buffer = std::mem::take(&mut self.buffer);
        if buffer.capacity() <= SPARE_BYTES {
            SPARE.set(buffer);
        }
    }

    pub fn len(&self) -> usize {
        self.chunk_bytes + self.buffer.len()
    }

    #[inline]
    pub fn append_body(&mut self, message: &Message, range: Range<usize>) {
        if range.len() < SHARED_BODY_BYTES {
            self.buffer.extend_from_slice(&message.body()[range]);
        } else {
            self.seal();
            self.push(Bytes::from_owner(BodyOf(message.clone())).slice(range));
        }
    }

    /// Moves the buffer's bytes to a chunk, and keeps its capacity.
    fn seal(&mut self) {
        if !self.buffer.is_empty() {
            self.push(Bytes::copy_from_slice(&self.buffer));
            self.buffer.clear();
        }
    }

    fn push(&mut self, chunk: Bytes) {
        self.chunk_bytes += chunk.len();
        self.chunks.push_back(chunk);
    }

    pub fn clear(&mut self) {
        self.chunks = VecDeque::new();
        self.chunk_bytes = 0;
        self.buffer.clear();
    }

    /// Writes as much as `stream` takes. The buffer is empty afterwards, whatever the result.
    pub fn poll_write(
        &mut self,
        stream: &mut (impl AsyncWrite + Unpin),
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        let mut stream = Pin::new(stream);
        if self.chunks.is_empty()
            && !self.buffer.is_empty()
            && let Poll::Ready(written) = stream.as_mut().poll_write(context, &self.buffer)
        {
            self.buffer.drain(..written?);
        }
        self.seal();
        while !self.chunks.is_empty() {
            let chunks = self.chunks.iter().take(SLICES_PER_WRITE);
            let slices: Vec<IoSlice<'_>> = chunks.map(|chunk| IoSlice::new(chunk)).collect();
            match ready!(stream.as_mut().poll_write_vectored(context, &slices))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.advance(written),
            }
        }
        self.clear();
        stream.poll_flush(context)
    }

    fn advance(&mut self, mut bytes: usize) {
        self.chunk_bytes -= bytes;
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.len() <= bytes) {
            bytes -= chunk.len();
        }
        if let Some(chunk) = self.chunks.front_mut() {
            chunk.advance(bytes);
        }
    }
}
