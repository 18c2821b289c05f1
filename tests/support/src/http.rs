//! An HTTP client. It speaks 1.0, so a body ends with its connection.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Broker, Raw, eventually};

#[derive(Clone)]
pub struct Api {
    address: SocketAddr,
    headers: String,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Response {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("no JSON in {self:?}"))
    }

    #[track_caller]
    pub fn expect_failure(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{self:?}");
        assert!(self.json()["reason"].as_str().unwrap().contains(cause), "{self:?}");
    }
}

impl Api {
    pub fn anonymous(address: SocketAddr) -> Self {
        Self { address, headers: String::new() }
    }

    pub fn guest(broker: &Broker) -> Self {
        Self::user(broker, "guest", "guest")
    }

    pub fn user(broker: &Broker, name: &str, password: &str) -> Self {
        let login = BASE64_STANDARD.encode(format!("{name}:{password}"));
        Self::anonymous(broker.http()).with("Authorization", &format!("Basic {login}"))
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..*self }
    }

    pub async fn start(&self, method: &str, path: &str, body: &str) -> Raw {
        self.announce(method, path, body.len(), body).await
    }

    /// Sends only the start of a body of `length` bytes.
    pub async fn announce(&self, method: &str, path: &str, length: usize, body: &str) -> Raw {
        let Self { address, headers } = self;
        let mut raw = Raw::connect(*address).await;
        let head = format!("Host: {address}\r\n{headers}Content-Length: {length}");
        raw.send(format!("{method} {path} HTTP/1.0\r\n{head}\r\n\r\n{body}")).await;
        raw
    }

    pub async fn request(&self, method: &str, path: &str, body: &str) -> Response {
        let bytes = self.start(method, path, body).await.read_to_close().await;
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("{method} {path}"));
        Response {
            status: head[9..12].parse().unwrap(),
            head: head.to_lowercase(),
            body: body.into(),
        }
    }

    /// `path` follows `/api/`.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Response {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.request(method, &format!("/api/{path}"), &body).await
    }

    async fn succeed(&self, method: &str, path: &str, body: Value) -> Response {
        let response = self.call(method, path, body).await;
        assert_eq!(response.status / 100, 2, "{method} {path}: {response:?}");
        response
    }

    pub async fn try_get(&self, path: &str) -> Response {
        self.call("GET", path, Value::Null).await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.succeed("GET", path, Value::Null).await.json()
    }

    pub async fn put(&self, path: &str, body: Value) -> u16 {
        self.succeed("PUT", path, body).await.status
    }

    /// `null` if the answer has no body.
    pub async fn post(&self, path: &str, body: Value) -> Value {
        let response = self.succeed("POST", path, body).await;
        if response.body.is_empty() { Value::Null } else { response.json() }
    }

    pub async fn delete(&self, path: &str) {
        self.succeed("DELETE", path, Value::Null).await;
    }

    pub async fn wait_for(&self, path: &str, condition: impl Fn(&Value) -> bool) {
        eventually(path, async || condition(&self.get(path).await)).await;
    }

    pub async fn declare(&self, queue: &str, arguments: Value) {
        self.put(&format!("queues/%2F/{queue}"), json!({ "arguments": arguments })).await;
    }

    pub async fn send(&self, queue: &str, payload: &str) {
        let message = json!({ "routing_key": queue, "payload": payload });
        assert_eq!(self.post("exchanges/%2F/amq.default/publish", message).await["routed"], true);
    }

    pub async fn depth(&self, queue: &str) -> u64 {
        self.get(&format!("queues/%2F/{queue}")).await["messages"].as_u64().unwrap()
    }

    /// The payloads of the first hundred.
    pub async fn peek(&self, queue: &str) -> Value {
        column(&self.get(&format!("queues/%2F/{queue}/messages?count=100")).await, "payload")
    }

    /// Makes a user whose password is its name, and logs in as it.
    pub async fn add_user(&self, broker: &Broker, name: &str, tags: &str) -> Self {
        self.put(&format!("users/{name}"), json!({ "password": name, "tags": tags })).await;
        Self::user(broker, name, name)
    }
}

pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Has every field of `expected`, with that value.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        match value {
            Value::Object(fields) if !fields.is_empty() => assert_has(&actual[name], value.clone()),
            _ => assert_eq!(actual[name], *value, "{name} in {actual}"),
        }
    }
}

/// Puts the numbers below `count` into a queue, quickly.
pub async fn fill(broker: &Broker, queue: &str, count: usize) {
    let (mut client, queue) = (crate::stomp::connect(broker).await, format!("/queue/{queue}"));
    for number in 0..count - 1 {
        client.write("SEND", &[("destination", &queue)], number.to_string()).await;
    }
    client.send(&queue, (count - 1).to_string()).await;
    client.disconnect().await;
}
