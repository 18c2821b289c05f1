//! What the files of the `[tls]` settings amount to.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::rustls::crypto::ring::Ticketer;
use tokio_rustls::rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{Error, RootCertStore, ServerConfig};
use troika_config::TlsSettings;

use super::{crypto_provider, pem};

pub(super) struct Configs {
    pub certificate_optional: Arc<ServerConfig>,
    pub certificate_required: Arc<ServerConfig>,
}

impl Configs {
    /// An error names the setting, its file and the fault.
    pub fn load(settings: &TlsSettings) -> Result<Self, String> {
        let (Some(cert_file), Some(key_file)) = (&settings.cert_file, &settings.key_file) else {
            return Err("a TLS listener needs both tls.cert_file and tls.key_file".into());
        };
        if settings.client_ca_file.is_none() && !settings.require_client_certificate.is_empty() {
            return Err("tls.require_client_certificate needs tls.client_ca_file".into());
        }
        let own = Arc::new(certified_key(cert_file, key_file)?);
        let authorities = settings.client_ca_file.as_deref().map(authorities).transpose()?;
        let config = |is_required| {
            let config = server_config(own.clone(), authorities.clone(), is_required);
            config.map(Arc::new).map_err(|cause| format!("cannot set TLS up: {cause}"))
        };
        Ok(Self { certificate_optional: config(false)?, certificate_required: config(true)? })
    }
}

fn certified_key(cert_file: &Path, key_file: &Path) -> Result<CertifiedKey, String> {
    let in_cert_file = |fault| format!("tls.cert_file {cert_file:?}: {fault}");
    let in_key_file = |fault| format!("tls.key_file {key_file:?}: {fault}");
    let chain = pem::certificates(cert_file).map_err(in_cert_file)?;
    let key = pem::private_key(key_file).map_err(in_key_file)?;
    let key = crypto_provider().key_provider.load_private_key(key).map_err(|_| {
        in_key_file("the key must be RSA of 2,048 to 4,096 bits, P-256, P-384 or Ed25519".into())
    })?;
    let certified = CertifiedKey::new(chain, key);
    match certified.keys_match() {
        Ok(()) => Ok(certified),
        Err(Error::InconsistentKeys(_)) => Err(in_key_file(format!(
            "it is not the key of the first certificate in tls.cert_file {cert_file:?}"
        ))),
        Err(cause) => {
            Err(in_cert_file(format!("its first certificate is not valid X.509 v3: {cause}")))
        }
    }
}

fn authorities(file: &Path) -> Result<Arc<RootCertStore>, String> {
    let in_file = |fault| format!("tls.client_ca_file {file:?}: {fault}");
    let mut roots = RootCertStore::empty();
    for (certificate, number) in pem::certificates(file).map_err(in_file)?.into_iter().zip(1..) {
        let fault = |cause| in_file(format!("certificate {number} is not valid X.509: {cause}"));
        roots.add(certificate).map_err(fault)?;
    }
    Ok(Arc::new(roots))
}

fn server_config(
    own: Arc<CertifiedKey>,
    authorities: Option<Arc<RootCertStore>>,
    requires_certificate: bool,
) -> Result<ServerConfig, Box<dyn std::error::Error>> {
    let verifier = match authorities {
        Some(roots) => {
            let builder = WebPkiClientVerifier::builder_with_provider(roots, crypto_provider());
            if requires_certificate { builder } else { builder.allow_unauthenticated() }.build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    // A resumed session shows no certificate, so one that has expired since would get in.
    let may_resume = !verifier.offer_client_auth();
    let mut config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(own)));
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = may_resume.into();
    if may_resume {
        config.ticketer = Ticketer::new()?;
    }
    Ok(config)
}
