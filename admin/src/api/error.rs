//! Every failure is JSON with a reason.

use std::fmt::Display;

use axum::body::{Body, to_bytes};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use troika_broker::{Refusal, RefusalKind};

use super::json::respond;

pub(crate) type Reply = Result<Response, Error>;

/// Of the web framework's own explanations.
const MAX_REASON_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct Error {
    status: StatusCode,
    reason: String,
    /// The line and the column of a fault in a text that the body held.
    place: Option<(usize, usize)>,
}

impl Error {
    pub fn new(status: StatusCode, reason: impl Display) -> Self {
        Self { status, reason: reason.to_string(), place: None }
    }

    pub fn bad_request(reason: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    pub fn unauthorised(reason: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, reason)
    }

    pub fn forbidden(reason: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, reason)
    }

    pub fn not_found(reason: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, reason)
    }

    pub fn missing(kind: &str, name: &str) -> Self {
        Self::not_found(format_args!("no {kind} '{}'", name.escape_debug()))
    }

    pub fn at(self, line: usize, column: usize) -> Self {
        Self { place: Some((line, column)), ..self }
    }

    pub fn and(self, more: impl Display) -> Self {
        Self { reason: format!("{}; {more}", self.reason), ..self }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.kind {
            RefusalKind::BadLogin => StatusCode::UNAUTHORIZED,
            RefusalKind::AccessRefused | RefusalKind::Denied => StatusCode::FORBIDDEN,
            RefusalKind::NotFound | RefusalKind::UnknownVhost => StatusCode::NOT_FOUND,
            RefusalKind::Skipped => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, refusal.text)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let error = match self.status {
            StatusCode::UNAUTHORIZED => "not_authorised",
            StatusCode::FORBIDDEN => "forbidden",
            StatusCode::NOT_FOUND => "Object Not Found",
            StatusCode::METHOD_NOT_ALLOWED => "method_not_allowed",
            StatusCode::PAYLOAD_TOO_LARGE => "too_large",
            StatusCode::SERVICE_UNAVAILABLE => "unavailable",
            _ => "bad_request",
        };
        let mut body = json!({ "error": error, "reason": self.reason });
        if let Some((line, column)) = self.place {
            (body["line"], body["column"]) = (line.into(), column.into());
        }
        respond(self.status, body.to_string())
    }
}

/// Puts the web framework's own refusals into JSON, and adds the headers that all answers have.
pub(super) async fn finish(request: HeaderMap, mut response: Response) -> Response {
    let status = response.status();
    let is_json =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if status.is_client_error() && !is_json {
        let body = std::mem::replace(response.body_mut(), Body::empty());
        let text = to_bytes(body, MAX_REASON_BYTES).await.unwrap_or_default();
        let reason = if text.is_empty() {
            status.to_string()
        } else {
            String::from_utf8_lossy(&text).into()
        };
        let (head, body) = Error::new(status, reason).into_response().into_parts();
        response.headers_mut().remove(CONTENT_LENGTH);
        response.headers_mut().extend(head.headers);
        *response.body_mut() = body;
    }
    let headers = response.headers_mut();
    // A page's script would get the browser's own login dialog.
    if status == StatusCode::UNAUTHORIZED && !request.contains_key("x-requested-with") {
        let challenge = HeaderValue::from_static(r#"Basic realm="Troika", charset="UTF-8""#);
        headers.insert(WWW_AUTHENTICATE, challenge);
    }
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
