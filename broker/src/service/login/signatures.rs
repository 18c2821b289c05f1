//! Has `jsonwebtoken` verify with ring, which TLS needs anyway.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::signature::{Error, Verifier};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind};
use ring::hmac;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};

pub(super) static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: |&algorithm, key| Ok(Box::new(Check { algorithm, key: key.clone() })),
    key_utils: KeyUtils::new_unimplemented(),
};

struct Check {
    algorithm: Algorithm,
    key: DecodingKey,
}

impl Check {
    fn holds(&self, message: &[u8], signed: &[u8]) -> bool {
        let bytes = self.key.try_get_as_bytes().ok();
        let secret = |kind| {
            bytes.is_some_and(|key| {
                hmac::verify(&hmac::Key::new(kind, key), message, signed).is_ok()
            })
        };
        let public = |kind: &'static dyn VerificationAlgorithm| {
            bytes.is_some_and(|key| {
                UnparsedPublicKey::new(kind, key).verify(message, signed).is_ok()
            })
        };
        let rsa = |kind: &'static signature::RsaParameters| match self.key.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => {
                // Some issuers write the modulus with a sign byte.
                let (n, e) = (n.strip_prefix(&[0]).unwrap_or(n), &e[..]);
                RsaPublicKeyComponents { n, e }.verify(kind, message, signed).is_ok()
            }
            _ => public(kind),
        };
        // Otherwise a public key could serve as a secret.
        self.key.family().algorithms().contains(&self.algorithm)
            && match self.algorithm {
                Algorithm::HS256 => secret(hmac::HMAC_SHA256),
                Algorithm::HS384 => secret(hmac::HMAC_SHA384),
                Algorithm::HS512 => secret(hmac::HMAC_SHA512),
                Algorithm::ES256 => public(&signature::ECDSA_P256_SHA256_FIXED),
                Algorithm::ES384 => public(&signature::ECDSA_P384_SHA384_FIXED),
                Algorithm::EdDSA => public(&signature::ED25519),
                Algorithm::RS256 => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
                Algorithm::RS384 => rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
                Algorithm::RS512 => rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
                Algorithm::PS256 => rsa(&signature::RSA_PSS_2048_8192_SHA256),
                Algorithm::PS384 => rsa(&signature::RSA_PSS_2048_8192_SHA384),
                Algorithm::PS512 => rsa(&signature::RSA_PSS_2048_8192_SHA512),
                _ => false,
            }
    }
}

impl Verifier<Vec<u8>> for Check {
    fn verify(&self, message: &[u8], signed: &Vec<u8>) -> Result<(), Error> {
        self.holds(message, signed).then_some(()).ok_or_else(Error::new)
    }
}

impl JwtVerifier for Check {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}
