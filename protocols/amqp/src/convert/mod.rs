//! Between AMQP's types and the core's, which every protocol shares.

mod properties;
mod value;

pub use properties::{read_properties, write_properties};
pub use value::{read_arguments, write_header};
