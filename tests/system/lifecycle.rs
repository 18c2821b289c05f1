//! Starting and stopping.

use std::net::{Ipv6Addr, TcpListener};
use std::process::Command;

use troika_test_support::mqtt::QoS;
use troika_test_support::{Broker, Process, Raw, Setup, amqp, eventually, mqtt, stomp, troika};

/// The one line of a start that must fail.
fn refusal(setup: &Setup) -> String {
    let mut process = setup.spawn();
    assert_eq!(process.wait().code(), Some(1));
    let log = process.log();
    assert!(log.starts_with("troika: ") && log.lines().count() == 1, "{log}");
    log
}

#[test]
fn a_port_in_use_is_named_and_the_data_is_left_alone() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let setup = Broker::setup().flag("--stomp", &address);
    let line = refusal(&setup);
    assert!(line.contains(&format!("stomp on {address}: Address already in use")), "{line}");
    assert!(!setup.data_dir().exists());
}

#[test]
fn a_data_directory_that_cannot_be_made_is_named() {
    // Permissions would not stop root, but a file in the way stops everyone.
    let file = tempfile::NamedTempFile::new().unwrap();
    let line = refusal(&Broker::setup().in_directory(file.path().join("data")));
    assert!(line.contains(file.path().to_str().unwrap()), "{line}");
    assert_eq!(line.matches("Not a directory").count(), 1, "{line}");
}

#[test]
fn a_bad_setting_is_named() {
    let line = refusal(&Broker::setup().settings("[limits]\nheader = 1"));
    assert!(line.contains(r#"line 2: unknown key "header"; the nearest known is "headers""#));
    let line = refusal(&Broker::setup().env("TROIKA_LIMITS_HEADERS", "many"));
    assert!(line.contains("TROIKA_LIMITS_HEADERS"), "{line}");
    for (policy, named) in [
        ("pattern = '(oops'\ndefinition = {}", "(oops"),
        ("pattern = 'a'\ndefinition = { overflow = 'spill' }", "overflow"),
    ] {
        let line = refusal(&Broker::setup().settings(&format!("[[policies]]\n{policy}")));
        assert!(line.contains(named), "{line}");
    }
}

#[tokio::test]
async fn a_second_broker_on_the_same_directory_is_refused() {
    let first = Broker::start();
    let line = refusal(&Broker::setup().in_directory(first.data_dir()));
    assert!(line.contains(first.data_dir().to_str().unwrap()), "{line}");
    stomp::connect(&first).await.send("/queue/q", "still served").await;
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let broker = Broker::setup()
        .settings("[listen]\nmqtt = '127.0.0.2:0'\namqp = '127.0.0.2:0'\nstomp = '127.0.0.2:0'")
        .without_env("TROIKA_LISTEN_MQTT")
        .env("TROIKA_LISTEN_AMQP", "127.0.0.3:0")
        .env("TROIKA_LISTEN_STOMP", "127.0.0.3:0")
        .flag("--stomp", "127.0.0.4:0")
        .flag("--http", "off")
        .env("TROIKA_PORT", "tcp://10.0.0.1:1883")
        .env("TROIKA_LISTEN_MQT", "1")
        .start();
    let ips = [broker.mqtt(), broker.amqp(), broker.stomp()].map(|a| a.ip().to_string());
    assert_eq!(ips, ["127.0.0.2", "127.0.0.3", "127.0.0.4"]);
    assert_eq!(broker.addresses("http"), []);
    assert!(broker.log_line("TROIKA_LISTEN_MQT\"").unwrap().contains("WARN"));
    assert_eq!(broker.log_line("TROIKA_PORT"), None);
}

#[tokio::test]
async fn localhost_is_ipv4_and_ipv6_on_one_port() {
    let broker = Broker::setup().flag("--stomp", "localhost:0").start();
    let has_ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
    let addresses = broker.addresses("stomp");
    assert_eq!(addresses.len(), 1 + usize::from(has_ipv6));
    for address in addresses {
        assert_eq!(address.port(), broker.stomp().port());
        let mut raw = Raw::connect(address).await;
        raw.send("CONNECT\naccept-version:1.2\n\n\0").await;
        raw.expect("CONNECTED\n").await;
    }
}

#[tokio::test]
async fn sigterm_tells_the_clients_and_exits_0() {
    let mut broker = Broker::start();
    let mut script = stomp::connect(&broker).await;
    let mut sensor = mqtt::connect(&broker, "sensor").await;
    sensor.publish("$queue/q", QoS::AtLeastOnce, "kept").await;
    // Neither a client that never logs in nor an idle HTTP one may hold the shutdown up.
    let _silent = (Raw::connect(broker.amqp()).await, Raw::connect(broker.http()).await);

    assert_eq!(broker.terminate().code(), Some(0));
    script.expect("ERROR").await;
    sensor.closed().await;
    assert!(!broker.data_dir().join("control.sock").exists());

    broker.restart();
    let connection = amqp::connect(&broker).await;
    assert_eq!(amqp::declare(&amqp::channel(&connection).await, "q").await, 1);
}

#[tokio::test]
async fn the_open_file_limit_is_raised_and_output_on_a_full_disk_stops_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let script = r#"ulimit -Sn 64 && exec "$0" "$@" >/dev/full 2>/dev/full"#;
    let mut command = Command::new("sh");
    command.args(["-c", script]).arg(troika().get_program()).env_clear().current_dir(&directory);
    command.args(["--mqtt=off", "--amqp=off", "--stomp=127.0.0.1:0", "--http=off"]);
    let mut broker = Process::spawn(command);
    let socket = directory.path().join("data/control.sock");
    eventually("start-up", async || socket.exists()).await;

    let limits = std::fs::read_to_string(format!("/proc/{}/limits", broker.id())).unwrap();
    let files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let soft_and_hard: Vec<_> = files.split_whitespace().collect();
    assert_eq!(soft_and_hard[0], soft_and_hard[1]);
    assert_eq!(broker.terminate().code(), Some(0));
}
