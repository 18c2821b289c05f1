//! Policies. Those of the settings file are listed too, and cannot be changed here.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use troika_broker::PolicyView;
use troika_config::{Policy, PolicyTarget, PolicyValue};

use crate::api::checks::check_name;
use crate::api::json::{self, done, ok, stored};
use crate::api::request::Listing;
use crate::api::{Caller, Error, Reply};

fn describe(PolicyView { name, policy, is_stored }: &PolicyView) -> Json {
    json!({
        "name": name,
        "vhost": policy.vhost,
        "pattern": policy.pattern,
        "apply-to": policy.apply_to,
        "priority": policy.priority,
        "definition": policy.definition,
        "read_only": !is_stored,
    })
}

fn within_scope(caller: &Caller) -> impl Iterator<Item = PolicyView> {
    caller.broker().policies().into_iter().filter(|view| {
        caller.scope().zip(view.policy.vhost.as_deref()).is_none_or(|(asked, own)| asked == own)
    })
}

fn require_changeable(caller: &Caller, name: &str) -> Result<(), Error> {
    caller.require_policymaker()?;
    if within_scope(caller).any(|view| view.name == name && !view.is_stored) {
        return Err(Error::bad_request(
            "this policy comes from the settings file; change it there",
        ));
    }
    Ok(())
}

pub async fn list(caller: Caller, Query(listing): Query<Listing>) -> Reply {
    listing.reply(&caller, || within_scope(&caller).map(|view| describe(&view)).collect()).await
}

pub async fn get(caller: Caller, Path((_, name)): Path<(String, String)>) -> Reply {
    let found = within_scope(&caller).find(|view| view.name == name);
    ok(describe(&found.ok_or_else(|| Error::missing("policy", &name))?))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Declared {
    pattern: String,
    definition: BTreeMap<String, PolicyValue>,
    #[serde(default)]
    priority: i32,
    #[serde(default)]
    apply_to: PolicyTarget,
}

pub async fn put(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    body: Bytes,
) -> Reply {
    require_changeable(&caller, &name)?;
    check_name("a policy's name", &name)?;
    let Declared { pattern, definition, priority, apply_to } = json::parse(&body)?;
    let policy = Policy { pattern, vhost: Some(vhost), apply_to, priority, definition };
    stored(caller.broker().put_policy(&name, policy).await?)
}

pub async fn delete(caller: Caller, Path((vhost, name)): Path<(String, String)>) -> Reply {
    require_changeable(&caller, &name)?;
    let existed = caller.broker().delete_policy(&vhost, &name).await;
    if existed { done() } else { Err(Error::missing("policy", &name)) }
}
