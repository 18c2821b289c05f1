//! The allocator.

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RELEASE_INTERVAL: Duration = Duration::from_millis(500);

/// Gives back at once what the calling thread has freed, such as all that recovery read.
pub fn release() {
    mimalloc::collect(true);
}

/// Left alone, mimalloc gives freed memory back only while more is being allocated. So a broker
/// that held its publishers back for want of memory would never see it return.
pub async fn keep_releasing() {
    loop {
        tokio::time::sleep(RELEASE_INTERVAL).await;
        mimalloc::collect(false);
    }
}
