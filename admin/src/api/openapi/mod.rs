//! The OpenAPI description, made from the table that makes the router.

mod answers;

use serde_json::{Value as Json, json};

use self::answers::Answers;
use super::json::ok;
use super::routes::{self, Parameter, Route};
use super::{Caller, Reply};

/// The schema that an example has.
fn schema(example: &Json) -> Json {
    match example {
        Json::Object(fields) => {
            let properties = fields.iter().map(|(name, value)| (name.clone(), schema(value)));
            json!({ "type": "object", "properties": properties.collect::<Json>() })
        }
        Json::Array(items) => {
            json!({ "type": "array", "items": items.first().map_or(json!({}), schema) })
        }
        Json::String(_) => json!({ "type": "string" }),
        Json::Number(_) => json!({ "type": "integer" }),
        Json::Bool(_) => json!({ "type": "boolean" }),
        Json::Null => json!({}),
    }
}

fn operation(route: &Route, answers: &Answers) -> Json {
    let names = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| {
        json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } })
    });
    let in_query = route.parameters.iter().map(|Parameter(name, kind, meaning)| {
        json!({ "name": name, "in": "query", "description": meaning, "schema": { "type": kind } })
    });
    let mut operation = json!({
        "summary": route.summary,
        "tags": [route.path.trim_start_matches("/api").split('/').nth(1)],
        "parameters": in_path.chain(in_query).collect::<Json>(),
        "responses": answers.responses(route),
    });
    operation["responses"]["default"] = json!({ "$ref": "#/components/responses/Failure" });
    if let Some(example) = route.example {
        let example: Json = serde_json::from_str(example).expect("a test reads them all");
        let content = json!({ "schema": schema(&example), "example": example });
        operation["requestBody"] = json!({ "content": { "application/json": content } });
    }
    operation
}

pub async fn describe(_: Caller) -> Reply {
    let (mut paths, answers) = (json!({}), Answers::new());
    for route in routes::all() {
        paths[route.path][route.method] = operation(&route, &answers);
    }
    let failure =
        json!({ "application/json": { "schema": { "$ref": "#/components/schemas/Failure" } } });
    ok(json!({
        "openapi": "3.1.0",
        "info": { "title": "Troika", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "basic": [] }, { "token": [] }],
        "paths": paths,
        "components": {
            "schemas": answers.schemas(),
            "securitySchemes": {
                "basic": { "type": "http", "scheme": "basic" },
                "token": { "type": "http", "scheme": "bearer" },
            },
            "responses": { "Failure": { "description": "It failed.", "content": failure } },
        },
    }))
}
