//! The HTTP listeners.

use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use troika_transport::{Arrival, Protocol, Server, Stream};

use crate::{Api, dashboard, websocket};

/// Room for large cookies and tokens, and no more: nobody has logged in yet.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// What one HTTP listener serves.
#[derive(Clone)]
pub struct Http {
    router: Router,
    head_timeout: Duration,
}

impl Http {
    /// WebSocket alone. A client has `head_timeout` to send each request's headers.
    pub fn websocket(server: &Server, protocols: &[Protocol], head_timeout: Duration) -> Self {
        Self { router: websocket::routes(server, protocols), head_timeout }
    }

    pub fn with_api(self, api: &Api) -> Self {
        Self { router: self.router.merge(api.routes()).merge(dashboard::routes()), ..self }
    }

    /// The metrics and the probes alone, with no login.
    pub fn metrics(api: &Api, head_timeout: Duration) -> Self {
        Self { router: api.metrics_routes(), head_timeout }
    }

    /// Answers one connection's requests, until it is upgraded or `server` shuts down.
    pub fn serve(&self, server: &Server, stream: Box<dyn Stream>, arrival: Arrival) {
        let mut builder = http1::Builder::new();
        let head_timeout = self.head_timeout.saturating_sub(arrival.handshake_time);
        builder.timer(TokioTimer::new()).header_read_timeout(head_timeout);
        builder.max_buf_size(MAX_HEAD_BYTES);
        let peer = arrival.peer.address;
        let router = TowerToHyperService::new(self.router.clone());
        // A layer would do this too, but would copy every route for each connection.
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(arrival.clone());
            router.call(request)
        });
        let connection = builder.serve_connection(TokioIo::new(stream), service);
        server.spawn(async move {
            match connection.with_upgrades().await {
                Err(cause) if cause.is_parse() => {
                    tracing::warn!(protocol = "http", %peer, "{cause}");
                }
                _ => {}
            }
        });
    }
}
