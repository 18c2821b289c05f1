//! Virtual hosts.

use std::collections::HashMap;

use axum::body::Bytes;
use axum::extract::{Path, Query};
use serde::{Deserialize, Deserializer};
use serde_json::{Value as Json, json};
use tokio::task::block_in_place;
use troika_broker::{Change, VirtualHost};

use crate::api::json::{self, done, ok, stored};
use crate::api::request::Listing;
use crate::api::{Caller, Error, Reply};

fn visible(caller: &Caller) -> Vec<Json> {
    let all: HashMap<_, _> = caller.broker().totals().into_iter().collect();
    let describe = |VirtualHost { name, stored_bytes }| {
        let totals = all.get(&name).copied().unwrap_or_default();
        json!({
            "name": name,
            "max_stored_bytes": stored_bytes,
            "messages": totals.ready + totals.unacked,
            "messages_ready": totals.ready,
            "messages_unacknowledged": totals.unacked,
        })
    };
    let vhosts = caller.broker().vhosts().into_iter();
    vhosts.filter(|vhost| caller.sees(&vhost.name)).map(describe).collect()
}

pub async fn list(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    listing.reply(&caller, || visible(&caller)).await
}

pub async fn get(caller: Caller, Path(name): Path<String>) -> Reply {
    caller.require_vhost(&name)?;
    let found = block_in_place(|| visible(&caller)).into_iter().find(|it| it["name"] == name);
    ok(found.ok_or_else(|| Error::missing("vhost", &name))?)
}

#[derive(Deserialize)]
struct Declared {
    /// Left out, it stays as it is. `null` removes it.
    #[serde(default, deserialize_with = "given")]
    max_stored_bytes: Option<Option<u64>>,
}

fn given<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Option<u64>>, D::Error> {
    Option::deserialize(value).map(Some)
}

pub async fn put(caller: Caller, Path(name): Path<String>, body: Bytes) -> Reply {
    caller.require_administrator()?;
    let Declared { max_stored_bytes } = json::parse(&body)?;
    let old = caller.broker().vhosts().into_iter().find(|vhost| vhost.name == name);
    let stored_bytes = max_stored_bytes.unwrap_or_else(|| old.as_ref()?.stored_bytes);
    caller.broker().apply(vec![Change::PutVhost(VirtualHost { name, stored_bytes })]).await?;
    stored(old.is_none())
}

pub async fn delete(caller: Caller, Path(name): Path<String>) -> Reply {
    caller.require_administrator()?;
    caller.broker().apply(vec![Change::DeleteVhost(name)]).await?;
    done()
}
