//! JSON as text. Arrays and objects are never built: values are found in place, and borrowed.

mod paths;
mod scanner;

use std::borrow::Cow;

pub use paths::{Paths, Step};
use scanner::Scanner;

use crate::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not valid JSON (at byte {0})")]
pub struct Invalid(usize);

/// Has `scan` pass a value, after which `text` must end.
#[inline(always)]
fn whole<'t, T>(
    text: &'t str,
    scan: impl FnOnce(&mut Scanner<'t>) -> Option<T>,
) -> Result<T, Invalid> {
    let mut scanner = Scanner::new(text);
    scan(&mut scanner).filter(|_| scanner.peek().is_none()).ok_or(Invalid(scanner.at + 1))
}

pub fn parse(text: &str) -> Result<Scalar<'_>, Invalid> {
    whole(text, Scanner::value).map(decode)
}

/// The value of a piece of JSON that this module found. An empty piece is NULL.
#[inline]
pub fn decode(piece: &str) -> Scalar<'_> {
    match piece.as_bytes().first() {
        None | Some(b'n') => Scalar::Null,
        Some(b'"') => Scalar::Text(unquote(piece)),
        Some(b'{' | b'[') => Scalar::Json(piece.into()),
        Some(b't') => Scalar::Bool(true),
        Some(b'f') => Scalar::Bool(false),
        Some(_) => Scalar::parse_number(piece).unwrap_or(Scalar::Null),
    }
}

/// Half a surrogate pair is no character, so a string that has one keeps its escapes.
#[inline]
fn unquote(quoted: &str) -> Cow<'_, str> {
    let inner = &quoted[1..quoted.len() - 1];
    if inner.bytes().any(|byte| byte == b'\\') {
        return serde_json::from_str(quoted).map_or(inner.into(), Cow::Owned);
    }
    inner.into()
}

/// Gives each member of an object: its name, and its value as a piece for [`decode`].
pub fn members<'t>(text: &'t str, mut member: impl FnMut(&str, &'t str)) -> Result<(), Invalid> {
    whole(text, |scanner| {
        scanner.object(|scanner, name| scanner.value().map(|value| member(&unquote(name), value)))
    })
}

/// Gives each element of an array, as a piece for [`decode`].
pub fn elements<'t>(text: &'t str, mut element: impl FnMut(&'t str)) -> Result<(), Invalid> {
    whole(text, |scanner| scanner.array(|scanner| scanner.value().map(&mut element)))
}

pub fn write(value: &Scalar<'_>, out: &mut Vec<u8>) {
    let written = match value {
        Scalar::Null => return out.extend_from_slice(b"null"),
        Scalar::Json(text) => return out.extend_from_slice(text.as_bytes()),
        Scalar::Bool(truth) => serde_json::to_writer(out, truth),
        Scalar::Integer(integer) => serde_json::to_writer(out, integer),
        Scalar::Float(float) => serde_json::to_writer(out, float),
        Scalar::Text(text) => serde_json::to_writer(out, text.as_ref()),
    };
    written.expect("a vector takes every write");
}

pub fn array<'a>(values: impl IntoIterator<Item = Scalar<'a>>) -> Scalar<'static> {
    let mut out = vec![b'['];
    for value in values {
        if out.len() > 1 {
            out.push(b',');
        }
        write(&value, &mut out);
    }
    out.push(b']');
    Scalar::Json(String::from_utf8(out).expect("JSON is text").into())
}

pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Scalar<'a>)>) -> Scalar<'static> {
    let mut out = vec![b'{'];
    for (name, value) in members {
        if out.len() > 1 {
            out.push(b',');
        }
        write(&Scalar::Text(name.into()), &mut out);
        out.push(b':');
        write(&value, &mut out);
    }
    out.push(b'}');
    Scalar::Json(String::from_utf8(out).expect("JSON is text").into())
}
