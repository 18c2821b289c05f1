//! Bytes from a client. An idle connection holds no buffer: each read borrows its thread's.

use std::cell::Cell;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::BufMut;
use tokio_util::io::poll_read_buf;

use crate::Stream;

/// What one step reads, and so the batch that one turn of the core gets.
const READ_BYTES: usize = 128 << 10;
/// The start of a frame up to this long is copied out, and the buffer given back.
const COPIED_REST_BYTES: usize = 32 << 10;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Input {
    buffer: Vec<u8>,
    /// The client will send no more.
    pub has_ended: bool,
}

impl Input {
    /// Reads what the stream has, up to `allowance`. Says how much, and whether there may be more at once.
    pub fn fill(
        &mut self,
        stream: &mut Box<dyn Stream>,
        allowance: usize,
        context: &mut Context<'_>,
    ) -> (usize, bool) {
        if self.buffer.capacity() < READ_BYTES {
            let rest = mem::replace(&mut self.buffer, SPARE.take());
            self.buffer.extend_from_slice(&rest);
        }
        let most = allowance.min(READ_BYTES);
        self.buffer.reserve(most.max(READ_BYTES.saturating_sub(self.buffer.len())));
        let mut room = (&mut self.buffer).limit(most);
        while room.has_remaining_mut() && !self.has_ended {
            match poll_read_buf(Pin::new(stream), context, &mut room) {
                Poll::Ready(Ok(1..)) => {}
                Poll::Ready(_) => self.has_ended = true,
                Poll::Pending => break,
            }
        }
        (most - room.remaining_mut(), !room.has_remaining_mut())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    pub fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    pub fn consume(&mut self, bytes: usize) {
        let rest = &self.buffer[bytes..];
        if rest.len() > COPIED_REST_BYTES {
            self.buffer.drain(..bytes);
        } else if bytes > 0 || self.buffer.capacity() >= READ_BYTES {
            let rest = rest.to_vec();
            let mut used = mem::replace(&mut self.buffer, rest);
            if (READ_BYTES..=4 * READ_BYTES).contains(&used.capacity()) {
                used.clear();
                SPARE.set(used);
            }
        }
    }
}
