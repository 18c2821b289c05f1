//! What a client did wrong, with the reply code that says so.

use std::fmt;

use amq_protocol::protocol::{AMQPClass, channel, connection};
use amq_protocol::types::ShortString;
use troika_broker::{Refusal, RefusalKind};

use crate::wire::MethodId;

pub type Result<T = ()> = std::result::Result<T, Exception>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    SyntaxError = 502,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    ResourceError = 506,
    NotAllowed = 530,
    NotImplemented = 540,
}

impl Code {
    /// `cause` must have the client's own text escaped: it goes to the log too.
    #[cold]
    pub fn because(self, cause: impl fmt::Display) -> Exception {
        Exception { code: self, cause: cause.to_string().into() }
    }

    fn name(self) -> &'static str {
        match self {
            Self::ConnectionForced => "CONNECTION_FORCED",
            Self::AccessRefused => "ACCESS_REFUSED",
            Self::NotFound => "NOT_FOUND",
            Self::ResourceLocked => "RESOURCE_LOCKED",
            Self::PreconditionFailed => "PRECONDITION_FAILED",
            Self::FrameError => "FRAME_ERROR",
            Self::SyntaxError => "SYNTAX_ERROR",
            Self::CommandInvalid => "COMMAND_INVALID",
            Self::ChannelError => "CHANNEL_ERROR",
            Self::UnexpectedFrame => "UNEXPECTED_FRAME",
            Self::ResourceError => "RESOURCE_ERROR",
            Self::NotAllowed => "NOT_ALLOWED",
            Self::NotImplemented => "NOT_IMPLEMENTED",
        }
    }
}

#[derive(Debug)]
pub struct Exception {
    pub code: Code,
    cause: Box<str>,
}

impl Exception {
    /// Whether the rest of the connection can go on.
    pub fn ends_only_channel(&self) -> bool {
        (400..500).contains(&(self.code as u16))
    }

    pub fn channel_close(&self, culprit: MethodId) -> AMQPClass {
        let (reply_code, reply_text) = self.reply();
        let MethodId(class_id, method_id) = culprit;
        let close = channel::Close { reply_code, reply_text, class_id, method_id };
        AMQPClass::Channel(channel::AMQPMethod::Close(close))
    }

    pub fn connection_close(&self, culprit: MethodId) -> AMQPClass {
        let (reply_code, reply_text) = self.reply();
        let MethodId(class_id, method_id) = culprit;
        let close = connection::Close { reply_code, reply_text, class_id, method_id };
        AMQPClass::Connection(connection::AMQPMethod::Close(close))
    }

    fn reply(&self) -> (u16, ShortString) {
        (self.code as u16, ShortString::truncated(self.to_string().replace('\0', "\\0")))
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} - {}", self.code.name(), self.cause)
    }
}

impl From<Refusal> for Exception {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal.kind {
            RefusalKind::BadLogin | RefusalKind::AccessRefused | RefusalKind::Denied => {
                Code::AccessRefused
            }
            RefusalKind::UnknownVhost => Code::NotAllowed,
            RefusalKind::NotFound => Code::NotFound,
            RefusalKind::Locked => Code::ResourceLocked,
            RefusalKind::PreconditionFailed | RefusalKind::LimitExceeded | RefusalKind::Skipped => {
                Code::PreconditionFailed
            }
        };
        Self { code, cause: refusal.text.into() }
    }
}
