//! Users, grants, and the rights that follow from them. Nothing here knows a queue or a message.

mod directory;
mod names;
mod rights;
mod topics;

pub(crate) use directory::Directory;
pub(crate) use names::{Names, Verb};
pub(crate) use rights::{Holder, Rights};
pub(crate) use topics::{Direction, Reach, check_rules};
