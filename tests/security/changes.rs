//! A change of users or rights reaches live connections and stored subscriptions.

use std::time::Duration;

use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use troika_broker::{
    Broker, Change, Dialects, Grantee, Password, Peer, Permission, RefusalKind, TopicRules,
    VirtualHost,
};
use troika_config::Settings;
use troika_transport::{Arrival, Server};

use crate::client::Place::{Queue, Topic};
use crate::client::Step::*;
use crate::client::*;

const NOTHING: [&str; 0] = [];

/// A broker within the test, which can therefore change it while it runs.
struct Running {
    broker: Broker,
    doors: Doors,
    _listeners: JoinSet<()>,
    _directory: TempDir,
}

impl Running {
    async fn start() -> Self {
        Self::start_in(TempDir::new().unwrap()).await
    }

    /// Another, which has only what this one stored.
    async fn start_copy(&self) -> Self {
        let directory = TempDir::new().unwrap();
        self.broker.backup(directory.path().into()).await.unwrap();
        Self::start_in(directory).await
    }

    async fn start_in(directory: TempDir) -> Self {
        let protocols = [
            troika_transport::Protocol::of::<troika_mqtt::Mqtt>(),
            troika_transport::Protocol::of::<troika_amqp::Amqp>(),
            troika_transport::Protocol::of::<troika_stomp::Stomp>(),
        ];
        let settings = Settings { data_dir: directory.path().into(), ..Settings::default() };
        let dialects = Dialects::new(protocols.map(|protocol| protocol.dialect()));
        let broker = Broker::start(settings, dialects).unwrap();
        broker.apply(vec![put_user("root", &["administrator"])]).await.unwrap();
        let (mut addresses, mut listeners) = (Vec::new(), JoinSet::new());
        for protocol in protocols {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            addresses.push(listener.local_addr().unwrap());
            let server = Server::new(broker.clone());
            listeners.spawn(async move {
                while let Ok((socket, address)) = listener.accept().await {
                    socket.set_nodelay(true).unwrap();
                    let arrival =
                        Arrival { peer: Peer::at(address), handshake_time: Duration::ZERO };
                    server.serve(Box::new(socket), arrival, protocol);
                }
            });
        }
        Self {
            broker,
            doors: Doors(addresses.try_into().unwrap()),
            _listeners: listeners,
            _directory: directory,
        }
    }

    async fn apply<const COUNT: usize>(&self, changes: [Change; COUNT]) {
        self.broker.apply(changes.into()).await.unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.broker.stop();
    }
}

fn put_user(name: &str, tags: &[&str]) -> Change {
    let (tags, password) =
        (tags.iter().map(|&tag| tag.into()).collect(), Password::Hash(HASH.into()));
    Change::PutUser { name: name.into(), tags, password, limits: Default::default() }
}

fn ada() -> Grantee {
    Grantee::User("ada".into())
}

fn topics(grantee: Grantee, vhost: &str, filters: &[&str]) -> Change {
    let filters: Vec<_> = filters.iter().map(|&filter| filter.to_owned()).collect();
    let topics = TopicRules { publish: filters.clone(), subscribe: filters, ..Default::default() };
    Change::SetTopicRules { grantee, vhost: vhost.into(), topics }
}

fn names(pattern: &str) -> Change {
    let [configure, write, read] = [pattern; 3].map(String::from);
    let permission = Some(Permission { configure, write, read, ..Default::default() });
    Change::SetPermission { grantee: ada(), vhost: "/".into(), permission }
}

#[tokio::test]
async fn a_lost_topic_stops_at_once_and_comes_back_with_its_right() {
    let running = Running::start().await;
    running.apply([put_user("ada", &["staff"])]).await;
    for grantee in [ada(), Grantee::Tag("staff".into())] {
        for protocol in PROTOCOLS {
            running.apply([topics(grantee.clone(), "/", &["#"])]).await;
            let mut client = running.doors.enter(protocol, "ada").await;
            client.take(Subscribe(Topic("#"))).await.unwrap();
            for (filter, is_allowed) in [("#", true), ("end", false), ("+", true)] {
                running.apply([topics(grantee.clone(), "/", &[filter])]).await;
                running.doors.arrange(&[Publish(Topic("news")), Publish(Topic("end"))]).await;
                assert_eq!(client.receive_until("end").await.len(), usize::from(is_allowed));
            }
            client.take(Publish(Topic("news"))).await.unwrap();
            running.apply([topics(grantee.clone(), "/", &["end"])]).await;
            assert_refused(client.take(Publish(Topic("news"))).await, "refused for user");
        }
        running.apply([topics(grantee, "/", &[])]).await;
    }
}

#[tokio::test]
async fn a_lost_queue_loses_its_consumers_and_none_of_its_messages() {
    let running = Running::start().await;
    let doors = running.doors;
    running.apply([put_user("ada", &[]), names("jobs"), topics(ada(), "/", &["shared"])]).await;
    doors.arrange(&[DeclareQueue("jobs", &[])]).await;
    let mut workers = Vec::new();
    for protocol in PROTOCOLS {
        workers.push(doors.enter(protocol, "ada").await);
        workers.last_mut().unwrap().take(Subscribe(Queue("jobs"))).await.unwrap();
    }
    workers[0].take(Share("shared")).await.unwrap();
    let mut root = doors.enter(Protocol::Mqtt, "root").await;
    root.take(Share("shared")).await.unwrap();

    running.apply([names(""), topics(ada(), "/", &["other"])]).await;
    doors.arrange(&[[Publish(Topic("shared")); 4], [Publish(Queue("jobs")); 4]].concat()).await;
    root.take(Subscribe(Queue("jobs"))).await.unwrap();
    for body in [["shared"; 4], ["jobs"; 4]].concat() {
        assert_eq!(root.receive().await.unwrap(), body);
    }
    for worker in &mut workers[1..] {
        assert!(worker.receive().await.is_err());
    }
}

#[tokio::test]
async fn a_deleted_user_loses_its_connections_sessions_and_wills() {
    let running = Running::start().await;
    let (doors, device) = (running.doors, Login { client_id: "7", ..login("ada") });
    let create = || [put_user("ada", &[]), names(".*")];
    running.apply(create()).await;
    let mut root = doors.enter(Protocol::Mqtt, "root").await;
    root.take(Subscribe(Topic("#"))).await.unwrap();
    let mut clients = [
        Client::Mqtt(doors.mqtt(device, Some(Topic("will"))).await.unwrap()),
        doors.enter(Protocol::Amqp, "ada").await,
        doors.enter(Protocol::Stomp, "ada").await,
    ];
    clients[1].take(DeclareQueue("orders", &[])).await.unwrap();
    clients[1].take(Bind(Topic("end"), Queue("orders"))).await.unwrap();
    for client in &mut clients {
        client.take(Subscribe(Topic("news"))).await.unwrap();
    }

    running.apply([Change::DeleteUser("ada".into())]).await;
    for (client, protocol) in clients.into_iter().zip(PROTOCOLS) {
        client.expect_expulsion().await;
        assert_refused(doors.try_enter(protocol, login("ada")).await, "wrong user name");
    }
    doors.arrange(&[Publish(Topic("end"))]).await;
    assert_eq!(root.receive_until("end").await, NOTHING);
    // What it set up for others stays.
    root.take(Subscribe(Queue("orders"))).await.unwrap();
    assert_eq!(root.receive().await.unwrap(), "end");
    running.apply(create()).await;
    assert!(!doors.mqtt(device, None).await.unwrap().has_resumed);
}

#[tokio::test]
async fn a_deleted_vhost_takes_all_that_is_in_it() {
    let running = Running::start().await;
    let plant = || Change::PutVhost(VirtualHost { name: "plant".into(), stored_bytes: None });
    running.apply([plant(), put_user("ada", &[]), topics(ada(), "plant", &["#"])]).await;
    let root = Login { vhost: "plant", client_id: "7", ..login("root") };
    let mut amqp = running.doors.try_enter(Protocol::Amqp, root).await.unwrap();
    for step in [
        DeclareQueue("q", &[]),
        DeclareExchange("x", &[]),
        Bind(Topic("#"), Queue("q")),
        Retain("kept"),
    ] {
        amqp.take(step).await.unwrap();
    }
    let mut mqtt = running.doors.mqtt(root, Some(Topic("will"))).await.unwrap();
    mqtt.publish("$delayed/600/later", b"later", false).await.unwrap();

    running.apply([Change::DeleteVhost("plant".into()), plant()]).await;
    assert_refused(mqtt.receive().await, "no longer valid");
    let running = running.start_copy().await;
    assert_eq!(running.broker.grants(), []);
    let mut amqp = running.doors.try_enter(Protocol::Amqp, root).await.unwrap();
    assert_refused(amqp.take(Inspect("q")).await, "no queue 'q'");
    let mut mqtt = running.doors.mqtt(root, None).await.unwrap();
    assert!(!mqtt.has_resumed);
    mqtt.subscribe("#").await.unwrap();
    mqtt.publish("end", b"end", false).await.unwrap();
    assert_eq!(mqtt.receive().await.unwrap(), "end");
}

#[tokio::test]
async fn changes_apply_all_together_or_not_at_all_and_last() {
    let running = Running::start().await;
    for (bad, kind) in [
        (topics(ada(), "nowhere", &["#"]), RefusalKind::NotFound),
        (Change::DeleteUser("nobody".into()), RefusalKind::NotFound),
        (topics(ada(), "/", &["a#"]), RefusalKind::PreconditionFailed),
        (names("("), RefusalKind::PreconditionFailed),
        (put_user("", &[]), RefusalKind::PreconditionFailed),
        (Change::DeleteVhost("/".into()), RefusalKind::PreconditionFailed),
    ] {
        let outcome = running.broker.apply(vec![put_user("ada", &[]), bad]).await;
        assert_eq!(outcome.unwrap_err().kind, kind);
        assert_eq!(running.broker.user("ada"), None);
    }
    running.apply([put_user("ada", &["staff"]), names("q"), topics(ada(), "/", &["a"])]).await;
    let stored = (running.broker.users(), running.broker.grants());
    assert_eq!((stored.0.len(), stored.1.len()), (2, 1));
    let running = running.start_copy().await;
    assert_eq!((running.broker.users(), running.broker.grants()), stored);
}

#[tokio::test]
async fn narrower_settings_reach_stored_subscriptions_and_their_backlogs() {
    let rights =
        |filters| user_with_rights("ada", &format!("publish = {filters}\nsubscribe = {filters}"));
    let (broker, doors) = start(&rights("['#']"));
    let device = Login { client_id: "7", ..login("ada") };
    let keep = async |doors: Doors| {
        let Client::Stomp(mut client) = doors.enter(Protocol::Stomp, "ada").await else { panic!() };
        client.keep(Topic("#")).await.unwrap();
        client
    };
    keep(doors).await.hang_up().await;
    let mut mqtt = doors.mqtt(device, None).await.unwrap();
    mqtt.subscribe("#").await.unwrap();
    mqtt.hang_up().await;
    doors.arrange(&[Publish(Topic("lost")), Publish(Topic("kept"))]).await;

    // Without the user, its sessions wait for it.
    let (broker, doors) = restart(broker, "");
    assert_refused(doors.mqtt(device, None).await, "wrong user name or password");
    let (_broker, doors) = restart(broker, &rights("['kept', 'end']"));
    doors.arrange(&["lost", "kept", "end"].map(|topic| Publish(Topic(topic)))).await;
    let mqtt = doors.mqtt(device, None).await.unwrap();
    for mut client in [Client::Mqtt(mqtt), Client::Stomp(keep(doors).await)] {
        assert_eq!(client.receive_until("end").await, ["kept", "kept"]);
    }
}

#[tokio::test]
async fn a_will_goes_with_the_right_to_its_topic() {
    let running = Running::start().await;
    running.apply([put_user("ada", &[]), topics(ada(), "/", &["#"])]).await;
    let mut root = running.doors.enter(Protocol::Mqtt, "root").await;
    root.take(Subscribe(Topic("#"))).await.unwrap();
    let connect = async |will| running.doors.mqtt(login("ada"), Some(Topic(will))).await.unwrap();
    let devices = [connect("lost").await, connect("end").await];
    running.apply([topics(ada(), "/", &["end"])]).await;
    for device in devices {
        device.hang_up().await;
    }
    assert_eq!(root.receive_until("end").await, NOTHING);
}
