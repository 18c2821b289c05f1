//! Puts a publish together from its method, its content header and its body frames.
//!
//! Frames that were read together are used where they lie. Only a publish that is cut by the end
//! of a read, by another channel or by `frame-max` is gathered in a [`Partial`].

use amq_protocol::protocol::basic;

use super::Request;
use super::publish::Route;
use crate::exception::{Code, Result};
use crate::wire::Reader;
use crate::wire::frame::{self, Frame, Frames};

/// A connection's unfinished publishes may together be this many times the largest message.
const LARGEST_MESSAGES_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Partial {
    /// The arguments of `basic.publish`.
    route: Vec<u8>,
    /// What the content header said, once it has come.
    body_bytes: Option<usize>,
    properties: Vec<u8>,
    body: Vec<u8>,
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
            return self.publish(route, properties, body);
        }
        let partial = Partial { route: arguments.0.to_vec(), ..Partial::default() };
        self.channel.partial = Some(Box::new(partial));
        Ok(())
    }

    pub(super) fn continue_publish(&mut self, frame: Frame<'_>) -> Result {
        let unexpected = |cause| Err(Code::UnexpectedFrame.because(cause));
        let Some(mut partial) = self.take_partial() else {
            return unexpected("expected method frame, got non method frame instead");
        };
        match (partial.body_bytes, frame.kind) {
            (None, frame::HEADER) => {
                let (body_bytes, properties) = self.content_header(frame.payload)?;
                (partial.body_bytes, partial.properties) = (Some(body_bytes), properties.to_vec());
            }
            (None, _) => {
                return unexpected(
                    "expected content header for class 60, got non content header frame instead",
                );
            }
            (Some(total), frame::BODY) if partial.body.len() + frame.payload.len() > total => {
                return Err(Code::FrameError.because(format_args!(
                    "the body is longer than the {total} bytes that its header announced"
                )));
            }
            (Some(total), frame::BODY) if frame.payload.len() == total => {
                return self.finish_publish(&partial, frame.payload);
            }
            (Some(_), frame::BODY) => partial.body.extend_from_slice(frame.payload),
            (Some(_), _) => {
                return unexpected("expected content body, got non content body frame instead");
            }
        }
        if partial.body_bytes == Some(partial.body.len()) {
            return self.finish_publish(&partial, &partial.body);
        }
        self.keep_partial(partial)
    }

    fn finish_publish(&mut self, partial: &Partial, body: &[u8]) -> Result {
        self.publish(Route::parse(Reader(&partial.route))?, &partial.properties, body)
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

    fn keep_partial(&mut self, partial: Box<Partial>) -> Result {
        self.held.partial_bytes += partial.body.len();
        self.channel.partial = Some(partial);
        let largest = self.link.settings().limits.message_bytes;
        let max = largest.saturating_mul(LARGEST_MESSAGES_AT_ONCE);
        if self.held.partial_bytes > max {
            return Err(Code::ResourceError
                .because(format_args!("unfinished publishes hold more than {max} bytes")));
        }
        Ok(())
    }

    pub(super) fn take_partial(&mut self) -> Option<Box<Partial>> {
        let partial = self.channel.partial.take()?;
        self.held.partial_bytes -= partial.body.len();
        Some(partial)
    }
}
