//! Pipelines in the real binary, through its API and its protocols.

mod commands;
mod definitions;
mod endpoints;
mod faults;
mod lookups;
mod loops;
mod managing;
mod restarts;
mod rights;
mod rows;

use serde_json::{Value, json};
use troika_test_support::http::Api;
use troika_test_support::{Broker, stomp};

/// A broker, with a client of its API and one of STOMP.
struct Site {
    broker: Broker,
    api: Api,
    stomp: stomp::Client,
}

impl Site {
    async fn start() -> Self {
        Self::at(Broker::start()).await
    }

    async fn with_settings(toml: &str) -> Self {
        Self::at(Broker::setup().settings(toml).start()).await
    }

    async fn at(broker: Broker) -> Self {
        let login = [("login", "guest"), ("passcode", "guest")];
        let stomp = stomp::connect_with(&broker, &login).await.unwrap();
        Self { api: Api::guest(&broker), stomp, broker }
    }

    /// Kills the broker, and starts it again.
    async fn restart(mut self) -> Self {
        self.broker.restart();
        Self::at(self.broker).await
    }

    async fn put(&self, name: &str, sql: &str) -> u16 {
        self.api.put(&path(name), json!({ "sql": sql })).await
    }

    async fn refuse(&self, name: &str, sql: &str, status: u16, cause: &str) {
        let response = self.api.call("PUT", &path(name), json!({ "sql": sql })).await;
        response.expect_failure(status, cause);
    }

    async fn send(&mut self, destination: &str, bodies: impl IntoIterator<Item = Value>) {
        for body in bodies {
            self.stomp.write("SEND", &[("destination", destination)], body.to_string()).await;
        }
        self.stomp.send("/topic/nowhere", "").await;
    }

    /// Keeps what is published with a routing key in the queue `name`.
    async fn record(&self, name: &str, key: &str) {
        self.api.declare(name, json!({})).await;
        let binding = format!("bindings/%2F/e/amq.topic/q/{name}");
        self.api.post(&binding, json!({ "routing_key": key })).await;
    }

    /// Takes all that the queue holds, once that is `count` messages.
    async fn take(&self, queue: &str, count: usize) -> Vec<Value> {
        let has_enough = |it: &Value| it["messages"].as_u64() >= Some(count as u64);
        self.api.wait_for(&format!("queues/%2F/{queue}"), has_enough).await;
        let bodies = stomp::drain(&self.broker, &format!("/queue/{queue}")).await;
        assert_eq!(bodies.len(), count, "{bodies:?}");
        bodies.iter().map(|body| serde_json::from_str(body).unwrap()).collect()
    }

    /// Waits until the pipeline is held up by this.
    async fn await_reason(&self, name: &str, cause: &str) -> Value {
        let is_held = |it: &Value| it["reason"].as_str().is_some_and(|why| why.contains(cause));
        self.api.wait_for(&path(name), |it| is_held(it) && it["status"] == "waiting").await;
        self.api.get(&path(name)).await
    }

    /// Waits until the pipeline has these fields.
    async fn await_fields(&self, name: &str, expected: Value) -> Value {
        let fields = expected.as_object().unwrap();
        let has_them = |it: &Value| fields.iter().all(|(name, value)| it[name] == *value);
        self.api.wait_for(&path(name), has_them).await;
        self.api.get(&path(name)).await
    }
}

fn path(name: &str) -> String {
    format!("pipelines/%2F/{name}")
}

fn numbered(numbers: std::ops::Range<u64>) -> Vec<Value> {
    numbers.map(|n| json!({ "n": n })).collect()
}

#[track_caller]
fn assert_contains(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "no {part:?} in {text}");
}

const COPY: &str = r#"INSERT INTO queue."out" SELECT n FROM "in""#;
const TOTALS: &str = r#"INSERT INTO queue."out" SELECT k, count(*) AS n FROM "in" GROUP BY k"#;
