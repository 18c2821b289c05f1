//! `troika config check`, `troika completions` and the help.

use troika_test_support::troika;

use crate::outcome;

#[test]
fn a_check_finds_what_a_start_would_and_creates_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let check = |settings: &str| {
        let mut command = troika();
        command.args(["config", "check", "--config", "/dev/stdin"]).current_dir(&directory);
        outcome(&mut command, settings)
    };
    std::fs::write(directory.path().join("acl"), "user a\ntopic dney x\n").unwrap();
    assert_eq!(check("").unwrap(), "the settings are valid\n");
    for (settings, reason) in [
        ("[listen]\nmqqt = 1", "line 2: unknown key \"mqqt\""),
        ("[[policies]]\npattern = '('\ndefinition = {}", "policy"),
        ("[listen]\nmqtts = 8883", "cert_file"),
        ("[[rights]]\ntag = 'a'\npublish = ['#/a']", "no MQTT filter"),
        ("[jwt]\nissuer = 'a'\naudience = 'b'\nkey_file = 'nope.pem'", "nope.pem"),
        ("[[bridges]]\nname = 'a b'\naddress = 'h:1'\nclient_id = 'c'\ntopics = []", "name must"),
        ("[import]\nmosquitto_acl = 'acl'", "acl: line 2: expected read, write"),
    ] {
        let error = check(settings).expect_err(settings);
        assert!(error.contains(reason), "{settings}: {error}");
    }
    assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn completions_know_the_subcommands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = outcome(troika().args(["completions", shell]), "").unwrap();
        assert!(script.contains("reset-password") && script.contains("mqtt-version"), "{shell}");
    }
}

#[test]
fn a_usage_line_gives_the_arguments_in_their_order() {
    let help = outcome(troika().args(["pipelines", "put", "--help"]), "").unwrap();
    assert!(help.contains("Usage: troika pipelines put [OPTIONS] <NAME> [SQL]"), "{help}");
}
