//! A time is a count of milliseconds since the epoch, and calendars are in UTC.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use sqlparser::ast::{Expr, Interval, Value};

use crate::{Mistake, Scalar};

const DAY_MS: i64 = 86_400_000;
/// Keeps sums of times and intervals far from overflow.
const MAX_INTERVAL_DAYS: i64 = 36_500;

pub(crate) const UNITS: &[&str] = &["year", "month", "week", "day", "hour", "minute", "second"];
pub(crate) const PARTS: &[&str] =
    &["year", "month", "week", "day", "hour", "minute", "second", "dow", "doy", "epoch"];

/// A number as it is, or text in RFC 3339; within the years -9999 to 9999.
#[inline]
pub fn to_ms(value: &Scalar<'_>) -> Option<i64> {
    let ms = match value {
        Scalar::Integer(ms) => *ms,
        Scalar::Text(text) => match value.to_integer() {
            Some(ms) => ms,
            None => text.parse::<Timestamp>().ok()?.as_millisecond(),
        },
        _ => value.to_integer()?,
    };
    Timestamp::from_millisecond(ms).is_ok().then_some(ms)
}

/// In RFC 3339, with milliseconds.
pub fn to_text(ms: i64) -> Option<String> {
    Timestamp::from_millisecond(ms).ok().map(|time| format!("{time:.3}"))
}

pub(crate) fn format(ms: i64, format: &str) -> Result<String, jiff::Error> {
    jiff::fmt::strtime::format(format, Timestamp::from_millisecond(ms)?)
}

/// The length of `INTERVAL '3' MINUTE`, or of `INTERVAL '3 minutes'`.
pub fn interval_ms(tree: &Expr) -> Result<i64, Mistake> {
    let cause = "expected an interval in whole milliseconds, such as INTERVAL '5' SECOND \
                 (or MILLISECOND, MINUTE, HOUR, DAY, WEEK)";
    let ms = length_ms(tree).ok_or_else(|| Mistake::about(tree, cause))?;
    if ms > MAX_INTERVAL_DAYS * DAY_MS {
        let cause = format!("an interval may be at most {MAX_INTERVAL_DAYS} days long");
        return Err(Mistake::about(tree, cause));
    }
    Ok(ms)
}

fn length_ms(tree: &Expr) -> Option<i64> {
    let Expr::Interval(Interval {
        value,
        leading_field,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    }) = tree
    else {
        return None;
    };
    let Expr::Value(value) = &**value else { return None };
    let (Value::SingleQuotedString(text) | Value::Number(text, _)) = &value.value else {
        return None;
    };
    let (count, unit) = match leading_field {
        Some(unit) => (text.trim(), unit.to_string()),
        None => text.trim().split_once(' ').map(|(count, unit)| (count, unit.trim().into()))?,
    };
    let unit = unit.to_lowercase();
    let ms = count.parse::<f64>().ok()? * unit_ms(unit.strip_suffix('s').unwrap_or(&unit))? as f64;
    (ms >= 0.0 && (ms - ms.round()).abs() < 1e-6).then_some(ms.round() as i64)
}

fn unit_ms(unit: &str) -> Option<i64> {
    Some(match unit {
        "millisecond" => 1,
        "second" => 1000,
        "minute" => 60_000,
        "hour" => 3_600_000,
        "day" => DAY_MS,
        "week" => 7 * DAY_MS,
        _ => return None,
    })
}

fn calendar(ms: i64) -> Option<DateTime> {
    Timestamp::from_millisecond(ms).ok().map(|time| Offset::UTC.to_datetime(time))
}

/// Weeks start on Monday.
pub(crate) fn truncate(unit: &str, ms: i64) -> Option<i64> {
    let days_past = match unit {
        "year" => calendar(ms)?.day_of_year() - 1,
        "month" => i16::from(calendar(ms)?.day()) - 1,
        "week" => calendar(ms)?.weekday().to_monday_zero_offset().into(),
        _ => return Some(ms - ms.rem_euclid(unit_ms(unit)?)),
    };
    Some(ms - ms.rem_euclid(DAY_MS) - i64::from(days_past) * DAY_MS)
}

pub(crate) fn part(part: &str, ms: i64) -> Option<i64> {
    let time = calendar(ms)?;
    Some(match part {
        "year" => time.year().into(),
        "month" => time.month().into(),
        "week" => time.date().iso_week_date().week().into(),
        "day" => time.day().into(),
        "hour" => time.hour().into(),
        "minute" => time.minute().into(),
        "second" => time.second().into(),
        "dow" => time.weekday().to_sunday_zero_offset().into(),
        "doy" => time.day_of_year().into(),
        "epoch" => ms.div_euclid(1000),
        _ => return None,
    })
}
