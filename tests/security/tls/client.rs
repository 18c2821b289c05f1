//! A blocking client that logs in on any listener, with or without TLS and a PROXY header.

use std::io::{Read, Write};
use std::net::TcpStream;

use rumqttc::{Connect, Packet};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{
    ClientConfig, ClientConnection, DEFAULT_VERSIONS, RootCertStore, StreamOwned,
    SupportedProtocolVersion,
};
use troika_test_support::mqtt_wire::encode;
use troika_test_support::stomp::Frame;
use troika_test_support::{Broker, DEADLINE};
use tungstenite::client::IntoClientRequest;

use super::authority::{Authority, Issued, TLS_LISTENERS};

pub const GUEST: Option<(&str, &str)> = Some(("guest", "guest"));
pub const LISTENERS: [&str; 10] =
    ["mqtt", "amqp", "stomp", "http", "websocket", "mqtts", "amqps", "stomps", "https", "wss"];

pub trait Stream: Read + Write {}
impl<S: Read + Write> Stream for S {}

pub type TlsStream = StreamOwned<ClientConnection, TcpStream>;

#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub trusts: &'a Authority,
    pub certificate: Option<&'a Issued>,
    pub versions: &'a [&'static SupportedProtocolVersion],
    /// What it sends before anything else.
    pub preamble: &'a [u8],
    /// A name and a password. Without them, AMQP uses EXTERNAL.
    pub login: Option<(&'a str, &'a str)>,
    /// Those of a WebSocket handshake.
    pub headers: &'a [(&'static str, &'a str)],
}

impl<'a> Client<'a> {
    pub fn trusting(trusts: &'a Authority) -> Self {
        let versions = DEFAULT_VERSIONS;
        Self { trusts, certificate: None, versions, preamble: b"", login: None, headers: &[] }
    }

    pub fn tcp(self, broker: &Broker, listener: &str) -> TcpStream {
        let mut tcp = TcpStream::connect(broker.address(listener)).unwrap();
        tcp.set_nodelay(true).unwrap();
        tcp.set_read_timeout(Some(DEADLINE)).unwrap();
        tcp.write_all(self.preamble).unwrap();
        tcp
    }

    /// The handshake starts with the first read or write.
    pub fn tls(self, tcp: TcpStream) -> TlsStream {
        let certificate = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certificate(&self.trusts.pem())).unwrap();
        let config = ClientConfig::builder_with_provider(troika_transport::crypto_provider());
        let config = config.with_protocol_versions(self.versions).unwrap();
        let config = config.with_root_certificates(roots);
        let config = match self.certificate {
            Some(own) => {
                let key = PrivateKeyDer::from_pem_slice(own.key.as_bytes()).unwrap();
                config.with_client_auth_cert(vec![certificate(&own.certificate)], key).unwrap()
            }
            None => config.with_no_client_auth(),
        };
        let session = ClientConnection::new(config.into(), "localhost".try_into().unwrap());
        StreamOwned::new(session.unwrap(), tcp)
    }

    pub fn connect(self, broker: &Broker, listener: &str) -> Box<dyn Stream> {
        let tcp = self.tcp(broker, listener);
        if TLS_LISTENERS.contains(&listener) { Box::new(self.tls(tcp)) } else { Box::new(tcp) }
    }

    pub fn gets_in(self, broker: &Broker, listener: &str) -> bool {
        let stream = &mut self.connect(broker, listener);
        match listener.trim_end_matches('s') {
            "mqtt" => self.mqtt(stream),
            "amqp" => self.amqp(stream),
            "stomp" => self.stomp(stream),
            _ => self.websocket(stream),
        }
        .unwrap_or(false)
    }

    /// The ones that let it in.
    pub fn enters(self, broker: &Broker, listeners: &[&'static str]) -> Vec<&'static str> {
        listeners.iter().copied().filter(|listener| self.gets_in(broker, listener)).collect()
    }

    pub fn mqtt_connect(self) -> Vec<u8> {
        let mut connect = Connect { keep_alive: 0, ..Connect::new("") };
        if let Some((user, password)) = self.login {
            connect.set_login(user, password);
        }
        encode(&Packet::Connect(connect))
    }

    /// Each of these says whether the login was accepted, or nothing if the connection ended.
    pub fn mqtt(self, stream: &mut impl Stream) -> Option<bool> {
        stream.write_all(&self.mqtt_connect()).ok()?;
        Some(read(stream, 4)? == b"\x20\x02\0\0")
    }

    fn amqp(self, stream: &mut impl Stream) -> Option<bool> {
        amqp_start(stream)?;
        let (mechanism, response) = match self.login {
            Some((user, password)) => ("PLAIN", format!("\0{user}\0{password}")),
            None => ("EXTERNAL", String::new()),
        };
        let start_ok = [
            &b"\0\x0a\0\x0b\0\0\0\0"[..],
            &[mechanism.len() as u8],
            mechanism.as_bytes(),
            &long(response.as_bytes()),
            b"\x05en_US",
        ];
        let method = |payload: &[u8]| [b"\x01\0\0", &long(payload)[..], b"\xce"].concat();
        stream.write_all(&method(&start_ok.concat())).ok()?;
        let (tune, tune_ok) = (b"\0\x0a\0\x1e", b"\0\x0a\0\x1f\0\0\0\0\0\0\0\0");
        if !amqp_frame(stream)?.starts_with(tune) {
            return Some(false);
        }
        let (open, open_ok) = (b"\0\x0a\0\x28\x01/\0\0", b"\0\x0a\0\x29");
        stream.write_all(&[method(tune_ok), method(open)].concat()).ok()?;
        Some(amqp_frame(stream)?.starts_with(open_ok))
    }

    fn stomp_connect(self) -> Vec<u8> {
        let mut headers = vec![("accept-version", "1.2")];
        headers.extend(self.login.iter().flat_map(|&(u, p)| [("login", u), ("passcode", p)]));
        Frame::new("CONNECT", &headers, "").encode()
    }

    fn stomp(self, stream: &mut impl Stream) -> Option<bool> {
        stream.write_all(&self.stomp_connect()).ok()?;
        Some(read(stream, 9)? == b"CONNECTED")
    }

    fn websocket(self, stream: &mut impl Stream) -> Option<bool> {
        let mut request = "ws://localhost/stomp".into_client_request().unwrap();
        for &(name, value) in self.headers {
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        let (mut socket, _) = tungstenite::client(request, stream).ok()?;
        socket.send(self.stomp_connect().into()).ok()?;
        Some(socket.read().ok()?.into_data().starts_with(b"CONNECTED"))
    }
}

/// The broker's `connection.start`.
pub fn amqp_start(stream: &mut impl Stream) -> Option<Vec<u8>> {
    stream.write_all(b"AMQP\0\0\x09\x01").ok()?;
    amqp_frame(stream)
}

fn amqp_frame(stream: &mut impl Stream) -> Option<Vec<u8>> {
    let length = u32::from_be_bytes(read(stream, 7)?[3..].try_into().unwrap());
    read(stream, length as usize + 1)
}

fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Nothing if the connection ends first. A broker that is merely silent fails the test.
pub fn read(stream: &mut impl Read, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    let outcome = stream.read_exact(&mut bytes).map_err(|cause| cause.kind());
    assert_ne!(outcome, Err(std::io::ErrorKind::WouldBlock), "the broker is silent");
    outcome.ok().map(|()| bytes)
}

/// All that comes before the connection ends.
pub fn rest(stream: &mut impl Read) -> Vec<u8> {
    std::iter::from_fn(|| read(stream, 1)).flatten().collect()
}

pub fn answers_a_ping(mqtt: &mut impl Stream) -> bool {
    mqtt.write_all(b"\xc0\0").is_ok() && read(mqtt, 2).is_some_and(|bytes| bytes == b"\xd0\0")
}
