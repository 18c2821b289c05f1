//! Whatever a request holds, the answer is a success or JSON with a reason.

use rumqttc::QoS;
use serde_json::{Value, json};
use troika_test_support::http::{Api, fill};
use troika_test_support::{Broker, mqtt, seeded_rng};

use crate::routes::{fill_path, operations};

const QUERIES: [&str; 12] = [
    "",
    "",
    "kind=session",
    "kind=share",
    "kind=delay",
    "page=18446744073709551615&page_size=500",
    "sort=a.b&columns=name,name.x,message_stats,message_stats.ack,,.",
    "count=4294967295",
    "truncate=0",
    "topic=%00/%23&prefix=%C3%A9/",
    "limit=0&tag=true",
    "use_regex=true&name=(a%7B999%7D)%7B999%7D",
];

fn mutate(value: &mut Value, rng: &mut fastrand::Rng) {
    match value {
        Value::Object(fields) if !fields.is_empty() && rng.u8(..8) > 0 => {
            let index = rng.usize(..fields.len());
            mutate(fields.values_mut().nth(index).unwrap(), rng);
        }
        _ => {
            let long = "é".repeat(200);
            let table = json!({ "headers": { "CC": [1, "jobs"], "x-delay": 1e300, &long: [[]] }, "priority": 255 });
            let all =
                [json!(null), json!(-1), json!(u64::MAX), json!(""), json!(long), json!([]), table];
            *value = rng.choice(all).unwrap();
        }
    }
}

#[tokio::test]
async fn no_request_brings_the_broker_down() {
    let broker = Broker::start();
    let (api, mut rng) = (Api::guest(&broker), seeded_rng());
    let mut sensor = mqtt::connect_persistent(&broker, "jobs").await;
    sensor.subscribe("#", QoS::ExactlyOnce).await;
    sensor.subscribe("$share/g/#", QoS::AtLeastOnce).await;
    fill(&broker, "jobs", 20).await;
    let (all, long) = (operations(&api).await, "x".repeat(300));
    let names =
        ["jobs", "jobs", "jobs", "amq.topic", "amq.default", "g%2F%23", "%00", "0", "(1)", &long];
    for _ in 0..800 {
        let (method, path, mut body) = rng.choice(&all).unwrap().clone();
        let path = fill_path(&path, |name| match name {
            "vhost" => "%2F".into(),
            "kind" => rng.choice(["q", "e"]).unwrap().into(),
            _ => rng.choice(names).unwrap().into(),
        });
        if rng.bool() {
            mutate(&mut body, &mut rng);
        }
        let path = format!("{path}?{}", rng.choice(QUERIES).unwrap());
        let response = api.request(&method, &path, &body.to_string()).await;
        assert!(
            response.status < 300 || response.json()["reason"].is_string(),
            "{path}: {response:?}"
        );
    }
    assert_eq!(broker.log_line("panicked"), None);
}
