//! Runs one closure on the calling thread and on the idle pool threads that it requests.
//!
//! A `rayon::scope` waits for every job it spawned, even one that no thread has started. A small
//! stage would wait for a thread to wake, and a job nested in another's closure could wait for a
//! thread that is waiting for it. Here a worker that starts late finds its work item revoked.
//!
//! Work items are not rayon jobs. A thread that waits inside a user's `par_iter` would steal one, and
//! its tasks could then wait for the task below them on its stack. So the rayon pool has two sets of
//! threads: workers, which only serve the work queue, and spare threads, which stay in rayon's
//! scheduler and steal the jobs that a user's closure spawns on a worker.
//!
//! Invariants:
//! 1. A worker calls the closure only while it holds the read lock and the work item is `Some`.
//! 2. `run` sets the work item to `None` under the write lock before it returns or unwinds.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, RwLock};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{ErrorKind, Result};

/// The stack size of a main thread, because a closure may run on either the main thread or a worker.
const STACK_BYTES: usize = 8 << 20;

/// On the calling thread, the argument is a function that requests one more worker.
type Work<'w> = dyn Fn(Option<&dyn Fn()>) + Sync + 'w;

/// Has one worker fewer than the configured thread count, because the calling thread also runs tasks.
pub(super) struct WorkerPool {
    queue: Arc<WorkQueue>,
    pool: Option<ThreadPool>,
}

struct WorkQueue {
    /// An entry for each requested worker, or `None` once the pool is dropped.
    items: Mutex<Option<VecDeque<Arc<WorkItem>>>>,
    changed: Condvar,
}

struct WorkItem(RwLock<Option<*const Work<'static>>>);

// SAFETY: the closure is `Sync`, and the pointer is dereferenced only as invariant 1 says.
unsafe impl Send for WorkItem {}
// SAFETY: as above.
unsafe impl Sync for WorkItem {}

/// Revokes `item` when dropped, and waits for the workers that are running it.
struct RevokeGuard<'q> {
    queue: &'q WorkQueue,
    item: Arc<WorkItem>,
}

impl Drop for RevokeGuard<'_> {
    fn drop(&mut self) {
        if let Some(items) = &mut *self.queue.items.lock() {
            items.retain(|item| !Arc::ptr_eq(item, &self.item));
        }
        *self.item.0.write() = None;
    }
}

impl WorkQueue {
    /// A worker's main loop.
    fn run_worker(&self) {
        while let Some(item) = self.pop_item() {
            if let Some(guard) = item.0.try_read()
                && let Some(work) = *guard
            {
                // SAFETY: invariant 1 holds here, so by invariant 2 `run` has not returned.
                let work = unsafe { &*work };
                work(None);
            }
        }
    }

    fn pop_item(&self) -> Option<Arc<WorkItem>> {
        let mut items = self.items.lock();
        self.changed.wait_while(&mut items, |items| items.as_ref().is_some_and(VecDeque::is_empty));
        items.as_mut()?.pop_front()
    }
}

impl WorkerPool {
    pub(super) fn new(threads: usize) -> Result<Self> {
        // Every worker can block on a rayon job that blocks in turn, and one spare thread remains.
        let (worker_count, spare_count) = (threads - 1, threads);
        let builder = ThreadPoolBuilder::new()
            .num_threads(worker_count + spare_count)
            .stack_size(STACK_BYTES)
            .thread_name(move |index| match index.checked_sub(worker_count) {
                None => format!("sortless-{index}"),
                Some(spare_index) => format!("sortless-spare-{spare_index}"),
            });
        let to_error =
            |cause| ErrorKind::Resource { what: "threads", cause: std::io::Error::other(cause) };
        let pool = (worker_count > 0).then(|| builder.build()).transpose().map_err(to_error)?;
        let items = Mutex::new(Some(VecDeque::new()));
        let queue = Arc::new(WorkQueue { items, changed: Condvar::new() });
        if let Some(pool) = &pool {
            let queue = Arc::clone(&queue);
            pool.spawn_broadcast(move |thread| {
                if thread.index() < worker_count {
                    queue.run_worker();
                }
            });
        }
        Ok(Self { queue, pool })
    }

    /// Whether the current thread is a worker or a spare thread of this pool.
    pub(super) fn owns_current_thread(&self) -> bool {
        self.pool.as_ref().is_some_and(|pool| pool.current_thread_index().is_some())
    }

    /// Calls `work` on this thread, and on each worker that it requests. `work` must catch its own panics.
    pub(super) fn run(&self, work: &Work<'_>) {
        if self.pool.is_none() {
            return work(Some(&|| ()));
        }
        // SAFETY: only the lifetime changes, and invariants 1 and 2 end every use within it.
        let erased = unsafe { std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work) };
        let item = Arc::new(WorkItem(RwLock::new(Some(erased))));
        let guard = RevokeGuard { queue: &self.queue, item };
        work(Some(&|| {
            if let Some(items) = &mut *self.queue.items.lock() {
                items.push_back(Arc::clone(&guard.item));
            }
            self.queue.changed.notify_one();
        }));
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        *self.queue.items.lock() = None;
        self.queue.changed.notify_all();
    }
}
