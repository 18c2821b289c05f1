//! SQL expressions over named values, as in JMS selectors: compiled once, evaluated per message.
//!
//! Logic is three-valued: a missing name is NULL, and NULL is neither true nor false. Evaluation
//! cannot fail. Length and depth are bounded, so no expression can exhaust the stack.

mod compile;
mod error;
mod like;
mod node;
mod scalar;
mod syntax;

pub use error::ParseError;
pub use scalar::Scalar;

#[derive(Debug)]
pub struct Expression {
    source: Box<str>,
    root: node::Node,
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, ParseError> {
        let root = syntax::parse(source).and_then(|tree| compile::compile(&tree));
        Ok(Self { root: root.map_err(|mistake| mistake.within(source))?, source: source.into() })
    }

    /// The text that it was parsed from.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Its value, where `lookup` gives the value of each name.
    pub fn evaluate<'a>(&'a self, lookup: &dyn Fn(&str) -> Scalar<'a>) -> Scalar<'a> {
        self.root.evaluate(lookup)
    }

    /// Whether it is true, rather than false or unknown.
    pub fn is_true<'a>(&'a self, lookup: &dyn Fn(&str) -> Scalar<'a>) -> bool {
        self.evaluate(lookup).truth() == Some(true)
    }
}
