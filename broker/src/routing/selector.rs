//! Selectors: which names an SQL condition may use, and what they mean for a message.

use troika_expressions::{Expression, Scalar};

use super::Subject;
use crate::{Properties, Refusal, RefusalKind, Value};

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
        self.0.is_true(&|name| subject.properties().field(name))
    }
}

impl Properties {
    /// Typed properties go by their STOMP and their JMS names; any other name is a header's.
    pub fn field<'a>(&'a self, name: &str) -> Scalar<'a> {
        let text = |text: &'a Option<String>| text.as_deref().map(|text| Scalar::Text(text.into()));
        let typed = match name {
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
        };
        typed.unwrap_or_else(|| match Value::find(&self.headers, name) {
            Some(Value::Bool(value)) => Scalar::Bool(*value),
            Some(Value::Integer(value)) => Scalar::Integer(*value),
            Some(Value::Float(value)) => Scalar::Float(*value),
            other => other.and_then(Value::to_text).map_or(Scalar::Null, Scalar::Text),
        })
    }
}
