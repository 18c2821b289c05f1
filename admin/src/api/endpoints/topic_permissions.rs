//! RabbitMQ's topic permissions, as another way to write and read the topic rules of a user.

use axum::body::Bytes;
use axum::extract::{Path, Query};
use serde::{Deserialize, Serialize};
use serde_json::json;
use troika_broker::{Change, Grant, Grantee, Spelling, TOPIC_EXCHANGE};

use super::rights::{self, Part, Topics, Whose};
use crate::api::json::{self, ok, stored};
use crate::api::{Caller, Error, Reply};
use crate::definitions::topic_permission::{self, Inexact};

/// Regular expressions on routing keys.
#[derive(Deserialize)]
struct Declared {
    exchange: String,
    write: String,
    read: String,
}

#[derive(Serialize)]
pub struct Keys {
    exchange: &'static str,
    write: String,
    read: String,
}

impl Part for Keys {
    const NAME: &str = "topic permission for";

    fn of(Grant { topics, .. }: &Grant) -> Option<Self> {
        (!topics.is_empty()).then(|| Self {
            exchange: TOPIC_EXCHANGE,
            write: expression(&topics.publish, &topics.deny_publish),
            read: expression(&topics.subscribe, &topics.deny_subscribe),
        })
    }

    fn removal(caller: &Caller, grantee: Grantee) -> Vec<Change> {
        Topics::removal(caller, grantee)
    }
}

fn expression(allowed: &[String], denied: &[String]) -> String {
    let level = |level: &str| match level {
        "+" => "[^.]*".into(),
        "#" => ".*".into(),
        _ => {
            let text = Spelling::Slashes.respelled(level.as_bytes(), Spelling::Dots);
            regex_lite::escape(&text).replace(r"\{", "{").replace(r"\}", "}")
        }
    };
    let any_of = |filters: &[String]| {
        let keys = filters.iter().map(|filter| filter.split('/').map(level).collect::<Vec<_>>());
        keys.map(|levels| format!("^{}$", levels.join(r"\."))).collect::<Vec<_>>().join("|")
    };
    match (any_of(allowed), any_of(denied)) {
        (allowed, _) if allowed.is_empty() => "^$".into(),
        (allowed, denied) if denied.is_empty() => allowed,
        (allowed, denied) => format!("^(?!{denied})(?:{allowed})"),
    }
}

pub async fn get(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(whose): Query<Whose>,
) -> Reply {
    let found = whose.find::<Keys>(&caller, &name)?.1;
    ok(json!([found.ok_or_else(|| Error::missing(Keys::NAME, &name))?]))
}

/// In RabbitMQ it only narrows a permission, so it must open no topic that the permission does not.
pub async fn put(
    caller: Caller,
    Path((vhost, user)): Path<(String, String)>,
    body: Bytes,
) -> Reply {
    caller.require_administrator()?;
    let Declared { exchange, write, read } = json::parse(&body)?;
    if exchange != TOPIC_EXCHANGE {
        return Err(Error::bad_request(format!(
            "topic permissions are for {TOPIC_EXCHANGE} alone"
        )));
    }
    let grantee = Grantee::User(user);
    let Some(Grant { permission: Some(permission), topics: old, .. }) =
        rights::grant(&caller, &grantee)
    else {
        return Err(Error::bad_request("give the user a permission in the vhost first"));
    };
    let (topics, inexact) = topic_permission::rules(&permission, [&write, &read], &vhost);
    if let Some(Inexact { regex, .. }) = inexact.first() {
        return Err(Error::bad_request(format!("no MQTT filter says {regex:?}: use topic-rules")));
    }
    caller.broker().apply(vec![Change::SetTopicRules { grantee, vhost, topics }]).await?;
    stored(old.is_empty())
}
