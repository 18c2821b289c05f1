//! What topic rules let through, and whose a session is.

use crate::client::Place::{Exchange, Queue, Topic};
use crate::client::Step::*;
use crate::client::*;

const NOTHING: [&str; 0] = [];

#[tokio::test]
async fn a_wide_subscription_yields_no_denied_topic_live_or_retained() {
    let rights = "subscribe = ['open/#', 'end']\ndeny_subscribe = ['open/secret/#']";
    let (_broker, doors) = start(&user_with_rights("ada", rights));
    doors.arrange(&["open/kept", "open/secret/kept", "other/kept"].map(Retain)).await;
    let mut clients = Vec::new();
    for protocol in PROTOCOLS {
        clients.push(doors.enter(protocol, "ada").await);
        clients.last_mut().unwrap().take(Subscribe(Topic("#"))).await.unwrap();
    }
    let topics = ["other", "open/secret", "open/secret/x", "open/live"];
    doors.arrange(&topics.map(|topic| Publish(Topic(topic)))).await;
    let copies = [("other", "open/copy"), ("open/secret", "other")];
    doors.arrange(&copies.map(|(first, copy)| Copy(Topic(first), "CC", Topic(copy)))).await;
    doors.arrange(&[Publish(Topic("end"))]).await;
    for mut client in clients {
        assert_eq!(client.receive_until("end").await, ["open/kept", "open/live"]);
    }
    let mut client = doors.enter(Protocol::Mqtt, "ada").await;
    assert_refused(client.take(Subscribe(Topic("open/secret/+"))).await, "0x80");
    assert_refused(client.take(Subscribe(Topic("other/+"))).await, "0x87");
    assert_refused(client.take(Share("open/#")).await, "all of topic");
}

#[tokio::test]
async fn a_permission_on_every_name_is_no_way_around_topic_rules() {
    let rights = "configure = '.*'\nwrite = '.*'\nread = '.*'\npublish = ['#']\nsubscribe = ['#']
        deny_publish = ['secret']\ndeny_subscribe = ['secret']";
    let (broker, doors) = start(&user_with_rights("ada", rights));
    let mut ada = doors.enter(Protocol::Amqp, "ada").await;
    for step in [
        DeclareExchange("x", &[]),
        DeclareQueue("q", &[]),
        Bind(Topic("#"), Exchange("x")),
        Bind(Exchange("x"), Queue("q")),
    ] {
        ada.take(step).await.unwrap();
    }
    for step in [
        Publish(Topic("secret")),
        Bind(Exchange("x"), Topic("")),
        DeclareExchange("y", &[("alternate-exchange", "amq.topic")]),
        DeclareQueue("r", &[("x-dead-letter-exchange", "amq.topic")]),
    ] {
        assert_refused(ada.take(step).await, "refused for user 'ada'");
    }

    let (_broker, doors) = restart(broker, &user_with_rights("ada", rights));
    doors.arrange(&["secret", "open", "end"].map(|topic| Publish(Topic(topic)))).await;
    let mut ada = doors.enter(Protocol::Amqp, "ada").await;
    ada.take(Subscribe(Queue("q"))).await.unwrap();
    assert_eq!(ada.receive_until("end").await, ["open"]);
}

#[tokio::test]
async fn system_topics_need_a_tag_or_a_rule_of_their_own() {
    let settings = [
        user_with_rights("by-name", "read = '.*'"),
        user_with_rights("by-rule", "subscribe = ['#']"),
        user("watcher", "tags = ['monitoring']") + "[[rights]]\nuser = 'watcher'\nread = ''\n",
    ];
    let (_broker, doors) = start(&settings.concat());
    let step = Subscribe(Topic("$SYS/broker/version"));
    for protocol in PROTOCOLS {
        for user in ["by-name", "by-rule"] {
            assert_refused(doors.enter(protocol, user).await.take(step).await, "refused");
        }
        let mut watcher = doors.enter(protocol, "watcher").await;
        watcher.take(step).await.unwrap();
        assert!(watcher.receive().await.unwrap().starts_with("troika version"));
    }
}

const FLEET: &str = "[[rights]]\ntag = 'devices'
    publish = ['by-user/{username}/#', 'by-id/{client_id}/#']\nsubscribe = ['by-id/{client_id}/#']\n";

fn fleet(names: &[&str]) -> String {
    names.iter().map(|name| user(name, "tags = ['devices']")).collect::<String>() + FLEET
}

#[tokio::test]
async fn a_name_that_holds_a_wildcard_or_a_separator_gains_nothing() {
    let names = ["+", "#", "*", "ada/x", "ada.x"];
    let (_broker, doors) = start(&fleet(&[&names[..], &["ada"]].concat()));
    let mut ada = doors.mqtt(Login { client_id: "ada", ..login("ada") }, None).await.unwrap();
    let theirs = ["by-user/ada/x/y", "by-id/ada/x/y"];
    for name in names {
        let mut eve = doors.mqtt(Login { client_id: name, ..login(name) }, None).await.unwrap();
        for topic in theirs {
            ada.publish(topic, b"", false).await.unwrap();
            assert_refused(eve.publish(topic, b"", false).await, "0x87");
        }
        assert_refused(eve.subscribe(theirs[1]).await, "0x87");
        let step = Publish(Topic(theirs[0]));
        assert_refused(doors.enter(Protocol::Stomp, name).await.take(step).await, "refused");
    }
}

#[tokio::test]
async fn a_session_is_its_users_alone_even_after_a_restart() {
    let (broker, doors) = start(&fleet(&["ada", "eve"]));
    let [ada, eve] = ["ada", "eve"].map(|user| Login { client_id: "7", ..login(user) });
    let mut device = doors.mqtt(ada, None).await.unwrap();
    device.subscribe("by-id/7/#").await.unwrap();
    assert_refused(doors.mqtt(eve, None).await, "another user's");

    // Nor does a message that follows the refused CONNECT get through under that id.
    let mut raw = troika_test_support::Raw::connect(doors.0[0]).await;
    let forged = Mqtt::publish_packet("by-id/7/x", b"forged", false);
    raw.send([Mqtt::connect_packet(eve, None), forged].concat()).await;
    raw.read_to_close().await;
    device.publish("by-id/7/x", b"own", false).await.unwrap();
    assert_eq!(device.receive().await.unwrap(), "own");
    device.hang_up().await;

    let (_broker, doors) = restart(broker, &fleet(&["ada", "eve"]));
    assert_refused(doors.mqtt(eve, None).await, "another user's");
    assert!(doors.mqtt(ada, None).await.unwrap().has_resumed);
}

#[tokio::test]
async fn a_durable_subscription_of_the_same_name_is_another_one() {
    let settings = ["ada", "eve"].map(|name| user_with_rights(name, "subscribe = ['#']"));
    let (_broker, doors) = start(&settings.concat());
    let keep = async |user| {
        let Client::Stomp(mut client) = doors.enter(Protocol::Stomp, user).await else { panic!() };
        client.keep(Topic("#")).await.unwrap();
        client
    };
    keep("ada").await.hang_up().await;
    doors.arrange(&[Publish(Topic("kept"))]).await;
    let [mut eve, mut ada] = [keep("eve").await, keep("ada").await].map(Client::Stomp);
    doors.arrange(&[Publish(Topic("end"))]).await;
    assert_eq!(eve.receive_until("end").await, NOTHING);
    assert_eq!(ada.receive_until("end").await, ["kept"]);
}

#[tokio::test]
async fn a_user_enters_only_the_vhosts_where_it_has_rights() {
    let settings = "[[vhosts]]\nname = 'plant'\n".to_owned()
        + &user_with_rights("ada", "vhost = 'plant'\nsubscribe = ['#']\npublish = ['end']");
    let (_broker, doors) = start(&settings);
    for protocol in PROTOCOLS {
        assert_refused(doors.try_enter(protocol, login("ada")).await, "vhost '/' refused");
        let at_plant = Login { vhost: "plant", ..login("ada") };
        let mut ada = doors.try_enter(protocol, at_plant).await.unwrap();
        ada.take(Subscribe(Topic("#"))).await.unwrap();
        doors.arrange(&[Publish(Topic("elsewhere"))]).await;
        ada.take(Publish(Topic("end"))).await.unwrap();
        assert_eq!(ada.receive_until("end").await, NOTHING);
    }
}

#[tokio::test]
async fn a_topic_binding_is_removed_only_by_its_user_or_one_who_may_read_it_all() {
    let users = |own: &str| {
        let rules = [("none", ""), ("part", "'secret/a'"), ("all", "'secret/#'"), ("own", own)];
        let rights = |filter| format!("write = '^q$'\npublish = ['x']\nsubscribe = [{filter}]");
        rules.map(|(name, filter)| user_with_rights(name, &rights(filter))).concat()
    };
    let (broker, doors) = start(&users("'mine'"));
    doors.arrange(&[DeclareQueue("q", &[]), Bind(Topic("secret/#"), Queue("q"))]).await;
    let mut own = doors.enter(Protocol::Amqp, "own").await;
    own.take(Bind(Topic("mine"), Queue("q"))).await.unwrap();
    let (_broker, doors) = restart(broker, &users(""));
    let unbind = async |user, filter| {
        doors.enter(Protocol::Amqp, user).await.take(Unbind(Topic(filter), Queue("q"))).await
    };
    for user in ["none", "part", "own"] {
        assert_refused(unbind(user, "secret/#").await, "read access");
    }
    assert_refused(unbind("none", "mine").await, "read access");
    unbind("own", "mine").await.unwrap();
    doors.arrange(&[Publish(Topic("secret/before"))]).await;
    unbind("all", "secret/#").await.unwrap();
    doors.arrange(&[Publish(Topic("secret/after")), Publish(Queue("q"))]).await;
    let mut root = doors.enter(Protocol::Amqp, "root").await;
    root.take(Subscribe(Queue("q"))).await.unwrap();
    assert_eq!(root.receive_until("q").await, ["secret/before"]);
}
