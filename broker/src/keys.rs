//! Handles to the core's objects. One that outlives its object finds nothing.

slotmap::new_key_type! {
    pub(crate) struct VhostKey;
    pub(crate) struct ExchangeKey;
    pub(crate) struct BindingKey;
    pub(crate) struct QueueKey;
    pub(crate) struct ConnectionKey;
    pub(crate) struct ChannelKey;
    pub(crate) struct ConsumerKey;
}

/// Names an object on disk, and is never used twice.
pub(crate) type Id = u64;

/// Milliseconds on the core's clock, which starts near the wall clock and never steps.
pub(crate) type Time = u64;

pub(crate) const NEVER: Time = Time::MAX;
