//! TLS for the listeners. A connection keeps the certificate that it began with, so the files can
//! be replaced at any time.

mod configs;
mod http;
mod name;
pub mod pem;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::{Error, InvalidMessage};
use tokio_rustls::server::TlsStream;
use troika_config::{ListenerName, TlsSettings};

use self::configs::Configs;
pub use self::http::http_config;
use crate::Stream;

/// Looking, unlike being notified, also follows a swapped link and a network file system.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// The inode, the size and the time of the last change, of each file that exists.
type Stamps = Vec<(u64, u64, i64, i64)>;

pub fn crypto_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "it has no post-quantum key exchange, but needs no cmake")]
    Arc::new(ring::default_provider())
}

pub struct Tls {
    settings: TlsSettings,
    /// With the stamps that the files had before they were read.
    loaded: Mutex<(Stamps, Configs)>,
}

impl Tls {
    /// An error names the setting, its file and the fault.
    pub fn load(settings: &TlsSettings) -> Result<Self, String> {
        let loaded = Mutex::new((stamps(settings), Configs::load(settings)?));
        Ok(Self { settings: settings.clone(), loaded })
    }

    /// Loads the files again whenever they change, until the future is dropped.
    pub async fn follow_files(self: Arc<Self>) {
        let mut last_fault = None;
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            let tls = self.clone();
            let Ok(outcome) = tokio::task::spawn_blocking(move || tls.reload()).await else {
                return;
            };
            let fault = outcome.err();
            if let Some(new) = fault.as_ref().filter(|_| fault != last_fault) {
                tracing::warn!("keeping the TLS certificates in use: {new}");
            }
            last_fault = fault;
        }
    }

    fn reload(&self) -> Result<(), String> {
        let stamps = stamps(&self.settings);
        if stamps != self.loaded.lock().0 {
            let configs = Configs::load(&self.settings)?;
            *self.loaded.lock() = (stamps, configs);
            tracing::info!("reloaded the TLS certificates");
        }
        Ok(())
    }

    /// The stream inside, and the user that the client's certificate names.
    pub(crate) async fn accept<S: Stream>(
        &self,
        listener: ListenerName,
        stream: S,
    ) -> io::Result<(TlsStream<S>, Option<Arc<str>>)> {
        let stream = self.acceptor(listener).accept(stream).await.map_err(explain)?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let name = certificate.and_then(|certificate| name::common_name(certificate));
        Ok((stream, name))
    }

    fn acceptor(&self, listener: ListenerName) -> TlsAcceptor {
        let (_, configs) = &*self.loaded.lock();
        if self.settings.require_client_certificate.contains(&listener) {
            configs.certificate_required.clone().into()
        } else {
            configs.certificate_optional.clone().into()
        }
    }
}

fn stamps(TlsSettings { cert_file, key_file, client_ca_file, .. }: &TlsSettings) -> Stamps {
    let files = [cert_file, key_file, client_ca_file].into_iter().flatten();
    let found = files.flat_map(std::fs::metadata);
    found.map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec())).collect()
}

fn explain(error: io::Error) -> io::Error {
    let text = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(Error::InvalidMessage(InvalidMessage::InvalidContentType)) => {
            "the listener expects TLS, and the client sent something else".into()
        }
        _ => format!("the TLS handshake failed: {error}"),
    };
    io::Error::new(error.kind(), text)
}
