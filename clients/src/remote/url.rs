//! `SCHEME://[USER[:PASSWORD]@]HOST[:PORT][/PATH]`. No message here quotes one: it may hold a password.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use troika_config::Address;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Each with its usual port, and the one that it has with an `s` for TLS.
const SCHEMES: [(&str, Scheme, u16, u16); 4] = [
    ("mqtt", Scheme::Mqtt, 1883, 8883),
    ("amqp", Scheme::Amqp, 5672, 5671),
    ("stomp", Scheme::Stomp, 61613, 61614),
    ("http", Scheme::Http, 15672, 15671),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Mqtt,
    Amqp,
    Stomp,
    Http,
}

#[derive(Clone)]
pub struct Url {
    pub scheme: Scheme,
    pub has_tls: bool,
    pub login: Option<Login>,
    pub address: Address,
    /// Decoded, without its first slash: the virtual host, or what precedes `/api` behind a proxy.
    pub path: Option<String>,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl Url {
    /// Where a login is needed and none was given, brokers expect `guest`.
    pub(super) fn login_or_guest(&self) -> Login {
        self.login.clone().unwrap_or(Login { user: "guest".into(), password: "guest".into() })
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = "a URL starts with mqtt://, amqp://, stomp:// or http://, with an s for TLS";
        let (name, rest) = text.trim().split_once("://").context(unknown)?;
        let name = name.to_ascii_lowercase();
        let plain_name = name.strip_suffix('s').unwrap_or(&name);
        let (_, scheme, plain_port, tls_port) =
            SCHEMES.into_iter().find(|known| known.0 == plain_name).context(unknown)?;
        let has_tls = plain_name != name;

        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(!rest.contains(['?', '#']), "a URL here takes no ? or # after its host");
        let port = if has_tls { tls_port } else { plain_port };
        let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
        let address = if has_port { host.parse() } else { format!("{host}:{port}").parse() };
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (user, password) = (decode(user)?, decode(password)?);
        Ok(Self {
            scheme,
            has_tls,
            login: (!login.is_empty()).then_some(Login { user, password }),
            address: address.map_err(|_| anyhow!("the URL has no valid host and port"))?,
            path: Some(decode(path)?).filter(|path| !path.is_empty()),
        })
    }
}

/// Without its login and path.
impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, tls) = (SCHEMES[self.scheme as usize].0, if self.has_tls { "s" } else { "" });
        write!(formatter, "{name}{tls}://{}", self.address)
    }
}

/// For one segment of a path, or one value in a query.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.context("the URL's % escapes are not UTF-8; a % itself is written %25")?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(text: &str) -> String {
        let url: Url = text.parse().unwrap();
        let login = url.login.clone().map(|login| (login.user, login.password));
        format!("{url} {login:?} {:?}", url.path)
    }

    #[test]
    fn each_part_is_found_and_decoded() {
        assert_eq!(parts("MQTT://h/"), "mqtt://h:1883 None None");
        assert_eq!(parts("amqps://[::1]/%2F"), r#"amqps://[::1]:5671 None Some("/")"#);
        assert_eq!(
            parts("stomp://a%40b:p:/@#%25@h:1/shop"),
            r#"stomp://h:1 Some(("a@b", "p:/@#%")) Some("shop")"#
        );
    }

    #[test]
    fn a_wrong_one_is_refused_without_showing_its_password() {
        for text in ["u:secret@h", "ftp://u:secret@h", "amqp://u:secret", "mqtt://u:secret@h/#"] {
            let error = text.parse::<Url>().err().expect(text);
            assert!(!format!("{error:#}").contains("secret"), "{error}");
        }
    }
}
