//! TLS and logins.

use std::path::Path;
use std::sync::Arc;

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use troika_test_support::Broker;

use crate::{BOTH_WAYS, LINKED, Relay, bridged_to, next, publish, subscriber};

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str) -> (Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (CertificateParams::new([name.into()]).unwrap().signed_by(&key, &self.0).unwrap(), key)
    }

    /// A relay that goes by `name`, and admits only this authority's clients.
    async fn relay(&self, name: &str, hub: &Broker) -> Relay {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let (certificate, key) = self.issue(name);
        #[expect(deprecated, reason = "the bridge has the same provider")]
        let provider = Arc::new(ring::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier.build().unwrap())
            .with_single_cert(
                vec![certificate.der().clone()],
                key.serialize_der().try_into().unwrap(),
            );
        let relay = Relay::start(Some(Arc::new(config.unwrap()).into())).await;
        relay.connect(hub);
        relay
    }

    /// Saves the files as a Windows editor would, and gives the settings that name them.
    fn settings(&self, directory: &Path) -> String {
        let (certificate, key) = self.issue("edge");
        let files =
            [("ca", self.0.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())];
        let lines = files.map(|(name, pem)| {
            let file = directory.join(name);
            std::fs::write(&file, format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();
            format!("tls.{name}_file = {file:?}\n")
        });
        lines.concat() + BOTH_WAYS
    }
}

#[tokio::test]
async fn large_messages_cross_tls_with_a_client_certificate() {
    let (hub, authority, directory) = (Broker::start(), Authority::new(), TempDir::new().unwrap());
    let relay = authority.relay("127.0.0.1", &hub).await;
    let edge = bridged_to(&relay.address, &authority.settings(directory.path())).start();
    edge.wait_for_log(LINKED).await;
    let body = "x".repeat(1 << 20);
    for (from, to, topic) in [(&edge, &hub, "t/up"), (&hub, &edge, "t/down")] {
        let mut subscriber = subscriber(to, topic).await;
        publish(from, topic, &body).await;
        assert!(subscriber.receive().await.payload == body.as_bytes());
    }
}

#[tokio::test]
async fn without_a_ca_file_the_systems_authorities_are_trusted() {
    let (hub, authority, directory) = (Broker::start(), Authority::new(), TempDir::new().unwrap());
    let relay = authority.relay("127.0.0.1", &hub).await;
    let settings = authority.settings(directory.path());
    let (_ca_file, settings) = settings.split_once('\n').unwrap();
    let system = directory.path().join("system.pem");
    std::fs::write(&system, authority.0.pem()).unwrap();
    let edge = bridged_to(&relay.address, settings).env("SSL_CERT_FILE", &system).start();
    edge.wait_for_log(LINKED).await;

    let nameless = bridged_to(&relay.address, &format!("tls = {{}}\n{BOTH_WAYS}"));
    nameless.env("SSL_CERT_FILE", &system).start().wait_for_log("CertificateRequired").await;
}

#[tokio::test]
async fn a_certificate_for_another_name_or_from_another_authority_is_refused() {
    let (hub, authority, directory) = (Broker::start(), Authority::new(), TempDir::new().unwrap());
    let settings = authority.settings(directory.path());
    let impostors =
        [authority.relay("other", &hub).await, Authority::new().relay("127.0.0.1", &hub).await];
    for relay in impostors {
        let edge = bridged_to(&relay.address, &settings).start();
        let line = edge.wait_for_log("bridge hub is down").await;
        assert!(line.contains("invalid peer certificate"), "{line}");
    }
}

#[tokio::test]
async fn the_login_is_sent_and_a_refusal_is_logged() {
    let hub = Broker::start();
    let mut there = subscriber(&hub, "t/a").await;
    for protocol in ["5", "3.1.1"] {
        let start = |password| {
            let login = format!("protocol = '{protocol}'\nuser = 'guest'\npassword = '{password}'");
            bridged_to(&hub.mqtt().to_string(), &format!("{login}\n{BOTH_WAYS}")).start()
        };
        start("wrong").wait_for_log("the remote refused the connection").await;
        let edge = start("guest");
        publish(&edge, "t/a", protocol).await;
        assert_eq!(next(&mut there).await, format!("t/a {protocol}"));
    }
}
