//! The broker's TCP ports. They are bound before the data directory is touched, and served after.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use tokio::net::TcpListener;
use troika_admin::{Api, Http};
use troika_broker::Broker;
use troika_config::{ListenerName, Settings};
use troika_pipelines::Pipelines;
use troika_transport::{Entrance, Protocol, Server, Tls};

use crate::protocols;

pub struct Listeners {
    all: Vec<Listener>,
    tls: Option<Arc<Tls>>,
}

struct Listener {
    name: ListenerName,
    service: Service,
    sockets: Vec<TcpListener>,
    addresses: Vec<SocketAddr>,
}

#[derive(Clone, Copy)]
enum Service {
    Protocol(Protocol),
    Http,
    WebSocket,
    Metrics,
}

/// Only if a listener needs it.
pub fn load_tls(settings: &Settings) -> Result<Option<Tls>> {
    let needs_tls = enabled(settings).any(|(name, _)| name.has_tls());
    needs_tls.then(|| Tls::load(&settings.tls)).transpose().map_err(Error::msg)
}

fn enabled(settings: &Settings) -> impl Iterator<Item = (ListenerName, Service)> {
    let own = protocols::ALL.map(|(protocol, names)| (Service::Protocol(protocol), names));
    let web = [
        (Service::Http, [ListenerName::Http, ListenerName::Https]),
        (Service::WebSocket, [ListenerName::Websocket, ListenerName::Wss]),
    ];
    (own.into_iter().chain(web))
        .flat_map(|(service, names)| names.map(|name| (name, service)))
        .chain([(ListenerName::Metrics, Service::Metrics)])
        .filter(|&(name, _)| !settings.listen.addresses(name).0.is_empty())
}

impl Listeners {
    pub fn bind(settings: &Settings) -> Result<Self> {
        let all = enabled(settings).map(|(name, service)| Listener::bind(name, service, settings));
        Ok(Self { all: all.collect::<Result<_>>()?, tls: load_tls(settings)?.map(Arc::new) })
    }

    /// Judged by the sockets, since a host name in the settings may stand for any address.
    pub fn are_on_loopback(&self) -> bool {
        // Nobody logs in at the port for metrics.
        let with_logins = self.all.iter().filter(|listener| listener.name != ListenerName::Metrics);
        let mut addresses = with_logins.flat_map(|listener| &listener.addresses);
        addresses.all(|address| address.ip().to_canonical().is_loopback())
    }

    /// A line for each.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.all.iter().map(|Listener { name, addresses, .. }| {
            let addresses: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
            format!("{name} listens on {}", addresses.join(", "))
        })
    }

    /// They end when `server` shuts down.
    pub fn serve(self, server: &Server, broker: &Broker, pipelines: &Pipelines) {
        let settings = broker.settings();
        let protocols = protocols::ALL.map(|(protocol, _)| protocol);
        let head_timeout = Duration::from_secs(settings.limits.login_seconds);
        let websocket = Http::websocket(server, &protocols, head_timeout);
        let named = self.all.iter().flat_map(|Listener { name, addresses, .. }| {
            addresses.iter().map(|&address| (*name, address))
        });
        let api = Api::new(broker.clone(), pipelines.clone(), named.collect());
        let (http, metrics) = (websocket.clone().with_api(&api), Http::metrics(&api, head_timeout));
        for Listener { name, service, sockets, .. } in self.all {
            for socket in sockets {
                let tls = self.tls.clone().filter(|_| name.has_tls());
                let entrance = Entrance::new(name, tls, settings);
                let (http, websocket, metrics) = (http.clone(), websocket.clone(), metrics.clone());
                server.listen(socket, entrance, move |server, stream, arrival| match service {
                    Service::Protocol(protocol) => server.serve(stream, arrival, protocol),
                    Service::Http => http.serve(server, stream, arrival),
                    Service::WebSocket => websocket.serve(server, stream, arrival),
                    Service::Metrics => metrics.serve(server, stream, arrival),
                });
            }
        }
        if let Some(tls) = self.tls {
            server.spawn(tls.follow_files());
        }
    }
}

impl Listener {
    fn bind(name: ListenerName, service: Service, settings: &Settings) -> Result<Self> {
        let sockets = troika_transport::bind(settings.listen.addresses(name))
            .map_err(|cause| anyhow!("cannot listen for {name} on {cause}"))?;
        let addresses = sockets.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?;
        Ok(Self { name, service, sockets, addresses })
    }
}
