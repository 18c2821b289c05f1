//! JSON in and out.

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json};
use troika_broker::{Meter, Step, Table, Value};

use super::{Error, Reply, weight};

pub(crate) type Object = Map<String, Json>;

pub(crate) fn respond(status: StatusCode, body: impl Into<Body>) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], body.into()).into_response()
}

pub(crate) fn ok(value: Json) -> Reply {
    Ok(respond(StatusCode::OK, value.to_string()))
}

pub(crate) fn done() -> Reply {
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// The answer to a PUT.
pub(crate) fn stored(is_new: bool) -> Reply {
    if is_new { Ok(StatusCode::CREATED.into_response()) } else { done() }
}

/// For a body that may be large, and so is read only once the caller's rights are known.
pub(crate) async fn body(request: Request) -> Result<Bytes, Error> {
    let body = Bytes::from_request(request, &()).await;
    body.map_err(|rejection| Error::new(rejection.status(), rejection.body_text()))
}

/// No body is an empty object.
pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
    let body = if body.is_empty() { b"{}" } else { body };
    read::<weight::Body>(body)?;
    read(body)
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let mut reader = serde_json::Deserializer::from_slice(body);
    let explain = |cause: &dyn std::fmt::Display| Error::bad_request(format!("the body: {cause}"));
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|cause| explain(&cause))?;
    reader.end().map_err(|cause| explain(&cause))?;
    Ok(value)
}

pub(crate) fn table_to_json(table: &Table) -> Json {
    // Backwards, since the first of a repeated name is the one that counts.
    table.iter().rev().map(|(name, value)| (name.clone(), value_to_json(value))).collect()
}

pub(crate) fn table_from_json(object: &Object) -> Table {
    object.iter().map(|(name, value)| (name.clone(), value_from_json(value))).collect()
}

/// Bytes that are not UTF-8 are given in Base64.
pub(crate) fn bytes_to_json(bytes: &[u8]) -> Json {
    str::from_utf8(bytes).map_or_else(|_| BASE64_STANDARD.encode(bytes).into(), Json::from)
}

fn value_to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(value) => json!(value),
        Value::Integer(value) => json!(value),
        Value::Float(value) => json!(value),
        Value::Timestamp(seconds) => json!(seconds),
        Value::Decimal { scale, digits } => json!(f64::from(*digits) / 10f64.powi((*scale).into())),
        Value::Text(text) => json!(text),
        Value::Bytes(bytes) => bytes_to_json(bytes),
        Value::List(list) => list.iter().map(value_to_json).collect(),
        Value::Table(table) => table_to_json(table),
    }
}

fn value_from_json(value: &Json) -> Value {
    match value {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => Value::Integer(integer),
            None => number.as_f64().map_or(Value::Null, Value::Float),
        },
        Json::String(text) => Value::Text(text.clone()),
        Json::Array(list) => Value::List(list.iter().map(value_from_json).collect()),
        Json::Object(object) => Value::Table(table_from_json(object)),
    }
}

/// Writes a count as RabbitMQ does: `name`, and its rate in `name_details`.
pub(super) fn put_metered(object: &mut Json, name: &str, count: u64, rate: f64) {
    object[name] = count.into();
    object[format!("{name}_details")] = json!({ "rate": (rate * 10.0).round() / 10.0 });
}

pub(super) fn message_stats(meter: &Meter) -> Json {
    let mut stats = json!({});
    for &step in Step::ALL {
        put_metered(&mut stats, step.label(), meter.counts[step], meter.rates[step]);
    }
    stats
}
