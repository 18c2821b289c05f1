//! Who is asking, and tokens for browsers.

use serde_json::json;

use crate::api::json::{done, ok};
use crate::api::{Caller, Reply};

pub async fn whoami(caller: Caller) -> Reply {
    ok(json!({ "name": caller.user(), "tags": caller.tags() }))
}

pub async fn log_in(caller: Caller) -> Reply {
    ok(json!({ "name": caller.user(), "tags": caller.tags(), "token": caller.issue_token()? }))
}

pub async fn log_out(caller: Caller) -> Reply {
    caller.revoke_token();
    done()
}
