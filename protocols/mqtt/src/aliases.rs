//! Topic aliases. Each direction has its own, and they last as long as the connection.

use foldhash::HashMap;

use crate::fault::{Reason, Result};
use crate::topic;

/// The aliases that the client sets.
#[derive(Default)]
pub struct ClientAliases(HashMap<u16, Box<[u8]>>);

impl ClientAliases {
    /// The topic of a PUBLISH with `alias`. Unless `name` is empty, it becomes what that means.
    pub fn resolve(&mut self, alias: u16, name: &[u8], maximum: u16) -> Result<&[u8]> {
        if alias == 0 || alias > maximum {
            return Err(Reason::TopicAliasInvalid.because(format!(
                "the topic alias {alias} is not from 1 to {maximum} (mqtt.max_topic_aliases)"
            )));
        }
        if !name.is_empty() {
            topic::check_name(name)?;
            self.0.insert(alias, name.into());
        }
        self.0.get(&alias).map(|name| &**name).ok_or_else(|| {
            Reason::ProtocolError.because(format!("the topic alias {alias} was never set"))
        })
    }
}

/// The aliases that the broker sets. The first topics get one and keep it: reassigning would cost
/// a client with more topics than aliases three bytes on every message, and save it none.
#[derive(Default)]
pub struct ServerAliases {
    pub maximum: u16,
    assigned: HashMap<Box<[u8]>, u16>,
}

impl ServerAliases {
    /// The alias and the name to send for `name`. The caller must send them.
    pub fn abbreviate<'a>(&mut self, name: &'a [u8]) -> (Option<u16>, &'a [u8]) {
        if let Some(&alias) = self.assigned.get(name) {
            return (Some(alias), &[]);
        }
        let next = u16::try_from(self.assigned.len() + 1).ok().filter(|&next| next <= self.maximum);
        self.assigned.extend(next.map(|alias| (name.into(), alias)));
        (next, name)
    }
}
