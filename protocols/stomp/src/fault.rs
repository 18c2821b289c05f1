//! What a client did wrong, in the words of the ERROR frame that ends its connection.

use std::fmt;

use troika_broker::Refusal;

/// Enough of a client's text to recognise it.
const QUOTED_CHARS: usize = 80;

/// One line that says what was wrong and what would be right.
#[derive(Debug, PartialEq, Eq)]
pub struct Fault(pub Box<str>);

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        if refusal.is_unknown_tag() {
            let text = "the message of an ACK or NACK is already settled. Settle each once: with \
                        ack:client, that covers the earlier ones too";
            return Self(text.into());
        }
        Self(refusal.text.into())
    }
}

macro_rules! fault {
    ($($text:tt)*) => {
        $crate::fault::Fault(format!($($text)*).into())
    };
}
pub(crate) use fault;

/// Shows a client's text shortened and escaped, so that it is safe in a log. Not for a header in a
/// fault that CONNECT can have: any line of a malformed one may hold the passcode.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(QUOTED_CHARS) {
            Some((end, _)) => write!(formatter, "'{}...'", self.0[..end].escape_debug()),
            None => write!(formatter, "'{}'", self.0.escape_debug()),
        }
    }
}
