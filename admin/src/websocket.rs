//! The WebSocket handshake: `/NAME` for each protocol, and `/ws` for any of them.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::SEC_WEBSOCKET_PROTOCOL;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use hyper::upgrade::Parts;
use hyper_util::rt::TokioIo;
use troika_transport::{Arrival, Framing, Protocol, Server, Stream, WebSocket};
use tungstenite::handshake::server::create_response_with_body;

use crate::relay;

#[derive(Clone)]
struct Endpoint {
    server: Server,
    protocols: Arc<[Protocol]>,
}

pub(crate) fn routes(server: &Server, protocols: &[Protocol]) -> Router {
    let endpoint = |protocols: &[Protocol]| {
        get(upgrade).with_state(Endpoint { server: server.clone(), protocols: protocols.into() })
    };
    let mut router = Router::new().route("/ws", endpoint(protocols));
    for &protocol in protocols.iter().filter(|protocol| !protocol.subprotocols().is_empty()) {
        router =
            router.route(&format!("/{}", protocol.name().to_lowercase()), endpoint(&[protocol]));
    }
    router
}

async fn upgrade(
    State(endpoint): State<Endpoint>,
    Extension(arrival): Extension<Arrival>,
    request: Request,
) -> Response {
    let address = arrival.peer.address;
    endpoint.accept(request, arrival).unwrap_or_else(|cause| {
        tracing::warn!(protocol = "websocket", peer = %address, "{cause}");
        (StatusCode::BAD_REQUEST, format!("{cause}\n")).into_response()
    })
}

impl Endpoint {
    fn accept(self, request: Request, mut arrival: Arrival) -> Result<Response, String> {
        let mut response =
            create_response_with_body(&request, Body::empty).map_err(|cause| cause.to_string())?;
        let (protocol, subprotocol) = self.choose(request.headers())?;
        if let Some(name) = subprotocol {
            response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(name));
        }
        relay::discount(&mut arrival.peer, request.headers(), self.server.broker());
        tokio::spawn(async move {
            if let Ok(upgraded) = hyper::upgrade::on(request).await {
                let parts = upgraded.downcast::<TokioIo<Box<dyn Stream>>>();
                let Parts { io, read_buf, .. } = parts.expect("`Http` serves nothing else");
                let socket = WebSocket::new(io.into_inner(), &read_buf, framing(protocol));
                self.server.serve(Box::new(socket), arrival, protocol);
            }
        });
        Ok(response)
    }

    /// The protocol to speak, and the subprotocol to confirm if the client offered any.
    fn choose(&self, headers: &HeaderMap) -> Result<(Protocol, Option<&'static str>), String> {
        let lists = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().flat_map(HeaderValue::to_str);
        let offered: Vec<&str> = lists.flat_map(|list| list.split(',')).map(str::trim).collect();
        if let ([], &[protocol]) = (&offered[..], &self.protocols[..]) {
            return Ok((protocol, None));
        }
        let known = self.protocols.iter().flat_map(|&protocol| {
            protocol.subprotocols().iter().map(move |&name| (protocol, name))
        });
        match known.clone().find(|(_, name)| offered.contains(name)) {
            Some((protocol, name)) => Ok((protocol, Some(name))),
            None => {
                let names: Vec<_> = known.map(|(_, name)| name).collect();
                Err(format!("Sec-WebSocket-Protocol must offer one of: {}", names.join(", ")))
            }
        }
    }
}

/// Of the registered subprotocols that we speak, only STOMP's carry text.
fn framing(protocol: Protocol) -> Framing {
    let is_text = protocol.subprotocols().iter().any(|name| name.ends_with(".stomp"));
    if is_text { Framing::TextOrBinary } else { Framing::Binary }
}
