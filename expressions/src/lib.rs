//! SQL expressions over named values, as in JMS selectors: compiled once, evaluated per message.
//!
//! Logic is three-valued: a missing name is NULL, and NULL is neither true nor false. Evaluation
//! cannot fail. Length and depth are bounded, so no expression can exhaust the stack.
//!
//! A selector is an [`Expression`]. A larger language parses its own statements, and has
//! [`compile`] turn their expressions into [`Node`]s, with a [`Scope`] to say what names mean
//! and a [`Meter`] to bound their time.

mod compile;
mod error;
mod functions;
pub mod json;
mod like;
mod meter;
mod node;
mod scalar;
mod selector;
mod syntax;
pub mod time;

pub use compile::{Scope, arguments, compile, quoted};
pub use error::{Mistake, ParseError};
pub use functions::is_sampled;
pub use meter::{Meter, Overwork};
pub use node::Node;
pub use scalar::Scalar;
pub use selector::Expression;
pub use sqlparser;
