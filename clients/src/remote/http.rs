//! The HTTP API, Troika's or RabbitMQ's.
//!
//! Requests are HTTP/1.0, to which an answer is never chunked and ends with its connection.

use std::io::Write;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::link::Link;
use super::{Login, Options, Url, encode};

const MAX_HEADERS: usize = 100;
const UNAUTHORIZED: u16 = 401;

pub struct Http {
    url: Url,
    options: Options,
}

impl Http {
    pub fn new(url: Url, options: Options) -> Self {
        Self { url, options }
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
    ) -> Result<bytes::BytesMut> {
        let url = &self.url;
        let mut link = Link::open(url, &self.options)?;
        let segments = url.path.iter().flat_map(|path| path.split_terminator('/'));
        let prefix: String = segments.map(|segment| format!("/{}", encode(segment))).collect();
        let out = &mut link.output;
        write!(out, "{method} {prefix}{path} HTTP/1.0\r\nHost: {}\r\n", url.address)?;
        if let Some(Login { user, password }) = &login {
            let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
            write!(out, "Authorization: Basic {encoded}\r\n")?;
        }
        write!(out, "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n", body.len())?;
        out.extend_from_slice(body);
        link.read_to_end().with_context(|| url.to_string())?;

        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        let Ok(httparse::Status::Complete(head_bytes)) = head.parse(&link.input) else {
            bail!("{url} did not answer in HTTP");
        };
        let status = head.code.unwrap_or_default();
        let body = link.input.split_off(head_bytes);
        let error: Value = match (status, login) {
            (200..300, _) => return Ok(body),
            (UNAUTHORIZED, Some(Login { user, .. })) => bail!(
                "{url} refused the login of {user:?}; give one with a management tag in \
                 TROIKA_USER and TROIKA_PASSWORD, or in the URL"
            ),
            _ => serde_json::from_slice(&body).unwrap_or_default(),
        };
        bail!("{url} answered {status}: {}", error["reason"].as_str().unwrap_or("no reason given"))
    }
}
