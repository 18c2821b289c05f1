//! A browser that remembers a Basic login sends it whichever page asks. So only our own may.

use axum::http::HeaderMap;
use axum::http::header::ORIGIN;

use crate::relay;

/// Programs other than browsers send neither header.
pub(super) fn is_foreign(headers: &HeaderMap) -> bool {
    // Unlike `Host`, this survives a proxy. Browsers leave it out on plain HTTP to other machines.
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    headers.get(ORIGIN).is_some_and(|origin| !relay::is_own_origin(origin, headers))
}
