//! A bridge that cannot work stops the start, with its cause.

use crate::{BOTH_WAYS, Relay, bridged_to};

#[tokio::test]
async fn bad_settings_name_their_cause() {
    let address = Relay::start(None).await.address;
    let topic = |keys| format!("topics = [{{ direction = 'out', {keys} }}]");
    let with = |line| format!("{line}\n{BOTH_WAYS}");
    let twin =
        format!("{BOTH_WAYS}\n[[bridges]]\nname = 'hub'\naddress = '{address}'\nclient_id = 'b'");
    for (settings, cause) in [
        ("topics = []".into(), "topics must not be empty"),
        (topic("filter = 'a/#/b'"), "\"a/#/b\" is not a topic filter"),
        (topic("filter = '#', remote_prefix = 'site'"), "\"site#\" is not a topic filter"),
        (topic("filter = 'a', local_prefix = '+/'"), "has a wildcard"),
        (topic("filter = '$share/g/a'"), "not a plain topic filter"),
        (topic("filter = 'a', qos = 2"), "qos must be 0 or 1"),
        (with("password = 'p'"), "password needs a user"),
        (with("vhost = 'elsewhere'"), "elsewhere"),
        (with("tls.ca_file = 'no-such.pem'"), "ca_file \"no-such.pem\""),
        (with("tls.ca_file = 'Cargo.toml'"), "it is not PEM"),
        (with(&twin), "two bridges are named \"hub\""),
    ] {
        let setup = bridged_to(&address, &settings);
        let mut process = setup.spawn();
        assert!(!process.wait().success(), "{settings}");
        assert!(process.log_line(cause).is_some(), "{settings}");
    }
}
