//! The steps that STOMP has.

use std::collections::VecDeque;
use std::net::SocketAddr;

use troika_test_support::Raw;
use troika_test_support::stomp::Frame;

use super::{Login, Outcome, Place, Step};

pub struct Stomp {
    raw: Raw,
    early: VecDeque<String>,
}

fn destination(place: Place<'_>) -> String {
    match place {
        Place::Topic(_) => format!("/topic/{}", place.exchange_and_key().1),
        Place::Queue(name) => format!("/queue/{name}"),
        Place::Exchange(name) => format!("/exchange/{name}/key"),
    }
}

impl Stomp {
    pub(super) async fn connect(address: SocketAddr, login: Login<'_>) -> Outcome<Self> {
        let mut client = Self { raw: Raw::connect(address).await, early: VecDeque::new() };
        let Login { user, password, vhost, .. } = login;
        let headers =
            [("accept-version", "1.2"), ("host", vhost), ("login", user), ("passcode", password)];
        client.ask("CONNECT", &headers, "").await.map(|()| client)
    }

    /// False for a message, which joins `early`.
    async fn read(&mut self) -> Outcome<bool> {
        let frame = Frame::read(&mut self.raw).await.ok_or("closed")?;
        match frame.command.as_str() {
            "ERROR" => Err(frame.header("message").unwrap().into()),
            "MESSAGE" => {
                self.early.push_back(frame.text().into());
                Ok(false)
            }
            _ => Ok(true),
        }
    }

    async fn ask(&mut self, command: &str, headers: &[(&str, &str)], body: &str) -> Outcome {
        let frame = Frame::new(command, &[headers, &[("receipt", "1")]].concat(), body);
        self.raw.try_send(frame.encode()).await.map_err(|error| error.to_string())?;
        while !self.read().await? {}
        Ok(())
    }

    async fn send(&mut self, place: Place<'_>, headers: &[(&str, &str)]) -> Outcome {
        let to = destination(place);
        self.ask("SEND", &[headers, &[("destination", &to)]].concat(), place.name()).await
    }

    async fn subscribe(&mut self, from: &str, headers: &[(&str, &str)]) -> Outcome {
        self.ask("SUBSCRIBE", &[headers, &[("destination", from), ("id", from)]].concat(), "").await
    }

    async fn commit(&mut self, place: Place<'_>) -> Outcome {
        let transaction = [("transaction", "t")];
        self.ask("BEGIN", &transaction, "").await?;
        self.send(place, &transaction).await?;
        self.ask("COMMIT", &transaction, "").await
    }

    pub(super) async fn attempt(&mut self, step: Step<'_>) -> Option<Outcome> {
        Some(match step {
            Step::Publish(place) => self.send(place, &[]).await,
            Step::Retain(topic) => self.send(Place::Topic(topic), &[("retain", "true")]).await,
            Step::Delay(place) => self.send(place, &[("AMQ_SCHEDULED_DELAY", "1000")]).await,
            Step::Commit(place) => self.commit(place).await,
            Step::Subscribe(place) => self.subscribe(&destination(place), &[]).await,
            Step::AwaitReplies => self.subscribe("/temp-queue/replies", &[]).await,
            Step::DeclareQueue(name, arguments) => {
                let own = format!("{name}-of-stomp");
                self.send(Place::Queue(&own), arguments).await
            }
            _ => return None,
        })
    }

    /// A durable subscription.
    pub async fn keep(&mut self, place: Place<'_>) -> Outcome {
        self.subscribe(&destination(place), &[("durable", "true"), ("auto-delete", "false")]).await
    }

    /// Once this returns, the broker has seen the connection end.
    pub async fn hang_up(mut self) {
        self.raw.finish_sending().await;
        self.raw.read_to_close().await;
    }

    pub async fn receive(&mut self) -> Outcome<String> {
        while self.early.is_empty() {
            self.read().await?;
        }
        Ok(self.early.pop_front().unwrap())
    }
}
