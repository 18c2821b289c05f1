//! The HTTP API: RabbitMQ's management API, and what MQTT and the dashboard need beyond it.
//!
//! Lists are read from the core's views. Whatever touches a message, a queue, an exchange or a
//! binding is an ordinary command in the caller's name, so the core checks its rights, and its
//! answer follows the sync.

mod checks;
mod draft;
mod endpoints;
mod error;
pub(crate) mod json;
mod message;
mod openapi;
mod request;
mod routes;
mod weight;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::response::Response;
use axum::routing::{any, get};
use axum::{Extension, Router, middleware};
pub(crate) use error::{Error, Reply};
pub(crate) use request::Caller;
use troika_broker::Broker;
use troika_config::ListenerName;
use troika_pipelines::Pipelines;

use self::request::{Tokens, Turns};
use crate::metrics;

/// Definitions fit in this, however small `limits.message_bytes` is.
const MIN_LARGE_BODY_BYTES: usize = 64 << 20;

/// What all requests share.
#[derive(Clone)]
pub struct Api {
    broker: Broker,
    pipelines: Pipelines,
    listeners: Arc<[(ListenerName, SocketAddr)]>,
    tokens: Arc<Tokens>,
    turns: Arc<Turns>,
}

impl Api {
    pub fn new(
        broker: Broker,
        pipelines: Pipelines,
        listeners: Vec<(ListenerName, SocketAddr)>,
    ) -> Self {
        let (tokens, turns) = Default::default();
        Self { broker, pipelines, listeners: listeners.into(), tokens, turns }
    }

    async fn scrape(&self) -> Response {
        let _turn = self.turns.take().await;
        metrics::scrape(&self.broker, &self.pipelines)
    }

    pub(crate) fn routes(&self) -> Router {
        let limits = &self.broker.settings().limits;
        // Room for the largest message in Base64, and for a vhost's tables in JSON.
        let large_bytes = limits.message_bytes.max(limits.table_bytes).saturating_mul(3) / 2;
        let large = DefaultBodyLimit::max(large_bytes.max(MIN_LARGE_BODY_BYTES));
        let mut router = Router::new();
        for route in routes::all() {
            let handler = if route.is_large { route.handler.layer(large) } else { route.handler };
            // Some clients end their paths with a slash.
            router = router.route(&format!("{}/", route.path), handler.clone());
            router = router.route(route.path, handler);
        }
        router
            .route("/api/{*unknown}", any(async || Error::not_found("there is no such path")))
            .layer(middleware::map_response(error::finish))
            .merge(probes())
            .layer(Extension(self.clone()))
    }

    /// For a listener that asks for no login.
    pub(crate) fn metrics_routes(&self) -> Router {
        let scrape = async |Extension(api): Extension<Api>| api.scrape().await;
        probes().route("/metrics", get(scrape)).layer(Extension(self.clone()))
    }
}

fn probes() -> Router {
    let ready = get(endpoints::health::ready);
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", ready)
}
