//! The readiness probe, and RabbitMQ's health checks.

use axum::Extension;
use axum::extract::Path;
use axum::http::StatusCode;
use serde_json::json;
use troika_broker::{Command, Status};

use crate::api::json::{ok, respond};
use crate::api::{Api, Caller, Reply};

const STOPPING: &str = "the broker is shutting down";

/// An alarm does not count: consumers must still get in, since they are what ends it.
pub async fn ready(Extension(api): Extension<Api>) -> (StatusCode, &'static str) {
    match api.broker.status().is_shutting_down {
        true => (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n"),
        false => (StatusCode::OK, "ok\n"),
    }
}

pub fn alarm_names(status: &Status) -> Vec<&'static str> {
    let all = [("memory", status.is_short_of_memory), ("disk", status.is_short_of_disk)];
    all.into_iter().filter(|(_, is_raised)| *is_raised).map(|(name, _)| name).collect()
}

fn verdict(is_healthy: bool, otherwise: &str) -> Reply {
    if is_healthy {
        return ok(json!({ "status": "ok" }));
    }
    let body = json!({ "status": "failed", "reason": otherwise });
    Ok(respond(StatusCode::SERVICE_UNAVAILABLE, body.to_string()))
}

pub async fn alarms(caller: Caller) -> Reply {
    let alarms = alarm_names(&caller.broker().status());
    verdict(alarms.is_empty(), &format!("short of {}", alarms.join(" and ")))
}

pub async fn in_service(caller: Caller) -> Reply {
    verdict(!caller.broker().status().is_shutting_down, STOPPING)
}

pub async fn port_listener(caller: Caller, Path(port): Path<u16>) -> Reply {
    let is_open = caller.api.listeners.iter().any(|(_, address)| address.port() == port);
    verdict(is_open, "no listener has that port")
}

pub async fn protocol_listener(caller: Caller, Path(protocols): Path<String>) -> Reply {
    let is_open = |wanted: &str| {
        let wanted = wanted.to_lowercase().replace("amqp091", "amqp").replace("/ssl", "s");
        caller.api.listeners.iter().any(|(name, _)| name.to_string() == wanted)
    };
    verdict(protocols.split(',').all(is_open), "no listener has that protocol")
}

/// The user can enter the virtual host, and what is waiting for the disk gets there.
pub async fn aliveness(caller: Caller) -> Reply {
    caller.channel().await?.ask(Command::Barrier).await?;
    in_service(caller).await
}
