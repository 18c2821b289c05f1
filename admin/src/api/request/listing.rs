//! Filtering, sorting and paging, with RabbitMQ's parameters. None of it holds the core's lock, and
//! only what is sent becomes JSON.

use std::borrow::Cow;

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::{StreamExt, stream};
use regex_lite::RegexBuilder;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use troika_broker::Broker;

use super::{Caller, Turn};
use crate::api::json::{ok, respond};
use crate::api::{Error, Reply};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 500;
const MAX_PATTERN_BYTES: usize = 64 << 10;
/// A list that is not paged is written this many items at a time.
const CHUNK_ITEMS: usize = 64;

pub(in crate::api) trait Item: Sized + Send + 'static {
    /// Whether the order in which they come is the one to show.
    const IS_ORDERED: bool = false;

    /// Whoever may not see this virtual host does not see the item.
    fn vhost(&self) -> Option<&str>;
    fn name(&self) -> Cow<'_, str>;
    fn to_json(&self) -> Json;

    /// What else the `name` parameter finds it by.
    fn aliases(&self) -> [Option<&str>; 2] {
        [None; 2]
    }

    /// A field that long lists are often sorted by, without the cost of JSON.
    fn number(&self, _field: &str) -> Option<f64> {
        None
    }

    /// Adds what costs too much to find for items that are not shown, or for a column that is not.
    async fn complete(_shown: &mut [Self], _broker: &Broker, _listing: &Listing) {}
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::api) struct Listing {
    name: String,
    use_regex: bool,
    sort: Option<String>,
    sort_reverse: bool,
    columns: Option<String>,
    page: Option<usize>,
    page_size: Option<usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Missing,
    /// In thousandths.
    Number(i64),
    Text(String),
}

impl Listing {
    pub async fn reply<T: Item>(self, caller: &Caller, items: impl FnOnce() -> Vec<T>) -> Reply {
        self.try_reply(caller, || Ok(items())).await
    }

    pub async fn try_reply<T: Item>(
        self,
        caller: &Caller,
        items: impl FnOnce() -> Result<Vec<T>, Error>,
    ) -> Reply {
        let page_size = self.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        if self.page == Some(0) || !(1..=MAX_PAGE_SIZE).contains(&page_size) {
            let reason = format!("page counts from 1, and page_size is 1 to {MAX_PAGE_SIZE}");
            return Err(Error::bad_request(reason));
        }
        let turn = caller.turn().await;
        let (mut shown, counts) = block_in_place(|| {
            let mut items = items()?;
            items.retain(|item| item.vhost().is_none_or(|vhost| caller.sees(vhost)));
            let total_count = items.len();
            self.filter(&mut items)?;
            let counts = (items.len(), total_count);
            Ok::<_, Error>((self.select(items, page_size)?, counts))
        })?;
        T::complete(&mut shown, caller.broker(), &self).await;
        let (Some(page), (filtered_count, total_count)) = (self.page, counts) else {
            return Ok(respond(StatusCode::OK, self.stream(shown, turn)));
        };
        block_in_place(|| {
            ok(json!({
                "items": shown.iter().map(|item| self.project(item)).collect::<Json>(),
                "page": page,
                "page_size": page_size,
                "page_count": filtered_count.div_ceil(page_size),
                "item_count": shown.len(),
                "filtered_count": filtered_count,
                "total_count": total_count,
            }))
        })
    }

    pub fn shows(&self, field: &str) -> bool {
        self.columns.as_ref().is_none_or(|columns| columns.split(',').any(|name| name == field))
    }

    fn filter<T: Item>(&self, items: &mut Vec<T>) -> Result<(), Error> {
        let mut keep = |is_match: &dyn Fn(&str) -> bool| {
            items.retain(|item| {
                is_match(&item.name()) || item.aliases().into_iter().flatten().any(is_match)
            });
        };
        if self.use_regex {
            let mut builder = RegexBuilder::new(&self.name);
            let pattern = builder.case_insensitive(true).size_limit(MAX_PATTERN_BYTES).build();
            let pattern = pattern.map_err(|cause| Error::bad_request(format!("name: {cause}")))?;
            keep(&|name| pattern.is_match(name));
        } else if !self.name.is_empty() {
            let wanted = self.name.to_lowercase();
            keep(&|name| name.to_lowercase().contains(&wanted));
        }
        Ok(())
    }

    /// The indexes of the first `wanted` items.
    fn order<T: Item>(&self, items: &[T], wanted: usize) -> Vec<usize> {
        let key = |(index, item)| match self.sort.as_deref() {
            None if T::IS_ORDERED => (Rank::Missing, None, Cow::default(), index),
            field => {
                let rank = field.map_or(Rank::Missing, |field| rank(item, field));
                (rank, T::vhost(item), T::name(item), index)
            }
        };
        let mut keys: Vec<_> = items.iter().enumerate().map(key).collect();
        let compare =
            |a: &_, b: &_| if self.sort_reverse { Ord::cmp(b, a) } else { Ord::cmp(a, b) };
        if wanted < keys.len() {
            keys.select_nth_unstable_by(wanted, compare);
            keys.truncate(wanted);
        }
        keys.sort_unstable_by(compare);
        keys.into_iter().map(|(.., index)| index).collect()
    }

    /// Those to show, in order.
    fn select<T: Item>(&self, items: Vec<T>, page_size: usize) -> Result<Vec<T>, Error> {
        let page_count = items.len().div_ceil(page_size);
        let places = match self.page {
            Some(page) if page > page_count.max(1) => {
                return Err(Error::bad_request(format!("there are only {page_count} pages")));
            }
            Some(page) => (page - 1) * page_size..page * page_size,
            None => 0..usize::MAX,
        };
        let order = self.order(&items, places.end);
        let mut items: Vec<_> = items.into_iter().map(Some).collect();
        Ok(order[places.start..].iter().filter_map(|&index| items[index].take()).collect())
    }

    fn stream<T: Item>(self, items: Vec<T>, turn: Turn) -> Body {
        let mut items = items.into_iter().enumerate();
        let chunks = std::iter::from_fn(move || {
            let mut text = Vec::new();
            for (place, item) in items.by_ref().take(CHUNK_ITEMS) {
                text.extend((place > 0).then_some(b','));
                serde_json::to_writer(&mut text, &self.project(&item)).expect("it is JSON already");
            }
            (!text.is_empty()).then_some(text)
        });
        send_within(turn, [b"[".to_vec()].into_iter().chain(chunks).chain([b"]".to_vec()]))
    }

    fn project(&self, item: &impl Item) -> Json {
        let (whole, mut part) = (item.to_json(), json!({}));
        let Some(columns) = &self.columns else { return whole };
        for column in columns.split(',') {
            if let Some(value) = field(&whole, column) {
                *column.split('.').fold(&mut part, |object, name| &mut object[name]) =
                    value.clone();
            }
        }
        part
    }
}

/// From a task of its own, since nothing polls the body of a client that has stopped reading.
fn send_within(turn: Turn, chunks: impl Iterator<Item = Vec<u8>> + Send + 'static) -> Body {
    let (sender, mut receiver) = mpsc::channel(1);
    let send_all = async move {
        for chunk in chunks {
            sender.send(Ok(chunk)).await.ok()?;
        }
        Some(Vec::new())
    };
    let sending = tokio::spawn(async move {
        tokio::select! {
            end = send_all => end,
            () = turn.overstayed() => None,
        }
    });
    // An error breaks the connection off, so that a part does not pass for the whole.
    let end = async { sending.await.ok().flatten().ok_or("the list was read too slowly") };
    let sent = stream::poll_fn(move |context| receiver.poll_recv(context));
    Body::from_stream(sent.chain(stream::once(end)))
}

fn field<'a>(object: &'a Json, path: &str) -> Option<&'a Json> {
    path.split('.').try_fold(object, |object, name| object.get(name))
}

fn rank(item: &impl Item, path: &str) -> Rank {
    let number = |number: f64| Rank::Number((number * 1e3) as i64);
    if path == "name" {
        return Rank::Text(item.name().into());
    }
    item.number(path).map(number).unwrap_or_else(|| match field(&item.to_json(), path) {
        Some(Json::String(text)) => Rank::Text(text.clone()),
        Some(Json::Bool(value)) => Rank::Number((*value).into()),
        other => other.and_then(Json::as_f64).map_or(Rank::Missing, number),
    })
}

/// A short list that is JSON already.
impl Item for Json {
    fn vhost(&self) -> Option<&str> {
        self["vhost"].as_str()
    }

    fn name(&self) -> Cow<'_, str> {
        ["name", "user", "tag"].iter().find_map(|key| self[key].as_str()).unwrap_or_default().into()
    }

    fn to_json(&self) -> Json {
        self.clone()
    }
}
