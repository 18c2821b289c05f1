//! What every outgoing HTTP request has in common.

use std::time::Duration;

use tokio_rustls::rustls::pki_types::CertificateDer;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

use super::crypto_provider;

/// For a client that trusts only `roots`, and gives a whole request `timeout`. It follows no
/// redirect, since that could lead to a host that nobody named, or off TLS.
pub fn http_config(roots: &[CertificateDer<'_>], timeout: Duration) -> ConfigBuilder<AgentScope> {
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(crypto_provider())
        .root_certs(RootCerts::from(roots));
    Agent::config_builder().tls_config(tls.build()).max_redirects(0).timeout_global(Some(timeout))
}
