//! Functions of numbers. A result that is not finite is NULL.

use super::{Function, function};
use crate::Scalar;
use crate::scalar::Arithmetic;

pub(super) static ALL: &[Function] = &[
    function(&["abs"], 1..=1, |args| match args[0].to_number()? {
        Scalar::Integer(integer) if integer > i64::MIN => Some(Scalar::Integer(integer.abs())),
        _ => on_float(args, f64::abs),
    }),
    function(&["sign"], 1..=1, |args| {
        Some(Scalar::Integer(args[0].to_float()?.partial_cmp(&0.0)? as i64))
    }),
    function(&["floor"], 1..=1, |args| whole(&args[0], f64::floor)),
    function(&["ceil", "ceiling"], 1..=1, |args| whole(&args[0], f64::ceil)),
    function(&["trunc"], 1..=1, |args| whole(&args[0], f64::trunc)),
    function(&["round"], 1..=2, |args| match args.get(1) {
        Some(digits) => round(args[0].to_float()?, digits.to_integer()?),
        None => whole(&args[0], f64::round),
    }),
    function(&["mod"], 2..=2, |args| Some(Arithmetic::Remainder.apply(&args[0], &args[1]))),
    function(&["power", "pow"], 2..=2, |args| on_floats(args, f64::powf)),
    function(&["sqrt"], 1..=1, |args| on_float(args, f64::sqrt)),
    function(&["exp"], 1..=1, |args| on_float(args, f64::exp)),
    function(&["ln"], 1..=1, |args| on_float(args, f64::ln)),
    function(&["log10", "log"], 1..=1, |args| on_float(args, f64::log10)),
    function(&["log2"], 1..=1, |args| on_float(args, f64::log2)),
    function(&["sin"], 1..=1, |args| on_float(args, f64::sin)),
    function(&["cos"], 1..=1, |args| on_float(args, f64::cos)),
    function(&["tan"], 1..=1, |args| on_float(args, f64::tan)),
    function(&["asin"], 1..=1, |args| on_float(args, f64::asin)),
    function(&["acos"], 1..=1, |args| on_float(args, f64::acos)),
    function(&["atan"], 1..=1, |args| on_float(args, f64::atan)),
    function(&["atan2"], 2..=2, |args| on_floats(args, f64::atan2)),
    function(&["radians"], 1..=1, |args| on_float(args, f64::to_radians)),
    function(&["degrees"], 1..=1, |args| on_float(args, f64::to_degrees)),
    function(&["pi"], 0..=0, |_| Some(Scalar::Float(std::f64::consts::PI))),
];

fn on_float<'a>(args: &[Scalar<'a>], operation: fn(f64) -> f64) -> Option<Scalar<'a>> {
    Some(Scalar::finite(operation(args[0].to_float()?)))
}

fn on_floats<'a>(args: &[Scalar<'a>], operation: fn(f64, f64) -> f64) -> Option<Scalar<'a>> {
    Some(Scalar::finite(operation(args[0].to_float()?, args[1].to_float()?)))
}

/// An integer, where one can hold the result.
fn whole<'a>(value: &Scalar<'_>, rounding: fn(f64) -> f64) -> Option<Scalar<'a>> {
    let number = value.to_number()?;
    let Scalar::Float(float) = number else { return Some(number) };
    let rounded = Scalar::Float(rounding(float));
    Some(rounded.to_integer().map_or(rounded, Scalar::Integer))
}

fn round<'a>(value: f64, digits: i64) -> Option<Scalar<'a>> {
    let scale = 10_f64.powi(digits.unsigned_abs().min(300) as i32);
    let rounded =
        if digits < 0 { (value / scale).round() * scale } else { (value * scale).round() / scale };
    Some(Scalar::Float(if rounded.is_finite() { rounded } else { value }))
}
