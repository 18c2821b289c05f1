//! JSON Web Tokens, signed with a shared secret.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;

/// `claims` is JSON.
pub fn sign(claims: &str, secret: &str) -> String {
    let signed = [r#"{"alg":"HS256"}"#, claims].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(hmac::sign(&key, signed.as_bytes())))
}

/// A JWKS that holds the secret.
pub fn key_set(secret: &str) -> String {
    format!(r#"{{"keys": [{{"kty": "oct", "k": "{}"}}]}}"#, URL_SAFE_NO_PAD.encode(secret))
}
