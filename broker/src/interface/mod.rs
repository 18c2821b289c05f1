//! What front-ends say to the core, and what it says back.
//!
//! A connection's requests take effect in order, and its events arrive in order. A reply arrives
//! only when the disk holds what it confirms, and nothing overtakes it, so a front-end writes
//! each event to the wire as it comes and never thinks about durability.

mod access;
mod command;
mod counters;
mod definitions;
mod event;
mod queue_settings;
mod session;
mod stream;
mod turn;
mod views;

pub use access::*;
pub use command::*;
pub use counters::*;
pub use definitions::*;
pub use event::*;
pub use queue_settings::*;
pub use session::*;
pub use stream::*;
pub use turn::*;
pub use views::*;
