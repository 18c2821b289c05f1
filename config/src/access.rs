//! Users, virtual hosts and rights that the settings declare, and whose tokens to trust.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::secret::fill;
use crate::{Secret, Settings};

/// RFC 7518, section 3.2: a shorter key can be guessed from any one token.
const LEAST_JWT_SECRET_BYTES: usize = 32;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredVhost {
    pub name: String,
    pub stored_bytes: Option<u64>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredUser {
    pub name: String,
    pub password: Option<Secret>,
    pub password_file: Option<PathBuf>,
    pub password_hash: Option<Secret>,
    #[serde(default)]
    pub tags: Vec<String>,
    pub connections: Option<u64>,
    pub queues: Option<u64>,
    pub publishes_per_second: Option<u64>,
    pub stored_bytes: Option<u64>,
}

/// What a user, or every user with a tag, may do in one virtual host. Tokens carry these too.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeclaredRights {
    pub user: Option<String>,
    pub tag: Option<String>,
    pub vhost: Option<String>,
    pub configure: Option<String>,
    pub write: Option<String>,
    pub read: Option<String>,
    pub publish: Vec<String>,
    pub subscribe: Vec<String>,
    pub deny_publish: Vec<String>,
    pub deny_subscribe: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Jwt {
    pub issuer: Option<String>,
    pub audience: Option<String>,
    pub secret: Option<Secret>,
    pub secret_file: Option<PathBuf>,
    /// A public key in PEM, or a JWKS.
    pub key_file: Option<PathBuf>,
    pub jwks_url: Option<String>,
    pub refresh_seconds: u32,
    pub user_claim: String,
}

impl Default for Jwt {
    fn default() -> Self {
        Self {
            issuer: None,
            audience: None,
            secret: None,
            secret_file: None,
            key_file: None,
            jwks_url: None,
            refresh_seconds: 60,
            user_claim: "sub".into(),
        }
    }
}

impl Jwt {
    /// Once the settings are loaded, this means that the audience and a key are given too.
    pub fn is_on(&self) -> bool {
        self.issuer.is_some()
    }

    fn complete(&mut self) -> Result<(), String> {
        fill("jwt.secret", &mut self.secret, self.secret_file.as_deref())?;
        let keys = [self.secret.is_some(), self.key_file.is_some(), self.jwks_url.is_some()];
        let key_count = keys.into_iter().filter(|&is_given| is_given).count();
        match (&self.issuer, &self.audience, key_count) {
            (None, None, 0) | (Some(_), Some(_), 1) => {}
            _ => {
                return Err("[jwt] needs issuer, audience, and exactly one of secret, \
                            secret_file, key_file and jwks_url"
                    .into());
            }
        }
        if self.secret.as_ref().is_some_and(|secret| secret.len() < LEAST_JWT_SECRET_BYTES) {
            return Err(format!("jwt.secret must have at least {LEAST_JWT_SECRET_BYTES} bytes"));
        }
        Ok(())
    }
}

impl Settings {
    /// Reads the secrets that are in files, and checks the settings that go together.
    pub(crate) fn complete_access(&mut self) -> Result<(), String> {
        fill("default_pass", &mut self.default_pass, self.default_pass_file.as_deref())?;
        for user in &mut self.users {
            let about = |problem: String| format!("user {:?}: {problem}", user.name);
            fill("password", &mut user.password, user.password_file.as_deref()).map_err(about)?;
            if user.password.is_some() && user.password_hash.is_some() {
                return Err(about("give a password or password_hash, not both".into()));
            }
        }
        if self.rights.iter().any(|rights| rights.user.is_some() == rights.tag.is_some()) {
            return Err("each [[rights]] table needs either user or tag".into());
        }
        let users = self.users.iter().map(|user| format!("[[users]] named {:?}", user.name));
        let rights = self.rights.iter().map(|rights| {
            let grantee = match &rights.user {
                Some(user) => format!("user {user:?}"),
                None => format!("tag {:?}", rights.tag.as_deref().unwrap_or_default()),
            };
            let vhost = rights.vhost.as_ref().unwrap_or(&self.default_vhost);
            format!("[[rights]] for {grantee} in vhost {vhost:?}")
        });
        let mut seen = std::collections::HashSet::new();
        if let Some(table) = users.chain(rights).find_map(|table| seen.replace(table)) {
            return Err(format!("there are two {table}: make them one"));
        }
        self.jwt.complete()
    }
}
