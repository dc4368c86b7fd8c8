//! Delivers the output of parallel tasks to one consumer, in task order.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Job, TaskResult};
use crate::Result;
use crate::metrics::Phase;

/// Delivers chunks one at a time, on the thread that submits the next chunk in order. Threads that run
/// later tasks buffer their chunks and continue, until `window` chunks are buffered.
pub struct ReorderBuffer<'j, C, F> {
    job: &'j Job,
    ordered: bool,
    window: usize,
    state: Mutex<State<C>>,
    changed: Condvar,
    deliver: Mutex<F>,
}

struct State<C> {
    /// The task whose chunks are delivered next.
    turn: usize,
    /// Each task's buffered chunks. `None` marks the end of the task.
    parked: BTreeMap<usize, VecDeque<Option<C>>>,
    parked_chunks: usize,
    delivering: bool,
}

impl<'j, C, F: FnMut(C) -> Result<()>> ReorderBuffer<'j, C, F> {
    /// Buffers up to `chunks_per_thread` chunks per thread. Unless `ordered`, chunks are delivered in
    /// arrival order.
    pub fn new(job: &'j Job, ordered: bool, chunks_per_thread: usize, deliver: F) -> Self {
        let state = State { turn: 0, parked: BTreeMap::new(), parked_chunks: 0, delivering: false };
        let window = chunks_per_thread * job.config().threads;
        Self {
            job,
            ordered,
            window,
            state: Mutex::new(state),
            changed: Condvar::new(),
            deliver: Mutex::new(deliver),
        }
    }

    /// Adds the next chunk of `task`.
    pub fn submit(&self, task: usize, chunk: C) -> TaskResult {
        let queue_index = if self.ordered { task } else { 0 };
        let mut state = self.state.lock();
        self.job.wait_until(&self.changed, &mut state, |state| {
            state.parked_chunks < self.window || (queue_index == state.turn && !state.delivering)
        })?;
        state.parked_chunks += 1;
        self.park(state, queue_index, Some(chunk))
    }

    /// Marks `task` as having no more chunks.
    pub fn finish(&self, task: usize) -> TaskResult {
        if self.ordered { self.park(self.state.lock(), task, None) } else { Ok(()) }
    }

    fn park(
        &self,
        mut state: MutexGuard<'_, State<C>>,
        queue_index: usize,
        entry: Option<C>,
    ) -> TaskResult {
        state.parked.entry(queue_index).or_default().push_back(entry);
        if std::mem::replace(&mut state.delivering, true) {
            return Ok(());
        }
        // After a failure `delivering` stays set, so that nothing more is delivered.
        loop {
            let turn = state.turn;
            match state.parked.get_mut(&turn).and_then(VecDeque::pop_front) {
                Some(Some(chunk)) => {
                    self.job.check()?;
                    let _phase = Phase::Write.enter();
                    MutexGuard::unlocked(&mut state, || self.deliver.lock()(chunk))?;
                    state.parked_chunks -= 1;
                }
                Some(None) => {
                    state.parked.remove(&turn);
                    state.turn += 1;
                }
                None => break,
            }
            self.changed.notify_all();
        }
        state.delivering = false;
        self.changed.notify_all();
        Ok(())
    }
}
