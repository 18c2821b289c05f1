//! Short ways to write methods and tables.

use amq_protocol::types::{AMQPValue, FieldTable};

/// A method, whose unnamed fields are zero: `method!(queue::Purge { queue: "jobs" })`.
macro_rules! method {
    ($class:ident::$name:ident $({ $($field:ident $(: $value:expr)?),* $(,)? })?) => {{
        #[allow(unused_mut)]
        let mut method = amq_protocol::protocol::$class::$name::default();
        $($(method.$field = method!(@value $field $($value)?).into();)*)?
        class!($class)(amq_protocol::protocol::$class::AMQPMethod::$name(method))
    }};
    (@value $field:ident) => { $field };
    (@value $field:ident $value:expr) => { $value };
}

/// A pattern for a method: `is!(basic::Ack, ack)`.
macro_rules! is {
    ($class:ident::$name:ident) => { is!($class::$name, _) };
    (basic::$name:ident, $fields:pat) => { is!(@ Basic basic $name $fields) };
    (channel::$name:ident, $fields:pat) => { is!(@ Channel channel $name $fields) };
    (connection::$name:ident, $fields:pat) => { is!(@ Connection connection $name $fields) };
    (exchange::$name:ident, $fields:pat) => { is!(@ Exchange exchange $name $fields) };
    (queue::$name:ident, $fields:pat) => { is!(@ Queue queue $name $fields) };
    (@ $variant:ident $class:ident $name:ident $fields:pat) => {
        amq_protocol::protocol::AMQPClass::$variant(
            amq_protocol::protocol::$class::AMQPMethod::$name($fields),
        )
    };
}

#[rustfmt::skip]
macro_rules! class {
    (access) => { amq_protocol::protocol::AMQPClass::Access };
    (basic) => { amq_protocol::protocol::AMQPClass::Basic };
    (channel) => { amq_protocol::protocol::AMQPClass::Channel };
    (confirm) => { amq_protocol::protocol::AMQPClass::Confirm };
    (connection) => { amq_protocol::protocol::AMQPClass::Connection };
    (exchange) => { amq_protocol::protocol::AMQPClass::Exchange };
    (queue) => { amq_protocol::protocol::AMQPClass::Queue };
    (tx) => { amq_protocol::protocol::AMQPClass::Tx };
}

/// A field table: `table! { "x-max-length" => 2 }`.
macro_rules! table {
    ($($name:expr => $value:expr),* $(,)?) => {
        amq_protocol::types::FieldTable::from(std::collections::BTreeMap::from([
            $(($name.into(), $crate::client::value($value))),*
        ]))
    };
}

pub fn value(value: impl IntoValue) -> AMQPValue {
    value.into_value()
}

pub trait IntoValue {
    fn into_value(self) -> AMQPValue;
}

impl IntoValue for &str {
    fn into_value(self) -> AMQPValue {
        AMQPValue::LongString(self.into())
    }
}

impl<T: IntoValue, const N: usize> IntoValue for [T; N] {
    fn into_value(self) -> AMQPValue {
        AMQPValue::FieldArray(Vec::from(self.map(value)).into())
    }
}

macro_rules! values {
    ($($type:ty),*) => {$(
        impl IntoValue for $type {
            fn into_value(self) -> AMQPValue {
                self.into()
            }
        }
    )*};
}

values!(bool, i32, i64, AMQPValue, FieldTable);
