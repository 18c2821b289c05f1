//! The two parts of a grant, permissions and topic rules, behind the same six endpoints each.

use axum::body::Bytes;
use axum::extract::{Path, Query};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use troika_broker::{Change, Grant, Grantee, Permission, TopicRules};

use super::users;
use crate::api::json::{self, done, ok, stored};
use crate::api::request::Listing;
use crate::api::{Caller, Error, Reply};

pub trait Part: Serialize + DeserializeOwned + Send {
    const NAME: &str;

    fn of(grant: &Grant) -> Option<Self>;
    /// `None` removes it.
    fn change(part: Option<Self>, grantee: Grantee, vhost: String) -> Change;
}

#[derive(Deserialize, Serialize)]
pub struct Names {
    configure: String,
    write: String,
    read: String,
}

impl Part for Names {
    const NAME: &str = "permission for";

    fn of(grant: &Grant) -> Option<Self> {
        let Permission { configure, write, read } = grant.permission.clone()?;
        Some(Self { configure, write, read })
    }

    fn change(part: Option<Self>, grantee: Grantee, vhost: String) -> Change {
        let permission =
            part.map(|Self { configure, write, read }| Permission { configure, write, read });
        Change::SetPermission { grantee, vhost, permission }
    }
}

/// A misspelled denial must not pass for none.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Topics {
    publish: Vec<String>,
    subscribe: Vec<String>,
    deny_publish: Vec<String>,
    deny_subscribe: Vec<String>,
}

impl Part for Topics {
    const NAME: &str = "topic rules for";

    fn of(grant: &Grant) -> Option<Self> {
        let TopicRules { publish, subscribe, deny_publish, deny_subscribe } = grant.topics.clone();
        (!grant.topics.is_empty()).then_some(Self {
            publish,
            subscribe,
            deny_publish,
            deny_subscribe,
        })
    }

    fn change(part: Option<Self>, grantee: Grantee, vhost: String) -> Change {
        let Self { publish, subscribe, deny_publish, deny_subscribe } = part.unwrap_or_default();
        let topics = TopicRules { publish, subscribe, deny_publish, deny_subscribe };
        Change::SetTopicRules { grantee, vhost, topics }
    }
}

fn matching<P: Part>(caller: &Caller, wanted: impl Fn(&Grant) -> bool) -> Vec<Json> {
    let describe = |grant: Grant| {
        let mut part = json!(P::of(&grant)?);
        part["vhost"] = grant.vhost.into();
        match grant.grantee {
            Grantee::User(user) => part["user"] = user.into(),
            Grantee::Tag(tag) => part["tag"] = tag.into(),
        }
        Some(part)
    };
    caller.broker().grants().into_iter().filter(wanted).filter_map(describe).collect()
}

pub async fn list<P: Part>(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    caller.require_administrator()?;
    listing.reply(&caller, || matching::<P>(&caller, |_| true))
}

pub async fn of_user<P: Part>(
    caller: Caller,
    Path(name): Path<String>,
    Query(listing): Query<Listing>,
) -> Reply {
    let grantee = Grantee::User(users::find(&caller, &name)?.name);
    listing.reply(&caller, || matching::<P>(&caller, |grant| grant.grantee == grantee))
}

pub async fn in_vhost<P: Part>(
    caller: Caller,
    Path(name): Path<String>,
    Query(listing): Query<Listing>,
) -> Reply {
    caller.require_administrator()?;
    caller.require_vhost(&name)?;
    listing.reply(&caller, || matching::<P>(&caller, |grant| grant.vhost == name))
}

#[derive(Deserialize)]
pub struct Whose {
    /// The name in the path is that of a tag.
    #[serde(default)]
    tag: bool,
}

impl Whose {
    /// The grantee, and the part that it has now.
    fn find<P: Part>(&self, caller: &Caller, name: &str) -> Result<(Grantee, Option<Json>), Error> {
        caller.require_administrator()?;
        let grantee = if self.tag { Grantee::Tag(name.into()) } else { Grantee::User(name.into()) };
        let is_wanted = |grant: &Grant| grant.grantee == grantee && grant.vhost == caller.vhost();
        let found = matching::<P>(caller, is_wanted).pop();
        Ok((grantee, found))
    }
}

pub async fn get<P: Part>(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(whose): Query<Whose>,
) -> Reply {
    ok(whose.find::<P>(&caller, &name)?.1.ok_or_else(|| Error::missing(P::NAME, &name))?)
}

pub async fn put<P: Part>(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(whose): Query<Whose>,
    body: Bytes,
) -> Reply {
    let (grantee, old) = whose.find::<P>(&caller, &name)?;
    let change = P::change(Some(json::parse(&body)?), grantee, vhost);
    caller.broker().apply(vec![change]).await?;
    stored(old.is_none())
}

pub async fn delete<P: Part>(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(whose): Query<Whose>,
) -> Reply {
    let (grantee, old) = whose.find::<P>(&caller, &name)?;
    old.ok_or_else(|| Error::missing(P::NAME, &name))?;
    caller.broker().apply(vec![P::change(None, grantee, vhost)]).await?;
    done()
}

/// RabbitMQ's are regular expressions, of which nobody can tell whether they cover a subscription.
pub async fn topic_permissions(caller: Caller) -> Reply {
    caller.require_administrator()?;
    ok(json!([]))
}

pub async fn put_topic_permission(caller: Caller) -> Reply {
    caller.require_administrator()?;
    Err(Error::bad_request("topics are restricted by MQTT filters here: use /api/topic-rules"))
}
