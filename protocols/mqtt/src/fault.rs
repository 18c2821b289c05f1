//! Why a client cannot have what it asked for.

use std::borrow::Cow;
use std::fmt;

use troika_broker::{Refusal, RefusalKind};

/// The 5.0 reason codes that the broker sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Success = 0x00,
    NoMatchingSubscribers = 0x10,
    NoSubscriptionExisted = 0x11,
    Unspecified = 0x80,
    MalformedPacket = 0x81,
    ProtocolError = 0x82,
    ImplementationSpecific = 0x83,
    UnsupportedProtocolVersion = 0x84,
    ClientIdNotValid = 0x85,
    BadUserNameOrPassword = 0x86,
    NotAuthorized = 0x87,
    ServerShuttingDown = 0x8B,
    BadAuthenticationMethod = 0x8C,
    KeepAliveTimeout = 0x8D,
    SessionTakenOver = 0x8E,
    TopicFilterInvalid = 0x8F,
    TopicNameInvalid = 0x90,
    PacketIdNotFound = 0x92,
    ReceiveMaximumExceeded = 0x93,
    TopicAliasInvalid = 0x94,
    PacketTooLarge = 0x95,
    QuotaExceeded = 0x97,
    AdministrativeAction = 0x98,
}

impl Reason {
    #[cold]
    pub fn because(self, cause: impl Into<Cow<'static, str>>) -> Fault {
        Fault(Box::new((self, cause.into())))
    }

    /// Whether the client broke the protocol, which always ends its connection.
    pub fn is_violation(self) -> bool {
        matches!(self, Self::MalformedPacket | Self::ProtocolError | Self::PacketTooLarge)
    }
}

/// A reason code, and its cause in one line, in which the client's own text is escaped.
/// It is boxed to keep the results on the hot paths small.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<(Reason, Cow<'static, str>)>);

pub type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub fn reason(&self) -> Reason {
        self.0.0
    }

    pub fn cause(&self) -> &str {
        &self.0.1
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.cause())
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        let reason = match refusal.kind {
            RefusalKind::BadLogin => Reason::BadUserNameOrPassword,
            RefusalKind::UnknownVhost | RefusalKind::AccessRefused => Reason::NotAuthorized,
            RefusalKind::LimitExceeded => Reason::QuotaExceeded,
            RefusalKind::NotFound | RefusalKind::Locked | RefusalKind::PreconditionFailed => {
                Reason::ImplementationSpecific
            }
            // As in 3.1.1, which is what conformance suites expect of a forbidden filter.
            RefusalKind::Denied | RefusalKind::Skipped => Reason::Unspecified,
        };
        reason.because(refusal.text)
    }
}

/// A client's text as it may stand in a cause: escaped, and short enough for a log line.
pub fn quoted(text: &[u8]) -> String {
    const SHOWN_BYTES: usize = 128;
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN_BYTES)]);
    let rest = if text.len() > SHOWN_BYTES { "..." } else { "" };
    format!("'{}{rest}'", shown.escape_debug())
}
