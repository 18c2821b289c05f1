//! Tells a client from one that only arrives through it, as through a proxy or a browser.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use troika_broker::{Broker, Peer};

/// Takes from `peer` what belongs to the go-between, and not to whoever made the request.
pub(crate) fn discount(peer: &mut Peer, headers: &HeaderMap, broker: &Broker) {
    peer.relayed |= is_relayed(headers, &broker.settings().listen.guest_origins);
    // A proxy shows its own certificate for every client, and a browser its owner's for every page.
    if headers.keys().any(is_forwarding) || is_from_another_site(headers) {
        peer.certificate_name = None;
    }
}

fn is_from_another_site(headers: &HeaderMap) -> bool {
    let own = headers.get(HOST).and_then(host);
    headers.get_all(ORIGIN).iter().any(|origin| own.is_none() || host(origin) != own)
}

fn is_relayed(headers: &HeaderMap, guest_origins: &[String]) -> bool {
    let is_listed = |origin: &HeaderValue| {
        let mut listed = guest_origins.iter().map(|text| text.trim_end_matches('/'));
        listed.any(|text| origin.as_bytes().eq_ignore_ascii_case(text.as_bytes()))
    };
    headers.keys().any(is_forwarding)
        || !headers.contains_key(HOST)
        || !headers.get_all(HOST).iter().all(is_loopback)
        || !headers.get_all(ORIGIN).iter().all(|it| is_own_origin(it, headers) || is_listed(it))
}

/// The port counts, since any program's pages may be served from another. The scheme does not:
/// one port has one, and client libraries that are no browser make it up.
pub(crate) fn is_own_origin(origin: &HeaderValue, headers: &HeaderMap) -> bool {
    let authority = origin.to_str().ok().and_then(|origin| Some(origin.split_once("://")?.1));
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    authority.zip(host).is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host))
}

fn is_forwarding(name: &HeaderName) -> bool {
    let name = name.as_str();
    name == "via"
        || name.contains("forwarded")
        || ["-real-ip", "-client-ip", "-connecting-ip"].iter().any(|end| name.ends_with(end))
}

/// Names are never looked up: a stranger's name can be made to resolve to loopback.
fn is_loopback(value: &HeaderValue) -> bool {
    host(value).is_some_and(|host| {
        let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback())
    })
}

fn host(value: &HeaderValue) -> Option<String> {
    Some(Uri::try_from(value.as_bytes()).ok()?.host()?.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relayed(headers: &[(&str, &str)]) -> bool {
        let parsed = headers.iter().map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap()));
        is_relayed(&parsed.collect(), &["http://LocalHost:8000/".into()])
    }

    #[test]
    fn loopback_hosts_and_origins_are_local() {
        for host in ["localhost", "LocalHost:15672", "127.0.0.1:80", "127.8.0.1", "[::1]:15672"] {
            assert!(!relayed(&[("host", host)]), "{host}");
            assert!(!relayed(&[("host", host), ("origin", &format!("http://{host}"))]), "{host}");
        }
    }

    #[test]
    fn any_other_host_or_origin_is_not() {
        assert!(relayed(&[]));
        for host in ["", "example.com", "localhost.example", "127.0.0.1.example", "0.0.0.0:1"] {
            assert!(relayed(&[("host", host)]), "{host}");
            assert!(relayed(&[("host", "localhost"), ("host", host)]), "{host}");
        }
        for origin in ["null", "file://", "https://example.com", "http://localhost@example.com"] {
            assert!(relayed(&[("host", "localhost"), ("origin", origin)]), "{origin}");
        }
    }

    #[test]
    fn another_loopback_origin_is_local_only_if_it_is_listed() {
        let page = |origin| relayed(&[("host", "localhost:15672"), ("origin", origin)]);
        assert!(!page("http://localhost:8000"));
        for origin in ["http://localhost:800", "https://localhost:8000", "http://localhost"] {
            assert!(page(origin), "{origin}");
        }
    }

    #[test]
    fn forwarding_headers_mean_a_proxy() {
        for name in ["Forwarded", "X-Forwarded-For", "X-Real-IP", "Via", "CF-Connecting-IP"] {
            assert!(relayed(&[("host", "localhost"), (name, "127.0.0.1")]), "{name}");
        }
    }
}
