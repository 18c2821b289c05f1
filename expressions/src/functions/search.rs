//! The functions that take a regular expression. Patterns are literals, compiled once.

use std::time::{Duration, Instant};

use regex::{Captures, Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};
use sqlparser::ast::{Expr, Value};

use super::{MAX_TEXT_BYTES, part_of};
use crate::{Meter, Mistake, Scalar, json, quoted};

/// Bounds a pattern's memory, and the work for each byte of text.
const MAX_COMPILED_BYTES: usize = 2 << 20;
/// Compiling a pattern recurses this far.
const MAX_NESTING: u32 = 32;
/// All matches must be found within this, and a little more for each byte of text.
const BASE_TIME: Duration = Duration::from_millis(100);
const MICROSECONDS_PER_BYTE: u64 = 4;
const MATCHES_PER_LAP: usize = 16;
/// A thread that was kept waiting once or twice is not a slow search.
const MIN_LAPS: u32 = 8;
/// Each step copies the places of all groups, and this many of them double its cost.
const GROUPS_PER_STEP: usize = 16;

#[derive(Debug)]
pub(crate) struct Search {
    regex: Regex,
    /// The most steps that one search takes for each byte.
    width: usize,
    purpose: Purpose,
}

#[derive(Debug)]
enum Purpose {
    Test,
    Extract { group: usize },
    ExtractAll { group: usize },
    Replace { with: Box<str> },
    Split,
}

impl Search {
    /// `None` if `name` is another function's. The first argument is the text to search.
    pub fn new(tree: &Expr, name: &str, arguments: &[&Expr]) -> Result<Option<Self>, Mistake> {
        let rest = match name {
            "regexp_like" | "regexp_split" => "",
            "regexp_extract" | "regexp_extract_all" => ", then perhaps a group's number",
            "regexp_replace" => ", then a replacement in single quotes",
            _ => return Ok(None),
        };
        let usage = || Mistake::about(tree, format!("{name} takes a text and a pattern{rest}"));
        let [_, pattern, rest @ ..] = arguments else { return Err(usage()) };
        let regex = regex(pattern)?;
        let purpose = match (name, rest) {
            ("regexp_like", []) => Purpose::Test,
            ("regexp_split", []) => Purpose::Split,
            ("regexp_extract", [] | [_]) => Purpose::Extract { group: group(&regex, rest)? },
            ("regexp_extract_all", [] | [_]) => Purpose::ExtractAll { group: group(&regex, rest)? },
            ("regexp_replace", [with]) => {
                Purpose::Replace { with: quoted(with).ok_or_else(usage)?.into() }
            }
            _ => return Err(usage()),
        };
        let places = regex_syntax::parse(regex.as_str()).map_or(usize::MAX, |tree| places(&tree));
        let width = places.saturating_mul(1 + regex.captures_len() / GROUPS_PER_STEP);
        Ok(Some(Self { regex, width, purpose }))
    }

    pub fn apply<'a>(&self, subject: Scalar<'a>, meter: &Meter) -> Scalar<'a> {
        let may_search = |text: &str| meter.allows_search(self.width, text.len());
        let Some(text) = subject.into_text().filter(|text| may_search(text)) else {
            return Scalar::Null;
        };
        let regex = &self.regex;
        let result = match &self.purpose {
            Purpose::Test => Some(Scalar::Bool(regex.is_match(&text))),
            Purpose::Extract { group: 0 } => part_of(text, |text| Some(regex.find(text)?.as_str())),
            Purpose::Extract { group } => {
                part_of(text, |text| Some(regex.captures(text)?.get(*group)?.as_str()))
            }
            Purpose::ExtractAll { group } => {
                paced(&text, &may_search, regex.captures_iter(&text), |matches| {
                    array(matches.filter_map(|groups| Some(groups.get(*group)?.as_str())))
                })
            }
            Purpose::Split => paced(&text, &may_search, regex.split(&text), |parts| array(parts)),
            Purpose::Replace { with } => {
                paced(&text, &may_search, regex.captures_iter(&text), |matches| {
                    replace(&text, matches, with)
                })
            }
        };
        result.unwrap_or(Scalar::Null)
    }
}

/// The search for each match can read on to the end of the text, as `<[^>]*>|.` does in `<<<<`, and
/// only the time shows it. Gives what `consume` makes of `matches`, unless they took too long.
fn paced<T>(
    text: &str,
    may_search: &dyn Fn(&str) -> bool,
    matches: impl Iterator<Item = T>,
    consume: impl FnOnce(&mut dyn Iterator<Item = T>) -> Option<Scalar<'static>>,
) -> Option<Scalar<'static>> {
    let allowed = BASE_TIME + Duration::from_micros(MICROSECONDS_PER_BYTE * text.len() as u64);
    let (mut spent, mut lap_start) = (Duration::ZERO, None);
    let mut in_time = (1_usize..).zip(matches).map_while(|(count, found)| {
        if count.is_multiple_of(MATCHES_PER_LAP) {
            let now = Instant::now();
            spent += (now - lap_start.replace(now).unwrap_or(now)).min(allowed / MIN_LAPS);
        }
        (spent <= allowed && may_search(text)).then_some(found)
    });
    consume(&mut in_time).filter(|_| spent <= allowed)
}

fn replace(
    text: &str,
    matches: &mut dyn Iterator<Item = Captures<'_>>,
    with: &str,
) -> Option<Scalar<'static>> {
    let (mut result, mut copied) = (String::new(), 0);
    let references = with.matches('$').count();
    for groups in matches {
        let found = groups.get(0)?;
        if result.len() + references * found.len() > MAX_TEXT_BYTES {
            return None;
        }
        result.push_str(&text[copied..found.start()]);
        groups.expand(with, &mut result);
        copied = found.end();
    }
    Some(Scalar::Text((result + &text[copied..]).into()))
}

fn array<'t>(parts: impl Iterator<Item = &'t str>) -> Option<Scalar<'static>> {
    let array = json::array(parts.map(|part| Scalar::Text(part.into())));
    matches!(&array, Scalar::Json(text) if text.len() <= MAX_TEXT_BYTES).then_some(array)
}

fn regex(pattern: &Expr) -> Result<Regex, Mistake> {
    let text = quoted(pattern)
        .ok_or_else(|| Mistake::about(pattern, "expected a pattern in single quotes"))?;
    let built =
        RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).nest_limit(MAX_NESTING).build();
    built.map_err(|error| {
        // The lines above the last one repeat the pattern.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Mistake::about(pattern, format!("not a valid pattern: {cause}"))
    })
}

/// How many places in the pattern a search can be at, at once.
fn places(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(group) => places(&group.sub).saturating_add(1),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            places(&repetition.sub).saturating_mul(copies as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(places).fold(0, usize::saturating_add)
        }
    }
}

/// Unless one is named, it is the first group, or the whole match if the pattern has none.
fn group(regex: &Regex, named: &[&Expr]) -> Result<usize, Mistake> {
    let last = regex.captures_len() - 1;
    let [tree] = named else { return Ok(last.min(1)) };
    if let Expr::Value(value) = tree
        && let Value::Number(digits, _) = &value.value
        && let Some(group) = digits.parse().ok().filter(|group| *group <= last)
    {
        return Ok(group);
    }
    Err(Mistake::about(tree, format!("expected a group's number, from 0 to {last}")))
}
