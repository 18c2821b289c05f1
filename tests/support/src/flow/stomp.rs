//! A flow's STOMP ends.

use std::net::SocketAddr;

use super::{Flow, WINDOW};
use crate::Raw;
use crate::stomp::Frame;

async fn open(address: SocketAddr) -> Option<Raw> {
    let mut raw = Raw::try_connect(address).await?;
    let headers = [("accept-version", "1.2"), ("login", "guest"), ("passcode", "guest")];
    write(&mut raw, "CONNECT", &headers, &[]).await?;
    read(&mut raw, "CONNECTED").await?;
    Some(raw)
}

async fn write(raw: &mut Raw, command: &str, headers: &[(&str, &str)], body: &[u8]) -> Option<()> {
    raw.try_send(Frame::new(command, headers, body).encode()).await.ok()
}

/// An ERROR frame ends the connection, as at a shutdown.
async fn read(raw: &mut Raw, command: &str) -> Option<Frame> {
    Frame::read(raw).await.filter(|frame| frame.command == command)
}

pub(super) async fn publish(flow: Flow, address: SocketAddr, total: u64) -> Option<()> {
    let mut raw = open(address).await?;
    let (mut cursor, destination) = (flow.acknowledged(), format!("/topic/{}", flow.name));
    while flow.acknowledged() < total {
        while let Some((number, body)) = flow.next_message(&mut cursor, total) {
            let headers = [("destination", &*destination), ("receipt", &number.to_string())];
            write(&mut raw, "SEND", &headers, &body).await?;
        }
        let receipt = read(&mut raw, "RECEIPT").await?;
        assert_eq!(receipt.header("receipt-id"), Some(&*flow.acknowledged().to_string()));
        flow.progress().acknowledged += 1;
    }
    Some(())
}

pub(super) async fn consume(flow: Flow, address: SocketAddr, total: u64) -> Option<()> {
    let mut raw = open(address).await?;
    let (queue, prefetch) = (format!("/amq/queue/{}", flow.name), WINDOW.to_string());
    let headers = [
        ("id", "0"),
        ("destination", &queue),
        ("ack", "client-individual"),
        ("prefetch-count", &prefetch),
    ];
    write(&mut raw, "SUBSCRIBE", &headers, &[]).await?;
    while flow.consumed() < total {
        let message = read(&mut raw, "MESSAGE").await?;
        flow.check_delivery(&message.body);
        write(&mut raw, "ACK", &[("id", message.header("ack").unwrap())], &[]).await?;
    }
    Some(())
}
