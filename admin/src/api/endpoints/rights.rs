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

pub trait Part: Serialize + Sized + Send {
    const NAME: &str;

    fn of(grant: &Grant) -> Option<Self>;
    fn removal(grantee: Grantee, vhost: String) -> Change;
}

/// A part that is put just as it is listed.
pub trait Settable: Part + DeserializeOwned {
    fn change(self, grantee: Grantee, vhost: String) -> Change;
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

    fn removal(grantee: Grantee, vhost: String) -> Change {
        Change::SetPermission { grantee, vhost, permission: None }
    }
}

impl Settable for Names {
    fn change(self, grantee: Grantee, vhost: String) -> Change {
        let Self { configure, write, read } = self;
        let permission = Some(Permission { configure, write, read });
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

    fn removal(grantee: Grantee, vhost: String) -> Change {
        Self::default().change(grantee, vhost)
    }
}

impl Settable for Topics {
    fn change(self, grantee: Grantee, vhost: String) -> Change {
        let Self { publish, subscribe, deny_publish, deny_subscribe } = self;
        let topics = TopicRules { publish, subscribe, deny_publish, deny_subscribe };
        Change::SetTopicRules { grantee, vhost, topics }
    }
}

fn describe<P: Part>(grant: Grant) -> Option<Json> {
    let mut part = json!(P::of(&grant)?);
    part["vhost"] = grant.vhost.into();
    match grant.grantee {
        Grantee::User(user) => part["user"] = user.into(),
        Grantee::Tag(tag) => part["tag"] = tag.into(),
    }
    Some(part)
}

fn matching<P: Part>(caller: &Caller, wanted: impl Fn(&Grant) -> bool) -> Vec<Json> {
    caller.broker().grants().into_iter().filter(wanted).filter_map(describe::<P>).collect()
}

/// In the path's virtual host.
pub fn grant(caller: &Caller, grantee: &Grantee) -> Option<Grant> {
    let mut all = caller.broker().grants().into_iter();
    all.find(|grant| grant.grantee == *grantee && grant.vhost == caller.vhost())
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
    pub fn find<P: Part>(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<(Grantee, Option<Json>), Error> {
        caller.require_administrator()?;
        let grantee = if self.tag { Grantee::Tag(name.into()) } else { Grantee::User(name.into()) };
        let found = grant(caller, &grantee).and_then(describe::<P>);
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

pub async fn put<P: Settable>(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Query(whose): Query<Whose>,
    body: Bytes,
) -> Reply {
    let (grantee, old) = whose.find::<P>(&caller, &name)?;
    let change = json::parse::<P>(&body)?.change(grantee, vhost);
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
    caller.broker().apply(vec![P::removal(grantee, vhost)]).await?;
    done()
}
