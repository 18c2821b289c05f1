//! The promise under real faults, with the real binary on a real file system.
//!
//! All but one are ignored by default, since they take minutes and need root, e2fsprogs, xfsprogs
//! and strace:
//!
//! ```sh
//! cargo test --release --test durability -- --ignored --nocapture
//! ```

mod crashes;
mod full_disk;
mod image;
mod load;
mod memory;
mod retained;
mod system_calls;
mod trace;
