//! Users that come from the connection: a client certificate, or the listener's anonymous user.

use rcgen::{DnType, date_time_ymd};
use troika_test_support::eventually;

use super::authority::{Authority, TLS_LISTENERS, USER};
use super::client::{Client, LISTENERS, amqp_start};

const NONE: [&str; 0] = [];

#[test]
fn a_certificate_logs_in_as_the_user_that_it_names() {
    let authority = Authority::new();
    let (broker, client) = (authority.broker_of_devices().start(), Client::trusting(&authority));
    let enters =
        |issued| Client { certificate: Some(&issued), ..client }.enters(&broker, &TLS_LISTENERS);
    assert_eq!(enters(authority.issue(USER.0)), TLS_LISTENERS);

    assert_eq!(client.enters(&broker, &TLS_LISTENERS), NONE);
    assert_eq!(enters(authority.issue("sensor-8")), NONE);
    assert_eq!(enters(authority.issue("sensor-7\0")), NONE);
    assert_eq!(enters(Authority::new().issue(USER.0)), NONE);
    let expired = authority.issue_with(USER.0, |it| it.not_after = date_time_ymd(2001, 1, 1));
    assert_eq!(enters(expired), NONE);
    let ambiguous = authority.issue_with(USER.0, |it| {
        it.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 3]), "sensor-8");
    });
    assert_eq!(enters(ambiguous), NONE);
}

#[tokio::test]
async fn a_listener_may_require_a_certificate_beside_any_password() {
    let authority = Authority::new();
    let settings = "tls.require_client_certificate = ['MQTTS', 'wss']";
    let broker = authority.broker_of_devices().settings(settings).start();
    let client = Client { login: Some(USER), ..Client::trusting(&authority) };
    assert_eq!(client.enters(&broker, &TLS_LISTENERS), ["amqps", "stomps", "https"]);
    broker.wait_for_log("peer sent no certificates").await;

    let nameless =
        authority.issue_with("", |it| _ = it.distinguished_name.remove(DnType::CommonName));
    let client = Client { certificate: Some(&nameless), ..client };
    assert_eq!(client.enters(&broker, &TLS_LISTENERS), TLS_LISTENERS);
}

#[test]
fn amqp_offers_external_only_to_a_client_with_a_certificate() {
    let authority = Authority::new();
    let broker = authority.broker().env("TROIKA_TLS_CLIENT_CA_FILE", authority.file("ca")).start();
    let (client, issued) = (Client::trusting(&authority), authority.issue(USER.0));
    let is_offered = |client: Client| {
        let start = amqp_start(&mut client.connect(&broker, "amqps")).unwrap();
        String::from_utf8_lossy(&start).contains("EXTERNAL")
    };
    assert!(is_offered(Client { certificate: Some(&issued), ..client }));
    assert!(!is_offered(client));
    // Although this broker admits clients with no login.
    assert_eq!(client.enters(&broker, &["amqp", "amqps", "mqtts"]), ["mqtts"]);
}

#[tokio::test]
async fn an_authority_that_is_replaced_names_nobody() {
    let (authority, next) = (Authority::new(), Authority::new());
    let broker = authority.broker_of_devices().start();
    let gets_in = |issuer: &Authority| {
        let certificate = Some(&issuer.issue(USER.0));
        Client { certificate, ..Client::trusting(&authority) }.gets_in(&broker, "mqtts")
    };
    assert!(gets_in(&authority) && !gets_in(&next));
    authority.save("ca", next.pem());
    eventually("the next authority", async || gets_in(&next)).await;
    assert!(!gets_in(&authority));
}

#[test]
fn the_anonymous_user_holds_only_on_its_own_listeners() {
    let authority = Authority::new();
    let table = "{ mqtt = 'sensor-7', amqps = 'sensor-7', wss = 'sensor-7' }";
    let broker = authority.broker_of_devices().env("TROIKA_LISTEN_ANONYMOUS_USER", table).start();
    let client = Client::trusting(&authority);
    assert_eq!(client.enters(&broker, &LISTENERS), ["mqtt", "wss"]);
    let tasmota = Client { login: Some(("DVES_USER", "DVES_PASS")), ..client };
    assert_eq!(tasmota.enters(&broker, &["mqtt", "mqtts", "amqps"]), ["mqtt", "amqps"]);
}
