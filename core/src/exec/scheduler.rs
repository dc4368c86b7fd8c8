//! Divides a context's threads fairly among its running jobs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A job reduces other jobs' shares only after it has run this long. Until then its calling thread is
/// enough, and moving a thread between jobs costs a flush and refill of the thread's buffers.
const GRACE_PERIOD: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct FairScheduler {
    /// Sorted by ascending `cap`.
    jobs: Mutex<Vec<Entry>>,
    next_id: AtomicUsize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Entry {
    id: usize,
    /// The maximum number of threads that the job may use.
    cap: usize,
    began: Instant,
}

impl FairScheduler {
    pub(super) fn enter(&self, cap: usize) -> Entry {
        let (entry, mut jobs) = (
            Entry { id: self.next_id.fetch_add(1, Relaxed), cap, began: Instant::now() },
            self.jobs.lock(),
        );
        let index = jobs.partition_point(|other| other.cap <= cap);
        jobs.insert(index, entry);
        entry
    }

    pub(super) fn leave(&self, entry: Entry) {
        self.jobs.lock().retain(|other| *other != entry);
    }

    /// The max-min fair share of `entry`: an equal part of `threads`, plus a part of what capped jobs
    /// cannot use. It is at least one.
    pub(super) fn fair_share(&self, entry: Entry, mut threads: usize) -> usize {
        let jobs = self.jobs.lock();
        let mut rivals =
            jobs.iter().filter(|&other| *other == entry || other.began.elapsed() >= GRACE_PERIOD);
        for left in (1..=rivals.clone().count()).rev() {
            let Some(other) = rivals.next() else { break };
            let fair_share = other.cap.min(threads / left).max(1);
            if *other == entry {
                return fair_share;
            }
            threads = threads.saturating_sub(fair_share);
        }
        1
    }
}
