use std::cell::RefCell;

use troika_expressions::{Expression, Scalar};

fn header(name: &str) -> Scalar<'static> {
    match name {
        "colour" | "user" | "select" | "$é.x" => Scalar::Text("red".into()),
        "content-type" => Scalar::Text("50%_it's".into()),
        "ten" => Scalar::Text("10".into()),
        "nine" => Scalar::Text("9".into()),
        "urgent" => Scalar::Text("True".into()),
        "infinite" => Scalar::Text("inf".into()),
        "count" => Scalar::Integer(7),
        "ratio" => Scalar::Float(0.5),
        _ => Scalar::Null,
    }
}

fn assert_all(expected: Scalar<'_>, sources: &[&str]) {
    for source in sources {
        let expression = Expression::parse(source).unwrap_or_else(|e| panic!("{source}: {e}"));
        assert_eq!(expression.evaluate(&|name| header(name)), expected, "{source}");
        assert_eq!(expression.is_true(&|name| header(name)), expected == Scalar::Bool(true));
        assert_eq!(expression.source(), *source);
    }
}

fn seeded() -> fastrand::Rng {
    let seed =
        std::env::var("TEST_SEED").map_or_else(|_| fastrand::u64(..), |s| s.parse().unwrap());
    println!("TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

#[test]
fn true_expressions() {
    assert_all(
        Scalar::Bool(true),
        &[
            "colour = 'red' and colour <> 'Red' AND colour != 'blue'",
            "user = 'red' AND select = 'red' AND $é.x = 'red'",
            "\"content-type\" = '50%_it''s'",
            "ten = 10 AND ten = 10.0 AND ten > 9 AND ten > nine AND ten <= 1e1 AND ten = 10L",
            "urgent AND urgent = TRUE AND urgent <> false",
            "count + 2 * 3 = 13 AND (count + 2) * 3 = 27 AND count - 2 - 1 = 4 AND count % 4 = 3",
            "count / 2 = 3.5 AND -count = -7 AND +ten = 10 AND ratio * ten = 5 AND ratio = .5",
            "9223372036854775807 + 1 > 0 AND 9007199254740993 > 9007199254740992",
            "count BETWEEN 7 AND ten AND count NOT BETWEEN 8 AND 9",
            "colour IN ('blue', 'red') AND ten IN (9, 10) AND colour NOT IN ('blue')",
            "colour IN (NULL, 'red')",
            "ten IN ('10.0', 9, TRUE, 10.0) AND 10 IN (nine, nine, (ten), ten) AND colour NOT IN (1)",
            "colour LIKE 'r_d' AND colour LIKE '%' AND colour NOT LIKE 'r_' AND colour > 'blue'",
            "\"content-type\" LIKE '50!%!_%' ESCAPE '!' AND colour NOT LIKE 'r\\_d' ESCAPE '\\'",
            "missing IS NULL AND Colour IS NULL AND colour IS NOT NULL",
            "missing = 1 OR TRUE",
            "TRUE OR TRUE AND FALSE",
            "NOT colour = 'blue'\r\n\tAND NOT (missing = 1 AND FALSE)",
        ],
    );
}

#[test]
fn false_expressions() {
    assert_all(
        Scalar::Bool(false),
        &[
            "colour = 1",
            "colour <> 1",
            "colour = TRUE",
            "count = TRUE",
            "ten = '10.0'",
            "infinite > 1",
            "count LIKE '7'",
            "missing = 1 AND FALSE",
            "count BETWEEN missing AND 3",
        ],
    );
}

#[test]
fn unknown_expressions() {
    assert_all(
        Scalar::Null,
        &[
            "missing = 1",
            "NOT missing = 1",
            "missing = NULL",
            "missing = 1 OR FALSE",
            "missing = 1 AND TRUE",
            "missing NOT IN ('a')",
            "colour NOT IN ('a', NULL)",
            "missing NOT LIKE 'a'",
            "colour IN (1, missing, missing)",
            "missing NOT BETWEEN 1 AND 2",
            "missing + 1 > 0",
            "colour + 1 > 0",
            "count / 0 > 0",
            "count % 0 > 0",
        ],
    );
}

#[test]
fn errors_point_at_the_place() {
    for (source, position, cause) in [
        ("", 1, "an expression"),
        ("a = ", 5, "the end"),
        ("a = 'open", 5, "Unterminated"),
        ("é = 1 b", 7, "expected an operator"),
        ("a = 1 AND\nb = )", 15, "an expression"),
        ("a == 1", 3, "equality is written ="),
        ("upper(a) = 'A'", 6, "functions"),
        ("a = 1; b", 6, "\";\" is not supported"),
        ("a = 1 -- b", 7, "comments"),
        ("a LIKE b", 8, "single quotes"),
        ("a LIKE 'x' ESCAPE 'ab'", 19, "one character"),
        ("a LIKE 'x!' ESCAPE '!'", 8, "ends in its escape"),
        ("a = 1e999", 5, "not a valid value"),
        ("a = (1, 2)", 6, "not supported"),
        ("a = 1 AND OR b", 11, "a name or a value"),
        ("a = AND", 5, "a name or a value"),
        ("a = 1 AND NOT", 14, "the end"),
    ] {
        let error = Expression::parse(source).expect_err(source);
        assert!(error.to_string().contains(cause), "{source}: {error}");
        assert_eq!(error.position(), position, "{source}: {error}");
    }
}

#[test]
fn no_expression_overflows_a_threads_default_stack() {
    for (unit, end, cause) in [
        ("(", "1", "deep"),
        ("NOT ", "a", "deep"),
        ("- ", "a", "deep"),
        ("a IN (", "1", "deep"),
        ("a + ", "1", "deep"),
        ("a = ", "1", "deep"),
    ] {
        let error = Expression::parse(&(unit.repeat(500) + end)).expect_err(unit);
        assert!(error.to_string().contains(cause), "{unit}: {error}");
    }
    let refusal = |source: String| Expression::parse(&source).unwrap_err().to_string();
    assert!(refusal("1+".repeat(8000) + "1").contains("512 operators"));
    assert!(refusal("(".repeat(1 << 20)).contains("16384 bytes"));
    assert!(refusal(format!("a LIKE '{}'", "_".repeat(257))).contains("256 characters"));

    let chain = "count = 0 OR ".repeat(250) + "count = 7";
    let nested = format!("{}TRUE{}", "(".repeat(20), ")".repeat(20));
    assert_all(Scalar::Bool(true), &[&chain, &nested]);
}

#[test]
fn like_agrees_with_exhaustive_search() {
    fn search(pattern: &[char], text: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['%', rest @ ..] => (0..=text.len()).any(|taken| search(rest, &text[taken..])),
            [first, rest @ ..] => {
                text.first().is_some_and(|char| char == first || *first == '_')
                    && search(rest, &text[1..])
            }
        }
    }
    let mut rng = seeded();
    let mut pick = |from: &[char]| -> Vec<char> {
        (0..rng.usize(..7)).map(|_| from[rng.usize(..from.len())]).collect()
    };
    for _ in 0..5000 {
        let (pattern, text) = (pick(&['a', 'é', '%', '_']), pick(&['a', 'é']));
        let source = format!("x LIKE '{}'", String::from_iter(&pattern));
        let expression = Expression::parse(&source).unwrap();
        let found = expression.is_true(&|_| Scalar::Text(String::from_iter(&text).into()));
        assert_eq!(found, search(&pattern, &text), "{source} on {text:?}");
    }
}

/// Long pieces span several words of the search's state, and texts are near misses of the pattern.
#[test]
fn long_patterns_agree_with_a_table_of_prefixes() {
    fn reference(pattern: &[&str], text: &[char]) -> bool {
        // Whether the pattern so far matches the text up to each length.
        let mut fits: Vec<_> = (0..=text.len()).map(|length| length == 0).collect();
        for element in pattern {
            let mut next = vec![*element == "%" && fits[0]];
            for (at, char) in text.iter().enumerate() {
                next.push(match *element {
                    "%" => next[at] || fits[at + 1],
                    _ => fits[at] && (*element == "_" || element.ends_with(*char)),
                });
            }
            fits = next;
        }
        fits[text.len()]
    }
    const CHARS: [char; 7] = ['a', 'a', 'a', 'é', '🦀', '%', '_'];
    const ELEMENTS: [&str; 8] = ["a", "a", "a", "é", "🦀", "!%", "!_", "_"];
    let (mut rng, mut outcomes) = (seeded(), [0; 2]);
    for _ in 0..300 {
        let kinds = ELEMENTS.len() - rng.usize(..2);
        let mut pattern: Vec<_> =
            (0..rng.usize(..=252)).map(|_| ELEMENTS[rng.usize(..kinds)]).collect();
        for _ in 0..rng.usize(..=4) {
            let places = [0, pattern.len(), rng.usize(..=pattern.len())];
            pattern.insert(places[rng.usize(..3)], "%");
        }
        let mut text = Vec::new();
        for element in &pattern {
            let count = if *element == "%" { rng.usize(..20) } else { 1 };
            match *element {
                "%" | "_" => text.extend((0..count).map(|_| CHARS[rng.usize(..CHARS.len())])),
                _ => text.extend(element.chars().last()),
            }
        }
        if rng.bool() && !text.is_empty() {
            text.remove(rng.usize(..text.len()));
        }
        let source = format!("x LIKE '{}' ESCAPE '!'", pattern.concat());
        let expression = Expression::parse(&source).unwrap();
        let found = expression.is_true(&|_| Scalar::Text(String::from_iter(&text).into()));
        assert_eq!(found, reference(&pattern, &text), "{source} on {text:?}");
        outcomes[usize::from(found)] += 1;
    }
    assert!(outcomes.iter().all(|count| *count > 30), "{outcomes:?}");
}

#[test]
fn a_much_used_name_is_looked_up_once_and_only_if_it_is_needed() {
    let source = "1 IN (ten, nine, ten) OR ten < nine OR ".repeat(10) + "nine = 9 OR count = 7";
    let (expression, asked) = (Expression::parse(&source).unwrap(), RefCell::new(Vec::new()));
    assert!(expression.is_true(&|name| {
        asked.borrow_mut().push(name.to_owned());
        header(name)
    }));
    assert_eq!(asked.into_inner(), ["ten", "nine"]);
}

#[test]
fn like_finishes_where_backtracking_would_not() {
    let expression = Expression::parse(&format!("x LIKE '{}b'", "%a".repeat(100))).unwrap();
    assert!(!expression.is_true(&|_| Scalar::Text("a".repeat(10_000).into())));
}

#[test]
fn any_run_of_tokens_is_evaluated_or_refused_in_one_line() {
    let tokens: Vec<_> = "count colour missing 1 0 .5 'a\n%' \"q\" ( ) , + - * / % = < <> AND OR \
                          NOT IS NULL IN LIKE ESCAPE BETWEEN TRUE ' é select"
        .split(' ')
        .collect();
    let mut rng = seeded();
    let mut accepted = 0;
    for _ in 0..20_000 {
        let picked = (0..rng.usize(1..9)).map(|_| tokens[rng.usize(..tokens.len())]);
        let source = picked.collect::<Vec<_>>().join(" ");
        match Expression::parse(&source) {
            Ok(expression) => {
                expression.evaluate(&|name| header(name));
                accepted += 1;
            }
            Err(error) => {
                assert!(!error.to_string().contains('\n'), "{source:?}");
                assert!(error.position() <= source.chars().count() + 1, "{source:?}");
            }
        }
    }
    assert!(accepted > 100);
}
