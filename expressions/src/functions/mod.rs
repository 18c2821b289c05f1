//! The built-in functions. One that cannot make sense of its arguments gives NULL.

mod general;
mod maths;
mod search;
mod text;

use std::borrow::Cow;
use std::ops::RangeInclusive;

pub use general::is_sampled;
pub(crate) use general::{
    AS_BOOLEAN, AS_FLOAT, AS_INTEGER, AS_JSON, AS_TEXT, AS_TIME, DATE_PART, SAME,
};
pub(crate) use search::Search;
use smallvec::SmallVec;
pub(crate) use text::JOIN;

use crate::Scalar;

/// A longer result is NULL, or nested calls could make text grow exponentially.
const MAX_TEXT_BYTES: usize = 16 << 20;
/// All arguments are held at once.
const MAX_ARGUMENTS: usize = 64;
/// A longer list may hold no more new text than this many could.
const FEW_ARGUMENTS: usize = 3;

type Body = for<'a> fn(&mut [Scalar<'a>]) -> Option<Scalar<'a>>;

#[derive(Debug)]
pub(crate) struct Function {
    names: &'static [&'static str],
    arity: RangeInclusive<usize>,
    body: Body,
}

const fn function(
    names: &'static [&'static str],
    arity: RangeInclusive<usize>,
    body: Body,
) -> Function {
    Function { names, arity, body }
}

impl Function {
    pub fn named(name: &str, arguments: usize) -> Result<&'static Self, String> {
        let mut all =
            [general::ALL, maths::ALL, text::ALL].into_iter().flatten().chain([&DATE_PART]);
        let function = all.find(|function| function.names.contains(&name));
        let function = function.ok_or_else(|| format!("there is no function {name}"))?;
        match (*function.arity.start(), *function.arity.end()) {
            _ if function.arity.contains(&arguments) => Ok(function),
            (1, 1) => Err(format!("{name} takes 1 argument")),
            (least, most) if least == most => Err(format!("{name} takes {least} arguments")),
            (least, most) => Err(format!("{name} takes {least} to {most} arguments")),
        }
    }

    #[inline]
    pub fn call<'a>(&self, arguments: impl Iterator<Item = Scalar<'a>>) -> Scalar<'a> {
        let (mut values, mut made_bytes) = (SmallVec::<[_; FEW_ARGUMENTS]>::new(), 0);
        for value in arguments {
            if let Scalar::Text(Cow::Owned(text)) | Scalar::Json(Cow::Owned(text)) = &value {
                made_bytes += text.len();
            }
            if values.len() >= FEW_ARGUMENTS && made_bytes > FEW_ARGUMENTS * MAX_TEXT_BYTES {
                return Scalar::Null;
            }
            values.push(value);
        }
        match (self.body)(&mut values) {
            Some(Scalar::Text(Cow::Owned(text)) | Scalar::Json(Cow::Owned(text)))
                if text.len() > MAX_TEXT_BYTES =>
            {
                Scalar::Null
            }
            result => result.unwrap_or(Scalar::Null),
        }
    }
}

/// Whether a text could be made of them all.
fn fit(arguments: &[Scalar<'_>]) -> bool {
    arguments.iter().map(Scalar::text_bytes).sum::<usize>() <= MAX_TEXT_BYTES
}

fn take<'a>(argument: &mut Scalar<'a>) -> Scalar<'a> {
    std::mem::replace(argument, Scalar::Null)
}

fn take_text<'a>(argument: &mut Scalar<'a>) -> Option<Cow<'a, str>> {
    take(argument).into_text()
}

/// A part of `text`, borrowed if `text` is.
fn part_of<'a>(text: Cow<'a, str>, pick: impl FnOnce(&str) -> Option<&str>) -> Option<Scalar<'a>> {
    Some(Scalar::Text(match text {
        Cow::Borrowed(text) => pick(text)?.into(),
        Cow::Owned(text) => pick(&text)?.to_owned().into(),
    }))
}
