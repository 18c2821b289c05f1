//! Sizes and intervals. None is part of the format, so any may differ from one start to the next.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The unit in which disk is given back. A larger batch gets a segment to itself.
    pub segment_bytes: u64,
    /// Journal that makes a checkpoint due, which bounds the replay at start-up.
    pub checkpoint_bytes: u64,
    /// Memory in unfolded changes that makes a checkpoint due.
    pub unfolded_bytes: usize,
    /// The longest that a change stays unfolded. Long, to be kind to flash.
    pub checkpoint_interval: Duration,
    /// How often to ask whether a checkpoint would give disk back.
    pub review_interval: Duration,
    /// Set aside for when the disk is full. The journal leaves half as much free for the index.
    pub reserve_bytes: u64,
    /// Free disk that spare segments stay clear of.
    pub kept_free_bytes: u64,
    /// How far sled's file may exceed its proportion before it is copied afresh.
    pub state_slack_bytes: u64,
    /// Pages and rows that one slice of maintenance handles: a few milliseconds.
    pub slice_items: usize,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            segment_bytes: 32 << 20,
            checkpoint_bytes: 64 << 20,
            unfolded_bytes: 8 << 20,
            checkpoint_interval: Duration::from_secs(3600),
            review_interval: Duration::from_secs(1),
            reserve_bytes: 64 << 20,
            kept_free_bytes: 0,
            state_slack_bytes: 32 << 20,
            slice_items: 256,
        }
    }
}

impl Options {
    /// So small that a few dozen messages reach every path.
    #[cfg(feature = "simulation")]
    pub fn tiny() -> Options {
        Options {
            segment_bytes: 2048,
            checkpoint_bytes: 4096,
            unfolded_bytes: 16 << 10,
            checkpoint_interval: Duration::from_secs(5),
            review_interval: Duration::from_millis(100),
            reserve_bytes: 32 << 10,
            kept_free_bytes: 0,
            state_slack_bytes: 2048,
            slice_items: 3,
        }
    }

    /// What one slice of maintenance writes or copies, unless a single item is larger.
    pub(crate) fn slice_bytes(&self) -> usize {
        self.slice_items * 512
    }
}
