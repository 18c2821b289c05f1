//! The certificate authorities that a client trusts: those in a file, or else the system's.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use tokio_rustls::rustls::client::WantsClientCert;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::{ClientConfig, ConfigBuilder, RootCertStore};
use troika_transport::{crypto_provider, pem};

pub struct Trust<'a> {
    ca_file: Option<&'a Path>,
    /// Where the user names that file, for errors.
    source: &'static str,
}

impl<'a> Trust<'a> {
    pub fn from_flag(ca_file: Option<&'a Path>) -> Self {
        Self { ca_file, source: "--ca-file" }
    }

    pub fn from_setting(ca_file: Option<&'a Path>) -> Self {
        Self { ca_file, source: "tls.ca_file" }
    }

    pub fn authorities(&self) -> Result<Vec<CertificateDer<'static>>> {
        let source = self.source;
        let mut found = match self.ca_file {
            Some(file) => {
                pem::certificates(file).map_err(|why| anyhow!("{source} {file:?}: {why}"))?
            }
            None => rustls_native_certs::load_native_certs().certs,
        };
        found.retain(|authority| RootCertStore::empty().add(authority.clone()).is_ok());
        ensure!(!found.is_empty(), "found no certificate authority to trust: give one in {source}");
        Ok(found)
    }

    pub fn config(&self) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.authorities()?);
        let builder = ClientConfig::builder_with_provider(crypto_provider());
        Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots))
    }
}
