//! The bytes on the wire.
//!
//! Methods are amq-protocol's. What comes with every message is sliced here instead, which copies
//! nothing and keeps property bytes as the publisher wrote them.

pub mod frame;
mod method;
mod properties;
mod reader;
pub mod table;

pub use method::{MethodId, parse_method, write_method};
pub use properties::{Property, RawProperties, insert_integer_header};
pub use reader::Reader;
