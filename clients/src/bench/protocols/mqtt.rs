//! MQTT 3.1.1 and 5. A subscriber above QoS 0 has a persistent session.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::{Client, Decoded, Event, Identity, Request, Role, write_digits};
use crate::bench::args::MqttVersion;
use crate::bench::body::{Bodies, Stamp};
use crate::bench::plan::{Mode, Plan};
use crate::codec::Fields;

const CONNECT: u8 = 0x10;
const CONNACK: u8 = 0x20;
const PUBLISH: u8 = 0x30;
const PUBACK: u8 = 0x40;
const PUBREC: u8 = 0x50;
const PUBREL: u8 = 0x62;
const PUBCOMP: u8 = 0x70;
const SUBSCRIBE: u8 = 0x82;
const SUBACK: u8 = 0x90;
const PINGREQ: u8 = 0xc0;
const PINGRESP: u8 = 0xd0;
const DISCONNECT: u8 = 0xe0;

const CLEAN_SESSION: u8 = 0x02;
const USER_AND_PASSWORD: u8 = 0xc0;
const SESSION_EXPIRY: u8 = 0x11;
const RECEIVE_MAXIMUM: u8 = 0x21;
const USER_PROPERTY: u8 = 0x26;
const FIRST_FAILURE_CODE: u8 = 0x80;
/// The longest there is, so that no pings are needed. Some brokers refuse 0.
const KEEP_ALIVE_SECONDS: u16 = u16::MAX;
/// Keeps a SUBSCRIBE to some tens of kilobytes.
const FILTERS_PER_PACKET: usize = 1_000;

pub fn ping() -> Request {
    vec![PINGREQ, 0]
}

pub struct Mqtt {
    v5: bool,
    qos: u8,
    /// The unconfirmed messages that the broker must allow it.
    window: u16,
    /// Whether the broker must already have its session.
    resumes: bool,
    connect: Request,
    subscribe: Vec<Request>,
    /// Those of each publish, which a delivery must have too.
    property_bytes: usize,
    /// A PUBLISH up to its body, and where in that the topic's number is. The packet id follows the number.
    template: Vec<u8>,
    digits: Range<usize>,
    topics: u32,
    next_topic: u32,
}

impl Mqtt {
    pub fn new(plan: &Plan, identity: Identity) -> Self {
        let (v5, qos, topics) =
            (plan.mqtt_version == MqttVersion::V5, plan.workload.qos, plan.shape.topics);
        let root = identity.topic_root(plan, '/');
        let subscriber = identity.role == Role::Subscriber;
        let resumes = subscriber && matches!(plan.mode, Mode::Drain(_));

        let last_topic = (topics - 1).to_string();
        let packet_id: &[u8] = if qos > 0 { &[0, 0] } else { &[] };
        let topic = string(&format!("{root}/{last_topic}"));
        let user_property = |number| {
            [vec![USER_PROPERTY], string(&format!("name-{number}")), string("some value")].concat()
        };
        let properties: Vec<_> = (0..plan.user_properties).flat_map(user_property).collect();
        // A block of properties is laid out like a packet, less the first byte.
        let block = if v5 { &packet(0, &[&properties], 0)[1..] } else { &[] };
        let template =
            packet(PUBLISH | qos << 1, &[&topic, packet_id, block], plan.shape.body_bytes as usize);
        let topic_end = template.len() - packet_id.len() - block.len();
        Self {
            v5,
            qos,
            window: if identity.role == Role::Publisher { plan.shape.window } else { 0 },
            resumes,
            connect: connect(plan, &identity.name(plan), subscriber && qos > 0),
            subscribe: if subscriber && !resumes { subscribe(plan, &root) } else { Vec::new() },
            property_bytes: properties.len(),
            template,
            digits: topic_end - last_topic.len()..topic_end,
            topics,
            next_topic: identity.index % topics,
        }
    }

    #[inline]
    fn properties<'a>(&self, fields: &mut Fields<'a>) -> Result<Fields<'a>> {
        if !self.v5 {
            return Ok(Fields(&[]));
        }
        let (length_bytes, length) =
            read_length(fields.0)?.context("the broker sent a packet without properties")?;
        fields.bytes(length_bytes)?;
        fields.bytes(length).map(Fields)
    }

    #[inline]
    fn on_publish<'a>(
        &self,
        first_byte: u8,
        mut fields: Fields<'a>,
        out: &mut Vec<u8>,
    ) -> Result<Event<'a>> {
        let qos = first_byte >> 1 & 3;
        ensure!(qos == self.qos, "the broker delivered at QoS {qos} instead of {}", self.qos);
        let topic_bytes = fields.u16()?;
        fields.bytes(topic_bytes.into())?;
        if qos > 0 {
            acknowledge(if qos == 1 { PUBACK } else { PUBREC }, fields.array()?, out);
        }
        let properties = self.properties(&mut fields)?;
        ensure!(properties.0.len() >= self.property_bytes, "a message lost some of its properties");
        Ok(Event::Delivery(fields.0))
    }

    fn on_connack(&self, mut fields: Fields) -> Result<()> {
        let [session_present, code] = fields.array()?;
        match code {
            0 => {}
            4 | 5 | 0x86 | 0x87 => {
                bail!("the broker refused the login (code {code:#04x}): see --user and --password")
            }
            _ => bail!("the broker refused the connection (code {code:#04x})"),
        }
        ensure!(session_present == 1 || !self.resumes, "the broker has no such session to drain");
        let allowed = receive_maximum(self.properties(&mut fields)?)?;
        ensure!(
            self.window <= allowed,
            "the broker allows only {allowed} unconfirmed messages: lower --window"
        );
        Ok(())
    }

    fn on_suback(&self, mut fields: Fields) -> Result<()> {
        fields.u16()?;
        self.properties(&mut fields)?;
        let first = fields.u8()?;
        let code = fields.0.iter().copied().find(|&code| code != self.qos).unwrap_or(first);
        ensure!(
            code == self.qos,
            "the broker did not grant a subscription at QoS {} (code {code:#04x})",
            self.qos
        );
        Ok(())
    }
}

impl Client for Mqtt {
    fn login(&self) -> Request {
        self.connect.clone()
    }

    /// A remover has nothing left to do: its clean login has ended the session.
    fn prepare(&self) -> Vec<Request> {
        self.subscribe.clone()
    }

    fn publish(&mut self, stamp: Stamp, bodies: &Bodies, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&self.template);
        let header = &mut out[start..];
        write_digits(&mut header[self.digits.clone()], self.next_topic.into());
        self.next_topic = if self.next_topic + 1 == self.topics { 0 } else { self.next_topic + 1 };
        if self.qos > 0 {
            let packet_id = (stamp.sequence % u64::from(u16::MAX)) as u16 + 1;
            header[self.digits.end..][..2].copy_from_slice(&packet_id.to_be_bytes());
        }
        bodies.write(stamp, out);
    }

    fn decode<'a>(&'a mut self, input: &'a [u8], out: &mut Vec<u8>) -> Result<Decoded<'a>> {
        let Some((&first_byte, rest)) = input.split_first() else { return Ok(None) };
        let Some((length_bytes, length)) = read_length(rest)? else { return Ok(None) };
        let Some(mut fields) = rest.get(length_bytes..length_bytes + length).map(Fields) else {
            return Ok(None);
        };
        let event = match first_byte {
            _ if first_byte & 0xf0 == PUBLISH => self.on_publish(first_byte, fields, out)?,
            PUBACK | PUBREC | PUBREL | PUBCOMP => {
                let packet_id = fields.array()?;
                if let Some(code @ FIRST_FAILURE_CODE..) = fields.0.first() {
                    bail!("the broker refused a message (code {code:#04x})");
                }
                if let PUBACK | PUBCOMP = first_byte {
                    Event::Confirmed(1)
                } else {
                    acknowledge(
                        if first_byte == PUBREC { PUBREL } else { PUBCOMP },
                        packet_id,
                        out,
                    );
                    Event::Nothing
                }
            }
            CONNACK => self.on_connack(fields).map(|()| Event::Reply)?,
            SUBACK => self.on_suback(fields).map(|()| Event::Reply)?,
            PINGRESP => Event::Reply,
            DISCONNECT => {
                bail!("the broker disconnected (code {:#04x})", fields.0.first().unwrap_or(&0))
            }
            _ => bail!("the broker sent an unexpected MQTT packet, of type {first_byte:#04x}"),
        };
        Ok(Some((1 + length_bytes + length, event)))
    }

    fn logout(&self) -> Request {
        vec![DISCONNECT, 0]
    }
}

fn connect(plan: &Plan, client_id: &str, persistent: bool) -> Request {
    let (level, properties): (u8, &[u8]) = match plan.mqtt_version {
        MqttVersion::V3 => (4, &[]),
        MqttVersion::V5 if persistent => (5, &[5, SESSION_EXPIRY, 0xff, 0xff, 0xff, 0xff]),
        MqttVersion::V5 => (5, &[0]),
    };
    let mut flags = if persistent { 0 } else { CLEAN_SESSION };
    let mut payload = string(client_id);
    if let Some(user) = &plan.target.user {
        flags |= USER_AND_PASSWORD;
        payload.extend([string(user), string(plan.password())].concat());
    }
    packet(
        CONNECT,
        &[
            &string("MQTT"),
            &[level, flags],
            &KEEP_ALIVE_SECONDS.to_be_bytes(),
            properties,
            &payload,
        ],
        0,
    )
}

fn subscribe(plan: &Plan, root: &str) -> Vec<Request> {
    let group = if plan.competing { format!("$share/{}/", plan.name) } else { String::new() };
    let digits = (plan.shape.topics - 1).to_string().len();
    let levels = match plan.exact_filters {
        true => (0..plan.shape.topics).map(|number| format!("{number:0digits$}")).collect(),
        false => vec![String::from("#")],
    };
    let entry =
        |level| [string(&format!("{group}{root}/{level}")), vec![plan.workload.qos]].concat();
    let no_properties: &[u8] = if plan.mqtt_version == MqttVersion::V5 { &[0] } else { &[] };
    let request = |levels: &[String]| {
        let entries: Vec<_> = levels.iter().cloned().flat_map(entry).collect();
        packet(SUBSCRIBE, &[&[0, 1], no_properties, &entries], 0)
    };
    levels.chunks(FILTERS_PER_PACKET).map(request).collect()
}

fn acknowledge(first_byte: u8, [high, low]: [u8; 2], out: &mut Vec<u8>) {
    out.extend_from_slice(&[first_byte, 2, high, low]);
}

/// A packet made of `parts`, short of the last `body_bytes`.
fn packet(first_byte: u8, parts: &[&[u8]], body_bytes: usize) -> Vec<u8> {
    let fields = parts.concat();
    let mut packet = vec![first_byte];
    let mut length = fields.len() + body_bytes;
    while length > 0x7f {
        packet.push(length as u8 | 0x80);
        length >>= 7;
    }
    packet.push(length as u8);
    packet.extend(fields);
    packet
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

/// The size and value of a variable byte integer, if it is whole.
#[inline]
fn read_length(input: &[u8]) -> Result<Option<(usize, usize)>> {
    let mut length = 0;
    for (position, byte) in input.iter().take(4).enumerate() {
        length |= usize::from(byte & 0x7f) << (7 * position);
        if byte & 0x80 == 0 {
            return Ok(Some((position + 1, length)));
        }
    }
    ensure!(input.len() < 4, "the broker sent a length of more than four bytes");
    Ok(None)
}

/// Finds the Receive Maximum among the properties of a CONNACK (MQTT 5.0, 3.2.2.3), stepping over others by type.
fn receive_maximum(mut properties: Fields) -> Result<u16> {
    while !properties.0.is_empty() {
        let value_bytes = match properties.u8()? {
            RECEIVE_MAXIMUM => return properties.u16(),
            0x24 | 0x25 | 0x28..=0x2a => 1,
            0x13 | 0x22 => 2,
            SESSION_EXPIRY | 0x27 => 4,
            0x12 | 0x15 | 0x16 | 0x1a | 0x1c | 0x1f => properties.u16()?,
            0x26 => {
                let name_bytes = properties.u16()?;
                properties.bytes(name_bytes.into())?;
                properties.u16()?
            }
            other => bail!("the broker sent an unknown CONNACK property, {other:#04x}"),
        };
        properties.bytes(value_bytes.into())?;
    }
    Ok(u16::MAX)
}
