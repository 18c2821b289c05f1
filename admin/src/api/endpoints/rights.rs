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
    /// From the path's virtual host.
    fn removal(caller: &Caller, grantee: Grantee) -> Vec<Change>;
}

/// A part that is put just as it is listed.
pub trait Settable: Part + DeserializeOwned {
    fn change(self, caller: &Caller, grantee: Grantee) -> Change;
}

#[derive(Deserialize, Serialize)]
pub struct Names {
    configure: String,
    write: String,
    read: String,
    /// Left out, it stays as it is, so that no tool widens an imported permission by editing it.
    #[serde(skip_serializing_if = "Option::is_none")]
    needs_amq_default: Option<bool>,
}

impl Part for Names {
    const NAME: &str = "permission for";

    fn of(grant: &Grant) -> Option<Self> {
        let Permission { configure, write, read, needs_amq_default } = grant.permission.clone()?;
        Some(Self { configure, write, read, needs_amq_default: needs_amq_default.then_some(true) })
    }

    /// As in RabbitMQ, this is how a user is put out of a virtual host, so its topics go too.
    fn removal(caller: &Caller, grantee: Grantee) -> Vec<Change> {
        let vhost = || caller.vhost().to_owned();
        let mut changes = Vec::new();
        if let Grantee::User(user) = &grantee {
            let topics = remaining_limits(caller, user);
            changes.push(Change::SetTopicRules {
                grantee: grantee.clone(),
                vhost: vhost(),
                topics,
            });
        }
        changes.push(Change::SetPermission { grantee, vhost: vhost(), permission: None });
        changes
    }
}

/// What must stay of a user's rules, because they hold back what its tags give it.
fn remaining_limits(caller: &Caller, user: &str) -> TopicRules {
    let tags = caller.broker().user(user).map(|user| user.tags).unwrap_or_default();
    let shared: Vec<_> =
        tags.into_iter().filter_map(|tag| grant(caller, &Grantee::Tag(tag))).collect();
    let own = grant(caller, &Grantee::User(user.into())).map(|grant| grant.topics);
    let Some(own) = own.filter(|own| !own.is_empty() && !shared.is_empty()) else {
        return TopicRules::default();
    };
    let (deny_publish, deny_subscribe) = match shared.iter().all(|grant| grant.topics.is_empty()) {
        // With no rule at all, a tag's permission would open every topic.
        true => (vec!["#".into()], vec!["#".into()]),
        false => (own.deny_publish, own.deny_subscribe),
    };
    TopicRules { deny_publish, deny_subscribe, ..TopicRules::default() }
}

impl Settable for Names {
    fn change(self, caller: &Caller, grantee: Grantee) -> Change {
        let Self { configure, write, read, needs_amq_default } = self;
        let old = || Some(grant(caller, &grantee)?.permission?.needs_amq_default);
        let needs_amq_default = needs_amq_default.or_else(old).unwrap_or(false);
        let permission = Some(Permission { configure, write, read, needs_amq_default });
        Change::SetPermission { grantee, vhost: caller.vhost().into(), permission }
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
        let TopicRules { publish, subscribe, deny_publish, deny_subscribe, .. } =
            grant.topics.clone();
        (!grant.topics.is_empty()).then_some(Self {
            publish,
            subscribe,
            deny_publish,
            deny_subscribe,
        })
    }

    fn removal(caller: &Caller, grantee: Grantee) -> Vec<Change> {
        vec![Self::default().change(caller, grantee)]
    }
}

impl Settable for Topics {
    fn change(self, caller: &Caller, grantee: Grantee) -> Change {
        let Self { publish, subscribe, deny_publish, deny_subscribe } = self;
        let topics = TopicRules {
            publish,
            subscribe,
            deny_publish,
            deny_subscribe,
            needs_permission: false,
        };
        Change::SetTopicRules { grantee, vhost: caller.vhost().into(), topics }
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
    listing.reply(&caller, || matching::<P>(&caller, |_| true)).await
}

pub async fn of_user<P: Part>(
    caller: Caller,
    Path(name): Path<String>,
    Query(listing): Query<Listing>,
) -> Reply {
    let grantee = Grantee::User(users::find(&caller, &name)?.name);
    listing.reply(&caller, || matching::<P>(&caller, |grant| grant.grantee == grantee)).await
}

pub async fn in_vhost<P: Part>(
    caller: Caller,
    Path(name): Path<String>,
    Query(listing): Query<Listing>,
) -> Reply {
    caller.require_administrator()?;
    caller.require_vhost(&name)?;
    listing.reply(&caller, || matching::<P>(&caller, |grant| grant.vhost == name)).await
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
    Path((_, name)): Path<(String, String)>,
    Query(whose): Query<Whose>,
    body: Bytes,
) -> Reply {
    let (grantee, old) = whose.find::<P>(&caller, &name)?;
    let change = json::parse::<P>(&body)?.change(&caller, grantee);
    caller.broker().apply(vec![change]).await?;
    stored(old.is_none())
}

pub async fn delete<P: Part>(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(whose): Query<Whose>,
) -> Reply {
    let (grantee, old) = whose.find::<P>(&caller, &name)?;
    old.ok_or_else(|| Error::missing(P::NAME, &name))?;
    caller.broker().apply(P::removal(&caller, grantee)).await?;
    done()
}
