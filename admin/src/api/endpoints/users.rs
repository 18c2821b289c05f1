//! Users. Their password hashes are only ever in an export of the definitions.

use axum::body::Bytes;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use troika_broker::{Change, Password, User, UserLimits};

use crate::api::json::{self, done, ok, stored};
use crate::api::request::Listing;
use crate::api::{Caller, Error, Reply};
use crate::users::{Tags, limits_to_json};

fn describe(User { name, tags, password_hash, limits }: &User) -> Json {
    let limits = limits_to_json(*limits);
    json!({ "name": name, "tags": tags, "has_password": password_hash.is_some(), "limits": limits })
}

pub fn find(caller: &Caller, name: &str) -> Result<User, Error> {
    caller.require_administrator()?;
    caller.broker().user(name).ok_or_else(|| Error::missing("user", name))
}

pub async fn list(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    caller.require_administrator()?;
    listing.reply(&caller, || caller.broker().users().iter().map(describe).collect()).await
}

pub async fn get(caller: Caller, Path(name): Path<String>) -> Reply {
    ok(describe(&find(&caller, &name)?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Limits {
    max_connections: Option<u64>,
    max_queues: Option<u64>,
    max_publishes_per_second: Option<u64>,
    max_stored_bytes: Option<u64>,
}

/// What is left out stays as it is.
#[derive(Deserialize)]
struct Declared {
    password: Option<String>,
    password_hash: Option<String>,
    hashing_algorithm: Option<String>,
    tags: Option<Tags>,
    limits: Option<Limits>,
}

impl Declared {
    fn password(&self) -> Result<Password, Error> {
        let algorithm = self.hashing_algorithm.as_deref().unwrap_or("sha256");
        Ok(match (self.password.as_deref(), self.password_hash.as_deref()) {
            (None, None) => Password::Keep,
            (Some(plain), None | Some("")) => Password::Plain(plain.into()),
            (None, Some("")) => Password::None,
            (None, Some(hash)) if hash.starts_with('$') => Password::Hash(hash.into()),
            (None, Some(hash)) => {
                let scheme = algorithm.trim_start_matches("rabbit_password_hashing_");
                Password::Hash(format!("$rabbitmq-{scheme}${hash}"))
            }
            _ => return Err(Error::bad_request("give either password or password_hash")),
        })
    }
}

pub async fn put(caller: Caller, Path(name): Path<String>, body: Bytes) -> Reply {
    caller.require_administrator()?;
    let declared: Declared = json::parse(&body)?;
    let (password, old) = (declared.password()?, caller.broker().user(&name));
    let is_new = old.is_none();
    let (old_tags, old_limits) = old.map(|user| (user.tags, user.limits)).unwrap_or_default();
    let tags = declared.tags.map_or(old_tags, Tags::into_list);
    let limits = declared.limits.map_or(old_limits, |limits| UserLimits {
        connections: limits.max_connections,
        queues: limits.max_queues,
        publishes_per_second: limits.max_publishes_per_second,
        stored_bytes: limits.max_stored_bytes,
    });
    caller.broker().apply(vec![Change::PutUser { name, tags, password, limits }]).await?;
    stored(is_new)
}

pub async fn delete(caller: Caller, Path(name): Path<String>) -> Reply {
    caller.require_administrator()?;
    caller.broker().apply(vec![Change::DeleteUser(name)]).await?;
    done()
}
