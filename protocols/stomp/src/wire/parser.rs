//! Finds frames in a stream. It resumes where it stopped, so however a frame is split, each of its
//! bytes is searched once.

use memchr::{memchr, memchr2};

use super::frame::HeaderSpan;
use super::{Frame, Verb, Version};
use crate::fault::{Fault, fault};

/// The command and headers together. Room for the longest topic and selector, several times over.
const MAX_HEAD_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct FrameLimits {
    pub headers: usize,
    pub body_bytes: usize,
    /// The whole frame.
    pub bytes_before_login: Option<usize>,
}

#[derive(Debug)]
pub enum Parsed<'a> {
    /// Call again with the same bytes and more.
    Incomplete,
    /// This many bytes between frames, such as heart-beats.
    Gap(usize),
    /// A frame, and its length.
    Frame(Frame<'a>, usize),
}

#[derive(Default)]
pub struct Parser {
    progress: Progress,
    spans: Vec<HeaderSpan>,
}

/// What is known of the current frame.
#[derive(Default)]
struct Progress {
    /// Where the unfinished line, or the body, starts.
    start: usize,
    /// Its end is not before here.
    searched: usize,
    verb: Option<Verb>,
    /// A carriage return before a line feed is part of the line's end.
    strips_returns: bool,
    content_length: Option<usize>,
    in_body: bool,
}

impl Parser {
    /// After a fault, the stream cannot be followed any further.
    #[inline]
    pub fn parse<'a>(
        &'a mut self,
        input: &'a [u8],
        version: Version,
        limits: FrameLimits,
    ) -> Result<Parsed<'a>, Fault> {
        if self.progress.searched == 0 {
            let gap = input.iter().take_while(|byte| matches!(byte, b'\n' | b'\r' | 0)).count();
            if gap > 0 {
                return Ok(Parsed::Gap(gap));
            }
            self.spans.clear();
        }
        let Some(verb) = self.read_head(input, version, limits)? else {
            return Ok(Parsed::Incomplete);
        };
        let Some(end) = self.find_body_end(input, limits)? else { return Ok(Parsed::Incomplete) };

        let (head, body) = input[..end].split_at(std::mem::take(&mut self.progress).start);
        let head = str::from_utf8(head)
            .map_err(|_| fault!("a header is not UTF-8. Only a body may hold other bytes"))?;
        let escaping = match verb {
            Verb::Connect => Version::V1_0,
            Verb::Stomp => Version::V1_2,
            _ => version,
        };
        let has_escapes = escaping != Version::V1_0 && memchr(b'\\', head.as_bytes()).is_some();
        if has_escapes {
            let mut lines = head.split('\n').zip(1..);
            lines.try_for_each(|(line, number)| escaping.check_escapes(line, number))?;
        }
        let padded = version == Version::V1_0;
        let frame = Frame { verb, body, padded, has_escapes, head, spans: &self.spans };
        Ok(Parsed::Frame(frame, end + 1))
    }

    /// Reads the lines that have come. Gives the verb once the blank one has.
    #[inline]
    fn read_head(
        &mut self,
        input: &[u8],
        version: Version,
        limits: FrameLimits,
    ) -> Result<Option<Verb>, Fault> {
        while !self.progress.in_body {
            let Progress { start, searched, .. } = self.progress;
            let found = memchr2(b'\n', 0, &input[searched..]).map(|offset| searched + offset);
            let end = found.unwrap_or(input.len());
            limits.check(end, 0)?;
            if found.is_none() {
                self.progress.searched = end;
                return Ok(None);
            }
            let line = &input[start..end];
            let stripped = line.strip_suffix(b"\r").unwrap_or(line);
            if self.progress.verb.is_none() {
                self.progress.verb = Some(Verb::parse(stripped)?);
                // Before 1.2 a carriage return is data, unless a terminal adds one to every line.
                self.progress.strips_returns = version == Version::V1_2 || stripped != line;
            } else if stripped.is_empty() {
                self.progress.in_body = true;
            } else {
                let line = if self.progress.strips_returns { stripped } else { line };
                self.read_header(line, limits)?;
            }
            if input[end] == 0 {
                return Err(fault!(
                    "the frame ends in its headers. A blank line must come before the NUL, even \
                     if there is no body"
                ));
            }
            (self.progress.start, self.progress.searched) = (end + 1, end + 1);
        }
        Ok(self.progress.verb)
    }

    #[inline]
    fn read_header(&mut self, line: &[u8], limits: FrameLimits) -> Result<(), Fault> {
        let Some(colon) = line.iter().position(|&byte| byte == b':').filter(|&at| at > 0) else {
            return Err(fault!(
                "line {} is not a header. Write name:value, and a blank line before the body",
                self.spans.len() + 2
            ));
        };
        if self.spans.len() == limits.headers {
            return Err(fault!(
                "a frame may have at most {} headers (limits.headers)",
                limits.headers
            ));
        }
        if self.progress.content_length.is_none()
            && let Some(digits) = line.strip_prefix(b"content-length:")
        {
            let length = str::from_utf8(digits.trim_ascii()).ok().and_then(|it| it.parse().ok());
            let length = length.ok_or_else(|| {
                fault!("the header 'content-length' must be the body's length in bytes")
            })?;
            self.progress.content_length = Some(length);
        }
        let start = self.progress.start;
        let (name, value) = (start..start + colon, start + colon + 1..start + line.len());
        self.spans.push(HeaderSpan { name, value });
        Ok(())
    }

    /// The position of the frame's closing NUL, once that has come.
    #[inline]
    fn find_body_end(&mut self, input: &[u8], limits: FrameLimits) -> Result<Option<usize>, Fault> {
        let Progress { start, searched, content_length, .. } = self.progress;
        let length = content_length.unwrap_or_else(|| {
            memchr(0, &input[searched..]).map_or(input.len(), |offset| searched + offset) - start
        });
        limits.check(start, length)?;
        self.progress.searched = input.len();
        match input[start..].get(length) {
            None => Ok(None),
            Some(0) => Ok(Some(start + length)),
            Some(_) => Err(fault!(
                "no NUL follows the {length} bytes that content-length announced. It must count \
                 the body's bytes, not its characters"
            )),
        }
    }
}

impl FrameLimits {
    #[inline]
    fn check(self, head_bytes: usize, body_bytes: usize) -> Result<(), Fault> {
        if let Some(limit) = self.bytes_before_login
            && head_bytes.saturating_add(body_bytes) > limit
        {
            Err(fault!(
                "before login, a frame may be at most {limit} bytes (limits.bytes_before_login)"
            ))
        } else if head_bytes > MAX_HEAD_BYTES {
            Err(fault!("a frame's headers may be at most {MAX_HEAD_BYTES} bytes together"))
        } else if body_bytes > self.body_bytes {
            Err(fault!("a body may be at most {} bytes (limits.message_bytes)", self.body_bytes))
        } else {
            Ok(())
        }
    }
}

/// The `receipt` header of a frame that could not be parsed, as it was written.
pub fn find_receipt(input: &[u8]) -> Option<&str> {
    let head = input[..input.len().min(MAX_HEAD_BYTES)].split(|&byte| byte == 0).next()?;
    let mut lines = head.split_inclusive(|&byte| byte == b'\n').map_while(|line| {
        let line = line.strip_suffix(b"\n")?;
        Some(line.strip_suffix(b"\r").unwrap_or(line)).filter(|line| !line.is_empty())
    });
    str::from_utf8(lines.find_map(|line| line.strip_prefix(b"receipt:"))?).ok()
}
