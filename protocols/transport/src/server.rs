//! Accepts connections, and owns the task of each.

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use troika_broker::{Broker, Dialect};

use crate::driver::{Driver, Intake};
use crate::entrance::Acceptor;
use crate::{Arrival, Entrance, Frontend, Stream};

/// How long clients have, at shutdown, to take their last replies. The whole stop should take less
/// than 5 s.
const DRAIN_WITHIN: Duration = Duration::from_secs(3);

/// A front-end, as a value.
#[derive(Clone, Copy)]
pub struct Protocol {
    name: &'static str,
    dialect: Dialect,
    subprotocols: &'static [&'static str],
    spawn: fn(&Server, Box<dyn Stream>, Arrival),
}

impl Protocol {
    pub const fn of<F: Frontend>() -> Self {
        Self {
            name: F::NAME,
            dialect: F::DIALECT,
            subprotocols: F::SUBPROTOCOLS,
            spawn: |server, stream, arrival| {
                let driver =
                    Driver::<F>::new(&server.broker, server.intake.clone(), stream, arrival);
                server.tasks.spawn(Box::new(driver).run());
            },
        }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub fn subprotocols(&self) -> &'static [&'static str] {
        self.subprotocols
    }
}

#[derive(Clone)]
pub struct Server {
    broker: Broker,
    intake: Arc<Intake>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Server {
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    pub fn new(broker: Broker) -> Self {
        let intake = Intake::new(broker.memory_limit_bytes());
        Self { broker, intake, tasks: TaskTracker::new(), stopping: CancellationToken::new() }
    }

    /// Gives `serve` all who come through `entrance`, until [`Server::shut_down`].
    pub fn listen(
        &self,
        listener: TcpListener,
        entrance: Entrance,
        serve: impl Fn(&Self, Box<dyn Stream>, Arrival) + Send + Sync + 'static,
    ) {
        self.intake.fit(&listener);
        let mut acceptor = Acceptor::new(entrance.name, listener);
        let shared = Arc::new((self.clone(), entrance, serve));
        self.spawn(async move {
            let (server, entrance, serve) = &*shared;
            loop {
                let (socket, address) = acceptor.next().await;
                let mut arrival = entrance.arrival(address);
                if !entrance.has_handshake() {
                    serve(server, Box::new(socket), arrival);
                    continue;
                }
                let shared = shared.clone();
                server.spawn(async move {
                    let (server, entrance, serve) = &*shared;
                    if let Some(stream) = entrance.admit(socket, &mut arrival).await {
                        serve(server, stream, arrival);
                    }
                });
            }
        });
    }

    pub fn serve(&self, stream: Box<dyn Stream>, arrival: Arrival, protocol: Protocol) {
        (protocol.spawn)(self, stream, arrival);
    }

    /// Runs `task` until it ends or shutdown begins.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// Stops listening, handles what clients have sent, tells them, and closes their connections.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.broker.end_connections();
        self.tasks.close();
        if tokio::time::timeout(DRAIN_WITHIN, self.tasks.wait()).await.is_err() {
            tracing::warn!(
                count = self.tasks.len(),
                "some clients did not read their last replies"
            );
        }
    }
}
