//! The HTTP API, Troika's or RabbitMQ's.

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use troika_transport::http_config;
use ureq::Agent;
use ureq::http::{Request, StatusCode};

use super::{Login, Options, Url, encode};
use crate::trust::Trust;

pub struct Http {
    url: Url,
    agent: Agent,
}

impl Http {
    pub fn new(url: Url, options: &Options) -> Result<Self> {
        let trust = Trust::from_flag(options.ca_file.as_deref());
        let roots = if url.has_tls { trust.authorities()? } else { Vec::new() };
        // The login goes to the host that was named, and to no proxy.
        let config = http_config(&roots, options.timeout).proxy(None).http_status_as_error(false);
        Ok(Self { url, agent: config.build().new_agent() })
    }

    /// Succeeds if `path` does, with no login.
    pub fn probe(&self, path: &str) -> Result<()> {
        self.exchange("GET", path, None, &[]).map(drop)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path, &[])
    }

    /// Sends JSON, and returns the answer's: null if it has none.
    pub fn call(&self, method: &str, path: &str, body: &[u8]) -> Result<Value> {
        match &self.exchange(method, path, Some(self.url.login_or_guest()), body)?[..] {
            [] => Ok(Value::Null),
            json => serde_json::from_slice(json)
                .with_context(|| format!("{} did not answer with JSON", self.url)),
        }
    }

    fn exchange(
        &self,
        method: &str,
        path: &str,
        login: Option<Login>,
        body: &[u8],
    ) -> Result<Vec<u8>> {
        let url = &self.url;
        let segments = url.path.iter().flat_map(|path| path.split_terminator('/'));
        let prefix: String = segments.map(|segment| format!("/{}", encode(segment))).collect();
        let mut request = Request::builder().method(method).uri(format!("{url}{prefix}{path}"));
        if let Some(Login { user, password }) = &login {
            let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
            request = request.header("authorization", format!("Basic {encoded}"));
        }
        let request = request.header("content-type", "application/json").body(body)?;
        let response = self.agent.run(request).map_err(ureq::Error::into_io);
        let response = response.with_context(|| format!("no answer from {url}"))?;
        let status = response.status();
        let body = response.into_body().into_with_config().read_to_vec()?;
        let error: Value = match (status, login) {
            _ if status.is_success() => return Ok(body),
            (StatusCode::UNAUTHORIZED, Some(Login { user, .. })) => bail!(
                "{url} refused the login of {user:?}; give one that has a management tag in \
                 TROIKA_USER and TROIKA_PASSWORD, or in the URL"
            ),
            _ => serde_json::from_slice(&body).unwrap_or_default(),
        };
        let reason = error["reason"].as_str().map(|reason| format!(": {reason}"));
        bail!("{url} answered {status}{}", reason.unwrap_or_default())
    }
}
