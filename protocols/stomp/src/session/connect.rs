//! CONNECT and CONNECTED.

use std::time::Duration;

use troika_broker::{Command, Credentials, OnRefusal, Open, VhostChoice};

use super::{Link, Reply, Session};
use crate::fault::{Fault, fault};
use crate::wire::{Frame, Version};

const MIN_HEARTBEAT_MS: u32 = 1_000;
const SERVER: &str = concat!("Troika/", env!("CARGO_PKG_VERSION"));

pub struct Handshake {
    host: Option<String>,
    /// The agreed heart-beat intervals; 0 for none.
    send_ms: u32,
    receive_ms: u32,
}

impl Session {
    pub(super) fn connect(&mut self, mut frame: Frame<'_>, link: &mut Link) -> Result<(), Fault> {
        if !self.id.is_empty() {
            return Err(fault!("this connection is already connected. Send CONNECT only once"));
        }
        // These two go to the log.
        for name in ["login", "client-id"] {
            if frame.get(name).is_some_and(|value| value.contains("passcode:")) {
                return Err(fault!("'{name}' runs into 'passcode'. Give each header its own line"));
            }
        }
        let version = negotiate(frame.raw("accept-version").unwrap_or("1.0"))?;
        frame.padded = version == Version::V1_0;
        let (receive_ms, send_ms) = match frame.raw("heart-beat") {
            Some(offer) if version > Version::V1_0 => heartbeats(offer)?,
            _ => (0, 0),
        };
        // Some clients send an empty header for whatever they were not given.
        let given = |name| frame.get(name).filter(|value| !value.is_empty()).map(String::from);
        let credentials = match given("login") {
            Some(user) => Credentials::Password {
                user,
                password: given("passcode").unwrap_or_default().into(),
            },
            None => Credentials::None,
        };
        self.version = version;
        self.id = format!("{:016x}", fastrand::u64(..)).into();
        self.client_id = given("client-id").map(String::into);
        if let Some(name) = &self.client_id {
            link.set_client_name(name);
        }
        let handshake = Handshake { host: given("host"), send_ms, receive_ms };
        link.log_in(credentials, Reply::LoggedIn(Box::new(handshake)));
        Ok(())
    }

    pub(super) fn open(mut handshake: Box<Handshake>, link: &mut Link) {
        let vhost = handshake.host.take().map_or(VhostChoice::Default, VhostChoice::NamedOrDefault);
        let open = Open { vhost, on_refusal: OnRefusal::StopConnection, client_id: None };
        link.ask(0, Command::Open(Box::new(open)), Reply::Opened(handshake));
    }

    pub(super) fn write_connected(&self, handshake: &Handshake, link: &mut Link) {
        let Handshake { send_ms, receive_ms, .. } = *handshake;
        let interval = |ms: u32| (ms > 0).then(|| Duration::from_millis(ms.into()));
        // Both ways, leave room for a late timer and a slow network.
        link.set_heartbeats(
            interval(receive_ms).map(|interval| interval * 2),
            interval(send_ms).map(|interval| interval / 2),
        );
        let (version, session) = (self.version.name(), &self.id);
        let frame = format!(
            "CONNECTED\nversion:{version}\nsession:{session}\nserver:{SERVER}\n\
             heart-beat:{send_ms},{receive_ms}\n\n\0"
        );
        link.output().extend(frame.into_bytes());
    }
}

fn negotiate(offer: &str) -> Result<Version, Fault> {
    let is_offered = |version: &Version| offer.split(',').any(|name| name.trim() == version.name());
    Version::ALL
        .into_iter()
        .rfind(is_offered)
        .ok_or_else(|| fault!("accept-version must list one of 1.0, 1.1 and 1.2"))
}

/// How often the client will send, and how often it will be sent to.
fn heartbeats(offer: &str) -> Result<(u32, u32), Fault> {
    let agreed = |text: &str| match text.trim().parse::<u64>().ok()? {
        0 => Some(0),
        ms => Some(u32::try_from(ms).unwrap_or(u32::MAX).max(MIN_HEARTBEAT_MS)),
    };
    let intervals =
        offer.split_once(',').and_then(|(sends, wants)| agreed(sends).zip(agreed(wants)));
    intervals.ok_or_else(|| {
        fault!("heart-beat must be two numbers of milliseconds, such as 10000,10000")
    })
}
