//! Every path. This one table makes both the router and the OpenAPI description.

use axum::handler::Handler;
use axum::routing::{self, MethodRouter};

use super::endpoints::rights::{Names, Topics};
use super::endpoints::topic_permissions::Keys;
use super::endpoints::{
    bindings, clients, exchanges, health, login, messages, moves, overview, pipelines, policies,
    queues, rights, sessions, streams, topic_permissions, topics, users, vhosts,
};
use super::openapi;
use crate::definitions::handlers as definitions;

pub(super) struct Route {
    pub method: &'static str,
    pub path: &'static str,
    pub summary: &'static str,
    pub parameters: Vec<Parameter>,
    /// Of its body.
    pub example: Option<&'static str>,
    /// Its body may be as large as a message.
    pub is_large: bool,
    pub handler: MethodRouter,
}

/// In the query: its name, type and meaning.
#[derive(Clone, Copy)]
pub(super) struct Parameter(pub &'static str, pub &'static str, pub &'static str);

const LISTING: &[Parameter] = &[
    Parameter("name", "string", "Keeps those whose name contains it, in any letter case"),
    Parameter("use_regex", "boolean", "The name is a regular expression"),
    Parameter("sort", "string", "A field, with dots for those within others"),
    Parameter("sort_reverse", "boolean", "Descending"),
    Parameter("columns", "string", "The fields to give, between commas"),
    Parameter("page", "integer", "From 1. With it, the answer is an object with items and counts"),
    Parameter("page_size", "integer", "1 to 500; 100 if left out"),
];
const KIND: &[Parameter] =
    &[Parameter("kind", "string", "queue, session, subscription, share or delay; in a list, all")];
const IF_UNUSED: &[Parameter] = &[Parameter("if-unused", "boolean", "Only if nothing uses it")];
const IF_EMPTY: &[Parameter] = &[Parameter("if-empty", "boolean", "Only if no message waits")];
const PEEK: &[Parameter] = &[
    Parameter("count", "integer", "At most 100; 10 if left out"),
    Parameter("truncate", "integer", "Gives no more bytes of each payload"),
    Parameter("encoding", "string", "auto or base64"),
];
const STREAM_PAGE: &[Parameter] = &[
    Parameter(
        "offset",
        "string",
        "first (if left out), last, next, an offset, timestamp=SECONDS or an age such as 15m",
    ),
    Parameter(
        "reader",
        "string",
        "Starts at the offset kept under this name, if there is one, and does not move it",
    ),
    Parameter("selector", "string", "A condition on headers"),
    Parameter("count", "integer", "At most 10000; 100 if left out"),
    Parameter("truncate", "integer", "Gives no more bytes of each payload"),
    Parameter("encoding", "string", "auto or base64"),
];
const LEVEL: &[Parameter] = &[
    Parameter("prefix", "string", "Empty, or ending in /"),
    Parameter("limit", "integer", "At most 1000; 200 if left out"),
];
const TOPIC: &[Parameter] = &[Parameter("topic", "string", "Spelled with slashes")];
const KEY: &[Parameter] = &[
    Parameter("key", "string", "One for each GROUP BY key, in order; with none, all keys"),
    Parameter("limit", "integer", "Keys: at most 10000; 100 if left out"),
];
const SINCE: &[Parameter] = &[Parameter("since", "integer", "Milliseconds since 1970")];
const TAG: &[Parameter] = &[Parameter("tag", "boolean", "The name is a tag's, not a user's")];

macro_rules! methods {
    ($($method:ident),*) => {$(
        fn $method<T: 'static>(
            path: &'static str,
            handler: impl Handler<T, ()>,
            summary: &'static str,
        ) -> Route {
            let (method, handler) = (stringify!($method), routing::$method(handler));
            let parameters = Vec::new();
            Route { method, path, summary, parameters, example: None, is_large: false, handler }
        }
    )*};
}

methods!(get, put, post, delete);

fn list<T: 'static>(
    path: &'static str,
    handler: impl Handler<T, ()>,
    summary: &'static str,
) -> Route {
    get(path, handler, summary).query(LISTING)
}

impl Route {
    fn query(mut self, parameters: &[Parameter]) -> Self {
        self.parameters.extend(parameters);
        self
    }

    fn body(self, example: &'static str) -> Self {
        Self { example: Some(example), ..self }
    }

    fn large(self) -> Self {
        Self { is_large: true, ..self }
    }
}

#[rustfmt::skip]
pub(super) fn all() -> Vec<Route> {
    vec![
        get("/api/openapi.json", openapi::describe, "This description"),
        get("/api/whoami", login::whoami, "The user and its tags"),
        post("/api/login", login::log_in, "Trade a login for a bearer token"),
        post("/api/logout", login::log_out, "End the token"),

        get("/metrics", overview::metrics, "Metrics for Prometheus"),
        get("/api/overview", overview::overview, "Totals, rates, listeners, drops and refusals"),
        get("/api/history", overview::history, "The last ten minutes").query(SINCE),
        list("/api/nodes", overview::nodes, "The one node, with its memory and disk"),
        get("/api/nodes/{name}", overview::node, "The node"),
        get("/api/nodes/{name}/memory", overview::node_memory, "The node's memory"),
        get("/api/federation-links", overview::federation_links, "Always empty"),
        get("/api/aliveness-test/{vhost}", health::aliveness, "The vhost can be entered"),
        get("/api/health/checks/alarms", health::alarms, "Memory and disk suffice"),
        get("/api/health/checks/local-alarms", health::alarms, "Memory and disk suffice"),
        get("/api/health/checks/virtual-hosts", health::in_service, "It is serving"),
        get("/api/health/checks/is-in-service", health::in_service, "It is serving"),
        get("/api/health/checks/ready-to-serve-clients", health::in_service, "It is serving"),
        get("/api/health/checks/node-is-quorum-critical", health::in_service, "It is serving"),
        get("/api/health/checks/port-listener/{port}", health::port_listener, "It has the port"),
        get("/api/health/checks/protocol-listener/{name}", health::protocol_listener, "It has the protocol"),

        list("/api/queues", queues::list, "Queues").query(KIND),
        list("/api/queues/{vhost}", queues::list, "A vhost's queues").query(KIND),
        get("/api/queues/{vhost}/{name}", queues::get, "A queue and its consumers").query(KIND),
        put("/api/queues/{vhost}/{name}", queues::put, "Declare a queue")
            .body(r#"{"durable": true, "auto_delete": false, "arguments": {}}"#),
        delete("/api/queues/{vhost}/{name}", queues::delete, "Delete a queue")
            .query(KIND).query(IF_UNUSED).query(IF_EMPTY),
        list("/api/queues/{vhost}/{name}/bindings", bindings::of_queue, "A queue's bindings").query(KIND),
        delete("/api/queues/{vhost}/{name}/contents", queues::purge, "Purge a queue").query(KIND),
        get("/api/queues/{vhost}/{name}/messages", messages::peek, "Peek, changing nothing")
            .query(KIND).query(PEEK),
        post("/api/queues/{vhost}/{name}/get", messages::get, "Take messages")
            .body(r#"{"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto", "truncate": 50000}"#),
        post("/api/queues/{vhost}/{name}/move", moves::to_queue, "Move messages to another queue")
            .body(r#"{"destination": "jobs", "count": 100}"#),
        post("/api/queues/{vhost}/{name}/retry", moves::retry, "Move dead letters back to where they died")
            .body(r#"{"count": 100}"#),

        get("/api/streams/{vhost}/{name}/messages", streams::page, "A page of a stream").query(STREAM_PAGE),
        get("/api/streams/{vhost}/{name}/readers", streams::readers, "The offsets that it keeps for the caller"),
        put("/api/streams/{vhost}/{name}/readers/{reader}", streams::place_reader, "Set a reader's offset")
            .body(r#"{"offset": "first"}"#),
        delete("/api/streams/{vhost}/{name}/readers/{reader}", streams::forget_reader, "Forget a reader"),

        list("/api/exchanges", exchanges::list, "Exchanges"),
        list("/api/exchanges/{vhost}", exchanges::list, "A vhost's exchanges"),
        get("/api/exchanges/{vhost}/{name}", exchanges::get, "An exchange"),
        put("/api/exchanges/{vhost}/{name}", exchanges::put, "Declare an exchange")
            .body(r#"{"type": "topic", "durable": true, "auto_delete": false, "internal": false, "arguments": {}}"#),
        delete("/api/exchanges/{vhost}/{name}", exchanges::delete, "Delete an exchange").query(IF_UNUSED),
        list("/api/exchanges/{vhost}/{name}/bindings/source", bindings::from_exchange, "Bindings from it"),
        list("/api/exchanges/{vhost}/{name}/bindings/destination", bindings::to_exchange, "Bindings to it"),
        post("/api/exchanges/{vhost}/{name}/publish", messages::publish, "Publish, to a routing_key or a topic")
            .body(r#"{"routing_key": "a.b", "payload": "hello", "payload_encoding": "string", "properties": {},
                "retain": false, "qos": 1}"#)
            .large(),
        post("/api/exchanges/{vhost}/{name}/route", messages::route, "Where a message would go")
            .body(r#"{"topic": "plant/7/temp", "properties": {}}"#),

        list("/api/bindings", bindings::list, "Bindings"),
        list("/api/bindings/{vhost}", bindings::list, "A vhost's bindings"),
        list("/api/bindings/{vhost}/e/{source}/{kind}/{destination}", bindings::between, "Bindings to a q or an e"),
        post("/api/bindings/{vhost}/e/{source}/{kind}/{destination}", bindings::post, "Bind")
            .body(r#"{"routing_key": "a.#", "arguments": {}}"#),
        get("/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}", bindings::get, "A binding"),
        delete("/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}", bindings::delete, "Unbind"),

        list("/api/connections", clients::connections, "Connections of every protocol"),
        get("/api/connections/{name}", clients::connection, "A connection and its subscriptions"),
        delete("/api/connections/{name}", clients::close, "Close a connection"),
        list("/api/connections/{name}/channels", clients::channels_of, "A connection's channels"),
        list("/api/channels", clients::channels, "Channels that consume"),
        get("/api/channels/{name}", clients::channel, "A channel"),
        list("/api/consumers", clients::consumers, "Consumers"),
        list("/api/consumers/{vhost}", clients::consumers, "A vhost's consumers"),
        list("/api/disconnections", clients::disconnections, "How the last 1000 connections ended"),
        list("/api/disconnections/{vhost}", clients::disconnections, "Those of a vhost"),
        list("/api/sessions", sessions::list, "MQTT sessions"),
        list("/api/sessions/{vhost}", sessions::list, "A vhost's sessions"),
        get("/api/sessions/{vhost}/{client_id}", sessions::get, "A session and its subscriptions"),
        delete("/api/sessions/{vhost}/{client_id}", sessions::delete, "End a session"),
        list("/api/subscriptions", sessions::subscriptions, "Subscriptions to topics"),
        list("/api/subscriptions/{vhost}", sessions::subscriptions, "Those of a vhost"),

        get("/api/topics/{vhost}", topics::level, "One level of the topic tree").query(LEVEL),
        get("/api/topics/{vhost}/value", topics::value, "A topic's last value").query(TOPIC),
        list("/api/retained/{vhost}", topics::retained, "Retained messages"),
        delete("/api/retained/{vhost}", topics::forget, "Remove a retained message").query(TOPIC),

        list("/api/policies", policies::list, "Policies"),
        list("/api/policies/{vhost}", policies::list, "A vhost's policies"),
        get("/api/policies/{vhost}/{name}", policies::get, "A policy"),
        put("/api/policies/{vhost}/{name}", policies::put, "Set a policy, for existing queues too")
            .body(r#"{"pattern": "^jobs", "apply-to": "queues", "priority": 0, "definition": {"max-length": 1000}}"#),
        delete("/api/policies/{vhost}/{name}", policies::delete, "Delete a policy"),

        list("/api/pipelines", pipelines::list, "Pipelines, with their counts and lag"),
        list("/api/pipelines/{vhost}", pipelines::list, "A vhost's pipelines"),
        get("/api/pipelines/{vhost}/{name}", pipelines::get, "A pipeline"),
        put("/api/pipelines/{vhost}/{name}", pipelines::put, "Make or replace a pipeline")
            .body(r#"{"sql": "INSERT INTO \"totals\" SELECT site, count(*) AS n FROM \"visits\" GROUP BY site",
                "error_topic": "errors/totals"}"#),
        delete("/api/pipelines/{vhost}/{name}", pipelines::delete, "Delete a pipeline, with its state"),
        get("/api/pipelines/{vhost}/{name}/values", pipelines::values, "A pipeline's current values").query(KEY),
        post("/api/pipeline-trials/{vhost}", pipelines::try_out, "Try a statement on samples, changing nothing")
            .body(r#"{"sql": "INSERT INTO \"hot\" SELECT temp FROM \"sensors/+\" WHERE temp > 30",
                "messages": [{"topic": "sensors/7", "payload": {"temp": 31}, "headers": {}}]}"#),
        list("/api/tables", pipelines::tables, "The tables that pipelines look things up in"),
        list("/api/tables/{vhost}", pipelines::tables, "A vhost's tables"),
        put("/api/tables/{vhost}/{name}", pipelines::put_table, "Make or replace a table; the body is CSV").large(),
        delete("/api/tables/{vhost}/{name}", pipelines::delete_table, "Delete a table"),

        get("/api/definitions", definitions::export, "Users, rights, policies, topology and pipelines"),
        get("/api/definitions/{vhost}", definitions::export, "A vhost's policies, topology and pipelines"),
        post("/api/definitions", definitions::import, "Import RabbitMQ's definitions, or Troika's").large()
            .body(r#"{"queues": [{"name": "jobs", "vhost": "/", "durable": true}]}"#),
        post("/api/definitions/{vhost}", definitions::import, "Import definitions into a vhost").large()
            .body(r#"{"queues": [{"name": "jobs", "durable": true}]}"#),
        post("/api/import/mosquitto", definitions::import_mosquitto, "Import the text of Mosquitto's files").large()
            .body(r#"{"passwords": "", "acl": "pattern readwrite plant/%u/#"}"#),
        post("/api/import/mosquitto/{vhost}", definitions::import_mosquitto, "The same, into a vhost").large()
            .body(r#"{"passwords": "", "acl": "pattern readwrite plant/%u/#"}"#),

        list("/api/vhosts", vhosts::list, "Virtual hosts"),
        get("/api/vhosts/{name}", vhosts::get, "A vhost"),
        put("/api/vhosts/{name}", vhosts::put, "Make a vhost").body(r#"{"max_stored_bytes": 1000000000}"#),
        delete("/api/vhosts/{name}", vhosts::delete, "Delete a vhost and all in it"),
        list("/api/vhosts/{name}/connections", clients::connections_in, "A vhost's connections"),
        list("/api/users", users::list, "Users"),
        get("/api/users/{name}", users::get, "A user"),
        put("/api/users/{name}", users::put, "Make or change a user")
            .body(r#"{"password": "a long one", "tags": ["monitoring"], "limits": {"max-connections": 100}}"#),
        delete("/api/users/{name}", users::delete, "Delete a user"),

        list("/api/permissions", rights::list::<Names>, "Permissions"),
        list("/api/users/{name}/permissions", rights::of_user::<Names>, "A user's permissions"),
        list("/api/vhosts/{name}/permissions", rights::in_vhost::<Names>, "A vhost's permissions"),
        get("/api/permissions/{vhost}/{user}", rights::get::<Names>, "A permission").query(TAG),
        put("/api/permissions/{vhost}/{user}", rights::put::<Names>, "Set a permission").query(TAG)
            .body(r#"{"configure": "^jobs", "write": ".*", "read": ".*"}"#),
        delete("/api/permissions/{vhost}/{user}", rights::delete::<Names>, "Remove a permission").query(TAG),
        list("/api/topic-rules", rights::list::<Topics>, "Topic rules"),
        list("/api/users/{name}/topic-rules", rights::of_user::<Topics>, "A user's topic rules"),
        list("/api/vhosts/{name}/topic-rules", rights::in_vhost::<Topics>, "A vhost's topic rules"),
        get("/api/topic-rules/{vhost}/{user}", rights::get::<Topics>, "One set of topic rules").query(TAG),
        put("/api/topic-rules/{vhost}/{user}", rights::put::<Topics>, "Set topic rules").query(TAG)
            .body(r#"{"publish": ["plant/{username}/#"], "subscribe": ["plant/#"], "deny_publish": ["plant/+/set"],
                "deny_subscribe": ["plant/keys/#"]}"#),
        delete("/api/topic-rules/{vhost}/{user}", rights::delete::<Topics>, "Remove topic rules").query(TAG),
        list("/api/topic-permissions", rights::list::<Keys>, "Topic rules, as regular expressions"),
        list("/api/users/{name}/topic-permissions", rights::of_user::<Keys>, "A user's"),
        list("/api/vhosts/{name}/topic-permissions", rights::in_vhost::<Keys>, "A vhost's"),
        get("/api/topic-permissions/{vhost}/{user}", topic_permissions::get, "A user's in a vhost"),
        put("/api/topic-permissions/{vhost}/{user}", topic_permissions::put, "Set topic rules by regular expressions")
            .body(r#"{"exchange": "amq.topic", "write": "^plant\\.{username}\\..*", "read": ".*"}"#),
        delete("/api/topic-permissions/{vhost}/{user}", rights::delete::<Keys>, "Remove topic rules"),
    ]
}
