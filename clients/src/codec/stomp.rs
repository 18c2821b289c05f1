//! The login to a STOMP broker, and the frames that it sends.

use anyhow::{Context, Result, ensure};
use memchr::memchr;

/// The most that is searched for the end of a frame's headers, or of a body that has no `content-length`.
const MAX_SEARCH_BYTES: usize = 64 * 1024;

/// CONNECT has no escapes, so none of these may hold a line break or a NUL.
pub fn connect(host: &str, user: &str, password: &str) -> Vec<u8> {
    let login = format!("host:{host}\nlogin:{user}\npasscode:{password}");
    format!("CONNECT\naccept-version:1.2\n{login}\n\n\0").into()
}

/// A frame, with only the headers that matter here. Of a repeated header, the first counts.
#[derive(Default)]
pub struct Frame<'a> {
    pub command: &'a [u8],
    content_length: Option<&'a [u8]>,
    pub ack: Option<&'a [u8]>,
    pub receipt_id: Option<&'a [u8]>,
    pub message: Option<&'a [u8]>,
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The first frame and its length, if it is whole.
    pub fn parse(input: &'a [u8]) -> Result<Option<(usize, Self)>> {
        let mut frame = Self::default();
        let mut position = 0;
        loop {
            let Some(end) = find(b'\n', input, position)? else { return Ok(None) };
            let line = &input[position..end];
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            match line {
                _ if position == 0 => frame.command = line,
                [] => break position = end + 1,
                _ => frame.note_header(line),
            }
            position = end + 1;
        }
        let rest = &input[position..];
        let body_bytes = match frame.content_length {
            Some(digits) => {
                let length = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
                Some(length.context("the broker sent a content-length that is not a number")?)
            }
            None => find(0, rest, 0)?,
        };
        let Some((body, [end, ..])) = body_bytes.and_then(|bytes| rest.split_at_checked(bytes))
        else {
            return Ok(None);
        };
        ensure!(*end == 0, "the broker sent a body longer than its content-length");
        Ok(Some((position + body.len() + 1, Self { body, ..frame })))
    }

    #[inline]
    fn note_header(&mut self, line: &'a [u8]) {
        self.content_length = self.content_length.or_else(|| line.strip_prefix(b"content-length:"));
        self.ack = self.ack.or_else(|| line.strip_prefix(b"ack:"));
        self.receipt_id = self.receipt_id.or_else(|| line.strip_prefix(b"receipt-id:"));
        self.message = self.message.or_else(|| line.strip_prefix(b"message:"));
    }
}

/// The position of the first `byte` at or after `from`.
fn find(byte: u8, input: &[u8], from: usize) -> Result<Option<usize>> {
    let found = memchr(byte, &input[from..input.len().min(MAX_SEARCH_BYTES)]);
    ensure!(
        found.is_some() || input.len() < MAX_SEARCH_BYTES,
        "the broker sent a STOMP frame with no end in sight"
    );
    Ok(found.map(|offset| from + offset))
}
