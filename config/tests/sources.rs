//! Settings as they are read from a file, variables and flags.

use std::path::Path;

use troika_config::{Addresses, Flags, Loaded, load};

fn try_load(file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Loaded, String> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("troika.toml");
    std::fs::write(&path, file).unwrap();
    let variables = variables.iter().map(|(name, value)| (name.into(), value.into()));
    load(&Flags { config: Some(path), data_dir: None }, variables).map_err(|error| {
        let line = error.to_string();
        assert!(!line.contains('\n'), "{line}");
        line.replace(&format!("{}/", directory.path().display()), "")
    })
}

#[test]
fn variables_beat_the_file_one_setting_at_a_time() {
    let file = "data_dir = 'file'\n[limits]\nheaders = 5\nchannels = 6";
    let variables = [("TROIKA_LIMITS_HEADERS", "7"), ("TROIKA_DATA_DIR", "")];
    let Loaded { settings, warnings } = try_load(file, &variables).unwrap();
    assert_eq!((settings.limits.headers, settings.limits.channels), (7, 6));
    assert_eq!((settings.data_dir.as_path(), warnings.len()), (Path::new("file"), 0));
}

#[test]
fn a_variable_takes_the_type_of_its_setting() {
    let variables = [
        ("TROIKA_DEFAULT_USER", "true"),
        ("TROIKA_DEFAULT_PASS", "0x10"),
        ("TROIKA_LIMITS_MEMORY_BYTES", "100_000_000 "),
        ("TROIKA_LISTEN_MQTT", "['[::]:1', 'Host:2']"),
        ("TROIKA_POLICIES", "[{ pattern = '^a', definition = { max-length = 3 } }]"),
    ];
    let settings = try_load("", &variables).unwrap().settings;
    assert_eq!(settings.default_user.unwrap(), "true");
    assert_eq!(settings.default_pass.as_deref(), Some("0x10"));
    assert_eq!(settings.limits.memory_bytes, Some(100_000_000));
    assert_eq!(String::from(settings.listen.mqtt), "[::]:1, Host:2");
    assert_eq!(settings.policies[0].pattern, "^a");
}

#[test]
fn an_unknown_variable_is_a_warning_unless_kubernetes_set_it() {
    let variables = [
        ("TROIKA_PORT", "tcp://10.0.0.1:1883"),
        ("TROIKA_PORT_1883_TCP", "tcp://10.0.0.1:1883"),
        ("TROIKA_PORT_1883_TCP_ADDR", "10.0.0.1"),
        ("TROIKA_PORT_1883_TCP_PORT", "1883"),
        ("TROIKA_SERVICE_HOST", "10.0.0.1"),
        ("TROIKA_SERVICE_PORT_MQTT", "1883"),
        ("TROIKA_MQTT_PORT", "tcp://10.0.0.2:1883"),
        ("TROIKA_CONFIG", "troika.toml"),
        ("PATH", "/bin"),
        ("TROIKA_DATADIR", "here"),
    ];
    assert_eq!(
        try_load("", &variables).unwrap().warnings,
        [r#"ignoring the unknown "TROIKA_DATADIR"; the nearest known is TROIKA_DATA_DIR"#]
    );
    assert_eq!(try_load("", &[("TROIKA_PORT", "1883")]).unwrap().warnings.len(), 1);
}

#[test]
fn a_file_from_windows_reads_like_any_other() {
    let loaded = try_load("\u{feff}\r\n[limits]  \r\n\theaders = 5\r\n\r\n", &[]).unwrap();
    assert_eq!(loaded.settings.limits.headers, 5);
    assert_eq!(try_load(b"\xff\xfea\0", &[]).unwrap_err(), "troika.toml: must be saved as UTF-8");
}

#[test]
fn a_mistake_in_the_file_is_named() {
    let cases = [
        ("\n[limts]", r#"line 2: unknown key "limts"; the nearest known is "limits""#),
        ("[limits]\nmax_message_size = 1", r#"the nearest known is "message_bytes""#),
        ("Data_Dir = 'x'", r#"line 1: unknown key "Data_Dir"; the nearest known is "data_dir""#),
        ("[mqtt]\ndata_dir = 'x'", "it belongs above the first table"),
        ("headers = 1", "it belongs under [limits]"),
        ("[[policies]]\npatern = ''", r#"line 2: unknown key "patern"; the nearest known is "pat"#),
        ("[[policies]]\npattern = ''\ndefinition.x-max-length = 1", r#"known is "max-length""#),
        ("[limits]\nheaders = 1.5", "line 2: invalid type: floating point `1.5`"),
        ("[limits]\nchannels = 70000", "line 2: invalid value: integer `70000`"),
        ("[limits]\nheaders = 0", "troika.toml: limits.headers must be at least 1, not 0"),
        ("[listen]\nmqtt = '0.0.0.0'", r#"line 2: "0.0.0.0" is not an address"#),
        ("log_level = 'loud'", "line 1: unknown value `loud`, expected one of `error`"),
        ("data_dir = /var/lib", "line 1: string values must be quoted"),
        ("default_user = 'ada'", "give both default_user and default_pass"),
    ];
    for (file, expected) in cases {
        let error = try_load(file, &[]).unwrap_err();
        assert!(error.contains(expected), "{file:?} gave: {error}");
    }
}

#[test]
fn a_mistake_in_a_variable_is_named() {
    for (name, value, expected) in [
        ("TROIKA_LIMITS_HEADERS", "many", r#"invalid type: string "many""#),
        ("TROIKA_LIMITS_HEADERS", "-1", "invalid value: integer `-1`"),
        ("TROIKA_MQTT_MAX_INFLIGHT", "0", "mqtt.max_inflight must be at least 1"),
        ("TROIKA_LISTEN_AMQP", "amqp://host:5672", r#""amqp://host:5672" is not an address"#),
    ] {
        let error = try_load("", &[(name, value)]).unwrap_err();
        assert!(error.starts_with(&format!("{name}: {expected}")), "{error}");
    }
}

#[test]
fn addresses_are_read_as_documented() {
    let read = |text: &str| text.parse::<Addresses>().map(String::from).ok();
    assert_eq!(read("1883").unwrap(), "localhost:1883");
    assert_eq!(read(" [::1]:1,0.0.0.0:2 ").unwrap(), "[::1]:1, 0.0.0.0:2");
    assert_eq!(read("OFF").unwrap(), "off");
    for wrong in ["", ":1883", "::1", "::1:1883", "[::1]", "host:65536", "a:1,", "[x]:1"] {
        assert_eq!(read(wrong), None, "{wrong}");
    }
}

#[test]
fn a_keyword_may_be_in_any_letter_case() {
    let file = "policies = [{ pattern = 'a', apply_to = 'Sessions', definition = {} }]
        [[bridges]]\nname = 'b'\naddress = 'h:1'\nclient_id = 'c'
        topics = [{ filter = '#', direction = 'Out' }]";
    let settings = try_load(file, &[("TROIKA_LOG_LEVEL", "DEBUG")]).unwrap().settings;
    assert_eq!(settings.log_level, troika_config::LogLevel::Debug);
    assert_eq!(settings.policies[0].apply_to, troika_config::PolicyTarget::Sessions);
    assert_eq!(settings.bridges[0].topics[0].direction, troika_config::BridgeDirection::Out);
}

#[test]
fn a_wrong_value_is_explained_in_plain_words() {
    for (file, words) in [
        ("limits.message_bytes = '1MB'", "a whole number, 0 or more, with no quotes or unit"),
        ("limits.channels = 70000", "a whole number from 0 to 65535"),
    ] {
        let line = try_load(file, &[]).unwrap_err();
        assert!(line.contains(words), "{line}");
    }
}

#[test]
fn a_variable_names_the_file_unless_it_is_empty() {
    let with = |path: &str| load(&Flags::default(), [("TROIKA_CONFIG".into(), path.into())]);
    assert!(with("absent.toml").unwrap_err().to_string().starts_with("absent.toml: cannot be"));
    assert_eq!(with("").unwrap().settings.data_dir, Path::new("data"));
}

#[test]
fn a_bridges_password_is_never_shown() {
    let with = |password: &str| {
        let bridge = "[[bridges]]\nname = 'b'\naddress = 'h:1'\nclient_id = 'c'\ntopics = []";
        try_load(format!("{bridge}\npassword = {password}"), &[])
    };
    assert!(!format!("{:?}", with("'918273'").unwrap()).contains("918273"));
    assert_eq!(with("918273").unwrap_err(), "troika.toml, line 6: expected text, in quotes");
}
