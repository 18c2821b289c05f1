//! The schemas of answers, from `answers.json`.
//!
//! That file names the *shape* that each operation answers with, or that the items of its list
//! have. A shape is JSON types or other shapes' names between `|`, a list of one shape, or an
//! object. In an object, `name?` may be missing, `*` is any name, and `...` includes another shape.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::api::json::Object;
use crate::api::routes::Route;

#[derive(Deserialize)]
pub(super) struct Answers {
    shapes: Object,
    /// By method and path. One that is missing answers with no body.
    operations: Object,
}

impl Answers {
    pub fn new() -> Self {
        serde_json::from_str(include_str!("answers.json")).expect("a test reads it")
    }

    pub fn schemas(&self) -> Json {
        self.shapes.iter().map(|(name, shape)| (name.clone(), self.schema(shape))).collect()
    }

    pub fn responses(&self, route: &Route) -> Json {
        let operation = format!("{} {}", route.method.to_uppercase(), route.path);
        let Some(shape) = self.operations.get(&operation) else {
            return json!({ "2XX": { "description": "What it changed is on disk." } });
        };
        let mut description = "It succeeded.";
        let mut schema = self.schema(shape);
        if route.parameters.iter().any(|parameter| parameter.0 == "page") {
            description =
                "A list, or with page a part of one. With columns, items have only those.";
            let page = json!({ "items": [shape], "...": "Page" });
            schema = json!({ "oneOf": [self.schema(&json!([shape])), self.schema(&page)] });
        }
        let media = if route.path == "/metrics" { "text/plain" } else { "application/json" };
        json!({ "200": { "description": description, "content": { media: { "schema": schema } } } })
    }

    fn schema(&self, shape: &Json) -> Json {
        match shape {
            Json::Array(list) => json!({ "type": "array", "items": self.schema(&list[0]) }),
            Json::Object(_) => {
                let mut schema = json!({ "type": "object", "properties": {}, "required": [] });
                self.add_fields(&mut schema, shape);
                schema
            }
            _ => {
                let choices = shape.as_str().expect("a test reads them all").split('|');
                let choices = choices.map(|name| match name {
                    "any" => json!({}),
                    _ if self.shapes.contains_key(name) => {
                        json!({ "$ref": format!("#/components/schemas/{name}") })
                    }
                    _ => json!({ "type": name }),
                });
                match &choices.collect::<Vec<_>>()[..] {
                    [only] => only.clone(),
                    choices => json!({ "oneOf": choices }),
                }
            }
        }
    }

    fn add_fields(&self, schema: &mut Json, shape: &Json) {
        for (name, field) in shape.as_object().expect("only objects are included") {
            match (name.as_str(), name.strip_suffix('?')) {
                ("...", _) => {
                    self.add_fields(schema, &self.shapes[field.as_str().expect("a shape's name")]);
                }
                ("*", _) => schema["additionalProperties"] = self.schema(field),
                (_, Some(name)) => schema["properties"][name] = self.schema(field),
                (_, None) => {
                    schema["properties"][name] = self.schema(field);
                    schema["required"].as_array_mut().expect("a list").push(name.as_str().into());
                }
            }
        }
    }
}
