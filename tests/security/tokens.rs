//! A JSON Web Token as the password.

use std::time::SystemTime;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use troika_test_support::{eventually, jwt};

use crate::client::Place::Topic;
use crate::client::Step::*;
use crate::client::*;

const SECRET: &str = "a secret of thirty-two bytes or more";
const OTHER_SECRET: &str = "another secret, and just as long a one";

fn settings(key: &str) -> String {
    format!("[jwt]\nissuer = 'us'\naudience = 'troika'\nrefresh_seconds = 1\n{key}\n")
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// One that is good for an hour, but for `changes`. A null takes a claim out.
fn token(secret: &str, changes: Value) -> String {
    let mut claims = json!({
        "iss": "us", "aud": "troika", "sub": "ada", "exp": now() + 3_600,
        "troika_rights": [{"publish": ["own/{username}"], "subscribe": ["own/#"]}],
    });
    let fields = claims.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    jwt::sign(&claims.to_string(), secret)
}

fn bearing(token: &str) -> Login<'_> {
    Login { password: token, ..login("anyone") }
}

#[tokio::test]
async fn rights_come_from_the_claims_and_the_tags_in_them() {
    let by_tag = "[[rights]]\ntag = 'staff'\npublish = ['staff']\n";
    let (_broker, doors) = start(&(settings(&format!("secret = '{SECRET}'")) + by_tag));
    // A stored user of the same name lends it nothing.
    let token = token(SECRET, json!({"sub": "root", "troika_tags": ["staff"]}));
    for protocol in PROTOCOLS {
        let mut client = doors.try_enter(protocol, bearing(&token)).await.unwrap();
        client.take(Publish(Topic("own/root"))).await.unwrap();
        client.take(Publish(Topic("staff"))).await.unwrap();
        assert_refused(client.take(Publish(Topic("own/anyone"))).await, "refused for user 'root'");
    }
}

#[tokio::test]
async fn a_bad_token_is_refused_with_its_fault_and_stays_out_of_the_log() {
    let faults = [
        (token(OTHER_SECRET, json!({})), "no known key"),
        (token(SECRET, json!({"iss": "them"})), "issuer"),
        (token(SECRET, json!({"aud": ["another"]})), "audience"),
        (token(SECRET, json!({"aud": null})), "needs the claims"),
        (token(SECRET, json!({"exp": null})), "exp"),
        (token(SECRET, json!({"exp": now() - 1})), "expired"),
        (token(SECRET, json!({"nbf": now() + 600})), "not valid yet"),
        (token(SECRET, json!({"sub": null})), "needs the claim sub"),
        (token(SECRET, json!({"troika_rights": [{"publsh": ["#"]}]})), "malformed"),
        (token(SECRET, json!({"troika_rights": [{"deny_publish": ["a#"]}]})), "no MQTT filter"),
        (token(SECRET, json!({"troika_rights": null})), "vhost '/' refused"),
        // Its header is {"alg":"none"}.
        (
            format!("eyJhbGciOiJub25lIn0.{}.", token(SECRET, json!({})).split('.').nth(1).unwrap()),
            "malformed",
        ),
    ];
    // A broker answers only so many failures promptly.
    for faults in faults.chunks(4) {
        let (broker, doors) = start(&settings(&format!("secret = '{SECRET}'")));
        for (token, cause) in faults {
            assert_refused(doors.mqtt(bearing(token), None).await, cause);
            broker.wait_for_log(cause).await;
        }
        assert!(!broker.log().contains("eyJ") && !broker.log().contains(SECRET));
    }
}

#[tokio::test]
async fn a_connection_ends_with_its_token_unless_it_is_renewed() {
    let (_broker, doors) = start(&settings(&format!("secret = '{SECRET}'")));
    let brief = token(SECRET, json!({"exp": now() + 5}));
    let mut clients = Vec::new();
    for protocol in [Protocol::Amqp].into_iter().chain(PROTOCOLS) {
        clients.push(doors.try_enter(protocol, bearing(&brief)).await.unwrap());
        clients.last_mut().unwrap().take(Subscribe(Topic("own/#"))).await.unwrap();
    }
    let mut renewed = clients.remove(0);
    let narrower = token(SECRET, json!({"troika_rights": [{"subscribe": ["own/end"]}]}));
    renewed.amqp().update_secret(narrower.into(), "".into()).await.unwrap();
    for client in clients {
        client.expect_expulsion().await;
    }
    doors.arrange(&[Publish(Topic("own/lost")), Publish(Topic("own/end"))]).await;
    assert_eq!(renewed.receive().await.unwrap(), "own/end");

    let anothers = token(SECRET, json!({"sub": "eve"}));
    let _answer = renewed.amqp().update_secret(anothers.into(), "".into()).await;
    renewed.expect_expulsion().await;
}

#[tokio::test]
async fn keys_from_a_file_or_a_url_follow_their_source() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let issuer = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let sources = [
        format!("key_file = {:?}", file.path()),
        format!("jwks_url = 'http://{}/keys'", issuer.local_addr().unwrap()),
    ];
    let path = file.path().to_owned();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = issuer.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n")
                && socket.read_buf(&mut request).await.is_ok_and(|n| n > 0)
            {}
            let keys = std::fs::read_to_string(&path).unwrap();
            let response =
                format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{keys}", keys.len());
            let _gone = socket.write_all(response.as_bytes()).await;
        }
    });
    for source in sources {
        std::fs::write(&file, jwt::key_set(SECRET)).unwrap();
        let started = tokio::task::spawn_blocking(move || start(&settings(&source)));
        let (_broker, doors) = started.await.unwrap();
        let admits =
            async |secret| doors.mqtt(bearing(&token(secret, json!({}))), None).await.is_ok();
        eventually("the key", async || admits(SECRET).await).await;
        std::fs::write(&file, jwt::key_set(OTHER_SECRET)).unwrap();
        eventually("the new key", async || admits(OTHER_SECRET).await).await;
        doors.mqtt(login("root"), None).await.unwrap();
    }
}
