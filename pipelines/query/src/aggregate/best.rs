//! The one value that `min`, `max`, `first` or `last` keeps.

use std::sync::Arc;

use troika_expressions::Scalar;

/// Copies share their text. A sliding window has one for each pane, and the limit counts only one.
#[derive(Clone)]
pub(crate) enum Best {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Arc<str>),
    Json(Arc<str>),
}

impl Best {
    #[inline]
    pub fn new(value: &Scalar<'_>) -> Self {
        match value {
            Scalar::Null => Self::Null,
            Scalar::Bool(truth) => Self::Bool(*truth),
            Scalar::Integer(integer) => Self::Integer(*integer),
            Scalar::Float(float) => Self::Float(*float),
            Scalar::Text(text) => Self::Text(text.as_ref().into()),
            Scalar::Json(text) => Self::Json(text.as_ref().into()),
        }
    }

    #[inline]
    pub fn value(&self) -> Scalar<'_> {
        match self {
            Self::Null => Scalar::Null,
            Self::Bool(truth) => Scalar::Bool(*truth),
            Self::Integer(integer) => Scalar::Integer(*integer),
            Self::Float(float) => Scalar::Float(*float),
            Self::Text(text) => Scalar::Text(text.as_ref().into()),
            Self::Json(text) => Scalar::Json(text.as_ref().into()),
        }
    }
}
