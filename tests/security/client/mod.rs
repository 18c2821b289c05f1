//! One client for all three protocols, whose every step gives the broker's refusal as text.

mod amqp;
mod mqtt;
mod stomp;

use std::net::SocketAddr;

pub use mqtt::Mqtt;
use troika_test_support::Broker;

pub const PASSWORD: &str = "test12";
/// Of [`PASSWORD`], in a scheme that is quick to check.
pub const HASH: &str = "$rabbitmq-sha256$kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR";

pub type Outcome<T = ()> = Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Mqtt,
    Amqp,
    Stomp,
}

pub const PROTOCOLS: [Protocol; 3] = [Protocol::Mqtt, Protocol::Amqp, Protocol::Stomp];

#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    /// Spelled as in MQTT.
    Topic(&'a str),
    Queue(&'a str),
    Exchange(&'a str),
}

/// What a client can do. A message's body is the name of its place.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    Publish(Place<'a>),
    Retain(&'a str),
    Delay(Place<'a>),
    Commit(Place<'a>),
    /// With the second place in `CC` or `BCC`.
    Copy(Place<'a>, &'a str, Place<'a>),
    Will(Place<'a>),
    /// To a topic or an exchange, through a queue of the connection's own.
    Subscribe(Place<'a>),
    Share(&'a str),
    /// Makes an address for replies.
    AwaitReplies,
    Get(&'a str),
    Purge(&'a str),
    Inspect(&'a str),
    DeclareQueue(&'a str, &'a [(&'a str, &'a str)]),
    DeleteQueue(&'a str),
    DeclareExchange(&'a str, &'a [(&'a str, &'a str)]),
    DeleteExchange(&'a str),
    /// From the first to the second.
    Bind(Place<'a>, Place<'a>),
    Unbind(Place<'a>, Place<'a>),
}

impl<'a> Place<'a> {
    fn name(self) -> &'a str {
        let (Self::Topic(name) | Self::Queue(name) | Self::Exchange(name)) = self;
        name
    }

    fn exchange_and_key(self) -> (&'a str, String) {
        match self {
            Self::Topic(topic) => ("amq.topic", topic.replace('/', ".").replace('+', "*")),
            Self::Queue(name) => ("", name.into()),
            Self::Exchange(name) => (name, String::new()),
        }
    }
}

/// Where a broker serves each protocol.
#[derive(Clone, Copy)]
pub struct Doors(pub [SocketAddr; 3]);

#[derive(Clone, Copy)]
pub struct Login<'a> {
    pub user: &'a str,
    pub password: &'a str,
    pub vhost: &'a str,
    /// MQTT's. Unless it is empty, the session lasts.
    pub client_id: &'a str,
}

pub fn login(user: &str) -> Login<'_> {
    Login { user, password: PASSWORD, vhost: "/", client_id: "" }
}

/// Settings that declare a user with [`PASSWORD`].
pub fn user(name: &str, keys: &str) -> String {
    format!("[[users]]\nname = '{name}'\npassword_hash = '{HASH}'\n{keys}\n")
}

pub fn user_with_rights(name: &str, rights: &str) -> String {
    format!("{}[[rights]]\nuser = '{name}'\n{rights}\n", user(name, ""))
}

/// Starts a broker that has the administrator `root`.
pub fn start(settings: &str) -> (Broker, Doors) {
    let broker = Broker::setup().settings(&with_root(settings)).start();
    let doors = Doors::of(&broker);
    (broker, doors)
}

pub fn restart(broker: Broker, settings: &str) -> (Broker, Doors) {
    let broker = broker.into_setup().settings(&with_root(settings)).start();
    let doors = Doors::of(&broker);
    (broker, doors)
}

fn with_root(settings: &str) -> String {
    format!("{settings}\n{}", user("root", "tags = ['administrator']"))
}

#[track_caller]
pub fn assert_refused<T>(outcome: Outcome<T>, cause: &str) {
    let text = outcome.err().unwrap_or_else(|| panic!("not refused for {cause:?}"));
    assert!(text.contains(cause), "no {cause:?} in {text:?}");
}

pub enum Client {
    Mqtt(Mqtt),
    Amqp(Box<amqp::Amqp>),
    Stomp(stomp::Stomp),
}

impl Doors {
    pub fn of(broker: &Broker) -> Self {
        Self([broker.mqtt(), broker.amqp(), broker.stomp()])
    }

    pub async fn try_enter(self, protocol: Protocol, login: Login<'_>) -> Outcome<Client> {
        let address = self.0[protocol as usize];
        Ok(match protocol {
            Protocol::Mqtt => Client::Mqtt(self.mqtt(login, None).await?),
            Protocol::Amqp => Client::Amqp(Box::new(amqp::Amqp::connect(address, login).await?)),
            Protocol::Stomp => Client::Stomp(stomp::Stomp::connect(address, login).await?),
        })
    }

    pub async fn enter(self, protocol: Protocol, user: &str) -> Client {
        self.try_enter(protocol, login(user)).await.unwrap()
    }

    pub async fn mqtt(self, login: Login<'_>, will: Option<Place<'_>>) -> Outcome<Mqtt> {
        Mqtt::connect(self.0[0], login, will).await
    }

    /// Takes the steps as the administrator.
    pub async fn arrange(self, steps: &[Step<'_>]) {
        let mut root = self.enter(Protocol::Amqp, "root").await;
        for &step in steps {
            root.take(step).await.unwrap();
        }
    }

    /// On a connection of its own. `None` if the protocol has no such step.
    pub async fn attempt(
        self,
        protocol: Protocol,
        login: Login<'_>,
        step: Step<'_>,
    ) -> Option<Outcome> {
        match step {
            Step::Will(place) if protocol == Protocol::Mqtt => {
                Some(self.mqtt(login, Some(place)).await.map(drop))
            }
            _ => self.try_enter(protocol, login).await.unwrap().attempt(step).await,
        }
    }
}

impl Client {
    async fn attempt(&mut self, step: Step<'_>) -> Option<Outcome> {
        match self {
            Self::Mqtt(client) => client.attempt(step).await,
            Self::Amqp(client) => client.attempt(step).await,
            Self::Stomp(client) => client.attempt(step).await,
        }
    }

    pub async fn take(&mut self, step: Step<'_>) -> Outcome {
        self.attempt(step).await.expect("the protocol to have this step")
    }

    /// The next message's body, or else why there will be none.
    pub async fn receive(&mut self) -> Outcome<String> {
        match self {
            Self::Mqtt(client) => client.receive().await,
            Self::Amqp(client) => client.receive().await,
            Self::Stomp(client) => client.receive().await,
        }
    }

    pub async fn expect_expulsion(mut self) {
        let cause = self.receive().await.unwrap_err();
        // lapin may report the end of the stream in place of the frame before it.
        let is_cut_off = matches!(self, Self::Amqp(_)) && cause.starts_with("IO error");
        assert!(is_cut_off || cause.contains("the login is no longer valid"), "{cause}");
    }

    /// The bodies that come before `last`.
    pub async fn receive_until(&mut self, last: &str) -> Vec<String> {
        let mut bodies = Vec::new();
        loop {
            match self.receive().await.unwrap() {
                body if body == last => return bodies,
                body => bodies.push(body),
            }
        }
    }

    pub fn amqp(&self) -> &lapin::Connection {
        let Self::Amqp(client) = self else { panic!("not over AMQP") };
        &client.connection
    }
}
