//! The core of Troika: routing, queues and sessions, with no knowledge of any wire format.

mod interface;
mod message;

pub use interface::*;
pub use message::*;

#[derive(Clone)]
pub struct Broker(std::sync::Arc<(troika_config::Settings, Dialects)>);
impl Broker {
    pub fn settings(&self) -> &troika_config::Settings {
        &self.0.0
    }
    pub fn dialects(&self) -> &Dialects {
        &self.0.1
    }
    pub fn count_inexpressible(&self) -> u64 {
        1
    }
}
