//! Puts a publish together from its method, its content header and its body frames.
//!
//! Frames that were read together are used where they lie. Only a publish that is cut by the end
//! of a read, by another channel or by `frame-max` is gathered in a [`Partial`].

use amq_protocol::protocol::basic;
use troika_broker::Publish;

use super::publish::{Route, memory_bytes};
use super::{Held, Request};
use crate::exception::{Code, Result};
use crate::wire::Reader;
use crate::wire::frame::{self, Frame, Frames};

/// A connection's unfinished publishes may together be this many times the largest message.
const LARGEST_MESSAGES_AT_ONCE: usize = 4;

pub enum Partial {
    /// The arguments of `basic.publish`.
    AwaitingHeader(Vec<u8>),
    AwaitingBody {
        publish: Publish,
        body_bytes: usize,
        /// The memory that it took before any of its body had come.
        head_bytes: usize,
    },
}

impl Partial {
    fn awaiting_body(publish: Publish, body_bytes: usize) -> Self {
        Self::AwaitingBody { head_bytes: memory_bytes(&publish), publish, body_bytes }
    }

    /// What it holds of its body, and what beside that.
    fn held_bytes(&self) -> (usize, usize) {
        match self {
            Self::AwaitingHeader(route) => (0, route.len()),
            Self::AwaitingBody { publish, head_bytes, .. } => {
                (publish.message.body().len(), *head_bytes)
            }
        }
    }
}

impl Held {
    /// The memory of the publishes that are not yet whole.
    pub fn unfinished_bytes(&self) -> usize {
        self.body_bytes + self.head_bytes
    }

    fn add(&mut self, partial: &Partial) {
        let (body_bytes, head_bytes) = partial.held_bytes();
        self.body_bytes += body_bytes;
        self.head_bytes += head_bytes;
    }

    fn remove(&mut self, partial: &Partial) {
        let (body_bytes, head_bytes) = partial.held_bytes();
        self.body_bytes -= body_bytes;
        self.head_bytes -= head_bytes;
    }
}

impl Request<'_> {
    #[inline]
    pub(super) fn start_publish(
        &mut self,
        arguments: Reader<'_>,
        ahead: &mut Frames<'_>,
    ) -> Result {
        let route = Route::parse(arguments)?;
        let (number, mut frames) = (self.channel.writer.channel, *ahead);
        if let Some(header) = frames.take_if(frame::HEADER, number)
            && let Ok((body_bytes, properties)) = self.content_header(header)
            && let Some(body) = match body_bytes {
                0 => Some(&[][..]),
                _ => frames.take_if(frame::BODY, number).filter(|body| body.len() == body_bytes),
            }
        {
            *ahead = frames;
            return self.submit(self.prepare(route, properties, body)?);
        }
        self.keep_partial(Partial::AwaitingHeader(arguments.0.to_vec()))
    }

    pub(super) fn continue_publish(&mut self, frame: Frame<'_>) -> Result {
        let unexpected = |cause| Err(Code::UnexpectedFrame.because(cause));
        let partial = match (self.take_partial(), frame.kind) {
            (None, _) => return unexpected("expected method frame, got non method frame instead"),
            (Some(Partial::AwaitingHeader(route)), frame::HEADER) => {
                let (body_bytes, properties) = self.content_header(frame.payload)?;
                let publish = self.prepare(Route::parse(Reader(&route))?, properties, &[])?;
                Partial::awaiting_body(publish, body_bytes)
            }
            (Some(Partial::AwaitingHeader(_)), _) => {
                return unexpected(
                    "expected content header for class 60, got non content header frame instead",
                );
            }
            (Some(Partial::AwaitingBody { mut publish, body_bytes, head_bytes }), frame::BODY) => {
                let received_bytes = publish.message.body().len() + frame.payload.len();
                let Some(missing_bytes) = body_bytes.checked_sub(received_bytes) else {
                    return Err(Code::FrameError.because(format_args!(
                        "the body is longer than the {body_bytes} bytes that its header announced"
                    )));
                };
                publish.message.extend_body(frame.payload, missing_bytes);
                Partial::AwaitingBody { publish, body_bytes, head_bytes }
            }
            (Some(Partial::AwaitingBody { .. }), _) => {
                return unexpected("expected content body, got non content body frame instead");
            }
        };
        match partial {
            Partial::AwaitingBody { publish, body_bytes, .. }
                if publish.message.body().len() == body_bytes =>
            {
                self.submit(publish)
            }
            unfinished => self.keep_partial(unfinished),
        }
    }

    /// The size of the body, and the property bytes.
    #[inline]
    fn content_header<'a>(&self, payload: &'a [u8]) -> Result<(usize, &'a [u8])> {
        let mut reader = Reader(payload);
        let (Some(class), Some(_weight), Some(size)) = (reader.u16(), reader.u16(), reader.u64())
        else {
            return Err(Code::FrameError.because("a content header is cut short"));
        };
        if class != basic::CLASS_ID {
            return Err(Code::UnexpectedFrame.because(format_args!(
                "expected content header for class 60, got one for class {class} instead"
            )));
        }
        let max = self.link.settings().limits.message_bytes;
        if size > max as u64 {
            return Err(Code::PreconditionFailed.because(format_args!(
                "message size {size} is larger than configured max size {max}"
            )));
        }
        Ok((size as usize, reader.0))
    }

    fn keep_partial(&mut self, partial: Partial) -> Result {
        self.held.add(&partial);
        self.channel.partial = Some(Box::new(partial));
        let largest = self.link.settings().limits.message_bytes;
        let max = largest.saturating_mul(LARGEST_MESSAGES_AT_ONCE);
        if self.held.body_bytes > max {
            return Err(Code::ResourceError
                .because(format_args!("unfinished publishes hold more than {max} bytes")));
        }
        Ok(())
    }

    pub(super) fn take_partial(&mut self) -> Option<Partial> {
        let partial = self.channel.partial.take()?;
        self.held.remove(&partial);
        Some(*partial)
    }
}

#[cfg(test)]
mod tests {
    use troika_broker::{Envelope, Message, PublishExtras};

    use super::*;

    #[test]
    fn properties_and_keys_count_as_memory_before_a_body_comes() {
        let envelope = Envelope { properties: &[0; 100_000], ..Envelope::default() };
        let extras = PublishExtras { more_keys: vec![String::new(); 1000], delay_ms: 0 };
        let publish =
            Publish { extras: Some(extras.into()), ..Publish::new(Message::new(&envelope, b"")) };
        let (mut held, partial) = (Held::default(), Partial::awaiting_body(publish, 1));
        held.add(&partial);
        assert!(held.unfinished_bytes() >= 100_000 + 1000 * size_of::<String>());
        assert_eq!(held.body_bytes, 0);
        held.remove(&partial);
        assert_eq!(held.unfinished_bytes(), 0);
    }
}
