//! A flow's AMQP ends.

use std::collections::VecDeque;
use std::net::SocketAddr;

use futures_lite::StreamExt;
use lapin::{Channel, Connection};

use super::{Flow, WINDOW};
use crate::within;

async fn open(address: SocketAddr) -> Option<(Connection, Channel)> {
    let uri = format!("amqp://guest:guest@{address}/%2f");
    let open = async {
        let connection = Connection::connect(&uri, Default::default()).await?;
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        channel.basic_qos(WINDOW, Default::default()).await?;
        lapin::Result::Ok((connection, channel))
    };
    within("an AMQP channel", open).await.ok()
}

pub(super) async fn publish(flow: Flow, address: SocketAddr, total: u64) -> Option<()> {
    let (_connection, channel) = open(address).await?;
    let (mut cursor, mut confirms) = (flow.acknowledged(), VecDeque::new());
    loop {
        while let Some((_, body)) = flow.next_message(&mut cursor, total) {
            let (exchange, key) = ("amq.topic".into(), flow.name.as_str().into());
            let (options, properties) = Default::default();
            let publish = channel.basic_publish(exchange, key, options, &body, properties);
            confirms.push_back(within("the broker to read", publish).await.ok()?);
        }
        let Some(confirm) = confirms.pop_front() else { return Some(()) };
        within("a confirm", confirm).await.ok()?.is_ack().then_some(())?;
        flow.progress().acknowledged += 1;
    }
}

pub(super) async fn consume(flow: Flow, address: SocketAddr, total: u64) -> Option<()> {
    let (_connection, channel) = open(address).await?;
    let (options, arguments) = Default::default();
    let consume = channel.basic_consume(flow.name.as_str().into(), "".into(), options, arguments);
    let mut consumer = within("basic.consume-ok", consume).await.ok()?;
    while flow.consumed() < total {
        let delivery = within("a delivery", consumer.next()).await?.ok()?;
        flow.check_delivery(&delivery.data);
        within("the broker to read", delivery.ack(Default::default())).await.ok()?;
    }
    Some(())
}
