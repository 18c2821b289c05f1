//! Exchanges.

use std::borrow::Cow;

use axum::body::Bytes;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use troika_broker::{Command, ExchangeDefinition, ExchangeView, Step};

use super::queues::Conditions;
use crate::api::checks::{check_name, checked_table};
use crate::api::json::{self, Object, done, ok, put_metered, stored, table_to_json};
use crate::api::request::{Item, Listing};
use crate::api::{Caller, Error, Reply};

/// A path cannot hold the default exchange's empty name.
pub fn real_name(name: &str) -> &str {
    if name == "amq.default" { "" } else { name }
}

pub fn find(caller: &Caller, name: &str) -> Result<ExchangeView, Error> {
    let found = caller.broker().exchange(caller.vhost(), real_name(name));
    found.ok_or_else(|| Error::missing("exchange", name))
}

impl Item for ExchangeView {
    fn vhost(&self) -> Option<&str> {
        Some(&self.vhost)
    }

    fn name(&self) -> Cow<'_, str> {
        self.definition.name.as_str().into()
    }

    fn to_json(&self) -> Json {
        let mut stats = json!({});
        for (name, step) in [("publish_in", Step::Published), ("publish_out", Step::Delivered)] {
            put_metered(&mut stats, name, self.meter.counts[step], self.meter.rates[step]);
        }
        json!({
            "name": self.definition.name,
            "vhost": self.vhost,
            "type": self.definition.kind,
            "durable": self.definition.durable,
            "auto_delete": self.definition.auto_delete,
            "internal": self.definition.internal,
            "arguments": table_to_json(&self.definition.arguments),
            "message_stats": stats,
        })
    }
}

pub async fn list(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    listing.reply(&caller, || caller.broker().exchanges(caller.scope())).await
}

pub async fn get(caller: Caller, Path((_, name)): Path<(String, String)>) -> Reply {
    ok(find(&caller, &name)?.to_json())
}

#[derive(Deserialize)]
struct Declared {
    #[serde(rename = "type")]
    kind: String,
    durable: Option<bool>,
    #[serde(default)]
    auto_delete: bool,
    #[serde(default)]
    internal: bool,
    #[serde(default)]
    arguments: Object,
}

pub async fn put(caller: Caller, Path((_, name)): Path<(String, String)>, body: Bytes) -> Reply {
    let Declared { kind, durable, auto_delete, internal, arguments } = json::parse(&body)?;
    check_name("an exchange's name", &name)?;
    let is_new = find(&caller, &name).is_err();
    let definition = ExchangeDefinition {
        name: real_name(&name).into(),
        kind,
        durable: durable.unwrap_or(true),
        auto_delete,
        internal,
        arguments: checked_table(&caller, &arguments)?,
    };
    caller.channel().await?.ask(Command::DeclareExchange(Box::new(definition))).await?;
    stored(is_new)
}

pub async fn delete(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(Conditions { if_unused, .. }): Query<Conditions>,
) -> Reply {
    let name = find(&caller, &name)?.definition.name.into();
    caller.channel().await?.ask(Command::DeleteExchange { name, if_unused }).await?;
    done()
}
