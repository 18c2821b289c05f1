//! A certificate authority of a test's own, and brokers that show its certificates.

use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;
use troika_test_support::{Broker, Setup};

pub const TLS_LISTENERS: [&str; 5] = ["mqtts", "amqps", "stomps", "https", "wss"];

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: TempDir,
}

/// A certificate and its key, as PEM.
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    /// It starts with the files `ca`, `cert` and `key`, the last two for a broker.
    pub fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap());
        let authority = Self { issuer: issuer.unwrap(), directory: TempDir::new().unwrap() };
        authority.save("ca", authority.pem());
        authority.install(&authority.issue("broker"));
        authority
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    pub fn issue(&self, common_name: &str) -> Issued {
        self.issue_with(common_name, |_| {})
    }

    pub fn issue_with(&self, common_name: &str, change: fn(&mut CertificateParams)) -> Issued {
        let mut parameters =
            CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap();
        parameters.distinguished_name.push(DnType::OrganizationName, "Plant");
        parameters.distinguished_name.push(DnType::CommonName, common_name);
        change(&mut parameters);
        let key = KeyPair::generate().unwrap();
        let certificate = parameters.signed_by(&key, &self.issuer).unwrap().pem();
        Issued { certificate, key: key.serialize_pem() }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn save(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.file(name), contents).unwrap();
    }

    /// Makes it the broker's.
    pub fn install(&self, issued: &Issued) {
        self.save("cert", &issued.certificate);
        self.save("key", &issued.key);
    }

    /// With every listener on.
    pub fn broker(&self) -> Setup {
        let setup = Broker::setup()
            .env("TROIKA_TLS_CERT_FILE", self.file("cert"))
            .env("TROIKA_TLS_KEY_FILE", self.file("key"));
        let listeners = TLS_LISTENERS.iter().chain(&["websocket"]);
        listeners.fold(setup, |setup, name| setup.flag(&format!("--{name}"), "127.0.0.1:0"))
    }

    /// One that trusts this authority's clients, and whose only user is [`USER`].
    pub fn broker_of_devices(&self) -> Setup {
        (self.broker().env("TROIKA_TLS_CLIENT_CA_FILE", self.file("ca")))
            .env("TROIKA_DEFAULT_USER", USER.0)
            .env("TROIKA_DEFAULT_PASS", USER.1)
    }
}

pub const USER: (&str, &str) = ("sensor-7", "its password");
