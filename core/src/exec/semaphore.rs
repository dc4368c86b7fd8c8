//! A counting semaphore with cancellable waits and deadlock detection.
//!
//! A closure that holds a permit may run a nested job, whose tasks wait for other permits. Each thread
//! therefore has a stack of the permits that cannot be released until its current work ends, and a
//! stage copies its caller's stack to its workers. A thread that blocks with a non-empty stack registers
//! in a process-wide wait-for graph, and fails if its wait would close a cycle.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Job, TaskResult};
use crate::{Error, ErrorKind};

thread_local! {
    static HELD_PERMITS: RefCell<PermitStack> = const { RefCell::new(PermitStack(None)) };
}

/// The blocked threads whose stacks are not empty.
static WAITERS: Mutex<Vec<Arc<Waiter>>> = Mutex::new(Vec::new());

/// A fixed number of permits.
#[derive(Debug)]
pub struct Semaphore {
    capacity: usize,
    available: Mutex<usize>,
    released: Condvar,
}

/// A permit, which is released when dropped. Permits must be dropped in reverse order of acquisition.
pub struct Permit {
    semaphore: Arc<Semaphore>,
    _scope: PermitScope,
}

/// The permits that are held by the current work and by the closures that it is nested in.
#[derive(Clone)]
pub(super) struct PermitStack(Option<Arc<StackEntry>>);

struct StackEntry {
    /// The semaphore that was requested.
    requested: Arc<Semaphore>,
    /// The semaphore that gave the permit: `requested`, or an outer entry's `nested`.
    granted_by: Arc<Semaphore>,
    /// A one-permit semaphore that represents this permit, for nested jobs that request the same semaphore.
    nested: Arc<Semaphore>,
    parent: PermitStack,
}

/// Restores the thread's previous stack when dropped.
pub(super) struct PermitScope(PermitStack);

struct Waiter {
    semaphore: Arc<Semaphore>,
    held: PermitStack,
}

/// Removes a waiter from `WAITERS` when dropped.
struct Registration(Arc<Waiter>);

impl Semaphore {
    /// A semaphore with `capacity` permits.
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, available: Mutex::new(capacity), released: Condvar::new() })
    }

    /// Waits for a permit, unless `job` is stopped or the wait would deadlock.
    pub fn acquire(self: &Arc<Self>, job: &Job) -> TaskResult<Permit> {
        self.acquire_for(self, job)
    }

    /// As [`Semaphore::acquire`], but inside a closure that holds a permit of this semaphore, it waits
    /// for that permit. The closure is blocked meanwhile, so at most `capacity` holders make progress.
    pub(super) fn acquire_reentrant(self: &Arc<Self>, job: &Job) -> TaskResult<Permit> {
        let held = PermitStack::current();
        let outer = held.iter().find(|entry| Arc::ptr_eq(&entry.requested, self));
        outer.map_or(self, |entry| &entry.nested).acquire_for(self, job)
    }

    fn acquire_for(self: &Arc<Self>, requested: &Arc<Self>, job: &Job) -> TaskResult<Permit> {
        let parent = PermitStack::current();
        let mut available = self.available.lock();
        let registration = (*available == 0 && parent.0.is_some())
            .then(|| Registration::new(Arc::clone(self), parent.clone()))
            .transpose()?;
        job.wait_until(&self.released, &mut available, |&available| available > 0)?;
        *available -= 1;
        drop((available, registration));
        let entry = StackEntry {
            requested: Arc::clone(requested),
            granted_by: Arc::clone(self),
            nested: Self::new(1),
            parent,
        };
        Ok(Permit { semaphore: Arc::clone(self), _scope: PermitStack(Some(entry.into())).enter() })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *self.semaphore.available.lock() += 1;
        self.semaphore.released.notify_one();
    }
}

impl PermitStack {
    /// The current thread's stack.
    pub(super) fn current() -> Self {
        HELD_PERMITS.with_borrow(Self::clone)
    }

    /// Makes this the current thread's stack until the result is dropped.
    pub(super) fn enter(self) -> PermitScope {
        PermitScope(HELD_PERMITS.replace(self))
    }

    /// The entries, innermost first.
    fn iter(&self) -> impl Iterator<Item = &StackEntry> {
        std::iter::successors(self.0.as_deref(), |entry| entry.parent.0.as_deref())
    }
}

impl Drop for PermitScope {
    fn drop(&mut self) {
        HELD_PERMITS.set(self.0.clone());
    }
}

impl Registration {
    fn new(semaphore: Arc<Semaphore>, held: PermitStack) -> Result<Self, Error> {
        let waiter = Arc::new(Waiter { semaphore, held });
        let mut waiters = WAITERS.lock();
        waiters.push(Arc::clone(&waiter));
        if has_deadlock(&waiters) {
            waiters.pop();
            let message = "deadlock: a job that a closure started waits for a `Throttle` or a shared \
                dataset whose holders all wait for that closure; nest throttles in the same order in \
                every job, and compute shared datasets before the closures that read them";
            return Err(ErrorKind::Invalid(message.into()).into());
        }
        Ok(Self(waiter))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        WAITERS.lock().retain(|waiter| !Arc::ptr_eq(waiter, &self.0));
    }
}

/// Whether some subset of `waiters` holds every permit that its members wait for.
fn has_deadlock(waiters: &[Arc<Waiter>]) -> bool {
    let mut blocked: Vec<&Waiter> = waiters.iter().map(Arc::as_ref).collect();
    loop {
        let mut permits: Vec<_> = blocked.iter().flat_map(|waiter| waiter.held.iter()).collect();
        permits.sort_unstable_by_key(|&entry| std::ptr::from_ref(entry));
        permits.dedup_by_key(|entry| std::ptr::from_ref(*entry));
        let previous_count = blocked.len();
        blocked.retain(|Waiter { semaphore, .. }| {
            let granted = permits.iter().filter(|entry| Arc::ptr_eq(&entry.granted_by, semaphore));
            granted.count() == semaphore.capacity
        });
        if blocked.len() == previous_count {
            return !blocked.is_empty();
        }
    }
}
