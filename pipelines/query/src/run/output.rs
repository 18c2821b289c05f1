//! A row as JSON, with its topic.

use troika_expressions::{Scalar, json};

use super::row::{Input, Row};
use crate::plan::Output;
use crate::{Fault, Host, Rejection};

/// A row may be this much longer than its message. Each column could repeat all of that.
const MAX_GROWTH_BYTES: usize = 64 << 20;

/// A row that is ready to go. Its buffers are used again for the next.
#[derive(Default)]
pub(super) struct Rendered {
    pub json: Vec<u8>,
    topic: String,
    /// Why it cannot go.
    flaw: Option<String>,
}

impl Rendered {
    pub fn render(&mut self, row: &Row<'_, '_>) {
        let plan = &row.program.query.plan;
        let out = &mut self.json;
        out.clear();
        out.push(b'{');
        if let (true, Some(input)) = (plan.star, row.input) {
            write_star(input, &plan.outputs, out);
        }
        let max_bytes = MAX_GROWTH_BYTES + row.input.map_or(0, |input| input.message.payload.len());
        for output in &plan.outputs {
            separate(out);
            out.extend_from_slice(&output.label);
            json::write(&row.get(output.value), out);
            if out.len() > max_bytes {
                self.flaw = Some(format!(
                    "a row may be at most {MAX_GROWTH_BYTES} bytes longer than its message"
                ));
                self.json = b"{}".into();
                return;
            }
        }
        out.push(b'}');
        let topic =
            plan.topic.as_ref().map(|topic| topic.render(|slot| row.get(slot), &mut self.topic));
        self.flaw = topic.and_then(Result::err);
    }

    pub fn send(&self, host: &mut dyn Host) {
        match &self.flaw {
            None => host.emit(&self.topic, &self.json),
            Some(reason) => {
                host.reject(Rejection { fault: Fault::Destination, reason, row: Some(&self.json) });
            }
        }
    }
}

fn separate(out: &mut Vec<u8>) {
    if out.len() > 1 {
        out.push(b',');
    }
}

/// The members of the body that `outputs` do not replace. A body that is not meant to be an object
/// is one member, `payload`.
fn write_star(input: &Input<'_, '_>, outputs: &[Output], out: &mut Vec<u8>) {
    let Some(text) = input.text() else { return drop(input.blame(None)) };
    let mut write = |name: &str, value: &Scalar<'_>| {
        if outputs.iter().all(|output| output.name != name) {
            separate(out);
            json::write(&Scalar::Text(name.into()), out);
            out.push(b':');
            json::write(value, out);
        }
    };
    let Some(members) = text.trim_ascii().strip_prefix('{') else {
        return write("payload", &json::parse(text).unwrap_or_else(|_| input.payload()));
    };
    let written = if outputs.is_empty() {
        let members = members.strip_suffix('}').unwrap_or_default();
        input.check_json(text).map(|()| out.extend_from_slice(members.as_bytes()))
    } else {
        json::members(text, |name, value| write(name, &Scalar::Json(value.into())))
    };
    if let Err(invalid) = written {
        input.blame(Some(invalid));
    }
}
