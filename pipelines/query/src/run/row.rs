//! The values of a row's columns. Nothing is read, parsed or looked up before it is asked for.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use troika_expressions::json::{self, Paths};
use troika_expressions::{Meter, Scalar};

use super::Program;
use crate::aggregate::Accumulator;
use crate::codec::Reader;
use crate::plan::{Column, Fields, Slot, Template};
use crate::{Host, Message};

/// A message, with what has been learnt about its payload.
pub(super) struct Input<'i, 'm> {
    pub message: &'i Message<'m>,
    pub meter: &'i Meter,
    text: OnceCell<Option<&'m str>>,
    fields: OnceCell<Result<SmallVec<[&'m str; 6]>, json::Invalid>>,
    /// Why a value that was asked for could not be read.
    flaw: OnceCell<String>,
    /// The size of all the values read from the payload or from beside it, as a measure of the work done.
    pub read_bytes: Cell<usize>,
}

impl<'i, 'm> Input<'i, 'm> {
    pub fn new(message: &'i Message<'m>, meter: &'i Meter) -> Self {
        Self {
            message,
            meter,
            text: OnceCell::new(),
            fields: OnceCell::new(),
            flaw: OnceCell::new(),
            read_bytes: Cell::new(0),
        }
    }

    #[inline]
    fn count_read(&self, bytes: usize) {
        self.read_bytes.update(|before| before + bytes);
    }

    fn header(&self, name: &str) -> Scalar<'m> {
        let value = (self.message.header)(name);
        self.count_read(value.text_bytes());
        value
    }

    pub fn flaw(&self) -> Option<&str> {
        self.flaw.get().map(String::as_str)
    }

    #[cold]
    pub fn blame(&self, invalid: Option<json::Invalid>) -> Scalar<'static> {
        self.flaw.get_or_init(|| match invalid {
            Some(invalid) => format!("the payload is {invalid}"),
            None => "the payload is not UTF-8 text".into(),
        });
        Scalar::Null
    }

    #[inline]
    pub fn text(&self) -> Option<&'m str> {
        *self.text.get_or_init(|| text_of(self.message.payload))
    }

    /// Costs nothing if a field has been read.
    pub fn check_json(&self, text: &str) -> Result<(), json::Invalid> {
        match self.fields.get() {
            Some(Ok(_)) => Ok(()),
            _ => json::parse(text).map(drop),
        }
    }

    /// A sensor's bare number often ends in a line break, which would make it text.
    pub fn payload(&self) -> Scalar<'m> {
        let Some(text) = self.text() else { return self.blame(None) };
        self.count_read(text.len());
        let trimmed = Scalar::Text(text.trim_ascii().into());
        let is_padded_number = text.trim_ascii().len() < text.len() && trimmed.to_float().is_some();
        if is_padded_number { trimmed } else { Scalar::Text(text.into()) }
    }

    #[inline]
    fn field(&self, fields: &Fields, place: usize, header: Option<&str>) -> Scalar<'m> {
        let found = self.text().map(|text| {
            self.fields.get_or_init(|| {
                let mut places = smallvec![""; fields.count];
                fields.paths.extract(text, &mut places).map(|()| places)
            })
        });
        if let Some(Ok(places)) = found
            && !places[place].is_empty()
        {
            self.count_read(places[place].len());
            let is_allowed = self.meter.allows_pass(places[place].len());
            return if is_allowed { json::decode(places[place]) } else { Scalar::Null };
        }
        match (header.map_or(Scalar::Null, |name| self.header(name)), found) {
            (Scalar::Null, None) => self.blame(None),
            (Scalar::Null, Some(Err(invalid))) => self.blame(Some(*invalid)),
            (value, _) => self.meter.count(value),
        }
    }
}

fn text_of(payload: &[u8]) -> Option<&str> {
    str::from_utf8(payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload)).ok()
}

/// What is known of a key in one window.
pub(super) struct Summary<'a> {
    pub key: &'a [u8],
    pub totals: &'a [Accumulator],
    pub span: Range<i64>,
}

/// A column whose part of the row is missing is NULL.
#[derive(Clone, Copy)]
pub(super) struct Row<'r, 'm> {
    pub program: &'r Program,
    pub host: &'r dyn Host,
    pub input: Option<&'r Input<'r, 'm>>,
    /// What `UNNEST` gave, as JSON.
    pub element: &'r str,
    pub summary: Option<&'r Summary<'r>>,
}

impl<'r, 'm> Row<'r, 'm> {
    pub fn of_summary(program: &'r Program, host: &'r dyn Host, summary: &'r Summary<'r>) -> Self {
        Self { program, host, input: None, element: "", summary: Some(summary) }
    }

    /// Whether there is no `condition`, or it is true.
    #[inline]
    pub fn passes(&self, condition: Option<Slot>) -> bool {
        condition.is_none_or(|slot| self.get(slot).truth() == Some(true))
    }

    pub fn get(&self, slot: Slot) -> Scalar<'r> {
        let (plan, meter) = (&*self.program.query.plan, &self.program.meter);
        match (&plan.columns[slot], self.input) {
            (Column::Field { place, header }, Some(input)) => {
                input.field(&plan.fields, *place, header.as_deref())
            }
            (Column::Computed(node), _) => node.evaluate(&|slot| self.get(slot), meter),
            _ if meter.check().is_err() => Scalar::Null,
            (column, _) => meter.count(self.other(column).unwrap_or(Scalar::Null)),
        }
    }

    fn other(&self, column: &'r Column) -> Option<Scalar<'r>> {
        let message = self.input.map(|input| input.message);
        Some(match column {
            Column::Topic => Scalar::Text(message?.topic.into()),
            Column::Level(level) => {
                // Levels are short, so a loop beats the set-up of a faster search.
                Scalar::Text(message?.topic.split(['/']).nth(*level)?.into())
            }
            Column::Payload => self.input?.payload(),
            Column::ArrivalTime => Scalar::Integer(message?.arrival_ms),
            Column::Header(name) => self.input?.header(name),
            Column::Element => self.afford(self.element).map(json::decode)?,
            Column::Within(whole, path) => path.value_in(self.get(*whole)),
            Column::Lookup { lookup, key } => {
                let (table, column) = &self.program.tables[*lookup];
                let key = self.get(*key).into_text()?;
                let row = match self.program.query.plan.lookups[*lookup].by_prefix {
                    true => table.row_by_prefix(&key),
                    false => table.row_by_key(&key),
                };
                table.value(row?, *column)
            }
            Column::Retained { topic, path } => self.retained(topic, path.as_ref())?,
            Column::Key(index) => {
                let mut parts = Reader(self.summary?.key);
                std::iter::from_fn(|| parts.value()).nth(*index)?
            }
            Column::Aggregate(index) => {
                let aggregate = &self.program.query.plan.grouping.as_ref()?.aggregates[*index];
                self.summary?.totals[*index].result(aggregate.kind)
            }
            Column::WindowStart => Scalar::Integer(self.summary?.span.start),
            Column::WindowEnd => Scalar::Integer(self.summary?.span.end),
            Column::Field { .. } | Column::Computed(_) => return None,
        })
    }

    /// For text that is read whole, however short the value in it.
    #[inline]
    fn afford<'t>(&self, text: &'t str) -> Option<&'t str> {
        self.program.meter.allows_pass(text.len()).then_some(text)
    }

    fn retained(&self, template: &Template, path: Option<&Paths>) -> Option<Scalar<'static>> {
        let mut topic = String::new();
        template.render(|slot| self.get(slot), &mut topic).ok()?;
        let payload = self.host.retained(&topic)?;
        self.input.inspect(|input| input.count_read(payload.len()));
        let text = self.afford(text_of(&payload)?)?;
        let whole = Scalar::Text(Cow::Borrowed(text));
        let value = match path {
            Some(path) => path.value_in(whole),
            None => json::parse(text).unwrap_or(whole),
        };
        Some(value.into_owned())
    }
}
