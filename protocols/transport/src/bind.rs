//! Opens the sockets of one listener.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use rustix::io::Errno;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;
use troika_config::{Address, Addresses};

/// A fleet that lost power reconnects all at once. The kernel caps this at `somaxconn`.
const BACKLOG: i32 = 65_535;
/// A port that the kernel picked for IPv4 is now and then taken on IPv6.
const ATTEMPTS_AT_ANY_PORT: usize = 16;

/// Listens on every IP address that `addresses` stand for. An error names the address.
pub fn bind(Addresses(addresses): &Addresses) -> io::Result<Vec<TcpListener>> {
    // Alone, `[::]` takes IPv4 too. Beside another address, it must leave IPv4 to that one.
    let only_v6 = addresses.len() > 1;
    let mut listeners = Vec::new();
    for address in addresses {
        let mut bound = bind_host(address, only_v6);
        for _ in 1..ATTEMPTS_AT_ANY_PORT {
            if address.port == 0 && bound.is_err() {
                bound = bind_host(address, only_v6);
            }
        }
        let named = |cause: io::Error| io::Error::new(cause.kind(), format!("{address}: {cause}"));
        listeners.extend(bound.map_err(named)?);
    }
    Ok(listeners)
}

/// Gives all of a host's IP addresses the same port, and skips IPv6 where the machine has none.
fn bind_host(address: &Address, only_v6: bool) -> io::Result<Vec<TcpListener>> {
    // Containers often lack `::1` in their hosts file, although clients try it.
    let mut candidates: Vec<SocketAddr> = if address.is_localhost() {
        vec![(Ipv4Addr::LOCALHOST, 0).into(), (Ipv6Addr::LOCALHOST, 0).into()]
    } else {
        (address.host.as_str(), 0).to_socket_addrs()?.collect()
    };
    candidates.sort();
    candidates.dedup();

    let mut port = address.port;
    let mut listeners = Vec::new();
    for mut candidate in candidates {
        candidate.set_port(port);
        let is_optional = candidate.is_ipv6() && !listeners.is_empty();
        let takes_ipv4 = candidate.ip() == Ipv6Addr::UNSPECIFIED && !only_v6;
        match listen(candidate, only_v6) {
            Ok(listener) => {
                port = listener.local_addr()?.port();
                listeners.push(listener);
            }
            // A kernel without IPv6: "every address" is then those of IPv4.
            Err(cause)
                if takes_ipv4 && Errno::from_io_error(&cause) == Some(Errno::AFNOSUPPORT) =>
            {
                listeners.push(listen((Ipv4Addr::UNSPECIFIED, port).into(), false)?);
            }
            Err(cause) if is_optional && cause.kind() != ErrorKind::AddrInUse => {
                tracing::debug!("not listening on {candidate}: {cause}");
            }
            Err(cause) => return Err(cause),
        }
    }
    Ok(listeners)
}

fn listen(address: SocketAddr, only_v6: bool) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(only_v6)?;
    }
    // A restart must not wait for the last run's connections to leave TIME_WAIT.
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted sockets inherit it.
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_accepted_socket_sends_small_writes_at_once() {
        let listener = listen((Ipv4Addr::LOCALHOST, 0).into(), false).unwrap();
        let _client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        assert!(listener.accept().await.unwrap().0.nodelay().unwrap());
    }
}
