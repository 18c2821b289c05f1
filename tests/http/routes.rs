//! Every route, as the broker describes it.

use serde_json::Value;
use troika_test_support::http::Api;

/// The method, the path and the example body of all that the broker says it serves.
pub async fn operations(api: &Api) -> Vec<(String, String, Value)> {
    let mut all = Vec::new();
    for (path, methods) in api.get("openapi.json").await["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let example = &operation["requestBody"]["content"]["application/json"]["example"];
            all.push((method.to_uppercase(), path.clone(), example.clone()));
        }
    }
    assert!(all.len() > 80);
    all
}

/// Gives each `{parameter}` of a path its value.
pub fn fill_path(path: &str, mut value: impl FnMut(&str) -> String) -> String {
    let parts = path.split('/').map(|part| match part.strip_prefix('{') {
        Some(name) => value(name.trim_end_matches('}')),
        None => part.into(),
    });
    parts.collect::<Vec<_>>().join("/")
}
