//! Selectors: which names an SQL condition may use, and what they mean for a message.

use foldhash::HashMap;
use troika_expressions::{Expression, Scalar};

use super::Subject;
use crate::{Properties, Refusal, RefusalKind, Value};

/// For more names than this, indexing a message's headers costs less than a search for each.
const MAX_SEARCHED_NAMES: usize = 32;

pub(crate) struct Selector(Expression);

impl Selector {
    pub fn parse(source: &str) -> Result<Self, Refusal> {
        Expression::parse(source).map(Self).map_err(|error| {
            RefusalKind::PreconditionFailed.because(format!("invalid selector: {error}"))
        })
    }

    pub fn source(&self) -> &str {
        self.0.source()
    }

    pub fn accepts(&self, subject: &Subject<'_>) -> bool {
        if self.0.name_count() <= MAX_SEARCHED_NAMES {
            return self.0.is_true(&|name| subject.properties().field(name));
        }
        let properties = subject.properties();
        // Backwards, so that the first of two with one name stays.
        let headers = properties.headers.iter().rev();
        let headers: HashMap<_, _> = headers.map(|(name, value)| (name.as_str(), value)).collect();
        self.0.is_true(&|name| {
            properties.typed_field(name).unwrap_or_else(|| scalar(headers.get(name).copied()))
        })
    }
}

impl Properties {
    /// Typed properties go by their STOMP and their JMS names; any other name is a header's.
    pub fn field<'a>(&'a self, name: &str) -> Scalar<'a> {
        self.typed_field(name).unwrap_or_else(|| scalar(Value::find(&self.headers, name)))
    }

    fn typed_field<'a>(&'a self, name: &str) -> Option<Scalar<'a>> {
        let text = |text: &'a Option<String>| text.as_deref().map(|text| Scalar::Text(text.into()));
        match name {
            "content-type" => text(&self.content_type),
            "content-encoding" => text(&self.content_encoding),
            "type" | "JMSType" => text(&self.kind),
            "amqp-message-id" | "JMSMessageID" => text(&self.message_id),
            "user-id" | "JMSXUserID" => text(&self.user_id),
            "app-id" | "JMSXAppID" => text(&self.app_id),
            "correlation-id" | "JMSCorrelationID" => {
                self.correlation_id.as_deref().map(|id| Scalar::Text(String::from_utf8_lossy(id)))
            }
            "priority" | "JMSPriority" => self.priority.map(|level| Scalar::Integer(level.into())),
            "timestamp" => self.timestamp.map(|seconds| Scalar::Integer(seconds as i64)),
            "JMSTimestamp" => {
                self.timestamp.map(|seconds| Scalar::Integer((seconds as i64).saturating_mul(1000)))
            }
            "persistent" => self.persistent.map(Scalar::Bool),
            "JMSDeliveryMode" => self.persistent.map(|kept| {
                Scalar::Text(if kept { "PERSISTENT" } else { "NON_PERSISTENT" }.into())
            }),
            _ => None,
        }
    }
}

fn scalar(header: Option<&Value>) -> Scalar<'_> {
    match header {
        Some(Value::Bool(value)) => Scalar::Bool(*value),
        Some(Value::Integer(value)) => Scalar::Integer(*value),
        Some(Value::Float(value)) => Scalar::Float(*value),
        other => other.and_then(Value::to_text).map_or(Scalar::Null, Scalar::Text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Dialects, Envelope, Message};

    #[test]
    fn names_mean_the_same_however_many_there_are() {
        let headers = [("twice", 1), ("twice", 2), ("priority", 3), ("timestamp", 4)];
        let headers = headers.map(|(name, value)| (name.into(), Value::Integer(value))).into();
        let properties = Properties { headers, priority: Some(9), ..Properties::default() };
        let message = Message::with_properties(&Envelope::default(), &properties, b"");
        let dialects = Dialects::default();
        for count in [0, MAX_SEARCHED_NAMES] {
            let absent: String = (0..count).map(|it| format!("h{it} IS NULL AND ")).collect();
            let accepts = |condition: &str| {
                let selector = Selector::parse(&format!("{absent}{condition}")).unwrap();
                selector.accepts(&Subject::new(&message, &dialects))
            };
            assert!(accepts("twice = 1 AND priority = 9 AND timestamp = 4"));
            assert!(!accepts("twice = 2 OR priority = 3"));
        }
    }
}
