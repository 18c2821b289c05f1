//! A connection hands the core all its requests, and takes all its events, in one turn.

use super::Event;

/// The state of a connection's client as the turn begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Reading,
    /// Its socket is full: leave its events in the core, where they use up its credit.
    Busy,
    /// It has hung up or is being closed: give it the events that it has earned, and no more.
    Gone,
}

#[derive(Debug)]
pub struct Turn {
    pub events: Vec<Event>,
    /// There is more to do at once. Otherwise the connection is woken when there is.
    pub again: bool,
    /// The connection should handle what its client has sent so far, and then close.
    pub ending: Option<Ending>,
    /// It is closed, and has had its last event.
    pub is_finished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    ShuttingDown,
    /// Another connection asked for its session.
    TakenOver,
    /// An operator closed it.
    Dismissed,
    /// Its token expired, or its user may no longer be in its virtual host. It is closed already.
    Revoked,
}
