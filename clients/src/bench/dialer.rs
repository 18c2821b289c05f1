//! The way from a workload's target to a connection that is logged in.

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result};

use super::connection::Connection;
use super::plan::Plan;
use super::protocols::{self, Identity};
use super::workload::Protocol;
use crate::socket::{self, Connector, Socket};
use crate::websocket::WebSocket;

/// Opens connections to one of the broker's listeners.
pub struct Dialer<'a> {
    plan: &'a Plan,
    protocol: Protocol,
    addresses: Vec<SocketAddr>,
    tls: Option<Connector>,
}

impl<'a> Dialer<'a> {
    pub fn new(plan: &'a Plan, protocol: Protocol) -> Result<Self> {
        let address = plan.address(protocol);
        let addresses = address.to_socket_addrs();
        let addresses = addresses.with_context(|| format!("bad {protocol} address {address:?}"))?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let connector =
            || Connector::new(host.trim_matches(['[', ']']), plan.target.ca_file.as_deref());
        let tls = plan.target.tls.then(connector).transpose()?;
        Ok(Self { plan, protocol, addresses: addresses.collect(), tls })
    }

    /// Connects and sends the login, without waiting for the reply.
    pub fn dial(&self, identity: Identity) -> Result<Connection> {
        let address = self.plan.address(self.protocol);
        let stream = socket::dial(&self.addresses[..], self.plan.timeout)
            .with_context(|| format!("cannot connect to {} at {address}", self.protocol))?;
        let stream = match &self.tls {
            Some(tls) => tls.connect(stream).context("the TLS handshake failed")?,
            None if self.plan.target.websocket && self.protocol == Protocol::Mqtt => {
                let url = format!("ws://{address}/mqtt");
                Socket::Web(Box::new(WebSocket::open(stream, &url, "mqtt")?))
            }
            None => Socket::Plain(stream),
        };
        let mut connection =
            Connection::new(stream, protocols::client(self.protocol, self.plan, identity));
        connection.send(&connection.client.login())?;
        Ok(connection)
    }

    /// Connects and logs in.
    pub fn open(&self, identity: Identity) -> Result<Connection> {
        let mut connection = self.dial(identity)?;
        connection
            .await_reply()
            .with_context(|| format!("{identity} cannot log in over {}", self.protocol))?;
        Ok(connection)
    }
}
