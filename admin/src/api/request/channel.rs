//! A request's own connection to the core. Dropping it gives back what it has not settled.

use axum::http::StatusCode;
use troika_broker::{
    Answer, Broker, Command, Delivery, Event, Identity, LocalConnection, Notice, OnRefusal, Open,
    Outcome, QueueName, Request, Settle, VhostChoice,
};

use crate::api::Error;

pub(in crate::api) struct Channel {
    connection: LocalConnection,
    unanswered: usize,
    /// Answers that came as one event, and have not been read.
    done: u32,
}

impl Channel {
    pub const ID: u32 = 1;

    pub async fn open(broker: &Broker, identity: Identity, vhost: &str) -> Result<Self, Error> {
        let mut channel = Self { connection: broker.connect_local(), unanswered: 0, done: 0 };
        let vhost = VhostChoice::Named(vhost.into());
        let open = Open { vhost, on_refusal: OnRefusal::Continue, client_id: None };
        channel.ask(Command::Identify(Box::new(identity))).await?;
        channel.ask(Command::Open(Box::new(open))).await?;
        Ok(channel)
    }

    /// For a caller that reads the events itself.
    pub fn into_connection(self) -> LocalConnection {
        self.connection
    }

    fn send(&mut self, command: Command) {
        self.connection.send(Request { channel: Self::ID, wants_reply: true, command });
        self.unanswered += 1;
    }

    /// Takes back the commands that the core has not begun.
    fn withdraw(&mut self) {
        self.unanswered -= self.connection.withdraw();
    }

    /// The answer to the oldest command that has had none. A publish that would have to wait for
    /// memory or disk fails instead, since an HTTP client cannot be told that it is held back.
    async fn answer(&mut self) -> Result<Option<Answer>, Error> {
        while self.unanswered > 0 {
            let answer = match self.done {
                0 => match self.connection.next().await {
                    Event::Reply(answer) => answer,
                    Event::Done(count) => {
                        self.done = count;
                        continue;
                    }
                    Event::Notice(Notice::Blocked(resource)) => {
                        self.withdraw();
                        if self.unanswered > 0 {
                            continue;
                        }
                        let reason = format!("publishers are held back for want of {resource}");
                        return Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, reason));
                    }
                    Event::Notice(_) | Event::Delivery(_) => continue,
                },
                _ => {
                    self.done -= 1;
                    Ok(Answer::Done)
                }
            };
            self.unanswered -= 1;
            return Ok(Some(answer?));
        }
        Ok(None)
    }

    /// Any earlier answers that were not read are dropped.
    pub async fn ask(&mut self, command: Command) -> Result<Answer, Error> {
        self.withdraw();
        while !matches!(self.answer().await, Ok(None)) {}
        self.send(command);
        Ok(self.answer().await?.expect("one was just sent"))
    }

    /// Gets up to `count` messages, each with how many were left, and stops early past `max_bytes`.
    pub async fn take(
        &mut self,
        queue: &QueueName,
        count: usize,
        max_bytes: usize,
        auto_ack: bool,
    ) -> Result<Vec<(Delivery, u32)>, Error> {
        for _ in 0..count {
            self.send(Command::Get { queue: Box::new(queue.clone()), auto_ack });
        }
        let (mut taken, mut bytes) = (Vec::new(), 0);
        while let Some(answer) = self.answer().await.transpose() {
            match answer {
                Ok(Answer::Got { delivery, remaining }) => {
                    bytes += delivery.message.size_bytes();
                    taken.push((*delivery, remaining));
                }
                // What has left the queue must reach the caller, whatever fails after it.
                Err(error) if taken.is_empty() => return Err(error),
                _ => {}
            }
            if bytes > max_bytes {
                self.withdraw();
            }
        }
        Ok(taken)
    }

    /// Settles all that the channel holds.
    pub async fn settle(&mut self, outcome: Outcome) -> Result<(), Error> {
        self.ask(Command::Settle(Settle { tag: 0, cumulative: true, outcome })).await.map(drop)
    }
}
