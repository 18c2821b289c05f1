//! The connection to the remote broker, which reads while it writes.
//!
//! rumqttc's own event loop does not fit: it holds acknowledgements back behind a full window of
//! publishes, stops reading while a write waits, and keeps a second copy of what the queue has.

use anyhow::{Context, Result, bail, ensure};
use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::{
    ConnAckProperties, Connect, ConnectProperties, ConnectReturnCode, Login, Packet, PingReq,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use troika_broker::NEVER_EXPIRES;
use troika_config::BridgeProtocol;

use super::dial::Stream;
use super::{Bridge, inbound, packets};

const BUFFER_BYTES: usize = 64 * 1024;
/// Room for a topic and properties beside the largest body.
const HEADER_BYTES: usize = 1 << 20;

pub struct Wire {
    protocol: BridgeProtocol,
    max_input_bytes: u32,
    reader: ReadHalf<Box<dyn Stream>>,
    writer: WriteHalf<Box<dyn Stream>>,
    input: BytesMut,
    output: BytesMut,
    /// TLS can hold back bytes that it has accepted.
    unflushed: bool,
    /// Whether the remote has shown no sign of life since the last ping.
    silent: bool,
}

impl Wire {
    /// Connects and logs in to a session that never expires. Gives the remote's limits, if it names any.
    pub async fn open(bridge: &Bridge) -> Result<(Self, Option<ConnAckProperties>)> {
        let (reader, writer) = tokio::io::split(bridge.dialer.dial().await?);
        let (settings, limits) = (&bridge.settings, &bridge.broker.settings().limits);
        let mut wire = Self {
            protocol: settings.protocol,
            max_input_bytes: (limits.message_bytes + HEADER_BYTES) as u32,
            reader,
            writer,
            input: BytesMut::new(),
            output: BytesMut::new(),
            unflushed: false,
            silent: false,
        };
        let connect = Connect {
            keep_alive: settings.keep_alive_seconds.get(),
            client_id: settings.client_id.clone(),
            clean_start: false,
            properties: Some(ConnectProperties {
                session_expiry_interval: Some(NEVER_EXPIRES),
                receive_maximum: Some(inbound::RECEIVE_MAXIMUM),
                max_packet_size: Some(wire.max_input_bytes),
                ..ConnectProperties::new()
            }),
        };
        let password = settings.password.as_deref().unwrap_or_default();
        let login = settings.user.as_ref().map(|user| Login::new(user, password));
        wire.send(Packet::Connect(connect, None, login))?;
        let hint = match settings.protocol {
            BridgeProtocol::V3 if bridge.routes.can_echo() => {
                packets::flag_as_bridge(&mut wire.output);
                " (topics that go both ways need MQTT 5, or a broker that knows the bridge flag)"
            }
            BridgeProtocol::V3 => "",
            BridgeProtocol::V5 => " (if it has no MQTT 5, set protocol = \"3.1.1\")",
        };
        let reply = wire.await_packet().await;
        let Packet::ConnAck(connack) =
            reply.with_context(|| format!("the remote sent no CONNACK{hint}"))?
        else {
            bail!("the remote sent another packet before CONNACK");
        };
        match connack.code {
            ConnectReturnCode::Success => Ok((wire, connack.properties)),
            ConnectReturnCode::UnsupportedProtocolVersion => {
                bail!("the remote refused the protocol{hint}")
            }
            code => bail!("the remote refused the connection: {code:?}"),
        }
    }

    async fn await_packet(&mut self) -> Result<Packet> {
        loop {
            match self.next_packet()? {
                Some(packet) => return Ok(packet),
                None => self.transfer(true).await?,
            }
        }
    }

    /// Queues a packet for [`transfer`](Self::transfer).
    pub fn send(&mut self, packet: Packet) -> Result<()> {
        packets::encode(self.protocol, packet, &mut self.output)
    }

    pub fn has_room(&self) -> bool {
        self.output.len() < BUFFER_BYTES
    }

    /// A packet that has already been read.
    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        packets::decode(self.protocol, &mut self.input, self.max_input_bytes)
            .context("the remote sent what cannot be read")
    }

    /// Fails if the remote has been silent since the last call.
    pub fn ping(&mut self) -> Result<()> {
        ensure!(!self.silent, "the remote did not answer a ping");
        self.silent = true;
        self.send(Packet::PingReq(PingReq))
    }

    /// Reads or writes once. Cancel safe.
    pub async fn transfer(&mut self, may_read: bool) -> Result<()> {
        let Self { reader, writer, input, output, unflushed, silent, .. } = self;
        // An answer that is not being read is not the remote's silence.
        *silent &= may_read;
        if input.len() == input.capacity() {
            input.reserve(BUFFER_BYTES);
        }
        let has_output = *unflushed || !output.is_empty();
        let write = async {
            if output.is_empty() {
                return writer.flush().await.map(|()| false);
            }
            writer.write_buf(output).await.map(|_| true)
        };
        tokio::select! {
            read = reader.read_buf(input), if may_read => {
                ensure!(read? > 0, "the remote closed the connection");
                *silent = false;
            }
            written = write, if has_output => {
                *unflushed = written?;
                // On a slow link, a ping can wait long behind a large message that is moving.
                *silent &= output.is_empty();
            }
            else => std::future::pending().await,
        }
        Ok(())
    }
}
