//! Counters that user closures update, with no contention between threads.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A counter that closures on any thread can add to. Clones share the value.
///
/// A row-wise closure runs once for each row, even if the rows are later shared or sorted, so each row is
/// counted once. Under a `limit`, some rows after the last required row may be counted too.
#[derive(Clone, Debug)]
pub struct Counter(Arc<AtomicU64>);

type Pending = Vec<(Counter, u64)>;

thread_local! {
    /// The uncommitted increments of this thread's task. `None` outside a stage.
    static PENDING: RefCell<Option<Pending>> = const { RefCell::new(None) };
}

impl Counter {
    /// Hidden because users get counters by name from a context, which lets a cluster aggregate them.
    #[doc(hidden)]
    pub fn from_count(count: u64) -> Self {
        Self(Arc::new(count.into()))
    }

    /// Adds `amount`. Inside a closure, the update becomes visible when the current task ends.
    #[inline]
    pub fn add(&self, amount: u64) {
        PENDING.with_borrow_mut(|pending| {
            let Some(pending) = pending else {
                self.0.fetch_add(amount, Relaxed);
                return;
            };
            match pending.iter_mut().find(|(counter, _)| Arc::ptr_eq(&counter.0, &self.0)) {
                Some((_, sum)) => *sum = sum.wrapping_add(amount),
                None => pending.push((self.clone(), amount)),
            }
        });
    }

    /// The current value.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// While this guard lives, the thread's increments are buffered until [`CounterScope::commit`].
pub(super) struct CounterScope(Option<Pending>);

impl CounterScope {
    pub(super) fn begin() -> Self {
        Self(PENDING.replace(Some(Vec::new())))
    }

    /// Ends the scope and discards its uncommitted increments.
    pub(super) fn discard(self) {
        PENDING.set(None);
    }

    pub(super) fn commit() {
        PENDING.with_borrow_mut(|pending| {
            for (counter, sum) in pending.iter_mut().flat_map(|pending| pending.drain(..)) {
                counter.0.fetch_add(sum, Relaxed);
            }
        });
    }
}

impl Drop for CounterScope {
    fn drop(&mut self) {
        Self::commit();
        PENDING.set(self.0.take());
    }
}
