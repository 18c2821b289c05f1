//! A JSON Web Token as the password.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Validation};
use serde::Deserialize;
use serde_json::{Map, Value};
use troika_config::{DeclaredRights, Settings};

use super::signatures::PROVIDER;
use crate::access::{Names, check_rules};
use crate::service::management::check_name;
use crate::{Grant, Grantee, Token};

/// The keys that tokens may be signed with, each with its id if it has one.
#[derive(Default)]
pub struct TokenKeys(Vec<(Option<String>, DecodingKey)>);

#[derive(Deserialize)]
struct Claims {
    exp: f64,
    #[serde(default)]
    troika_tags: Vec<String>,
    #[serde(default)]
    troika_rights: Vec<DeclaredRights>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

/// Three parts, of which the first starts with `{"` in base64.
pub(super) fn is_token(password: &[u8]) -> bool {
    password.starts_with(b"eyJ") && memchr::memchr_iter(b'.', password).count() == 2
}

impl TokenKeys {
    pub fn from_secret(secret: &str) -> Result<Self, String> {
        let key = DecodingKey::from_secret(secret.as_bytes()).map_err(|cause| cause.to_string())?;
        Ok(Self(vec![(None, key)]))
    }

    /// A JWKS, or a public key in PEM.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let keys: Vec<_> = if text.starts_with('{') {
            let set: KeySet =
                serde_json::from_str(text).map_err(|cause| format!("it is no JWKS: {cause}"))?;
            // A set may hold keys for encryption, and of kinds that are not known here.
            let keys =
                set.keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
            keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption))
                .filter_map(|key| {
                    Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))
                })
                .collect()
        } else if text.contains("PUBLIC KEY-----") {
            let readers =
                [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
            readers.iter().filter_map(|read| Some((None, read(text.as_bytes()).ok()?))).collect()
        } else {
            Vec::new()
        };
        if keys.is_empty() {
            return Err(
                "it holds no RSA, P-256, P-384 or Ed25519 public key, as PEM or JWKS".into()
            );
        }
        Ok(Self(keys))
    }

    /// The error says why, and holds no part of the token.
    pub(super) fn verify(&self, token: &[u8], settings: &Settings) -> Result<Token, String> {
        // It fails only if it has been done already.
        let _ = PROVIDER.install_default();
        let header = jsonwebtoken::decode_header(token).or(Err("it is malformed"))?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(settings.jwt.issuer.as_slice());
        validation.set_audience(settings.jwt.audience.as_slice());
        validation.validate_nbf = true;

        let mut cause = "no known key signed it";
        for (_, key) in self
            .0
            .iter()
            .filter(|(id, _)| id.is_none() || header.kid.is_none() || *id == header.kid)
        {
            cause = match jsonwebtoken::decode(token, key, &validation) {
                Ok(data) => return read(data.claims, settings),
                Err(error) => match error.kind() {
                    ErrorKind::ExpiredSignature => EXPIRED,
                    ErrorKind::ImmatureSignature => "it is not valid yet",
                    ErrorKind::InvalidIssuer => "its issuer is not jwt.issuer",
                    ErrorKind::InvalidAudience => "its audience is not jwt.audience",
                    ErrorKind::MissingRequiredClaim(_) => "it needs the claims exp, iss and aud",
                    ErrorKind::Json(_) => {
                        "exp, troika_tags or troika_rights is missing or malformed"
                    }
                    _ => cause,
                },
            };
        }
        Err(cause.into())
    }
}

const EXPIRED: &str = "it has expired";

fn read(claims: Claims, settings: &Settings) -> Result<Token, String> {
    // The library's leeway suits a token that was just issued, but must not prolong one.
    let expires_ms = (claims.exp * 1_000.0) as u64;
    if expires_ms <= crate::service::clock::wall_ms() {
        return Err(EXPIRED.into());
    }
    let claim = &settings.jwt.user_claim;
    let user = claims.others.get(claim).and_then(Value::as_str);
    let user = user.ok_or_else(|| format!("it needs the claim {claim} (jwt.user_claim)"))?;
    check_name("user", user)?;
    let grant =
        |rights| Grant::declared(Grantee::User(user.into()), rights, &settings.default_vhost);
    let grants: Vec<_> = claims.troika_rights.into_iter().map(grant).collect();
    for grant in &grants {
        grant.permission.as_ref().map(Names::new).transpose()?;
        check_rules(&grant.topics)?;
    }
    Ok(Token { user: user.into(), tags: claims.troika_tags, grants, expires_ms })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `forged` uses the public key as the secret of an HMAC.
    #[test]
    fn each_kind_of_public_key_accepts_its_own_tokens_alone() {
        let samples: Vec<Value> =
            serde_json::from_str(include_str!("signed_by_openssl.json")).unwrap();
        let mut settings = Settings::default();
        (settings.jwt.issuer, settings.jwt.audience) = (Some("us".into()), Some("troika".into()));
        let text = |sample: &Value, name: &str| sample[name].as_str().unwrap().to_owned();
        for signer in &samples {
            let as_saved = format!("\u{feff}{}", text(signer, "pem").replace('\n', "\r\n"));
            for keys in [text(signer, "pem"), as_saved, signer["jwks"].to_string()] {
                let keys = TokenKeys::parse(&keys).unwrap();
                let user =
                    |token: String| Some(keys.verify(token.as_bytes(), &settings).ok()?.user);
                for sample in &samples {
                    let expected = (sample == signer).then(|| "ada".into());
                    assert_eq!(user(text(sample, "token")), expected);
                    assert_eq!(user(text(sample, "token").replace("ImFkYSI", "ImV2ZSI")), None);
                    assert_eq!(user(text(sample, "forged")), None);
                }
            }
        }
    }
}
