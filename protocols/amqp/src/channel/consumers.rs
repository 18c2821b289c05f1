//! Consumer tags. A tag is free again at `basic.cancel`, but the id behind it only once the core
//! has answered, since deliveries may still be on their way.

use std::collections::BTreeMap;

use amq_protocol::types::ShortString;
use slab::Slab;
use troika_broker::ConsumerId;

use crate::exception::{Code, Result};

#[derive(Default)]
pub struct Consumers {
    by_tag: BTreeMap<ShortString, ConsumerId>,
    tags: Slab<ShortString>,
}

impl Consumers {
    pub fn add(&mut self, tag: &ShortString) -> Result<ConsumerId> {
        if self.by_tag.contains_key(tag) {
            let tag = tag.as_str().escape_debug();
            return Err(
                Code::NotAllowed.because(format_args!("attempt to reuse consumer tag '{tag}'"))
            );
        }
        let id = self.tags.insert(tag.clone()) as ConsumerId;
        self.by_tag.insert(tag.clone(), id);
        Ok(id)
    }

    #[inline]
    pub fn tag(&self, id: ConsumerId) -> &str {
        self.tags[id as usize].as_str()
    }

    /// The client cancels it. [`Self::remove`] must follow.
    pub fn release_tag(&mut self, tag: &ShortString) -> Option<ConsumerId> {
        self.by_tag.remove(tag)
    }

    pub fn remove(&mut self, id: ConsumerId) -> ShortString {
        self.tags.remove(id as usize)
    }

    /// The core cancelled it. Returns its tag, unless the client is cancelling it too.
    pub fn lose(&mut self, id: ConsumerId) -> Option<ShortString> {
        let tag = self.tags.get(id as usize).filter(|tag| self.by_tag.get(*tag) == Some(&id))?;
        self.by_tag.remove(tag);
        Some(self.remove(id))
    }
}
