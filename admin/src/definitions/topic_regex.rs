//! RabbitMQ's topic permissions, which are regular expressions on routing keys, as MQTT filters.
//! The filters never allow a topic that the expression does not.

use super::plan::check_filter;

/// Groups multiply, so a short expression could ask for millions.
const MAX_ALTERNATIVES: usize = 256;
/// Each can stand for any one level. Only the last can stand for more.
const ANY_LEVEL: [&str; 3] = ["[^.]*", r"[^\.]*", ".*"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Write,
    Read,
}

pub(super) fn is_everything(regex: &str) -> bool {
    matches!(regex, ".*" | "^.*" | "^.*$" | ".*$")
}

/// Also says whether the filters allow all that the expression does.
pub(super) fn filters(regex: &str, verb: Verb, vhost: &str) -> (Vec<String>, bool) {
    match regex {
        "" | "^$" => return (Vec::new(), true),
        _ if is_everything(regex) => return (vec!["#".into()], true),
        _ => {}
    }
    let Some(alternatives) = alternatives(&regex.replace("{vhost}", vhost)) else {
        return (Vec::new(), false);
    };
    let translated: Vec<_> = alternatives.iter().map(|text| filter(text, verb)).collect();
    let is_exact = translated.iter().all(|filter| matches!(filter, Some((_, true))));
    (translated.into_iter().flatten().map(|(filter, _)| filter).collect(), is_exact)
}

/// Multiplies out `|` and plain groups. `None` for one that is nested, repeated or escaped.
fn alternatives(regex: &str) -> Option<Vec<String>> {
    let regex = regex.replace("(?:", "(");
    let has_class =
        ANY_LEVEL.iter().fold(regex.clone(), |rest, any| rest.replace(any, "")).contains('[');
    if has_class || [r"\(", r"\)", r"\|", r"\Q", "(?"].iter().any(|part| regex.contains(part)) {
        return None;
    }
    let (mut finished, mut open, mut rest) = (Vec::new(), vec![String::new()], regex.as_str());
    while !rest.is_empty() {
        let choices;
        (choices, rest) = match rest.find(['(', '|']) {
            Some(0) if rest.starts_with('|') => {
                finished.extend(std::mem::replace(&mut open, vec![String::new()]));
                ("", &rest[1..])
            }
            Some(0) => rest[1..].split_once(')')?,
            found => rest.split_at(found.unwrap_or(rest.len())),
        };
        let is_repeated = rest.starts_with(['*', '+', '?']) || rest.starts_with('{');
        let count = finished.len() + open.len() * choices.split('|').count();
        if choices.contains('(')
            || is_repeated && !starts_with_name(rest)
            || count > MAX_ALTERNATIVES
        {
            return None;
        }
        let extend = |start| choices.split('|').map(move |choice| format!("{start}{choice}"));
        open = open.into_iter().flat_map(extend).collect();
    }
    Some([finished, open].concat())
}

fn starts_with_name(text: &str) -> bool {
    text.starts_with("{username}") || text.starts_with("{client_id}")
}

fn filter(regex: &str, verb: Verb) -> Option<(String, bool)> {
    let mut is_exact = regex.starts_with('^');
    let regex = regex.strip_prefix('^').unwrap_or(regex);
    let body = regex.strip_suffix('$').unwrap_or(regex);
    let is_open = body == regex || body.ends_with(".*");
    let (mut rest, mut filter) = (body.strip_suffix(".*").unwrap_or(body), String::new());
    while let Some(first) = rest.chars().next() {
        let (text, length) = if let Some(any) = ANY_LEVEL.iter().find(|any| rest.starts_with(**any))
        {
            is_exact &= *any != ".*";
            ("+", any.len())
        } else if starts_with_name(rest) {
            let length = rest.find('}')? + 1;
            (&rest[..length], length)
        } else {
            let length = if first == '\\' { 2 } else { first.len_utf8() };
            (literal(rest.get(..length)?)?, length)
        };
        filter.push_str(text);
        rest = &rest[length..];
    }
    if is_open {
        let is_at_level = filter.is_empty() || filter.ends_with('/');
        is_exact &= is_at_level;
        filter.push_str(match verb {
            _ if !is_at_level => "/#",
            // `a/#` takes in `a` itself. So does RabbitMQ's binding `a.#`, but not its key `a.`.
            Verb::Write if !filter.is_empty() => "+/#",
            _ => "#",
        });
    }
    check_filter(&filter).is_ok().then_some((filter, is_exact))
}

/// One character of a key, perhaps escaped, as it is in a topic. A bare dot is taken for a dot.
fn literal(text: &str) -> Option<&str> {
    match text {
        "." | r"\." => Some("/"),
        "/" | r"\/" => Some("."),
        r"\-" | r"\_" | r"\:" | r"\ " => Some(&text[1..]),
        _ => (!text.contains(|c| r"\^$|?*+()[]{}#".contains(c))).then_some(text),
    }
}

#[cfg(test)]
mod tests {
    use regex_lite::Regex;

    use super::*;

    #[test]
    fn usual_expressions_keep_their_meaning_and_others_are_narrowed() {
        for (regex, expected, is_exact) in [
            (r"^plant\.{client_id}\..*", "plant/{client_id}/+/#", true),
            (r"^(a|b)\.[^.]*\.v1/2$|^{vhost}$", "a/+/v1.2 b/+/v1.2 shop", true),
            (r"^{username}-.*", "{username}-/#", false),
            (r"logs\.", "logs/+/#", false),
            (r"^a$|^b\d+$", "a", false),
            (r"^(?!secret).*", "", false),
            (r"^(ab)?c$", "", false),
            (r"^a\.#$", "", false),
        ] {
            let (filters, found_exact) = filters(regex, Verb::Write, "shop");
            assert_eq!((filters.join(" "), found_exact), (expected.into(), is_exact), "{regex}");
        }
        assert_eq!(filters(r"^a\.", Verb::Read, "/"), (vec!["a/#".to_owned()], true));
    }

    #[test]
    fn no_filter_allows_a_key_that_its_expression_does_not() {
        let parts: Vec<_> = r"a b \. \. . .* [^.]* ^ $ ( ) | ? * + \ [ ] /".split(' ').collect();
        let mut allowed = 0;
        for seed in 0..20_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let regex: String =
                (0..rng.usize(1..8)).map(|_| parts[rng.usize(..parts.len())]).collect();
            let Ok(compiled) = Regex::new(&regex) else { continue };
            for filter in filters(&regex, Verb::Write, "/").0 {
                let level = ["", "a", "c"][rng.usize(..3)];
                let topic = filter.replace("/#", ["", "/", "/c/d"][rng.usize(..3)]);
                let topic = topic.replace(['+', '#'], level);
                let key = topic.replace('/', "\0").replace('.', "/").replace('\0', ".");
                assert!(compiled.is_match(&key), "{regex} gave {filter}, which allows {key}");
                allowed += 1;
            }
        }
        assert!(allowed > 1_000, "{allowed}");
    }
}
