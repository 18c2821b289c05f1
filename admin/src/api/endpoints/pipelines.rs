//! Pipelines, their current values, and the tables that they look things up in.

use axum::body::Bytes;
use axum::extract::{Path, Query, RawQuery, Request};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use troika_broker::Identity;
use troika_pipelines::{Actor, Definition, End, PipelineView, Sample, TableView};

use crate::api::json::{self, Object, done, ok, respond, stored, table_from_json};
use crate::api::request::Listing;
use crate::api::{Caller, Error, Reply};

const DEFAULT_KEYS: usize = 100;
const MAX_KEYS: usize = 10_000;

type Place = Path<(String, String)>;

fn describe(caller: &Caller, view: &PipelineView) -> Json {
    let end = |End { kind, name }: &End| json!({ "kind": kind, "name": name });
    let progress = &view.progress;
    // It may quote a message.
    let last_error = progress.last_error.as_ref().filter(|_| actor(caller).commands(&view.creator));
    let user = view.creator.name().filter(|_| !matches!(view.creator, Identity::Broker(_)));
    json!({
        "name": view.name,
        "vhost": view.vhost,
        "sql": view.definition.sql,
        "user": user,
        "declared": view.is_declared,
        "source": end(&view.source),
        "sink": end(&view.sink),
        "error_topic": view.error_topic,
        "tables": view.tables,
        "feeds": view.feeds,
        "status": progress.status.name(),
        "reason": progress.status.reason(),
        "messages_in": progress.messages_in,
        "messages_out": progress.messages_out,
        "errors": progress.errors,
        "last_error": last_error,
        "lag": view.lag,
        "state_bytes": progress.state_bytes,
        "state_limit_bytes": caller.broker().settings().limits.pipeline_state_bytes,
    })
}

fn actor(caller: &Caller) -> Actor {
    let (identity, is_administrator) = (caller.identity().clone(), caller.is_administrator());
    Actor { identity, is_administrator }
}

pub async fn list(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    let all = || caller.pipelines().list(caller.scope());
    listing.reply(&caller, || all().iter().map(|view| describe(&caller, view)).collect()).await
}

pub async fn get(caller: Caller, Path((vhost, name)): Place) -> Reply {
    ok(describe(&caller, &caller.pipelines().get(&vhost, &name)?))
}

#[derive(Deserialize)]
struct Declared {
    sql: String,
    error_topic: Option<String>,
}

pub async fn put(caller: Caller, Path((vhost, name)): Place, body: Bytes) -> Reply {
    caller.require_policymaker()?;
    let Declared { sql, error_topic } = json::parse(&body)?;
    let definition = Definition { sql, error_topic };
    stored(caller.pipelines().put(&vhost, name, definition, actor(&caller)).await?)
}

pub async fn delete(caller: Caller, Path((vhost, name)): Place) -> Reply {
    caller.require_policymaker()?;
    caller.pipelines().delete(&vhost, name, actor(&caller)).await?;
    done()
}

pub async fn values(caller: Caller, Path((vhost, name)): Place, query: RawQuery) -> Reply {
    let (mut key, mut limit) = (Vec::new(), DEFAULT_KEYS);
    for (parameter, value) in form_urlencoded::parse(query.0.unwrap_or_default().as_bytes()) {
        match &*parameter {
            "key" => key.push(value.into_owned()),
            "limit" => {
                let given = value.parse().ok().filter(|limit| (1..=MAX_KEYS).contains(limit));
                let wrong = || Error::bad_request(format!("limit must be from 1 to {MAX_KEYS}"));
                limit = given.ok_or_else(wrong)?;
            }
            _ => {}
        }
    }
    let page = caller.pipelines().values(&vhost, &name, &key, limit, &actor(&caller))?;
    // The rows are JSON already, with their columns in order.
    let end = format!(r#"],"truncated":{}}}"#, page.next.is_some());
    let body = [br#"{"values":["#, &page.rows.join(&b',')[..], end.as_bytes()].concat();
    Ok(respond(StatusCode::OK, body))
}

#[derive(Deserialize)]
struct Trial {
    sql: String,
    #[serde(default)]
    messages: Vec<GivenSample>,
}

#[derive(Deserialize)]
struct GivenSample {
    #[serde(default)]
    topic: String,
    payload: Json,
    #[serde(default)]
    headers: Object,
}

pub async fn try_out(caller: Caller, body: Bytes) -> Reply {
    caller.require_policymaker()?;
    let Trial { sql, messages } = json::parse(&body)?;
    let samples = messages.into_iter().map(|GivenSample { topic, payload, headers }| Sample {
        topic,
        payload: if let Json::String(text) = payload { text } else { payload.to_string() },
        headers: table_from_json(&headers),
    });
    let _turn = caller.turn().await;
    let trial = caller.pipelines().try_out(caller.vhost(), &sql, samples.collect(), actor(&caller));
    let trial = trial.await?;
    let rows = trial.rows.iter().map(|(to, row)| json!({ "to": to, "payload": row }));
    let errors = trial.errors.iter().map(|(at, why)| json!({ "message": at, "reason": why }));
    ok(json!({
        "rows": rows.collect::<Json>(),
        "errors": errors.collect::<Json>(),
        "truncated": trial.is_truncated,
    }))
}

pub async fn tables(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    let describe = |TableView { vhost, name, rows, bytes, is_declared }| {
        json!({
            "name": name,
            "vhost": vhost,
            "rows": rows,
            "bytes": bytes,
            "declared": is_declared,
        })
    };
    let all = || caller.pipelines().tables(caller.scope());
    listing.reply(&caller, || all().into_iter().map(describe).collect()).await
}

pub async fn put_table(caller: Caller, Path((vhost, name)): Place, request: Request) -> Reply {
    caller.require_policymaker()?;
    let csv = json::body(request).await?;
    stored(caller.pipelines().put_table(&vhost, name, csv.into()).await?)
}

pub async fn delete_table(caller: Caller, Path((vhost, name)): Place) -> Reply {
    caller.require_policymaker()?;
    caller.pipelines().delete_table(&vhost, name).await?;
    done()
}

impl From<troika_pipelines::Error> for Error {
    fn from(error: troika_pipelines::Error) -> Self {
        use troika_pipelines::Error::*;
        match error {
            Sql(error) => Self::bad_request(&error).at(error.line, error.column),
            Invalid(_) => Self::bad_request(error),
            Missing(..) => Self::not_found(error),
            Forbidden(_) => Self::forbidden(error),
            Unavailable(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            Refused(refusal) => refusal.into(),
        }
    }
}
