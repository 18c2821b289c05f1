//! Fetches the keys that tokens are signed with, and keeps them current.

use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use tokio::task::{JoinSet, spawn_blocking};
use tracing::warn;
use troika_broker::{Broker, TokenKeys};
use troika_config::Jwt;
use troika_transport::http_config;
use ureq::http::Uri;

const FETCH_WITHIN: Duration = Duration::from_secs(5);
const MAX_KEY_SET_BYTES: u64 = 1 << 20;
/// While there are no keys at all, nobody with a token gets in.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A bad file stops the start. An issuer that is down does not, since other clients need no token.
pub async fn start(broker: &Broker, tasks: &mut JoinSet<()>) -> Result<()> {
    let jwt = &broker.settings().jwt;
    if let Some(secret) = &jwt.secret {
        broker.trust_tokens(TokenKeys::from_secret(secret).map_err(Error::msg)?);
    } else if jwt.is_on() {
        jwt.jwks_url.as_deref().map(check_url).transpose()?;
        let has_keys = match refresh(broker).await {
            Err(error) if jwt.key_file.is_some() => return Err(error),
            outcome => outcome.inspect_err(|error| warn!("{error:#}")).is_ok(),
        };
        tasks.spawn(keep_refreshing(broker.clone(), has_keys));
    }
    Ok(())
}

/// Finds what [`start`] would refuse, and asks no issuer.
pub fn check(jwt: &Jwt) -> Result<()> {
    jwt.secret.as_deref().map(TokenKeys::from_secret).transpose().map_err(Error::msg)?;
    jwt.jwks_url.as_deref().map(check_url).transpose()?;
    jwt.key_file.as_ref().map_or(Ok(()), |_| load(jwt).map(drop))
}

async fn keep_refreshing(broker: Broker, mut has_keys: bool) {
    let interval = Duration::from_secs(broker.settings().jwt.refresh_seconds.into());
    let mut has_failed = !has_keys;
    loop {
        tokio::time::sleep(if has_keys { interval } else { RETRY_AFTER }).await;
        let error = refresh(&broker).await.err();
        if let Some(error) = error.as_ref().filter(|_| !has_failed) {
            warn!("the keys for tokens stay as they were: {error:#}");
        }
        has_failed = error.is_some();
        has_keys |= !has_failed;
    }
}

async fn refresh(broker: &Broker) -> Result<()> {
    let jwt = broker.settings().jwt.clone();
    broker.trust_tokens(spawn_blocking(move || load(&jwt)).await??);
    Ok(())
}

fn load(jwt: &Jwt) -> Result<TokenKeys> {
    let (setting, text) = match &jwt.key_file {
        Some(file) => {
            (format!("jwt.key_file {file:?}"), std::fs::read_to_string(file).map_err(Error::from))
        }
        None => ("jwt.jwks_url".into(), fetch(jwt.jwks_url.as_deref().unwrap_or_default())),
    };
    text.and_then(|text| TokenKeys::parse(&text).map_err(Error::msg)).context(setting)
}

/// Whoever could change the keys on their way could log in as anyone.
fn check_url(url: &str) -> Result<()> {
    let url: Uri = url.parse().context("jwt.jwks_url is no URL")?;
    let is_local = matches!(url.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let scheme = url.scheme_str().unwrap_or_default();
    ensure!(
        scheme == "https" || scheme == "http" && is_local,
        "jwt.jwks_url must start with https://, unless its host is localhost"
    );
    Ok(())
}

fn fetch(url: &str) -> Result<String> {
    let roots = rustls_native_certs::load_native_certs().certs;
    let agent = http_config(&roots, FETCH_WITHIN).build().new_agent();
    let body = agent.get(url).call()?.into_body();
    Ok(body.into_with_config().limit(MAX_KEY_SET_BYTES).read_to_string()?)
}
