//! One connection to the remote broker, from the dial to the error that ends it.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rumqttc::v5::mqttbytes::v5::Packet;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tracing::info;

use super::Bridge;
use super::inbound::Inbound;
use super::outbound::Outbound;
use super::wire::Wire;

/// For the name lookup, TCP, TLS and the login together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn run(bridge: &Bridge, linked_at: &mut Option<Instant>) -> Result<Infallible> {
    // Before the dial, so that a queue that someone deleted buffers again while the link is down.
    let mut outbound = Outbound::open(bridge).await?;
    let mut inbound = Inbound::open(bridge).await?;
    let opened = timeout(CONNECT_TIMEOUT, Wire::open(bridge)).await;
    let (mut wire, limits) = opened.context("the remote did not answer in time")??;
    *linked_at = Some(Instant::now());

    let keep_alive_seconds = limits.as_ref().and_then(|limits| limits.server_keep_alive);
    let keep_alive_seconds = keep_alive_seconds.filter(|&seconds| seconds > 0);
    let keep_alive_seconds = keep_alive_seconds.unwrap_or(bridge.settings.keep_alive_seconds.get());
    outbound.start(limits.as_ref());
    inbound.subscribe(&mut wire)?;
    let Err(error) =
        carry(bridge, &mut wire, &mut inbound, &mut outbound, keep_alive_seconds).await;
    outbound.finish().await;
    Err(error)
}

async fn carry(
    bridge: &Bridge,
    wire: &mut Wire,
    inbound: &mut Inbound<'_>,
    outbound: &mut Outbound<'_>,
    keep_alive_seconds: u16,
) -> Result<Infallible> {
    let announce = || info!("bridge {} is linked to {}", bridge.name(), bridge.settings.address);
    if bridge.routes.inbound.is_empty() {
        announce();
    }
    let mut pings = interval(Duration::from_secs(keep_alive_seconds.into()));
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    pings.reset();
    loop {
        while let Some(packet) = wire.next_packet()? {
            match packet {
                Packet::Publish(publish) => inbound.on_publish(publish)?,
                Packet::PubAck(puback) => outbound.on_puback(&puback)?,
                Packet::SubAck(suback) => {
                    inbound.on_suback(&suback);
                    announce();
                }
                Packet::PingResp(_) => {}
                Packet::Disconnect(notice) => {
                    bail!("the remote disconnected: {:?}", notice.reason_code)
                }
                _ => bail!("the remote sent a packet of a kind that was not due"),
            }
        }
        let may_read = inbound.has_room();
        // The core goes first, so that one write carries all that it has. Both of its sides are bounded.
        tokio::select! {
            biased;
            _ = pings.tick() => wire.ping()?,
            event = inbound.local.next() => inbound.on_event(event, wire)?,
            event = outbound.local.next(), if wire.has_room() => outbound.on_event(event, wire)?,
            moved = wire.transfer(may_read) => moved?,
        }
    }
}
