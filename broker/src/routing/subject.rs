//! A message as routing sees it. Its properties are read only if something asks for them.

use std::cell::OnceCell;

use crate::{Dialects, Message, Properties, Value};

pub(crate) struct Subject<'a> {
    pub message: &'a Message,
    dialects: &'a Dialects,
    properties: OnceCell<Box<Properties>>,
}

impl<'a> Subject<'a> {
    #[inline]
    pub fn new(message: &'a Message, dialects: &'a Dialects) -> Self {
        Self { message, dialects, properties: OnceCell::new() }
    }

    pub fn properties(&self) -> &Properties {
        self.properties.get_or_init(|| Box::new(self.dialects.properties(self.message)))
    }

    pub fn header(&self, name: &str) -> Option<&Value> {
        Value::find(&self.properties().headers, name)
    }
}
