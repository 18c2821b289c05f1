//! Mosquitto's files. `mosquitto_passwd` 2.0.20 wrote the passwords.

use troika_test_support::Broker;

use crate::{feed, received, refused, run, subscribe};

fn login(broker: &Broker, login: &str) -> String {
    format!("-u mqtt://{login}@{}", broker.mqtt())
}

#[tokio::test]
async fn hashes_patterns_and_denials_keep_working() {
    let broker = Broker::start();
    let report = run(&broker, "import --passwords passwords --acl acl");
    assert!(report.starts_with("skipped line 2 of the ACL, \"topic read public/#\""), "{report}");
    assert!(report.ends_with("\nimported: topic rules 3, users 3\n"), "{report}");
    let (sensor, panel) = (login(&broker, "sensor-7:seven"), login(&broker, "panel:p%C3%A4nel"));

    let subscriber = subscribe(&broker, &format!("{panel} -n 1 #")).await;
    run(&broker, "pub plant/secret/code 1234");
    run(&broker, "pub public/news hello");
    run(&broker, &format!("pub {sensor} plant/sensor-7/temp 21"));
    assert_eq!(received(subscriber), ["21"]);
    run(&broker, &format!("pub {panel} notes/%u x"));
    run(&broker, &format!("sub {sensor} --wait 0 inbox/+"));
    for line in [
        format!("pub {sensor} plant/panel/temp x"),
        format!("pub {panel} notes/panel x"),
        format!("sub {sensor} plant/#"),
        format!("sub {sensor} inbox/other"),
        format!("pub {sensor} $queue/jobs x"),
    ] {
        refused(&broker, &line, "NotAuthorized");
    }
    refused(&broker, &format!("pub {} t x", login(&broker, "panel:seven")), "BadUserNamePassword");
}

#[test]
fn passwords_alone_give_no_right_and_replace_no_user_of_troikas() {
    let broker = Broker::start();
    feed(&broker, "users add panel --tag administrator --password-stdin", "own").unwrap();
    let report = run(&broker, "import --passwords passwords");
    assert!(report.contains("user \"panel\" and its rights") && report.contains("no ACL file"));
    run(&broker, &format!("pub {} t x", login(&broker, "panel:own")));

    let publish = format!("pub {} t x", login(&broker, "idle:idle"));
    refused(&broker, &publish, "NotAuthorized");
    feed(&broker, "import --acl /dev/stdin", "pattern readwrite #").unwrap();
    run(&broker, &publish);
    feed(&broker, "import --acl /dev/stdin", "").unwrap();
    refused(&broker, &publish, "NotAuthorized");
}

#[test]
fn a_file_saved_another_way_reads_the_same_and_a_doubtful_one_changes_nothing() {
    let broker = Broker::start();
    let import = |acl: &str| feed(&broker, "import --passwords passwords --acl /dev/stdin", acl);
    let clean = include_str!("fixtures/acl");
    import(clean).unwrap();
    let expected = run(&broker, "export");
    let untidy = clean.replace('\n', " \r\n\r\n  ").replace("topic read ", "Topic\tREAD  ");
    import(&format!("\u{feff}{untidy}")).unwrap();
    for (acl, reason) in [
        ("user a\ntopic denny x", "line 2: expected read, write"),
        ("user a\ntopic deny x/#/y", "line 2: the topic rule"),
        ("user a\ndeny x", "line 2: expected a line"),
        ("user\ntopic x", "line 1: nothing follows"),
        ("user a\rtopic #\r", "line 1: it has a control character"),
    ] {
        let error = import(acl).unwrap_err();
        assert!(error.contains(&format!("the ACL file, {reason}")), "{error}");
    }
    let error = feed(&broker, "import --passwords /dev/stdin", "a hunter2").unwrap_err();
    assert!(error.contains("line 1: expected USER:HASH") && !error.contains("hunter2"), "{error}");
    assert_eq!(run(&broker, "export"), expected);
}
