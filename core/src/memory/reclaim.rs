//! Returns the pool's free memory to the operating system once a context is idle.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Pool;

/// Jobs that follow each other within this time reuse the pool's pages, which saves their page faults.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// Less free memory than this is not worth a thread.
const MIN_FREE_BYTES: usize = 8 << 20;

pub(crate) struct IdleReclaimer {
    pool: Pool,
    activity: Mutex<Activity>,
}

struct Activity {
    running_job_count: usize,
    last_job_end: Instant,
    has_timer_thread: bool,
}

impl IdleReclaimer {
    pub(crate) fn new(pool: Pool) -> Arc<Self> {
        let activity = Activity {
            running_job_count: 0,
            last_job_end: Instant::now(),
            has_timer_thread: false,
        };
        Arc::new(Self { pool, activity: Mutex::new(activity) })
    }

    pub(crate) fn begin_job(&self) {
        self.activity.lock().running_job_count += 1;
    }

    pub(crate) fn end_job(self: &Arc<Self>) {
        let mut activity = self.activity.lock();
        activity.running_job_count -= 1;
        activity.last_job_end = Instant::now();
        if !activity.has_timer_thread && self.pool.get_free_bytes() >= MIN_FREE_BYTES {
            let reclaimer = Arc::downgrade(self);
            let thread = std::thread::Builder::new().name("sortless-reclaim".into());
            // If the system refuses a thread, the end of the next job tries again.
            activity.has_timer_thread = thread.spawn(move || run_timer(&reclaimer)).is_ok();
        }
    }

    /// Releases the memory if the timeout has passed. Returns the time until it does, if the timer must go on.
    fn poll(&self) -> Option<Duration> {
        let mut activity = self.activity.lock();
        let is_idle = activity.running_job_count == 0;
        let remaining =
            IDLE_TIMEOUT.checked_sub(activity.last_job_end.elapsed()).filter(|_| is_idle);
        activity.has_timer_thread = remaining.is_some();
        drop(activity);
        if is_idle && remaining.is_none() {
            self.pool.release_free_memory();
        }
        remaining
    }
}

/// The thread holds no strong reference while it sleeps, so a dropped context frees its memory at once.
fn run_timer(reclaimer: &Weak<IdleReclaimer>) {
    while let Some(remaining) = reclaimer.upgrade().and_then(|reclaimer| reclaimer.poll()) {
        std::thread::sleep(remaining);
    }
}
