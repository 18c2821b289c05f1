//! What the image relies on: its variables, its health check, and help with a volume.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::geteuid;
use troika_test_support::{Broker, Process, mqtt, stomp, troika};

#[tokio::test]
async fn a_secret_file_gives_the_first_user_of_the_named_virtual_host() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    fs::write(&secret, "1815\r\n").unwrap();
    let broker = Broker::setup()
        .env("TROIKA_DEFAULT_USER", "ada")
        .env("TROIKA_DEFAULT_PASS_FILE", secret.path())
        .env("TROIKA_DEFAULT_VHOST", "plant")
        .start();

    let mut options = mqtt::options(&broker, "sensor");
    options.set_credentials("ada", "1815");
    let mut sensor = mqtt::Client::connect(options).await;
    sensor.publish("$queue/q", mqtt::QoS::AtLeastOnce, "21.5").await;
    let login = [("host", "plant"), ("login", "ada"), ("passcode", "1815")];
    let mut reader = stomp::connect_with(&broker, &login).await.ok().unwrap();
    reader.subscribe("/queue/q", &[]).await;
    assert_eq!(reader.receive().await.text(), "21.5");
}

#[test]
fn health_asks_at_the_metrics_port_if_the_http_port_is_not_for_plain_use() {
    let broker = Broker::setup().flag("--metrics", "127.0.0.1:0").flag("--http", "off").start();
    for (name, value) in
        [("TROIKA_LISTEN_HTTP", "off"), ("TROIKA_LISTEN_PROXY_PROTOCOL", "['http']")]
    {
        let mut health = troika();
        // A port of this broker's that answers no probe.
        health.arg("health").env("TROIKA_LISTEN_HTTP", broker.amqp().to_string()).env(name, value);
        health.env("TROIKA_LISTEN_METRICS", broker.address("metrics").to_string());
        assert_eq!(health.output().unwrap().stdout, b"ok\n", "{name}");
    }
}

#[tokio::test]
async fn an_unwritable_volume_is_mended_by_the_command_that_is_shown() {
    let directory = tempfile::tempdir().unwrap();
    let (binary, volume) = (directory.path().join("troika"), directory.path().join("Ada's $data"));
    // Another user may not reach the binary where it was built.
    assert!(
        Command::new("cp").arg(troika().get_program()).arg(&binary).status().unwrap().success()
    );
    fs::create_dir(&volume).unwrap();
    for path in [directory.path(), &binary, &volume] {
        let mode = if path == volume { 0o555 } else { 0o755 };
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
    let start = || {
        let mut command = Command::new(&binary);
        command.env_clear().env("TROIKA_DATA_DIR", &volume);
        command.args(["--mqtt=off", "--amqp=off", "--stomp=127.0.0.1:0", "--http=off"]);
        // Permissions would not stop root.
        if geteuid().is_root() {
            command.uid(65_532).gid(65_532);
        }
        Process::spawn(command)
    };

    let mut refused = start();
    assert_eq!(refused.wait().code(), Some(1));
    let log = refused.log();
    let mend = &log[log.find("chown").expect(&log)..];
    assert!(Command::new("sh").args(["-c", mend]).status().unwrap().success());
    start().wait_for_log(" is ready").await;
}
