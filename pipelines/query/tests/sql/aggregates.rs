use serde_json::{Value, json};
use troika_query::Fault;

use crate::harness::{Pipeline, seeded};

/// The aggregate of `values`, which are spread over the panes of one window and restored once.
fn over_panes(aggregate: &str, values: impl IntoIterator<Item = Value>) -> Value {
    let mut pipeline = Pipeline::new(&format!(
        "SELECT {aggregate} AS a FROM \"#\" GROUP BY HOP(ts, INTERVAL '1' SECOND, INTERVAL '3' SECOND) \
         HAVING window_start = 0"
    ));
    pipeline
        .send_all(values.into_iter().zip(0..).map(|(v, n)| json!({"v": v, "ts": n % 3 * 1000})));
    pipeline.restart();
    assert!(pipeline.stored.values().all(|value| value.len() < 4096));
    pipeline.finish()[0]["a"].take()
}

#[test]
fn words_are_counted_as_they_come() {
    let sql = "SELECT word, count(*) AS n FROM \"#\", UNNEST(words(lower(payload))) AS word GROUP BY word";
    let mut pipeline = Pipeline::new(sql);
    pipeline.send("To be, or not");
    pipeline.restart();
    assert_eq!(pipeline.send("to see"), json!([{"word": "to", "n": 2}, {"word": "see", "n": 1}]));
    assert_eq!(pipeline.current(&["be"]), json!([{"word": "be", "n": 1}]));
}

#[test]
fn over_keeps_each_rows_own_columns() {
    let mut pipeline = Pipeline::new(
        "SELECT k, v - lag(v) OVER (PARTITION BY k ORDER BY arrival_time) AS step,
            sum(v) OVER (PARTITION BY k ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS two
         FROM \"#\" HAVING step > 0",
    );
    let rows =
        pipeline.send_all([(1, 1), (2, 50), (1, 3), (1, 7)].map(|(k, v)| json!({"k": k, "v": v})));
    assert_eq!(rows, json!([{"k": 1, "step": 2, "two": 4}, {"k": 1, "step": 4, "two": 10}]));
    assert_eq!(pipeline.current(&["2"]), json!([{"k": 2, "step": null, "two": 50}]));
}

#[test]
fn keys_can_be_aliases_positions_or_expressions() {
    for key in ["k", "1", "LOWER(k)"] {
        let sql =
            format!("SELECT lower(k) AS k, count(*) AS n FROM \"#\" GROUP BY {key} HAVING n = 2");
        let mut pipeline = Pipeline::new(&sql);
        assert_eq!(
            pipeline.send_all([json!({"k": "A"}), json!({"k": "a"})]),
            json!([{"k": "a", "n": 2}])
        );
        assert_eq!(pipeline.query.key_names(), ["k"]);
    }
}

#[test]
fn bare_numbers_add_up_and_other_text_is_malformed() {
    let mut pipeline = Pipeline::new("SELECT sum(payload) AS s, max(payload) AS m FROM \"#\"");
    let rows = pipeline.send_all(["9", "off", "10.5\n"]);
    assert_eq!(rows, json!([{"s": 9, "m": "9"}, {"s": 19.5, "m": "10.5"}]));
    pipeline.assert_rejected(Fault::Malformed, "sum(payload) needs a number");
}

#[test]
fn sums_and_variances_keep_their_digits() {
    let of = |aggregate, values: Value| over_panes(aggregate, values.as_array().unwrap().clone());
    assert_eq!(of("sum(v)", json!([1e100, 1.0, -1e100])), json!(1.0));
    assert_eq!(
        of("sum(v)", json!([9_007_199_254_740_993_i64, 2])),
        json!(9_007_199_254_740_995_i64)
    );
    assert_eq!(of("sum(v)", json!([i64::MAX, i64::MAX])), json!(2_f64.powi(64)));
    assert_eq!(of("sum(v > 1)", json!([1, 2, 3])), json!(2));
    assert_eq!(
        of("variance(v)", json!([1e9 + 4.0, 1e9 + 7.0, 1e9 + 13.0, 1e9 + 16.0])),
        json!(30.0)
    );
    assert_eq!(of("stddev(v)", json!([1, 3, 5])), json!(2.0));
}

#[test]
fn distinct_counts_are_exact_then_close() {
    for (count, tolerance) in [(384, 0.0), (1000, 0.05), (20_000, 0.05)] {
        let values = (0..count + 300).map(|n| json!(format!("user {}", n % count)));
        let estimate = over_panes("approx_count_distinct(v)", values).as_f64().unwrap();
        assert!((estimate / f64::from(count) - 1.0).abs() <= tolerance, "{estimate} for {count}");
    }
}

#[test]
fn quantiles_are_within_one_per_cent() {
    let mut rng = seeded();
    // The second range is too wide for the buckets, which costs only the small values.
    for (powers, fractions) in [(3.0, &[0.0, 0.1, 0.5, 0.99, 1.0][..]), (30.0, &[0.01, 0.99])] {
        let sign = |rng: &mut fastrand::Rng| f64::from(rng.i8(-1..=2).signum());
        let values = (0..3001).map(|_| sign(&mut rng) * 10_f64.powf(rng.f64() * powers - 1.0));
        let mut sorted = Vec::from_iter(values);
        let values = Vec::from_iter(sorted.iter().map(|value| json!(value)));
        sorted.sort_by(f64::total_cmp);
        for fraction in fractions {
            let found = over_panes(&format!("approx_quantile(v, {fraction})"), values.clone());
            let exact = sorted[(fraction * 3000.0_f64).round() as usize];
            assert!(
                (found.as_f64().unwrap() - exact).abs() <= exact.abs() / 100.0,
                "{found} for {exact}"
            );
        }
    }
}

#[test]
fn frequent_values_stand_out_from_many_rare_ones() {
    let few = over_panes("approx_top_k(v, 2)", ["a", "b", "c", "b"].map(|word| json!(word)));
    assert_eq!(few, json!([{"value": "b", "count": 2}, {"value": "a", "count": 1}]));
    let values = (0..5000).map(|n| if n % 10 == 0 { json!("often") } else { json!(n) });
    let top = over_panes("approx_top_k(v, 1)", values);
    assert_eq!(top[0]["value"], "often");
    assert!((450..=500).contains(&top[0]["count"].as_i64().unwrap()), "{top}");
}

#[test]
fn text_slides_out_of_a_long_window() {
    let sql = "SELECT max(v) AS max, first(v) AS first FROM \"#\" GROUP BY LAST_ROWS(10)";
    let mut pipeline = Pipeline::new(sql);
    let letters = ('a'..='z').rev().chain('a'..='z').collect::<Vec<_>>();
    for (index, letter) in letters.iter().enumerate() {
        let window = &letters[index.saturating_sub(9)..=index];
        let expected = json!([{"max": window.iter().max(), "first": window[0]}]);
        assert_eq!(pipeline.send(json!({"v": letter})), expected);
        if index == 30 {
            pipeline.restart();
        }
    }
}
