//! The property list of a content header.

use amq_protocol::frame::WriteContext;
use amq_protocol::protocol::basic::{AMQPProperties, gen_properties, parse_properties};
use amq_protocol::types::{AMQPValue, FieldTable, ShortString};
use anyhow::{Result, anyhow, bail};

use crate::remote::Message;

const PERSISTENT: u8 = 2;
/// A broker would act on these again: route copies by the first, and retain by the second.
const ACTING_HEADERS: [&str; 2] = ["CC", "x-retain"];

pub fn of(message: &Message) -> Result<Vec<u8>> {
    let mut headers = FieldTable::default();
    for (name, text) in &message.headers {
        headers.insert(ShortString::try_new(name)?, AMQPValue::LongString(text.as_str().into()));
    }
    if message.retain {
        headers.insert("x-retain".into(), AMQPValue::Boolean(true));
    }
    let mut properties = AMQPProperties::default().with_delivery_mode(PERSISTENT);
    if let Some(text) = &message.content_type {
        properties = properties.with_content_type(ShortString::try_new(text)?);
    }
    write(&if headers.inner().is_empty() { properties } else { properties.with_headers(headers) })
}

/// A message with only its content type and those of its headers that read as text.
pub fn describe(bytes: &[u8]) -> Result<Message> {
    let properties = parse(bytes)?;
    let headers = properties.headers().iter().flatten();
    let headers = headers.filter_map(|(name, value)| Some((name.to_string(), text(value)?)));
    Ok(Message {
        content_type: properties.content_type().as_ref().map(ShortString::to_string),
        headers: headers.collect(),
        ..Message::default()
    })
}

/// The same bytes, unless they hold what another broker would refuse or act on. That goes into
/// headers whose names start with `x-original-`.
pub fn for_another_broker(bytes: Vec<u8>, user: &str) -> Result<Vec<u8>> {
    // What cannot be read here is for the other broker to judge.
    let Ok(old) = parse(&bytes) else { return Ok(bytes) };
    let mut headers = old.headers().clone().unwrap_or_default().inner().clone();
    let mut kept: Vec<_> =
        ACTING_HEADERS.iter().filter_map(|&name| Some((name, headers.remove(name)?))).collect();
    if let Some(author) = old.user_id().as_ref().filter(|author| author.as_str() != user) {
        kept.push(("user-id", AMQPValue::LongString(author.as_str().into())));
    }
    if kept.is_empty() {
        return Ok(bytes);
    }
    let renamed = |name: &str| format!("x-original-{}", name.to_lowercase()).into();
    headers.extend(kept.into_iter().map(|(name, value)| (renamed(name), value)));

    let mut new = AMQPProperties::default().with_headers(headers.into());
    macro_rules! copy {
        ($($get:ident $set:ident),*) => {$(
            if let Some(value) = old.$get().to_owned() {
                new = new.$set(value);
            }
        )*};
    }
    copy!(
        content_type with_content_type, content_encoding with_content_encoding,
        delivery_mode with_delivery_mode, priority with_priority, reply_to with_reply_to,
        correlation_id with_correlation_id, expiration with_expiration, kind with_type,
        message_id with_message_id, timestamp with_timestamp, app_id with_app_id,
        cluster_id with_cluster_id
    );
    if old.user_id().as_ref().is_some_and(|author| author.as_str() == user) {
        new = new.with_user_id(user.into());
    }
    write(&new)
}

fn text(value: &AMQPValue) -> Option<String> {
    Some(match value {
        AMQPValue::LongString(text) => text.to_string(),
        AMQPValue::Boolean(flag) => flag.to_string(),
        AMQPValue::ShortShortInt(number) => number.to_string(),
        AMQPValue::ShortShortUInt(number) => number.to_string(),
        AMQPValue::ShortInt(number) => number.to_string(),
        AMQPValue::ShortUInt(number) => number.to_string(),
        AMQPValue::LongInt(number) => number.to_string(),
        AMQPValue::LongUInt(number) => number.to_string(),
        AMQPValue::LongLongInt(number) => number.to_string(),
        AMQPValue::Float(number) => number.to_string(),
        AMQPValue::Double(number) => number.to_string(),
        AMQPValue::Timestamp(seconds) => seconds.to_string(),
        _ => return None,
    })
}

fn parse(bytes: &[u8]) -> Result<AMQPProperties> {
    let Ok((_, properties)) = parse_properties(bytes) else {
        bail!("the broker sent a message whose properties cannot be read");
    };
    Ok(properties)
}

fn write(properties: &AMQPProperties) -> Result<Vec<u8>> {
    let written = gen_properties(properties)(WriteContext::from(Vec::new()));
    Ok(written.map_err(|cause| anyhow!("AMQP cannot carry these headers: {cause}"))?.write)
}
