//! Reading a stream a page at a time, and the offsets that it keeps for the caller's readers.

use std::ops::Range;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::time::{Instant, timeout};
use troika_broker::{
    Command, Consume, Delivery, Event, KeptOffset, LocalConnection, Notice, PrefetchScope,
    QueueName, Request, StreamRead, StreamStart, Value,
};

use super::queue_kinds::OfKind;
use crate::api::json::{self, done, ok};
use crate::api::message::{self, Encoding};
use crate::api::request::Channel;
use crate::api::{Caller, Error, Reply};

const MAX_COUNT: u32 = 10_000;
/// A page ends with the message that takes it past this.
const MAX_PAGE_BYTES: usize = 16 << 20;
/// A selector that has not filled its page by then gives what it has, and where to go on.
const MAX_SEARCH_TIME: Duration = Duration::from_secs(5);
/// A reader that passes over messages raises no event, so its position is looked at this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Deserialize)]
pub struct Paging {
    offset: Option<String>,
    reader: Option<String>,
    selector: Option<String>,
    count: Option<u32>,
    #[serde(default)]
    encoding: Encoding,
    truncate: Option<usize>,
}

#[derive(Deserialize)]
struct Placement {
    offset: Json,
}

/// The caller's way to one stream.
struct Stream {
    name: QueueName,
    /// Those that it held when the request came.
    offsets: Range<u64>,
    connection: LocalConnection,
}

pub async fn page(
    caller: Caller,
    Path((_, name)): Path<(String, String)>,
    Query(paging): Query<Paging>,
) -> Reply {
    let count = paging.count.unwrap_or(100);
    if !(1..=MAX_COUNT).contains(&count) {
        return Err(Error::bad_request(format!("count is 1 to {MAX_COUNT}")));
    }
    let given =
        paging.offset.map(|text| StreamStart::from_value(&Value::Text(text))).transpose()?;
    let mut stream = Stream::open(&caller, &name).await?;
    let kept = paging.reader.map(|reader| stream.reader(&reader)).transpose()?.flatten();
    let start = kept.map(|kept| StreamStart::Offset(kept.offset)).or(given);
    let selector = paging.selector.filter(|text| !text.trim().is_empty());
    let (deliveries, next_offset) =
        stream.read(start.unwrap_or(StreamStart::First), selector, count).await?;
    let show = |delivery: &Delivery| {
        let truncate = paging.truncate.unwrap_or(usize::MAX);
        let mut shown =
            message::to_json(caller.broker(), &delivery.message, paging.encoding, truncate);
        shown["offset"] = delivery.stream_offset().into();
        shown["arrived_at"] = delivery.arrived_ms.into();
        shown
    };
    ok(json!({
        "messages": deliveries.iter().map(show).collect::<Json>(),
        "next_offset": next_offset,
        "first_offset": stream.offsets.start,
        "end_offset": stream.offsets.end.max(next_offset),
    }))
}

pub async fn readers(caller: Caller, Path((_, name)): Path<(String, String)>) -> Reply {
    let stream = Stream::open(&caller, &name).await?;
    let mut readers = stream.readers()?;
    readers.sort_by(|a, b| a.name.cmp(&b.name));
    let show = |KeptOffset { name, offset, is_active }| {
        let lag = stream.offsets.end.saturating_sub(stream.offsets.start.max(offset));
        json!({ "name": name, "offset": offset, "lag": lag, "active": is_active })
    };
    ok(readers.into_iter().map(show).collect())
}

pub async fn place_reader(
    caller: Caller,
    Path((_, name, reader)): Path<(String, String, String)>,
    body: Bytes,
) -> Reply {
    let start = match json::parse::<Placement>(&body)?.offset {
        Json::String(text) => StreamStart::from_value(&Value::Text(text))?,
        other => StreamStart::from_value(&Value::Text(other.to_string()))?,
    };
    let mut stream = Stream::open(&caller, &name).await?;
    // A time takes a look at the disk, and the offset must be stored before the answer.
    let (found, next_offset) = stream.read(start, None, 1).await?;
    let offset = found.first().and_then(Delivery::stream_offset).unwrap_or(next_offset);
    let read = StreamRead { start: StreamStart::Offset(offset), name: Some(reader.clone()) };
    let (forget, consume) = (stream.forget(reader)?, stream.consume(read, None));
    stream.run([Command::SetFlow(false), forget, consume, Command::Cancel(0)]).await?;
    done()
}

pub async fn forget_reader(
    caller: Caller,
    Path((_, name, reader)): Path<(String, String, String)>,
) -> Reply {
    let mut stream = Stream::open(&caller, &name).await?;
    stream.reader(&reader)?.ok_or_else(|| Error::missing("reader", &reader))?;
    stream.run([stream.forget(reader)?]).await?;
    done()
}

impl Stream {
    async fn open(caller: &Caller, name: &str) -> Result<Self, Error> {
        let view = OfKind::PUBLIC.find(caller, name)?;
        let offsets = view.offsets.ok_or_else(|| Error::missing("stream", name))?;
        Ok(Self { name: view.name, offsets, connection: caller.channel().await?.into_connection() })
    }

    fn readers(&self) -> Result<Vec<KeptOffset>, Error> {
        Ok(self.connection.connection().kept_offsets(&self.name)?)
    }

    fn reader(&self, name: &str) -> Result<Option<KeptOffset>, Error> {
        Ok(self.readers()?.into_iter().find(|reader| reader.name == name))
    }

    /// A consumer would read on with nothing to keep its place.
    fn forget(&self, reader: String) -> Result<Command, Error> {
        if self.reader(&reader)?.is_some_and(|reader| reader.is_active) {
            let reason = format!("the reader {reader:?} is in use: stop its consumer first");
            return Err(Error::new(StatusCode::CONFLICT, reason));
        }
        Ok(Command::ForgetOffset { stream: Box::new(self.name.clone()), name: reader.into() })
    }

    fn consume(&self, read: StreamRead, selector: Option<String>) -> Command {
        Command::Consume(Box::new(Consume {
            selector,
            stream: Some(read),
            ..Consume::new(self.name.clone())
        }))
    }

    fn send(&mut self, command: Command, wants_reply: bool) {
        self.connection.send(Request { channel: Channel::ID, wants_reply, command });
    }

    /// Carries the commands out in one turn, and waits until they are on disk.
    async fn run(&mut self, commands: impl IntoIterator<Item = Command>) -> Result<(), Error> {
        commands.into_iter().for_each(|command| self.send(command, false));
        self.send(Command::Barrier, true);
        while self.next().await?.is_some() {}
        Ok(())
    }

    /// The next delivery, or `None` for the reply that was asked for. Cancel safe.
    async fn next(&mut self) -> Result<Option<Delivery>, Error> {
        loop {
            match self.connection.next().await {
                Event::Delivery(delivery) => return Ok(Some(delivery)),
                Event::Done(_) => return Ok(None),
                Event::Reply(answer) => return Ok(answer.map(|_| None)?),
                Event::Notice(Notice::Refused { refusal, .. }) => return Err(refusal.into()),
                Event::Notice(Notice::Cancelled { .. }) => {
                    return Err(Error::not_found("the stream was deleted"));
                }
                Event::Notice(_) => {}
            }
        }
    }

    /// Gives up to `count` messages, and the offset of the first that it did not look at.
    async fn read(
        &mut self,
        start: StreamStart,
        selector: Option<String>,
        count: u32,
    ) -> Result<(Vec<Delivery>, u64), Error> {
        self.send(Command::SetPrefetch(PrefetchScope::NewConsumers, count), false);
        self.send(self.consume(StreamRead { start, name: None }, selector), false);
        let mut page = Page { deliveries: Vec::new(), bytes: 0, count: count as usize, end: 0 };
        let deadline = Instant::now() + MAX_SEARCH_TIME;
        let mut position = None;
        while !page.is_full() && position.is_none() {
            position = match timeout(LOOK_INTERVAL, self.next()).await {
                Ok(delivery) => {
                    page.add(delivery?);
                    Some(page.end)
                }
                Err(_quiet) => self.connection.connection().stream_position(),
            };
            let is_late = Instant::now() > deadline;
            position = position.filter(|&at| at >= self.offsets.end || is_late);
        }
        // The reader may have passed messages that have yet to get here.
        self.send(Command::Cancel(0), true);
        while let Some(delivery) = self.next().await? {
            page.add(Some(delivery));
        }
        let end = page.end.max(position.filter(|_| !page.is_full()).unwrap_or(0));
        Ok((page.deliveries, end))
    }
}

struct Page {
    deliveries: Vec<Delivery>,
    bytes: usize,
    count: usize,
    /// What follows its last message.
    end: u64,
}

impl Page {
    fn is_full(&self) -> bool {
        self.deliveries.len() == self.count || self.bytes > MAX_PAGE_BYTES
    }

    fn add(&mut self, delivery: Option<Delivery>) {
        if let Some(delivery) = delivery.filter(|_| !self.is_full()) {
            self.end = delivery.stream_offset().expect("it is from a stream") + 1;
            self.bytes += delivery.message.size_bytes();
            self.deliveries.push(delivery);
        }
    }
}
