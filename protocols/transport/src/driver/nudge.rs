//! Keeps a client that leaves Nagle's algorithm on from waiting for a delayed TCP acknowledgement.
//!
//! Such a client holds a small write back until its last one is acknowledged. Once a socket has
//! answered something, the kernel expects to do so again, and waits up to 40 ms for an answer to
//! carry the acknowledgement. So a publish that follows a PUBACK, or any frame with no reply, is late.

use tokio::net::TcpStream;

#[derive(Default)]
pub(super) struct Nudge {
    /// The kernel may expect an answer, since there was one after the last nudge.
    has_answered: bool,
    is_unanswered: bool,
}

impl Nudge {
    #[inline]
    pub fn note(&mut self, read_bytes: usize, written_bytes: usize) {
        self.has_answered |= written_bytes > 0;
        self.is_unanswered = (self.is_unanswered || read_bytes > 0) && written_bytes == 0;
    }

    /// No answer will follow what was read, so it is acknowledged now.
    #[inline]
    pub fn acknowledge(&mut self, socket: &TcpStream) {
        if self.is_unanswered && self.has_answered {
            *self = Self::default();
            quick_ack(socket);
        }
    }
}

#[cfg(target_os = "linux")]
fn quick_ack(socket: &TcpStream) {
    // It fails only on a socket that is dead already, which the next read shows.
    let _ = socket.set_quickack(true);
}

#[cfg(not(target_os = "linux"))]
fn quick_ack(_socket: &TcpStream) {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn only_a_read_that_follows_an_answer_and_gets_none_is_acknowledged_at_once() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let mut nudge = Nudge::default();
        for (read_bytes, written_bytes, is_due) in [
            (9, 0, false),
            (9, 4, false),
            (0, 9, false),
            (4, 0, true),
            (9, 0, false),
            (0, 4, false),
            (4, 0, true),
        ] {
            socket.set_quickack(false).unwrap();
            nudge.note(read_bytes, written_bytes);
            nudge.acknowledge(&socket);
            assert_eq!(socket.quickack().unwrap(), is_due, "{read_bytes} in, {written_bytes} out");
        }
    }
}
