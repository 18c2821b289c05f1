//! The broker's TCP ports. They are bound before the data directory is touched, and served after.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use troika_admin::Http;
use troika_config::{Addresses, Listen, Settings};
use troika_transport::{Protocol, Server};

use crate::protocols;

pub struct Listeners(Vec<Listener>);

struct Listener {
    service: Service,
    sockets: Vec<TcpListener>,
    addresses: Vec<SocketAddr>,
}

#[derive(Clone, Copy)]
enum Service {
    Plain(Protocol),
    Http,
    WebSocket,
}

impl Listeners {
    pub fn bind(listen: &Listen) -> Result<Self> {
        let plain = protocols::all(listen).map(|(protocol, at)| (Service::Plain(protocol), at));
        let web = [(Service::Http, &listen.http), (Service::WebSocket, &listen.websocket)];
        let wanted = plain.into_iter().chain(web).filter(|(_, Addresses(at))| !at.is_empty());
        wanted.map(|(service, at)| Listener::bind(service, at)).collect::<Result<_>>().map(Self)
    }

    /// Judged by the sockets, since a host name in the settings may stand for any address.
    pub fn are_on_loopback(&self) -> bool {
        let mut addresses = self.0.iter().flat_map(|listener| &listener.addresses);
        addresses.all(|address| address.ip().to_canonical().is_loopback())
    }

    /// A line for each.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|Listener { service, addresses, .. }| {
            let addresses: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
            format!("{} listens on {}", service.name(), addresses.join(", "))
        })
    }

    /// The plain listeners end with `server`, and those of HTTP with `tasks`.
    pub fn serve(self, server: &Server, settings: &Settings, tasks: &mut JoinSet<()>) {
        let protocols = protocols::all(&settings.listen).map(|(protocol, _)| protocol);
        let head_timeout = Duration::from_secs(settings.limits.login_seconds);
        let websocket = Http::websocket(server, &protocols, head_timeout);
        for Listener { service, sockets, .. } in self.0 {
            for socket in sockets {
                match service {
                    Service::Plain(protocol) => server.listen(socket, protocol),
                    Service::Http => _ = tasks.spawn(websocket.clone().with_api().serve(socket)),
                    Service::WebSocket => _ = tasks.spawn(websocket.clone().serve(socket)),
                }
            }
        }
    }
}

impl Listener {
    fn bind(service: Service, addresses: &Addresses) -> Result<Self> {
        let sockets = troika_transport::bind(addresses)
            .map_err(|cause| anyhow!("cannot listen for {} on {cause}", service.name()))?;
        let addresses = sockets.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?;
        Ok(Self { service, sockets, addresses })
    }
}

impl Service {
    /// As in the flags and the settings.
    fn name(self) -> String {
        match self {
            Self::Plain(protocol) => protocol.name().to_lowercase(),
            Self::Http => "http".into(),
            Self::WebSocket => "websocket".into(),
        }
    }
}
