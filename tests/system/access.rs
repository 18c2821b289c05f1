//! Who may log in: guests, the first user, and `troika users reset-password`.

use std::io::{Seek, Write};
use std::path::Path;

use troika_test_support::{Broker, Process, mqtt, stomp, troika};

async fn admits(broker: &Broker, user: &str, password: &str) -> bool {
    stomp::connect_with(broker, &[("login", user), ("passcode", password)]).await.is_ok()
}

/// Guests are admitted on all protocols or on none.
async fn admits_guests(broker: &Broker) -> bool {
    let answers = [
        admits(broker, "guest", "guest").await,
        stomp::connect_with(broker, &[]).await.is_ok(),
        mqtt::Client::try_connect(mqtt::options(broker, "anonymous")).await.is_ok(),
        troika_test_support::amqp::connect_as(broker, "guest", "guest").await.is_ok(),
    ];
    assert_eq!(answers, [answers[0]; 4]);
    answers[0]
}

fn printed_password(process: &Process) -> Option<String> {
    let line = process.log_line("its password").or_else(|| process.log_line("the password is"))?;
    line.split(' ').next_back().map(String::from)
}

fn reset_password(data_dir: &Path, arguments: &[&str], input: &str) -> Process {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
    let mut command = troika();
    command.args(["users", "reset-password", "--data-dir"]).arg(data_dir).args(arguments);
    command.stdin(stdin);
    Process::spawn(command)
}

#[tokio::test]
async fn on_loopback_guests_are_admitted() {
    let broker = Broker::start();
    assert!(admits_guests(&broker).await);
    assert!(!admits(&broker, "guest", "wrong").await);
    assert_eq!(printed_password(&broker), None);
}

#[tokio::test]
async fn any_other_listener_ends_that_and_makes_an_admin_once() {
    let mut broker = Broker::start().into_setup().flag("--websocket", "0.0.0.0:0").start();
    assert!(!admits_guests(&broker).await);
    let password = printed_password(&broker).unwrap();

    broker.restart();
    assert_eq!(printed_password(&broker), None);
    assert!(admits(&broker, "admin", &password).await);
    assert!(!admits_guests(&broker).await);
}

#[tokio::test]
async fn a_given_user_ends_it_too_and_is_created_only_once() {
    let setup = Broker::setup().env("TROIKA_DEFAULT_USER", "ada");
    let broker = setup.env("TROIKA_DEFAULT_PASS", "1815").start();
    assert!(!admits_guests(&broker).await);

    let broker = broker.into_setup().env("TROIKA_DEFAULT_PASS", "changed").start();
    assert!(admits(&broker, "ada", "1815").await);
    assert!(!admits(&broker, "ada", "changed").await);
    assert!(!admits_guests(&broker).await);
}

#[tokio::test]
async fn a_password_is_reset_whether_or_not_the_broker_runs() {
    let mut broker = Broker::start();
    let mut reset = reset_password(&broker.data_dir(), &[], "");
    assert!(reset.wait().success());
    let first = printed_password(&reset).unwrap();
    assert!(admits(&broker, "admin", &first).await);
    assert!(!broker.log().contains(&first));

    broker.kill();
    let mut reset = reset_password(&broker.data_dir(), &["--password-stdin"], "two words\r\n");
    assert!(reset.wait().success());
    broker.restart();
    assert!(admits(&broker, "admin", "two words").await);
    assert!(!admits(&broker, "admin", &first).await);
}

#[test]
fn a_reset_makes_no_data_directory_out_of_a_typing_mistake() {
    let directory = tempfile::tempdir().unwrap();
    let missing = directory.path().join("dtaa");
    let mut reset = reset_password(&missing, &[], "");
    assert_eq!(reset.wait().code(), Some(1));
    assert!(reset.log().contains("no data directory at"));
    assert!(!missing.exists());
}
