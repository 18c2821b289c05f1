//! What cannot be run is refused, at its place.

use troika_query::Query;

use crate::harness::parse;

#[test]
fn an_error_shows_its_place() {
    let error = Query::parse("INSERT INTO \"é\"\r\nSELECT\tnope(a)\r\nFROM \"t\"").unwrap_err();
    let expected = "there is no function nope, at line 2, column 8\nSELECT nope(a)\n       ^";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn each_mistake_is_named_where_it_is() {
    // `^` marks the place, and `W` stands for a window.
    for (marked, cause) in [
        ("^", "expected INSERT"),
        ("^DELETE FROM \"t\"", "expected INSERT"),
        ("INSERT INTO ^out SELECT 1 FROM \"t\"", "double quotes"),
        ("INSERT INTO ^\"a/+\" SELECT 1 FROM \"t\"", "+ or #"),
        ("INSERT INTO ^\"$SYS/a\" SELECT 1 FROM \"t\"", "start with $"),
        ("INSERT INTO ^\"a/{b\" SELECT b FROM \"t\"", "braces"),
        ("INSERT INTO ^\"a/{c}\" SELECT b FROM \"t\"", "{c} is not a column"),
        ("INSERT INTO queue.^\"{b}\" SELECT b FROM \"t\"", "only a topic"),
        ("INSERT INTO \"o\" ^(a) SELECT a FROM \"t\"", "expected SELECT"),
        ("SELECT a FROM ^http.\"t\"", "a source is"),
        ("SELECT a FROM ^\"a/#/b\"", "last level"),
        ("SELECT a FROM ^\"a+\"", "fill a level"),
        ("SELECT a, ^FROM \"t\"", "a name or a value"),
        ("SELECT ^DISTINCT a FROM \"t\"", "a name or a value"),
        ("SELECT ^'open FROM \"t\"", "Unterminated"),
        ("SELECT a, ^b.a FROM \"t\"", "two columns"),
        ("SELECT (^SELECT 1) FROM \"t\"", "subqueries"),
        ("SELECT a FROM \"t\" WHERE a >^\n", "an expression"),
        ("SELECT a FROM \"t\" WHERE a ^== 1", "written ="),
        ("SELECT a FROM \"t\" ^JOIN \"u\" ON a = b", "joins"),
        ("SELECT a FROM \"t\" ^UNION SELECT 1", "the next clause"),
        ("SELECT a FROM \"t\"; ^SELECT 1", "the next clause"),
        ("SELECT a FROM \"t\" ^LIMIT 1", "needs ORDER BY"),
        ("SELECT a FROM \"t\" ORDER BY ^a LIMIT 1", "TUMBLE or a HOP"),
        ("SELECT a FROM \"t\" HAVING ^a", "use WHERE"),
        ("SELECT a FROM \"t\" TABLESAMPLE (^101)", "0 to 100"),
        ("SELECT a FROM \"t\" WITH (^idle = INTERVAL '1' SECOND)", "event time"),
        ("SELECT a FROM \"t\" WHERE ^count(*) > 1", "cannot be in WHERE"),
        ("SELECT sum(^max(a)) FROM \"t\"", "another aggregate"),
        ("SELECT ^count(DISTINCT a) FROM \"t\"", "approx_count_distinct"),
        ("SELECT ^sum(DISTINCT a) FROM \"t\"", "plain list"),
        ("SELECT ^last(a ORDER BY b) FROM \"t\"", "plain list"),
        ("SELECT ^lower(a) OVER () FROM \"t\"", "not an aggregate"),
        ("SELECT ^lower(a, b) FROM \"t\"", "takes 1 argument"),
        ("SELECT level(^0) FROM \"t\"", "from 1"),
        ("SELECT CAST(^a AS VARCHAR(3)) FROM \"t\"", "the types are"),
        ("SELECT regexp_like(a, ^'(') FROM \"t\"", "unclosed group"),
        ("SELECT regexp_like(a, ^b) FROM \"t\"", "single quotes"),
        ("SELECT regexp_extract(a, 'a', ^1) FROM \"t\"", "from 0 to 0"),
        ("SELECT date_trunc(^'eon', a) FROM \"t\"", "'year'"),
        ("SELECT ^retained('a/#') FROM \"t\"", "+ or #"),
        ("SELECT lag(a) OVER (ORDER BY ^ts) FROM \"t\"", "as they arrive"),
        ("SELECT sum(a) OVER (), ^max(a) OVER (PARTITION BY k) FROM \"t\"", "the same partition"),
        ("SELECT ^sum(a) OVER (RANGE 3 PRECEDING) FROM \"t\"", "ROWS BETWEEN"),
        ("SELECT ^lag(a, 3) FROM \"t\" GROUP BY LAST_ROWS(3)", "further back"),
        ("SELECT ^a, count(*) FROM \"t\" GROUP BY W", "a must be in GROUP BY"),
        ("SELECT ^* FROM \"t\" GROUP BY W", "no *"),
        ("SELECT 1 FROM \"t\" GROUP BY W, ^W", "one window"),
        ("SELECT 1 FROM \"t\" GROUP BY W WITH (^delay = 1)", "the options are"),
        ("SELECT 1 FROM \"t\" GROUP BY W ORDER BY 1^", "expected LIMIT"),
        ("SELECT 1 FROM \"t\" GROUP BY TUMBLE(ts, ^5)", "expected an interval"),
        ("SELECT 1 FROM \"t\" GROUP BY TUMBLE(ts, INTERVAL ^'1' MONTH)", "expected an interval"),
        ("SELECT 1 FROM \"t\" GROUP BY TUMBLE(ts, INTERVAL ^'0' SECOND)", "zero"),
        (
            "SELECT 1 FROM \"t\" GROUP BY HOP(ts, INTERVAL ^'2' DAY, INTERVAL '1' DAY)",
            "slide is longer",
        ),
        ("SELECT 1 FROM \"t\" GROUP BY HOP(ts, INTERVAL ^'1' SECOND, INTERVAL '2' DAY)", "100000"),
    ] {
        let words = marked.split(' ').map(|word| match word {
            "W" | "W," | "^W" => word.replace('W', "TUMBLE(ts, INTERVAL '1' DAY)"),
            _ => word.into(),
        });
        let marked = Vec::from_iter(words).join(" ");
        let error = parse(&marked.replace('^', "")).err().unwrap_or_else(|| panic!("{marked}"));
        let opening = if marked.starts_with("SELECT") { "INSERT INTO \"out\" ".len() } else { 0 };
        assert!(error.cause.contains(cause), "{marked}: {error}");
        assert_eq!(error.column - 1, opening + marked.find('^').unwrap(), "{marked}: {error}");
    }
}
