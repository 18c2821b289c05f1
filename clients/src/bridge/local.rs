//! A bridge as a client of the core.

use anyhow::Result;
use troika_broker::{
    Command, Event, Identity, LocalConnection, OnRefusal, Open, Request, VhostChoice,
};

use super::Bridge;

pub struct Local(LocalConnection);

impl Local {
    pub async fn open(bridge: &Bridge) -> Result<Self> {
        let mut local = Self(bridge.broker.connect_local());
        let vhost = bridge.settings.vhost.clone().map_or(VhostChoice::Default, VhostChoice::Named);
        local.tell(Command::Identify(Box::new(Identity::Broker(bridge.label.clone()))));
        local
            .call([Command::Open(Box::new(Open {
                vhost,
                on_refusal: OnRefusal::Continue,
                client_id: None,
            }))])
            .await?;
        Ok(local)
    }

    /// Queues a command that is answered only if it is refused.
    pub fn tell(&mut self, command: Command) {
        self.0.send(Request { channel: 0, wants_reply: false, command });
    }

    /// Queues a command whose reply will come from [`next`](Self::next).
    pub fn ask(&mut self, command: Command) {
        self.0.send(Request { channel: 0, wants_reply: true, command });
    }

    /// Submits the commands together, and waits for their replies. Other events are passed over.
    pub async fn call(&mut self, commands: impl IntoIterator<Item = Command>) -> Result<()> {
        let mut unanswered = 0;
        for command in commands {
            self.ask(command);
            unanswered += 1;
        }
        while unanswered > 0 {
            match self.next().await {
                Event::Done(count) => unanswered -= count,
                Event::Reply(reply) => unanswered -= reply.map(|_| 1)?,
                Event::Delivery(_) | Event::Notice(_) => {}
            }
        }
        Ok(())
    }

    /// Submits what is queued. Cancel safe.
    pub async fn next(&mut self) -> Event {
        self.0.next().await
    }
}
