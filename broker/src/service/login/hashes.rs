//! Password hashes: argon2id for new ones, and the schemes of brokers that users come from.

use std::num::NonZeroU32;

use argon2::password_hash::phc::PasswordHash;
use argon2::{Algorithm, Argon2, Params, PasswordHasher, PasswordVerifier};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::{digest, pbkdf2};
use subtle::ConstantTimeEq;

/// An imported hash may be costlier than ours, but must not stop the broker.
const MAX_ARGON2_KIB: u32 = 128 << 10;
const MAX_ARGON2_PASSES: u32 = 16;
const MAX_PBKDF2_ITERATIONS: u32 = 1_000_000;
const RABBITMQ_SALT_BYTES: usize = 4;

enum Hash {
    Argon2(Box<PasswordHash>),
    /// The digest of `before`, the password and `after`.
    Salted {
        kind: &'static digest::Algorithm,
        before: Vec<u8>,
        after: Vec<u8>,
        digest: Vec<u8>,
    },
    Pbkdf2 {
        iterations: NonZeroU32,
        salt: Vec<u8>,
        digest: Vec<u8>,
    },
}

fn parse(text: &str) -> Option<Hash> {
    let decode = |text: &str| STANDARD.decode(text).ok();
    let sha512 = |text: &str| decode(text).filter(|it| it.len() == digest::SHA512_OUTPUT_LEN);
    let rabbitmq = |kind: &'static digest::Algorithm, text: &str| {
        let mut before =
            decode(text).filter(|it| it.len() == RABBITMQ_SALT_BYTES + kind.output_len())?;
        let digest = before.split_off(RABBITMQ_SALT_BYTES);
        Some(Hash::Salted { kind, before, after: Vec::new(), digest })
    };
    match text.split('$').collect::<Vec<_>>()[..] {
        ["", "rabbitmq-sha256", rest] => rabbitmq(&digest::SHA256, rest),
        ["", "rabbitmq-sha512", rest] => rabbitmq(&digest::SHA512, rest),
        ["", "6", salt, digest] => {
            let (after, digest) = (decode(salt)?, sha512(digest)?);
            Some(Hash::Salted { kind: &digest::SHA512, before: Vec::new(), after, digest })
        }
        ["", "7", iterations, salt, digest] => {
            let iterations = iterations.parse().ok().filter(|&it| it <= MAX_PBKDF2_ITERATIONS)?;
            let iterations = NonZeroU32::new(iterations)?;
            Some(Hash::Pbkdf2 { iterations, salt: decode(salt)?, digest: sha512(digest)? })
        }
        ["", scheme, ..] if Algorithm::new(scheme).is_ok() => {
            let hash = PasswordHash::new(text).ok().filter(|hash| hash.hash.is_some())?;
            let params = Params::try_from(&hash).ok()?;
            (params.m_cost() <= MAX_ARGON2_KIB && params.t_cost() <= MAX_ARGON2_PASSES)
                .then(|| Hash::Argon2(Box::new(hash)))
        }
        _ => None,
    }
}

pub(in crate::service) fn check_hash(text: &str) -> Result<(), String> {
    parse(text).map(drop).ok_or_else(|| {
        "its password hash is malformed, too costly, or none of $argon2id$, $6$, $7$, \
         $rabbitmq-sha256$ and $rabbitmq-sha512$"
            .into()
    })
}

pub(super) fn hash(password: &[u8]) -> String {
    Argon2::default().hash_password(password).expect("the default parameters are valid").to_string()
}

pub(super) fn verify(password: &[u8], stored: &str) -> bool {
    match parse(stored) {
        None => false,
        Some(Hash::Argon2(hash)) => Argon2::default().verify_password(password, &*hash).is_ok(),
        Some(Hash::Salted { kind, before, after, digest }) => {
            let found = digest::digest(kind, &[&before, password, &after].concat());
            found.as_ref().ct_eq(&digest).into()
        }
        Some(Hash::Pbkdf2 { iterations, salt, digest }) => {
            pbkdf2::verify(pbkdf2::PBKDF2_HMAC_SHA512, iterations, &salt, password, &digest).is_ok()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_knows_its_password_and_no_other() {
        let own = hash(b"test12");
        for stored in [
            own.as_str(),
            // From mosquitto_passwd.
            "$6$u6EE0WzVMQpr8z9v$Cfb16mXjSagk8yIqVOeEFdf0+NuFo6jIUW8A+9aoxbvY7OEK9K83yrgsnhU+GyiPOPL1eILikJqMeqTGonlqtA==",
            "$7$101$DtPgfpec8L2Z21+/$dqwJu20gCtpKWRenw8MTRskXmtHObRC3KWyRColFYtAVdqNNv6tbRDLnwUVw1Vpnlzd+ZfqkD6+tiuz1slIKHg==",
            "$rabbitmq-sha256$kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR",
            "$rabbitmq-sha512$kI3GChuNuIYf8lRbCCxZjgjKwsY19ns6+uFO0zcXRBGA/XGJPYD8OWMy7EB8TaOmAzjP2azv84GbINYwX2cDWb4DHnc=",
        ] {
            assert_eq!(check_hash(stored), Ok(()), "{stored}");
            assert!(verify(b"test12", stored) && !verify(b"test13", stored), "{stored}");
            assert!(check_hash(stored.rsplit_once('$').unwrap().0).is_err(), "{stored}");
        }
        assert!(check_hash(&own.replace("m=19456", "m=4000000")).is_err());
    }
}
