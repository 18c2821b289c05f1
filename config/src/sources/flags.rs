//! The settings that have a flag.

use std::path::PathBuf;

use crate::{Addresses, Settings};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Flags {
    /// A TOML file of settings [default: $TROIKA_CONFIG]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where the broker keeps its data [default: data]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

impl Flags {
    pub(super) fn apply(&self, settings: &mut Settings) {
        if let Some(data_dir) = &self.data_dir {
            settings.data_dir.clone_from(data_dir);
        }
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Listeners (HOST:PORT, several with commas between, or off)")]
pub struct ListenFlags {
    /// MQTT [default: localhost:1883]
    #[arg(long, value_name = "ADDR")]
    mqtt: Option<Addresses>,
    /// AMQP 0-9-1 [default: localhost:5672]
    #[arg(long, value_name = "ADDR")]
    amqp: Option<Addresses>,
    /// STOMP [default: localhost:61613]
    #[arg(long, value_name = "ADDR")]
    stomp: Option<Addresses>,
    /// HTTP, with WebSocket [default: localhost:15672]
    #[arg(long, value_name = "ADDR")]
    http: Option<Addresses>,
    /// WebSocket alone [default: off]
    #[arg(long, value_name = "ADDR")]
    websocket: Option<Addresses>,
    /// MQTT over TLS, usually on port 8883 [default: off]
    #[arg(long, value_name = "ADDR")]
    mqtts: Option<Addresses>,
    /// AMQP 0-9-1 over TLS, usually on port 5671 [default: off]
    #[arg(long, value_name = "ADDR")]
    amqps: Option<Addresses>,
    /// STOMP over TLS, usually on port 61614 [default: off]
    #[arg(long, value_name = "ADDR")]
    stomps: Option<Addresses>,
    /// HTTP, with WebSocket, over TLS [default: off]
    #[arg(long, value_name = "ADDR")]
    https: Option<Addresses>,
    /// WebSocket alone, over TLS [default: off]
    #[arg(long, value_name = "ADDR")]
    wss: Option<Addresses>,
    /// Metrics and probes alone, with no login [default: off]
    #[arg(long, value_name = "ADDR")]
    metrics: Option<Addresses>,
}

impl ListenFlags {
    pub fn apply(self, Settings { listen, .. }: &mut Settings) {
        let pairs = [
            (self.mqtt, &mut listen.mqtt),
            (self.amqp, &mut listen.amqp),
            (self.stomp, &mut listen.stomp),
            (self.http, &mut listen.http),
            (self.websocket, &mut listen.websocket),
            (self.mqtts, &mut listen.mqtts),
            (self.amqps, &mut listen.amqps),
            (self.stomps, &mut listen.stomps),
            (self.https, &mut listen.https),
            (self.wss, &mut listen.wss),
            (self.metrics, &mut listen.metrics),
        ];
        for (flag, setting) in pairs {
            if let Some(addresses) = flag {
                *setting = addresses;
            }
        }
    }
}
