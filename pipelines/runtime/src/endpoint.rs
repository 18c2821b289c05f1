//! An HTTP endpoint that the settings allow pipelines to post their rows to.

use std::time::Duration;

use troika_config::HttpSink;
use troika_transport::{http_config, pem};
use ureq::Agent;
use ureq::http::{HeaderValue, StatusCode, Uri};

/// A short answer is read so that the connection can be used again.
const MAX_ANSWER_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(crate) struct Endpoint {
    agent: Agent,
    url: Uri,
    authorization: Option<HeaderValue>,
    pub batch_rows: usize,
}

/// Neither holds the URL, which may be a secret.
pub(crate) enum Failure {
    /// The endpoint objects to these rows, and would again.
    Rejected(String),
    Passing(String),
}

impl Endpoint {
    pub fn new(sink: &HttpSink) -> Result<Self, String> {
        let is_web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
        let url = sink.url.parse().ok().filter(is_web);
        let url: Uri = url.ok_or("url must be one that starts with http:// or https://")?;
        let authorization = sink.authorization.as_deref().map(HeaderValue::from_str).transpose();
        let authorization = authorization.or(Err("authorization has a control character"))?;
        let roots = match &sink.ca_file {
            Some(file) => {
                pem::certificates(file).map_err(|fault| format!("ca_file {file:?}: {fault}"))?
            }
            None if url.scheme_str() == Some("http") => Vec::new(),
            None => rustls_native_certs::load_native_certs().certs,
        };
        let timeout = Duration::from_secs(sink.timeout_seconds.get().into());
        // Rows go to the host that was allowed, and to no proxy.
        let config = http_config(&roots, timeout).proxy(None).http_status_as_error(false);
        let agent = config.build().new_agent();
        Ok(Self { agent, url, authorization, batch_rows: sink.batch_rows.get().into() })
    }

    /// Sends the rows as one JSON array.
    pub async fn post(&self, rows: &[&[u8]]) -> Result<(), Failure> {
        let (endpoint, body) = (self.clone(), [b"[", &rows.join(&b',')[..], b"]"].concat());
        let answer = tokio::task::spawn_blocking(move || endpoint.exchange(&body)).await;
        match answer.expect("a request does not panic") {
            Ok(status) if status.is_success() => Ok(()),
            Ok(
                status @ (StatusCode::BAD_REQUEST
                | StatusCode::PAYLOAD_TOO_LARGE
                | StatusCode::UNPROCESSABLE_ENTITY),
            ) => Err(Failure::Rejected(format!("the endpoint answered {status}"))),
            Ok(status) => Err(Failure::Passing(format!("the endpoint answered {status}"))),
            Err(cause) => Err(Failure::Passing(format!("the endpoint did not answer: {cause}"))),
        }
    }

    fn exchange(&self, body: &[u8]) -> Result<StatusCode, ureq::Error> {
        let mut request = self.agent.post(&self.url).content_type("application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let mut response = request.send(body)?;
        let _ = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        Ok(response.status())
    }
}
