//! Bindings. Those of sessions and share groups are listed as subscriptions instead.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use axum::body::Bytes;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::task::block_in_place;
use troika_broker::{
    BindOptions, BindingDefinition, BindingView, Command, Destination, QueueName, QueueView, Table,
};

use super::exchanges::{self, real_name};
use super::queue_kinds::{OfKind, split_name};
use crate::api::checks::{check_name, checked_table};
use crate::api::json::{self, Object, done, ok, table_to_json};
use crate::api::request::{Item, Listing};
use crate::api::{Caller, Error, Reply};

fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// Tells a binding from the others between the same two ends.
fn properties_key(definition: &BindingDefinition) -> String {
    let key = encode(&definition.key);
    if definition.arguments.is_empty() && definition.selector.is_none() {
        return if key.is_empty() { "~".into() } else { key };
    }
    let mut hasher = DefaultHasher::new();
    (table_to_json(&definition.arguments).to_string(), &definition.selector).hash(&mut hasher);
    format!("{key}~{:x}", hasher.finish())
}

fn describe(destination: &Destination) -> (&'static str, Cow<'_, str>) {
    match destination {
        Destination::Queue(name) => ("queue", split_name(name).1),
        Destination::Exchange(name) => ("exchange", name.into()),
    }
}

impl Item for BindingView {
    fn vhost(&self) -> Option<&str> {
        Some(&self.vhost)
    }

    fn name(&self) -> Cow<'_, str> {
        let BindingDefinition { exchange, destination, key, .. } = &self.definition;
        format!("{exchange}\0{}\0{key}", describe(destination).1).into()
    }

    fn to_json(&self) -> Json {
        let (kind, destination) = describe(&self.definition.destination);
        json!({
            "source": self.definition.exchange,
            "vhost": self.vhost,
            "destination": destination,
            "destination_type": kind,
            "routing_key": self.definition.key,
            "arguments": table_to_json(&self.definition.arguments),
            "properties_key": properties_key(&self.definition),
        })
    }
}

/// The default exchange reaches every public queue by its name.
fn implicit(queue: QueueView) -> Option<BindingView> {
    let QueueName::Public(key) = queue.name.clone() else { return None };
    let definition = BindingDefinition {
        exchange: String::new(),
        destination: Destination::Queue(queue.name),
        key,
        arguments: Table::new(),
        selector: None,
    };
    Some(BindingView { vhost: queue.vhost, definition, is_durable: queue.durable })
}

fn all(caller: &Caller, wanted: impl Fn(&BindingDefinition) -> bool) -> Vec<BindingView> {
    let (broker, scope) = (caller.broker(), caller.scope());
    let mut bindings = broker.bindings(scope);
    bindings.extend(broker.queues(scope).into_iter().filter_map(implicit));
    bindings.retain(|BindingView { definition, .. }| match &definition.destination {
        Destination::Queue(QueueName::Public(_)) | Destination::Exchange(_) => wanted(definition),
        Destination::Queue(_) => false,
    });
    bindings
}

pub async fn list(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    listing.reply(&caller, || all(&caller, |_| true)).await
}

pub async fn of_queue(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(listing): Query<Listing>,
    Query(of_kind): Query<OfKind>,
) -> Reply {
    let queue = of_kind.find(&caller, &name)?;
    listing
        .reply(&caller, || {
            let own = caller.broker().bindings_of(&vhost, &queue.name);
            implicit(queue).into_iter().chain(own).collect()
        })
        .await
}

pub async fn from_exchange(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(listing): Query<Listing>,
) -> Reply {
    let name = exchanges::find(&caller, &name)?.definition.name;
    listing.reply(&caller, || all(&caller, |binding| binding.exchange == name)).await
}

pub async fn to_exchange(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(listing): Query<Listing>,
) -> Reply {
    let destination = Destination::Exchange(exchanges::find(&caller, &name)?.definition.name);
    listing.reply(&caller, || all(&caller, |binding| binding.destination == destination)).await
}

#[derive(Deserialize)]
enum EndKind {
    #[serde(rename = "q")]
    Queue,
    #[serde(rename = "e")]
    Exchange,
}

/// The two ends in a path, and perhaps one binding between them.
#[derive(Deserialize)]
pub struct Ends {
    source: String,
    kind: EndKind,
    destination: String,
    #[serde(default)]
    properties_key: String,
}

impl Ends {
    fn destination(&self) -> Destination {
        match self.kind {
            EndKind::Queue => Destination::Queue(QueueName::Public(self.destination.clone())),
            EndKind::Exchange => Destination::Exchange(real_name(&self.destination).into()),
        }
    }

    fn bindings(&self, caller: &Caller) -> Vec<BindingView> {
        let destination = self.destination();
        let mut bindings = match &destination {
            Destination::Queue(name) => caller.broker().bindings_of(caller.vhost(), name),
            Destination::Exchange(_) => all(caller, |binding| binding.destination == destination),
        };
        bindings.retain(|binding| binding.definition.exchange == real_name(&self.source));
        bindings
    }

    async fn find(&self, caller: &Caller) -> Result<BindingView, Error> {
        let _turn = caller.turn().await;
        let mut bindings = block_in_place(|| self.bindings(caller)).into_iter();
        let found = bindings.find(|view| properties_key(&view.definition) == self.properties_key);
        found.ok_or_else(|| Error::missing("binding", &self.properties_key))
    }
}

pub async fn between(
    caller: Caller,
    Path(ends): Path<Ends>,
    Query(listing): Query<Listing>,
) -> Reply {
    listing.reply(&caller, || ends.bindings(&caller)).await
}

pub async fn get(caller: Caller, Path(ends): Path<Ends>) -> Reply {
    ok(ends.find(&caller).await?.to_json())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Declared {
    routing_key: String,
    arguments: Object,
}

pub async fn post(caller: Caller, Path(ends): Path<Ends>, body: Bytes) -> Reply {
    let Declared { routing_key, arguments } = json::parse(&body)?;
    check_name("a routing key", &routing_key)?;
    let definition = BindingDefinition {
        exchange: real_name(&ends.source).into(),
        destination: ends.destination(),
        key: routing_key,
        arguments: checked_table(&caller, &arguments)?,
        selector: None,
    };
    let parts = [&ends.destination, &properties_key(&definition)];
    let location = parts.map(|part| encode(part).replace('+', "%20")).join("/");
    caller
        .channel()
        .await?
        .ask(Command::Bind(Box::new(definition), BindOptions::default()))
        .await?;
    Ok((StatusCode::CREATED, [(LOCATION, location)]).into_response())
}

pub async fn delete(caller: Caller, Path(ends): Path<Ends>) -> Reply {
    let unbind = Command::Unbind(Box::new(ends.find(&caller).await?.definition));
    caller.channel().await?.ask(unbind).await?;
    done()
}
