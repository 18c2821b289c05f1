//! `/api/definitions` and `/api/import/mosquitto`.

use axum::extract::Request;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::document::Document;
use super::mosquitto::{self, Acl, Passwords};
use super::plan::Plan;
use crate::api::{Caller, Error, Reply, json};

/// The text of each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MosquittoFiles {
    passwords: Option<String>,
    acl: Option<String>,
}

pub(crate) async fn export(caller: Caller) -> Reply {
    caller.require_administrator()?;
    let _turn = caller.turn().await;
    block_in_place(|| {
        answer(&super::export::export(caller.broker(), caller.pipelines(), caller.scope()))
    })
}

pub(crate) async fn import(caller: Caller, request: Request) -> Reply {
    caller.require_administrator()?;
    let body = json::body(request).await?;
    let text = str::from_utf8(&body).map_err(|_| Error::bad_request("the body must be UTF-8"))?;
    let mut plan = Plan::new(caller.broker());
    let add = |document| plan.add_document(&document, caller.scope());
    block_in_place(|| Document::parse(text).map(add)).map_err(Error::bad_request)?;
    carry_out(plan, &caller).await
}

pub(crate) async fn import_mosquitto(caller: Caller, request: Request) -> Reply {
    caller.require_administrator()?;
    let MosquittoFiles { passwords, acl } = json::parse(&json::body(request).await?)?;
    let passwords = passwords.as_deref().map(Passwords::parse).transpose();
    let passwords =
        passwords.map_err(|at| Error::bad_request(format!("the password file, {at}")))?;
    let acl = acl.as_deref().map(Acl::parse).transpose();
    let acl = acl.map_err(|at| Error::bad_request(format!("the ACL file, {at}")))?;
    let mut plan = Plan::new(caller.broker());
    block_in_place(|| mosquitto::add(&mut plan, passwords.as_ref(), acl.as_ref(), caller.scope()));
    carry_out(plan, &caller).await
}

async fn carry_out(plan: Plan<'_>, caller: &Caller) -> Reply {
    let (report, later) = plan.carry_out().await.map_err(Error::bad_request)?;
    let pipelines = caller.pipelines().clone();
    // In a task, so that it is finished even if the caller hangs up.
    let rest = tokio::spawn(async move { later.carry_out(&pipelines, report).await });
    let report = rest.await.expect("an import does not panic");
    tracing::info!(user = ?caller.user(), "{report}");
    answer(&report)
}

fn answer(value: &impl Serialize) -> Reply {
    json::ok(serde_json::to_value(value).expect("plain data with text for keys"))
}
