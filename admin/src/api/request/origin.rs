//! A browser that remembers a Basic login sends it whichever page asks. So only our own may.

use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};

/// Programs other than browsers send neither header.
pub(super) fn is_foreign(headers: &HeaderMap) -> bool {
    // Unlike `Host`, this survives a proxy. Browsers leave it out on plain HTTP to other machines.
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    headers.get(ORIGIN).is_some_and(|origin| {
        let authority = origin.to_str().ok().and_then(|origin| Some(origin.split_once("://")?.1));
        let host = headers.get(HOST).and_then(|host| host.to_str().ok());
        !authority.zip(host).is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host))
    })
}
