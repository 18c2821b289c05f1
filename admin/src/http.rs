//! The HTTP listeners.

use std::time::Duration;

use axum::routing::get;
use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use troika_transport::{Protocol, Server};

use crate::websocket;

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

    pub fn with_api(self) -> Self {
        Self { router: self.router.route("/healthz", get(async || "ok\n")), ..self }
    }

    /// Accepts connections until the future is dropped, which ends all but the upgraded ones.
    pub async fn serve(self, mut listener: TcpListener) {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.head_timeout);
        builder.max_buf_size(MAX_HEAD_BYTES);
        let mut connections = JoinSet::new();
        loop {
            // Unlike the listener's own, axum's `accept` backs off after an error.
            let (stream, peer) = Listener::accept(&mut listener).await;
            // It fails only for a connection that is already gone.
            let _ = stream.set_nodelay(true);
            let service = TowerToHyperService::new(self.router.clone().layer(Extension(peer)));
            let connection = builder.serve_connection(TokioIo::new(stream), service);
            while connections.try_join_next().is_some() {}
            connections.spawn(async move {
                match connection.with_upgrades().await {
                    Err(cause) if cause.is_parse() => {
                        tracing::warn!(protocol = "http", %peer, "{cause}");
                    }
                    _ => {}
                }
            });
        }
    }
}
