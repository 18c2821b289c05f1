//! Functions of text. Positions count characters, from 1.

use std::borrow::Cow;

use super::{Function, MAX_ARGUMENTS, MAX_TEXT_BYTES, fit, function, part_of, take_text};
use crate::{Scalar, json};

/// `||`, which unlike `concat` is NULL if either side is.
pub(crate) static JOIN: Function = function(&[], 2..=2, |args| {
    Some(Scalar::Text(take_text(&mut args[0])? + take_text(&mut args[1])?))
});

pub(super) static ALL: &[Function] = &[
    function(&["lower"], 1..=1, |args| owned(take_text(&mut args[0])?.to_lowercase())),
    function(&["upper"], 1..=1, |args| owned(take_text(&mut args[0])?.to_uppercase())),
    function(&["length", "char_length"], 1..=1, |args| {
        Some(Scalar::Integer(take_text(&mut args[0])?.chars().count() as i64))
    }),
    function(&["concat"], 1..=MAX_ARGUMENTS, |args| {
        fit(args).then(|| {
            Scalar::Text(Vec::from_iter(args.iter_mut().filter_map(take_text)).concat().into())
        })
    }),
    function(&["trim"], 1..=2, |args| trim(args, |text, unwanted| text.trim_matches(unwanted))),
    function(&["ltrim"], 1..=2, |args| {
        trim(args, |text, unwanted| text.trim_start_matches(unwanted))
    }),
    function(&["rtrim"], 1..=2, |args| {
        trim(args, |text, unwanted| text.trim_end_matches(unwanted))
    }),
    function(&["substr"], 2..=3, |args| {
        let text = take_text(&mut args[0])?;
        let start = match args[1].to_integer()? {
            start @ 0.. => start - 1,
            from_end => text.chars().count() as i64 + from_end,
        };
        let length = args.get(2).map_or(Some(i64::MAX), Scalar::to_integer)?;
        characters(text, start, length)
    }),
    function(&["left"], 2..=2, |args| {
        characters(take_text(&mut args[0])?, 0, args[1].to_integer()?)
    }),
    function(&["right"], 2..=2, |args| {
        let (text, length) = (take_text(&mut args[0])?, args[1].to_integer()?.max(0));
        let start = text.chars().count() as i64 - length;
        characters(text, start, length)
    }),
    function(&["replace"], 3..=3, |args| {
        let ([text, from], to) = (two_texts(args)?, take_text(&mut args[2])?);
        if from.is_empty() {
            return Some(Scalar::Text(text));
        }
        let added = text.matches(&*from).count().saturating_mul(to.len());
        (added <= MAX_TEXT_BYTES).then(|| Scalar::Text(text.replace(&*from, &to).into()))
    }),
    function(&["strpos", "instr"], 2..=2, |args| {
        let [text, part] = two_texts(args)?;
        let position = text.find(&*part).map_or(0, |at| text[..at].chars().count() + 1);
        Some(Scalar::Integer(position as i64))
    }),
    function(&["contains"], 2..=2, |args| test(args, |text, part| text.contains(part))),
    function(&["starts_with"], 2..=2, |args| test(args, |text, part| text.starts_with(part))),
    function(&["ends_with"], 2..=2, |args| test(args, |text, part| text.ends_with(part))),
    function(&["split"], 2..=2, |args| {
        let [text, separator] = two_texts(args)?;
        let parts =
            text.split(&*separator).filter(|part| !(separator.is_empty() && part.is_empty()));
        Some(json::array(parts.map(|part| Scalar::Text(part.into()))))
    }),
    function(&["split_part"], 3..=3, |args| {
        let [text, separator] = two_texts(args)?;
        let index = usize::try_from(args[2].to_integer()?).ok()?.checked_sub(1)?;
        part_of(text, |text| text.split(&*separator).nth(index))
    }),
    function(&["words"], 1..=1, |args| {
        let text = take_text(&mut args[0])?;
        let is_apostrophe = |char| matches!(char, '\'' | '’');
        let runs = text.split(|char: char| !char.is_alphanumeric() && !is_apostrophe(char));
        let words = runs.map(|run| run.trim_matches(is_apostrophe)).filter(|word| !word.is_empty());
        Some(json::array(words.map(|word| Scalar::Text(word.into()))))
    }),
];

fn owned<'a>(text: String) -> Option<Scalar<'a>> {
    Some(Scalar::Text(text.into()))
}

fn two_texts<'a>(args: &mut [Scalar<'a>]) -> Option<[Cow<'a, str>; 2]> {
    Some([take_text(&mut args[0])?, take_text(&mut args[1])?])
}

fn test<'a>(args: &mut [Scalar<'a>], holds: fn(&str, &str) -> bool) -> Option<Scalar<'a>> {
    two_texts(args).map(|[text, part]| Scalar::Bool(holds(&text, &part)))
}

fn trim<'a>(
    args: &mut [Scalar<'a>],
    cut: for<'t> fn(&'t str, &dyn Fn(char) -> bool) -> &'t str,
) -> Option<Scalar<'a>> {
    let text = take_text(&mut args[0])?;
    let Some(unwanted) = args.get_mut(1) else {
        return part_of(text, |text| Some(cut(text, &char::is_whitespace)));
    };
    let mut unwanted: Vec<_> = take_text(unwanted)?.chars().collect();
    unwanted.sort_unstable();
    part_of(text, |text| Some(cut(text, &|char| unwanted.binary_search(&char).is_ok())))
}

/// As much of the range as lies within `text`. `start` counts from 0.
fn characters(text: Cow<'_, str>, start: i64, length: i64) -> Option<Scalar<'_>> {
    let offset = |text: &str, chars: i64| {
        text.char_indices().nth(chars.max(0) as usize).map_or(text.len(), |(at, _)| at)
    };
    let end = start.saturating_add(length.max(0));
    part_of(text, |text| Some(&text[offset(text, start)..offset(text, end)]))
}
