//! Puts a publish together from its method, its content header and its body frames.
//!
//! Frames that were read together are used where they lie. Only a publish that is cut by the end
//! of a read, by another channel or by `frame-max` is gathered in a [`Partial`].

use amq_protocol::protocol::basic;
use troika_broker::Publish;

use super::Request;
use super::publish::Route;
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
    },
}

impl Partial {
    fn held_bytes(&self) -> usize {
        match self {
            Self::AwaitingHeader(_) => 0,
            Self::AwaitingBody { publish, .. } => publish.message.body().len(),
        }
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
        let (publish, body_bytes) = match (self.take_partial(), frame.kind) {
            (None, _) => return unexpected("expected method frame, got non method frame instead"),
            (Some(Partial::AwaitingHeader(route)), frame::HEADER) => {
                let (body_bytes, properties) = self.content_header(frame.payload)?;
                (self.prepare(Route::parse(Reader(&route))?, properties, &[])?, body_bytes)
            }
            (Some(Partial::AwaitingHeader(_)), _) => {
                return unexpected(
                    "expected content header for class 60, got non content header frame instead",
                );
            }
            (Some(Partial::AwaitingBody { mut publish, body_bytes }), frame::BODY) => {
                let received_bytes = publish.message.body().len() + frame.payload.len();
                let Some(missing_bytes) = body_bytes.checked_sub(received_bytes) else {
                    return Err(Code::FrameError.because(format_args!(
                        "the body is longer than the {body_bytes} bytes that its header announced"
                    )));
                };
                publish.message.extend_body(frame.payload, missing_bytes);
                (publish, body_bytes)
            }
            (Some(Partial::AwaitingBody { .. }), _) => {
                return unexpected("expected content body, got non content body frame instead");
            }
        };
        if publish.message.body().len() == body_bytes {
            return self.submit(publish);
        }
        self.keep_partial(Partial::AwaitingBody { publish, body_bytes })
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
        self.held.partial_bytes += partial.held_bytes();
        self.channel.partial = Some(Box::new(partial));
        let largest = self.link.settings().limits.message_bytes;
        let max = largest.saturating_mul(LARGEST_MESSAGES_AT_ONCE);
        if self.held.partial_bytes > max {
            return Err(Code::ResourceError
                .because(format_args!("unfinished publishes hold more than {max} bytes")));
        }
        Ok(())
    }

    pub(super) fn take_partial(&mut self) -> Option<Partial> {
        let partial = self.channel.partial.take()?;
        self.held.partial_bytes -= partial.held_bytes();
        Some(*partial)
    }
}
