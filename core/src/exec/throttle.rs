//! Limits the number of concurrent calls to an external resource.

use std::sync::Arc;

use super::{Job, Permit, Semaphore, TaskResult};

/// Limits concurrent calls across all the operators and jobs that use it. Clones share the limit.
///
/// A throttled closure may run a nested job under the same throttle. The nested job's calls use the
/// closure's permit, one at a time. If nested jobs deadlock on several throttles, one of the jobs fails.
/// Both rules apply only if the closure starts the job on the thread that called the closure.
#[derive(Clone, Debug)]
pub struct Throttle(Arc<Semaphore>);

impl Throttle {
    /// Creates a throttle that allows up to `calls` concurrent calls.
    ///
    /// # Panics
    /// If `calls` is zero.
    pub fn new(calls: usize) -> Self {
        assert!(calls > 0, "a throttle must let some call through");
        Self(Semaphore::new(calls))
    }

    /// Waits for a permit. Its holder must not wait for another task of `job`.
    pub(super) fn acquire(&self, job: &Job) -> TaskResult<Permit> {
        self.0.acquire_reentrant(job)
    }
}

/// Two throttles are equal if one is a clone of the other.
impl PartialEq for Throttle {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
