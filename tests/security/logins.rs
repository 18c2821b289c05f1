//! Passwords: where they come from, what a wrong one costs, and how few hashes a fleet needs.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use troika_test_support::{Broker, Raw};

use crate::client::Place::Topic;
use crate::client::Step::*;
use crate::client::*;

/// Of [`PASSWORD`]. Checking it takes so long that a test could not outlast hundreds of checks.
const SLOW_HASH: &str = "$7$50000$dHdlbHZlIGJ5dGVz$Kkb1FdB6TN1mKf9IzShK9WKRfRzuFhc+LxXOq6nqshYoGWJWwY8XHQJx8poTNcDBblVfVckxKMaR7MjZBylj/A==";

fn slow_user(name: &str) -> String {
    user(name, "tags = ['administrator']").replace(HASH, SLOW_HASH)
}

#[tokio::test]
async fn secrets_come_from_files_as_people_save_them_and_reach_no_log() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}from-a-file\r\n").unwrap();
    let settings = format!(
        "log_level = 'debug'\n[[users]]\nname = 'ada'\ntags = ['administrator']\npassword_file = {:?}",
        file.path()
    );
    let setup = Broker::setup().settings(&settings).env("TROIKA_DEFAULT_USER", "first");
    let broker = setup.env("TROIKA_DEFAULT_PASS_FILE", file.path()).start();
    for protocol in PROTOCOLS {
        for user in ["first", "ada"] {
            let login = Login { password: "from-a-file", ..login(user) };
            Doors::of(&broker).try_enter(protocol, login).await.unwrap();
        }
        let wrong = Login { password: "from-a-file-too", ..login("ada") };
        assert_refused(Doors::of(&broker).try_enter(protocol, wrong).await, "wrong user name");
    }
    assert!(!broker.log().contains("from-a-file"));
}

#[tokio::test]
async fn declared_users_turn_guests_off() {
    let (_broker, doors) = start("");
    let guest = Login { password: "guest", ..login("guest") };
    assert_refused(doors.mqtt(guest, None).await, "wrong user name");
    assert_refused(doors.mqtt(Login { password: "", ..login("") }, None).await, "are needed");
}

#[tokio::test]
async fn a_withdrawn_user_can_return_as_the_first_administrator() {
    let setup = start("").0.into_setup().settings("").env("TROIKA_DEFAULT_USER", "root");
    let broker = setup.env("TROIKA_DEFAULT_PASS", PASSWORD).start();
    Doors::of(&broker).arrange(&[DeclareExchange("any", &[])]).await;
}

#[test]
fn settings_that_cannot_work_stop_the_start_and_show_no_secret() {
    let jwt = "[jwt]\nissuer = 'us'\naudience = 'troika'\n";
    for (settings, cause) in [
        ("[[users]]\nname = 'ada'\npassword = 181512".into(), "expected text"),
        ("[[users]]\nname = 'ada'\npassword_hash = '181512'".into(), "password hash is malformed"),
        (user("ada", "password = '181512'"), "not both"),
        (user("ada", "") + &user("ada", ""), "there are two"),
        ("default_user = 'ada'\ndefault_pass_file = '/no/such'".into(), "cannot be read"),
        ("[[rights]]\nread = '.*'".into(), "either user or tag"),
        ("[[rights]]\nuser = 'nobody'\nread = '.*'".into(), "no user 'nobody'"),
        (user_with_rights("ada", "vhost = 'plnt'"), "no vhost 'plnt'"),
        (user_with_rights("ada", "read = '('"), "no regular expression"),
        (user_with_rights("ada", "deny_publish = ['{user}/#']"), "placeholder"),
        ("jwt.secret = '181512'".into(), "needs issuer, audience"),
        (format!("{jwt}secret = '181512'"), "at least 32 bytes"),
        (format!("{jwt}key_file = '/dev/null'"), "holds no RSA"),
        (format!("{jwt}jwks_url = 'ftp://localhost/keys'"), "https://"),
    ] {
        let setup = Broker::setup().settings(&settings);
        let mut process = setup.spawn();
        assert_eq!(process.wait().code(), Some(1), "{settings}");
        let log = process.log();
        assert!(log.contains(cause) && !log.contains("181512"), "{log}");
    }
}

#[tokio::test]
async fn a_fleet_with_one_password_needs_one_hash() {
    let (_broker, doors) = start(&slow_user("fleet"));
    let devices: JoinSet<_> = (0..600).map(|_| doors.mqtt(login("fleet"), None)).collect();
    assert!(devices.join_all().await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn clients_that_gave_up_need_no_hash_but_one_that_left_a_message_gets_it() {
    let names: Vec<_> = (0..600).map(|index| format!("device-{index}")).collect();
    let settings: String = names.iter().map(|name| slow_user(name)).collect();
    let (_broker, doors) = start(&(settings + &slow_user("sleepy")));
    let mut root = doors.enter(Protocol::Mqtt, "root").await;
    root.take(Subscribe(Topic("reading"))).await.unwrap();
    for name in &names {
        Raw::connect(doors.0[0]).await.send(Mqtt::connect_packet(login(name), None)).await;
    }
    let reading = Mqtt::publish_packet("reading", b"21.5", false);
    let frames = [Mqtt::connect_packet(login("sleepy"), None), reading].concat();
    Raw::connect(doors.0[0]).await.send(frames).await;
    assert_eq!(root.receive().await.unwrap(), "21.5");
}

#[tokio::test]
async fn a_device_that_repeats_a_wrong_password_is_slowed_and_its_namesakes_are_not() {
    let (_broker, doors) = start("");
    let (wrong, start) = (Login { password: "guess", ..login("root") }, Instant::now());
    let mut guesses: JoinSet<_> = (0..50).map(|_| doors.mqtt(wrong, None)).collect();
    for _ in 0..6 {
        assert_refused(guesses.join_next().await.unwrap().unwrap(), "wrong user name or password");
    }
    assert!(start.elapsed() >= Duration::from_millis(800));
    doors.mqtt(login("root"), None).await.unwrap();
    // It overtook the guesses that wait longest.
    while guesses.try_join_next().is_some() {}
    assert!(!guesses.is_empty());
}

/// Whether the login is accepted. The connection claims to come from 192.0.2.`host`.
async fn is_welcome(address: SocketAddr, host: u8, user: &str, password: &str) -> bool {
    let mut raw = Raw::connect(address).await;
    raw.send(format!("PROXY TCP4 192.0.2.{host} 192.0.2.99 5000 1883\r\n")).await;
    raw.send(Mqtt::connect_packet(Login { password, ..login(user) }, None)).await;
    raw.read(4).await[3] == 0
}

#[tokio::test]
async fn a_guesser_that_waits_for_nothing_learns_nothing_and_holds_up_nobody_else() {
    let ada = user("ada", "tags = ['administrator']");
    let (_broker, doors) = start(&format!("listen.proxy_protocol = ['mqtt']\n{ada}"));
    let address = doors.0[0];
    let guess =
        move |index| async move { is_welcome(address, 1, "root", &format!("{index}")).await };
    let mut guesses: JoinSet<_> = (0..200).map(guess).collect();
    for _ in 0..5 {
        assert!(!guesses.join_next().await.unwrap().unwrap());
    }
    // Behind all those, even the right one gets no answer.
    let mut lucky = tokio::spawn(is_welcome(address, 1, "root", PASSWORD));
    assert!(is_welcome(address, 2, "root", PASSWORD).await);
    assert!(is_welcome(address, 1, "ada", PASSWORD).await);
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut lucky).await.is_err());
}
