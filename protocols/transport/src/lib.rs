//! Carries bytes between sockets and front-ends, and commands between front-ends and the core.

mod bind;
mod driver;
mod entrance;
mod frontend;
mod link;
mod output;
mod server;
mod stream;
mod tls;
mod websocket;

pub use bind::bind;
pub use entrance::{Arrival, Entrance};
pub use frontend::{Farewell, Frontend};
pub use link::Link;
pub use server::{Protocol, Server};
pub use stream::Stream;
pub use tls::{Tls, crypto_provider, http_config, pem};
pub use websocket::{Framing, WebSocket};
