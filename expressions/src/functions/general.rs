//! Casts, choices among values, and functions of times and of JSON.

use std::borrow::Cow;

use twox_hash::XxHash3_64;

use super::{Function, MAX_ARGUMENTS, fit, function, take, take_text};
use crate::scalar::Comparison;
use crate::{Scalar, json, time};

pub(crate) static AS_TEXT: Function =
    function(&[], 1..=1, |args| take_text(&mut args[0]).map(Scalar::Text));
pub(crate) static AS_INTEGER: Function =
    function(&[], 1..=1, |args| numeric(&args[0]).to_integer().map(Scalar::Integer));
pub(crate) static AS_FLOAT: Function =
    function(&[], 1..=1, |args| numeric(&args[0]).to_float().map(Scalar::Float));
pub(crate) static AS_BOOLEAN: Function = function(&[], 1..=1, |args| {
    let value = numeric(&args[0]);
    value.truth().or_else(|| Some(value.to_float()? != 0.0)).map(Scalar::Bool)
});
pub(crate) static AS_TIME: Function = function(&[], 1..=1, |args| {
    args[0].to_number().or_else(|| time::to_ms(&args[0]).map(Scalar::Integer))
});
pub(crate) static AS_JSON: Function = function(&[], 1..=1, |args| match take(&mut args[0]) {
    Scalar::Text(Cow::Borrowed(text)) => json::parse(text).ok(),
    Scalar::Text(text) => json::parse(&text).ok().map(Scalar::into_owned),
    other => Some(other),
});
/// `IS NOT DISTINCT FROM`.
pub(crate) static SAME: Function = function(&[], 2..=2, |args| {
    let equal = Comparison::Equal.holds(&args[0], &args[1]);
    Some(Scalar::Bool(equal.unwrap_or(args[0] == args[1])))
});
pub(crate) static DATE_PART: Function = function(&["date_part"], 2..=2, |args| {
    let part = take_text(&mut args[0])?.to_lowercase();
    time::part(&part, time::to_ms(&args[1])?).map(Scalar::Integer)
});

pub(super) static ALL: &[Function] = &[
    function(&["coalesce", "ifnull"], 1..=MAX_ARGUMENTS, |args| present(args).next()),
    function(&["nullif"], 2..=2, |args| {
        (Comparison::Equal.holds(&args[0], &args[1]) != Some(true)).then(|| take(&mut args[0]))
    }),
    function(&["if", "iif"], 3..=3, |args| {
        Some(take(&mut args[if args[0].truth() == Some(true) { 1 } else { 2 }]))
    }),
    function(&["greatest"], 1..=MAX_ARGUMENTS, |args| present(args).max_by(Scalar::order)),
    function(&["least"], 1..=MAX_ARGUMENTS, |args| present(args).min_by(Scalar::order)),
    function(&["sample"], 2..=2, |args| {
        let key = take_text(&mut args[0])?;
        Some(Scalar::Bool(is_sampled(key.as_bytes(), args[1].to_float()?)))
    }),
    function(&["date_trunc"], 2..=2, |args| {
        let unit = take_text(&mut args[0])?.to_lowercase();
        time::truncate(&unit, time::to_ms(&args[1])?).map(Scalar::Integer)
    }),
    function(&["format_time"], 1..=2, |args| {
        let ms = time::to_ms(&args[0])?;
        let text = match args.get_mut(1) {
            Some(format) => {
                let format = take_text(format).filter(|text| text.len() <= MAX_FORMAT_BYTES)?;
                time::format(ms, &format).ok()
            }
            None => time::to_text(ms),
        };
        text.map(|text| Scalar::Text(text.into()))
    }),
    function(&["json_array"], 0..=MAX_ARGUMENTS, |args| {
        fit(args).then(|| json::array(args.iter_mut().map(take)))
    }),
    function(&["json_object"], 0..=MAX_ARGUMENTS, |args| {
        let members = args.chunks(2).map(|pair| match pair {
            [Scalar::Text(name), value] => Some((name.as_ref(), value.borrowed())),
            _ => None,
        });
        members.collect::<Option<Vec<_>>>().filter(|_| fit(args)).map(json::object)
    }),
    function(&["array_length"], 1..=1, |args| {
        let mut length = 0;
        json::elements(&take_text(&mut args[0])?, |_| length += 1).ok()?;
        Some(Scalar::Integer(length))
    }),
    function(&["array_contains"], 2..=2, |args| {
        let (array, mut found) = (take_text(&mut args[0])?, false);
        let is_it = |piece| Comparison::Equal.holds(&json::decode(piece), &args[1]) == Some(true);
        json::elements(&array, |piece| found |= is_it(piece)).ok()?;
        Some(Scalar::Bool(found))
    }),
];

/// Padding makes a format's result many times as long as the format.
const MAX_FORMAT_BYTES: usize = 1024;

/// True for about `fraction` of all keys, and always for the same ones.
pub fn is_sampled(key: &[u8], fraction: f64) -> bool {
    ((XxHash3_64::oneshot(key) >> 11) as f64) < fraction * (1_u64 << 53) as f64
}

fn present<'a>(arguments: &mut [Scalar<'a>]) -> impl Iterator<Item = Scalar<'a>> {
    arguments.iter_mut().map(take).filter(|value| !value.is_null())
}

/// A cast forgives more than a comparison: white space around text, and booleans as 1 and 0.
fn numeric<'a>(value: &'a Scalar<'_>) -> Scalar<'a> {
    match value {
        Scalar::Text(text) => Scalar::Text(text.trim().into()),
        Scalar::Bool(truth) => Scalar::Integer((*truth).into()),
        other => other.borrowed(),
    }
}
