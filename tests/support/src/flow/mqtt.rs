//! A flow's MQTT ends, which keep a client's half of the session across connections.

use std::net::SocketAddr;

use rumqttc::{Packet, PubAck, PubComp, PubRec, PubRel, QoS};

use super::{Flow, qos};
use crate::mqtt_wire::{self, Wire};

fn packet_id(number: u64) -> u16 {
    (number % u64::from(u16::MAX)) as u16 + 1
}

pub(super) async fn publish(flow: Flow, address: SocketAddr, total: u64) -> Option<()> {
    let (mut wire, _) = Wire::resume(address, &format!("{}-publisher", flow.name)).await?;
    let (mut cursor, completed) = (flow.acknowledged(), flow.progress().completed);
    for number in completed..cursor {
        wire.send(Packet::PubRel(PubRel::new(packet_id(number)))).await?;
    }
    while flow.progress().completed < total {
        while let Some((number, body)) = flow.next_message(&mut cursor, total) {
            let id = packet_id(number);
            wire.send(mqtt_wire::publish(id, &flow.name, qos(flow.from), body)).await?;
        }
        match wire.receive().await? {
            Packet::PubAck(PubAck { pkid }) => {
                advance(&mut flow.progress().acknowledged, pkid);
                advance(&mut flow.progress().completed, pkid);
            }
            Packet::PubRec(PubRec { pkid }) => {
                advance(&mut flow.progress().acknowledged, pkid);
                wire.send(Packet::PubRel(PubRel::new(pkid))).await?;
            }
            Packet::PubComp(PubComp { pkid }) => advance(&mut flow.progress().completed, pkid),
            other => panic!("unexpected {other:?}"),
        }
    }
    Some(())
}

fn advance(count: &mut u64, id: u16) {
    assert_eq!(id, packet_id(*count), "an acknowledgement out of order");
    *count += 1;
}

pub(super) async fn consume(flow: Flow, address: SocketAddr, total: u64) -> Option<()> {
    let (mut wire, is_present) = Wire::resume(address, &flow.name).await?;
    assert!(is_present, "{}: the session was lost", flow.name);
    while flow.consumed() < total {
        let answer = match wire.receive().await? {
            Packet::Publish(publish) if publish.qos == QoS::ExactlyOnce => {
                if flow.progress().unreleased.insert(publish.pkid) {
                    flow.check_delivery(&publish.payload);
                }
                Packet::PubRec(PubRec::new(publish.pkid))
            }
            Packet::Publish(publish) => {
                flow.check_delivery(&publish.payload);
                Packet::PubAck(PubAck::new(publish.pkid))
            }
            Packet::PubRel(PubRel { pkid }) => {
                flow.progress().unreleased.remove(&pkid);
                Packet::PubComp(PubComp::new(pkid))
            }
            other => panic!("unexpected {other:?}"),
        };
        wire.send(answer).await?;
    }
    Some(())
}
