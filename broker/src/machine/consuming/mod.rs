//! A message's way out: consumers, the choice among them, delivery and settlement.

mod consumers;
mod deliver;
mod dispatch;
mod settle;
mod upkeep;

pub(super) use deliver::{Receiver, Sender};
pub(super) use dispatch::{Place, SELECTOR_WORK};
pub(super) use settle::unknown_tag;
