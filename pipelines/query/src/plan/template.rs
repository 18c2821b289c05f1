//! Topics with values in them, such as `alerts/{room}`. Whatever the values are, the topic stays
//! within one filter that is known beforehand.

use troika_expressions::sqlparser::tokenizer::Location;
use troika_expressions::{Mistake, Scalar};

use super::Slot;

/// With [`MAX_VALUES`], keeps a topic within MQTT's limit.
const MAX_VALUE_BYTES: usize = 1024;
const MAX_VALUES: usize = 16;

#[derive(Debug)]
pub(crate) struct Template {
    /// Matches every topic that this can give.
    pub filter: String,
    /// Each value, with the text before it and its name.
    values: Vec<(String, String, Slot)>,
    ending: String,
}

impl Template {
    pub(super) fn parse(
        text: &str,
        location: Location,
        mut resolve: impl FnMut(&str) -> Result<Slot, Mistake>,
    ) -> Result<Self, Mistake> {
        let refuse = |cause: &str| Err(Mistake::at(location, cause));
        if text.is_empty() || text.contains(['+', '#', '\0']) {
            return refuse("this topic cannot be empty, or hold + or #");
        }
        let (mut values, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once('{') {
            let closed = after.split_once('}').filter(|_| !before.contains('}'));
            let Some((name, after)) = closed.filter(|(name, _)| !name.contains(['{', '/'])) else {
                break;
            };
            values.push((before.into(), name.into(), resolve(name)?));
            rest = after;
        }
        if rest.contains(['{', '}']) {
            return refuse("braces in a topic go around the name of a column, as in {room}");
        }
        if values.len() > MAX_VALUES {
            return refuse(&format!("a topic may hold at most {MAX_VALUES} values"));
        }
        let levels = text.split('/').map(|level| if level.contains('{') { "+" } else { level });
        Ok(Self { filter: Vec::from_iter(levels).join("/"), values, ending: rest.into() })
    }

    /// Replaces `topic`, or says why a value cannot be in it.
    pub fn render<'a>(
        &self,
        value_of: impl Fn(Slot) -> Scalar<'a>,
        topic: &mut String,
    ) -> Result<(), String> {
        topic.clear();
        for (before, name, slot) in &self.values {
            let value = value_of(*slot);
            let is_json = matches!(value, Scalar::Json(_));
            let flaw = match value.into_text().as_deref() {
                None => "is NULL",
                Some("") => "is empty",
                Some(_) if is_json => "is an array or an object",
                Some(text) if text.len() > MAX_VALUE_BYTES => "is too long",
                Some(text) if text.starts_with('$') => "starts with $",
                Some(text) if text.contains(['/', '+', '#']) => "holds /, + or #",
                Some(text) if text.contains(char::is_control) => "holds a control character",
                Some(text) => {
                    topic.extend([before, text]);
                    continue;
                }
            };
            return Err(format!("{{{name}}} {flaw}, so it cannot be part of a topic"));
        }
        topic.push_str(&self.ending);
        Ok(())
    }
}
