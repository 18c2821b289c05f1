//! A message's way in: sampling, `UNNEST`, `WHERE`, then the state or straight out.

use smallvec::SmallVec;
use troika_expressions::{Scalar, is_sampled, json, time};

use super::Program;
use super::closing::{Cost, Windows};
use super::output::Rendered;
use super::row::{Input, Row, Summary};
use crate::codec::Writer;
use crate::plan::{Grouping, Slot, Window};
use crate::state::{Entry, Id, Refusal, State};
use crate::{Fault, Host, Message, Rejection};

/// A key is stored with each of its panes.
const MAX_KEY_BYTES: usize = 1024;
/// These bound what one message can be multiplied into.
const MAX_ELEMENTS: usize = 65_536;
const MAX_OUTPUT_BYTES: usize = 16 << 20;
const MAX_READ_BYTES: usize = 256 << 20;
const MAX_MERGED_PANES: usize = 2_000_000;

type Failure = (Fault, String);

pub(super) struct Intake<'a> {
    pub program: &'a Program,
    pub state: Option<&'a mut State>,
    pub host: &'a mut dyn Host,
    pub key: &'a mut Vec<u8>,
    pub rendered: &'a mut Rendered,
    pub cost: Cost,
}

impl Intake<'_> {
    #[inline]
    pub fn take(&mut self, message: &Message<'_>) {
        let plan = &self.program.query.plan;
        if plan.sample.is_some_and(|share| !is_sampled(&message.position.to_le_bytes(), share)) {
            return;
        }
        let input = Input::new(message, &self.program.meter);
        let outcome = match plan.unnest {
            Some(array) => self.take_elements(&input, array),
            None => self.take_row(&input, ""),
        };
        if let Err((fault, reason)) = outcome {
            self.host.reject(Rejection { fault, reason: &reason, row: None });
        }
    }

    /// One bad element does not stop the others, and the message is rejected once at most.
    fn take_elements(&mut self, input: &Input<'_, '_>, array: Slot) -> Result<(), Failure> {
        let (program, host) = (self.program, &*self.host);
        let row = Row { program, host, input: Some(input), element: "", summary: None };
        let array = row.get(array).into_text().map(String::from);
        check(input)?;
        let Some(array) = array else { return Ok(()) };
        let mut elements = Vec::new();
        let keep = |element| elements.extend((elements.len() <= MAX_ELEMENTS).then_some(element));
        json::elements(&array, keep).map_err(|_| malformed("UNNEST needs an array".into()))?;
        if elements.len() > MAX_ELEMENTS {
            return Err(malformed(format!("UNNEST takes at most {MAX_ELEMENTS} elements")));
        }
        let mut outcome = Ok(());
        for element in elements {
            if self.cost.row_bytes > MAX_OUTPUT_BYTES {
                let reason =
                    format!("one message may give at most {MAX_OUTPUT_BYTES} bytes of rows");
                return Err(malformed(reason));
            }
            if input.read_bytes.get() > MAX_READ_BYTES {
                let reason = format!("one message's rows may read at most {MAX_READ_BYTES} bytes");
                return Err(malformed(reason));
            }
            if self.cost.merged_panes > MAX_MERGED_PANES {
                let reason = format!(
                    "one message's rows may merge at most {MAX_MERGED_PANES} parts of windows"
                );
                return Err(malformed(reason));
            }
            outcome = outcome.and(self.take_row(input, element));
            check(input)?;
        }
        outcome
    }

    #[inline]
    fn take_row(&mut self, input: &Input<'_, '_>, element: &str) -> Result<(), Failure> {
        let (program, plan) = (self.program, &self.program.query.plan);
        let row = Row { program, host: &*self.host, input: Some(input), element, summary: None };
        if !input.meter.allows(plan.steps) || !row.passes(plan.filter) {
            return check(input);
        }
        if let (Some(grouping), Some(state)) = (&plan.grouping, self.state.as_deref_mut()) {
            let (id, time) = accumulate(&row, input, grouping, state, self.key)?;
            let span = match grouping.window {
                Window::Session { .. } => return Ok(()),
                Window::Hop(_) if grouping.timing.lateness == 0 => return Ok(()),
                Window::Hop(hop) => {
                    let mut windows = Windows { program, grouping, state, cost: &mut self.cost };
                    windows.update(hop, id, time, self.rendered, self.host);
                    return check(input);
                }
                Window::Unbounded => None,
                Window::LastRows(_) => state.groups.all[id].span(),
            };
            let merged = span.map(|span| {
                let (totals, merges) = state.groups.totals(&grouping.aggregates, id, &span);
                self.cost.merged_panes += merges;
                totals
            });
            let totals = merged.as_ref().unwrap_or(&state.groups.all[id].panes[0].totals);
            let row = Row { summary: Some(&Summary { key: self.key, totals, span: 0..0 }), ..row };
            if !row.passes(grouping.having) {
                return check(input);
            }
            self.rendered.render(&row);
        } else {
            self.rendered.render(&row);
        }
        check(input)?;
        self.cost.row_bytes += self.rendered.json.len();
        self.rendered.send(self.host);
        Ok(())
    }
}

/// Adds a row to the state, once all of it has been found good. Gives its key's id, and its time.
#[inline]
fn accumulate(
    row: &Row<'_, '_>,
    input: &Input<'_, '_>,
    grouping: &Grouping,
    state: &mut State,
    key: &mut Vec<u8>,
) -> Result<(Id, i64), Failure> {
    key.clear();
    grouping.keys.iter().for_each(|part| Writer(key).key(&row.get(part.value)));
    let mut values = SmallVec::<[_; 4]>::new();
    for aggregate in &grouping.aggregates {
        let value = match aggregate.argument {
            _ if !row.passes(aggregate.filter) => Scalar::Null,
            Some(argument) => row.get(argument),
            None => Scalar::Bool(true),
        };
        let value = aggregate.kind.prepare(value);
        values.push(value.map_err(|flaw| malformed(format!("{} {flaw}", aggregate.text)))?);
    }
    let time = grouping.time.map_or(Some(0), |slot| time::to_ms(&row.get(slot)));
    check(input)?;
    let reason = "the event time is missing, or is neither epoch milliseconds nor RFC 3339";
    let time = time.ok_or_else(|| malformed(reason.into()))?;
    if key.len() > MAX_KEY_BYTES {
        return Err(malformed(format!("a key may be at most {MAX_KEY_BYTES} bytes long")));
    }
    let entry = Entry { key, time, arrival: input.message.arrival_ms, values: &values };
    state.add(grouping, &entry).map(|id| (id, time)).map_err(|refusal| explain(refusal, time))
}

#[cold]
fn explain(refusal: Refusal, time: i64) -> Failure {
    let text = |ms| time::to_text(ms).unwrap_or_else(|| ms.to_string());
    match refusal {
        Refusal::Ahead => {
            malformed(format!("the event time {} is too far in the future", text(time)))
        }
        Refusal::Late { watermark } => {
            let (time, watermark) = (text(time), text(watermark));
            (
                Fault::Late,
                format!("too late: the event time is {time}, and the watermark {watermark}"),
            )
        }
        Refusal::Full { limit_bytes } => {
            (Fault::StateLimit, format!("the state has reached its limit of {limit_bytes} bytes"))
        }
    }
}

#[inline]
fn check(input: &Input<'_, '_>) -> Result<(), Failure> {
    if input.meter.check().is_ok() && input.flaw().is_none() { Ok(()) } else { Err(flaw_of(input)) }
}

#[cold]
fn flaw_of(input: &Input<'_, '_>) -> Failure {
    let overwork = input.meter.check().err().map(|overwork| overwork.to_string());
    malformed(overwork.or(input.flaw().map(String::from)).unwrap_or_default())
}

fn malformed(reason: String) -> Failure {
    (Fault::Malformed, reason)
}
