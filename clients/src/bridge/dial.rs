//! Opens the stream to the remote broker.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use troika_config::{Address, BridgeTls};
use troika_transport::pem;

use crate::trust::Trust;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub struct Dialer {
    address: Address,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

impl Dialer {
    pub fn new(settings: &troika_config::Bridge) -> Result<Self> {
        let address: Address = settings.address.parse().map_err(anyhow::Error::msg)?;
        let tls = match &settings.tls {
            Some(files) => Some((connector(files)?, address.host.clone().try_into()?)),
            None => None,
        };
        Ok(Self { address, tls })
    }

    pub async fn dial(&self) -> Result<Box<dyn Stream>> {
        let Self { address, tls } = self;
        let stream = TcpStream::connect((address.host.as_str(), address.port)).await;
        let stream = stream.with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        let Some((connector, name)) = tls else { return Ok(Box::new(stream)) };
        let stream = connector.connect(name.clone(), stream).await;
        Ok(Box::new(stream.with_context(|| format!("TLS with {address} failed"))?))
    }
}

fn connector(BridgeTls { ca_file, cert_file, key_file }: &BridgeTls) -> Result<TlsConnector> {
    let config = Trust::from_setting(ca_file.as_deref()).config()?;
    let config = match (cert_file, key_file) {
        (None, None) => config.with_no_client_auth(),
        (Some(cert_file), Some(key_file)) => {
            let chain = pem::certificates(cert_file)
                .map_err(|why| anyhow!("cert_file {cert_file:?}: {why}"))?;
            let key = pem::private_key(key_file)
                .map_err(|why| anyhow!("key_file {key_file:?}: {why}"))?;
            config
                .with_client_auth_cert(chain, key)
                .context("cannot use key_file with cert_file")?
        }
        _ => bail!("give both tls.cert_file and tls.key_file, or neither"),
    };
    Ok(Arc::new(config).into())
}
