//! Frames as bytes.

mod frame;
mod parser;
#[cfg(test)]
mod tests;
mod version;

pub use frame::{Frame, Verb, parse_flag};
pub use parser::{FrameLimits, Parsed, Parser, find_receipt};
pub use version::{Version, unescape};
