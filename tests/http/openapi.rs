//! The description that the broker serves is true of its answers.

use std::collections::BTreeSet;

use rumqttc::QoS;
use serde_json::{Value, json};
use troika_test_support::http::Api;
use troika_test_support::{Broker, amqp, mqtt};

use crate::routes::{fill_path, operations};

const SQL: &str = r#"INSERT INTO "out" SELECT topic, count(*) AS n FROM "jobs" GROUP BY topic"#;

/// Stricter than JSON Schema: a field that is not described is a fault.
fn check(value: &Value, schema: &Value, description: &Value) -> Result<(), String> {
    let within = |value, schema| check(value, schema, description);
    if let Some(pointer) = schema["$ref"].as_str() {
        return within(value, description.pointer(&pointer[1..]).unwrap());
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        let outcomes: Vec<_> = choices.iter().map(|choice| within(value, choice)).collect();
        let fitting = outcomes.iter().flatten().count();
        return if fitting == 1 { Ok(()) } else { Err(format!("{outcomes:?}")) };
    }
    match (schema["type"].as_str(), value) {
        (Some("array"), Value::Array(items)) => {
            items.iter().try_for_each(|item| within(item, &schema["items"]))
        }
        (Some("object"), Value::Object(fields)) => {
            let mut required = schema["required"].as_array().unwrap().iter();
            if let Some(name) = required.find(|name| !fields.contains_key(name.as_str().unwrap())) {
                return Err(format!("no {name}"));
            }
            fields.iter().try_for_each(|(name, field)| {
                let own = schema["properties"].get(name).or(schema.get("additionalProperties"));
                let outcome = own.map_or(Err("not described".into()), |own| within(field, own));
                outcome.map_err(|fault| format!("{name}: {fault}"))
            })
        }
        (Some("integer"), Value::Number(number)) if !number.is_f64() => Ok(()),
        (None, _)
        | (Some("number"), Value::Number(_))
        | (Some("string"), Value::String(_))
        | (Some("boolean"), Value::Bool(_))
        | (Some("null"), Value::Null) => Ok(()),
        (Some(kind), _) => Err(format!("{value} is no {kind}")),
    }
}

/// One of everything, mostly called `jobs`.
async fn furnish(api: &Api) {
    let rules = json!({ "publish": ["a/#"], "subscribe": ["#"] });
    let policy = json!({ "pattern": "jobs", "definition": { "max-length": 99 } });
    let stream = json!({ "arguments": { "x-queue-type": "stream" } });
    for (path, body) in [
        ("queues/%2F/jobs", json!({})),
        ("queues/%2F/other", json!({})),
        ("queues/%2F/log", stream),
        ("exchanges/%2F/jobs", json!({ "type": "fanout" })),
        ("policies/%2F/jobs", policy),
        ("users/jobs", json!({ "password": "jobs", "limits": { "max-queues": 1 } })),
        ("permissions/%2F/jobs", json!({ "configure": "", "write": ".*", "read": ".*" })),
        ("topic-rules/%2F/jobs", rules),
        ("pipelines/%2F/jobs", json!({ "sql": SQL })),
    ] {
        api.put(path, body).await;
    }
    api.request("PUT", "/api/tables/%2F/jobs", "key,value\na,1\n").await;
    for path in ["e/jobs/q/jobs", "e/jobs/q/log", "e/amq.direct/e/jobs"] {
        api.post(&format!("bindings/%2F/{path}"), json!({})).await;
    }
    let properties = json!({ "timestamp": 1, "headers": { "a": [1] }, "expiration": "999999" });
    let message = json!({ "routing_key": "", "payload": "x", "properties": properties });
    api.post("exchanges/%2F/jobs/publish", message).await;
    let retained = json!({ "topic": "jobs", "payload": "{}", "retain": true });
    api.post("exchanges/%2F/amq.topic/publish", retained).await;
    api.wait_for("history", |history| history["samples"][0].is_object()).await;
}

#[tokio::test]
async fn every_answer_fits_its_schema() {
    let broker = Broker::start();
    let api = Api::guest(&broker);
    furnish(&api).await;
    let mut sensor = mqtt::connect_persistent(&broker, "jobs").await;
    sensor.subscribe("#", QoS::AtLeastOnce).await;
    sensor.disconnect().await;
    let worker = amqp::connect(&broker).await;
    let _consumer = amqp::consume(&amqp::channel(&worker).await, "log").await;
    let name_of = async |list| {
        let name = api.get(list).await[0]["name"].take();
        name.as_str().unwrap().replace(' ', "%20")
    };
    let names = [name_of("nodes").await, name_of("connections").await, name_of("channels").await];

    let (description, mut faults) = (api.get("openapi.json").await, BTreeSet::new());
    for (method, template, mut body) in operations(&api).await {
        let responses = &description["paths"][&template][method.to_lowercase()]["responses"];
        let path = fill_path(&template, |parameter| {
            let kind = template.split('/').nth(2).unwrap();
            match (kind, parameter) {
                (_, "vhost") | ("vhosts", _) => "%2F".into(),
                (_, "kind") => "q".into(),
                (_, "properties_key") => "~".into(),
                (_, "port") => broker.http().port().to_string(),
                ("health", _) => "amqp".into(),
                ("nodes", _) => names[0].clone(),
                ("connections", _) => names[1].clone(),
                ("channels", _) => names[2].clone(),
                ("streams", _) => "log".into(),
                _ => "jobs".into(),
            }
        });
        match template.rsplit('/').next().unwrap() {
            "move" => body = json!({ "destination": "other", "count": 0 }),
            "route" => body = json!({ "routing_key": "" }),
            _ => {}
        }
        // These would take away what others need, and have no body to check.
        if ["PUT", "DELETE"].contains(&&*method) && responses["200"].is_null() {
            continue;
        }
        for query in ["topic=jobs", "topic=jobs&page=1"] {
            let body = if body.is_null() { String::new() } else { body.to_string() };
            let response = api.request(&method, &format!("{path}?{query}"), &body).await;
            let content = &responses["200"]["content"];
            let outcome = match content["application/json"].get("schema") {
                _ if response.status >= 300 => Err(format!("{response:?}")),
                Some(schema) => check(&response.json(), schema, &description),
                None if response.body.is_empty() != content["text/plain"].is_object() => Ok(()),
                None => Err("it has no schema".into()),
            };
            faults.extend(outcome.err().map(|fault| format!("{method} {template}: {fault}")));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");

    let failure = json!({ "$ref": "#/components/schemas/Failure" });
    let wrong = api.call("PUT", "pipelines/%2F/wrong", json!({ "sql": "INSERT" })).await;
    assert_eq!(check(&wrong.json(), &failure, &description), Ok(()));
    assert!(check(&json!({ "error": "", "reason": 1 }), &failure, &description).is_err());
}
