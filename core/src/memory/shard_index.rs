//! Assigns threads to shards round-robin, to reduce contention.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The current thread's shard index, in `0..count`.
pub(super) fn shard_index(count: usize) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Relaxed));
    NUMBER.with(|number| number % count)
}
