//! One execution of an action: its memory budget, its share of the threads, and its cancellation.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::executor::PipelineExecutor;
use super::scheduler::Entry;
use super::{
    BatchProducer, Cancel, Interrupt, Pipeline, PlanProperties, Reader, Runtime, TaskResult, Worker,
};
use crate::memory::{BlockList, Pool};
use crate::metrics::{Log, Phase, StageLog};
use crate::record::RowType;
use crate::{Budget, Config, Error, ErrorKind, Result};

/// How often a blocked task checks whether it has been stopped. A notification wakes it immediately.
pub const STOP_POLL: Duration = Duration::from_millis(2);

/// How long a wait spins before it blocks. Most waits are shorter than parking and unparking a thread.
const SPIN_DURATION: Duration = Duration::from_micros(100);
/// The task index of a thread that has not claimed a task yet. Any cutoff stops such a thread.
pub(super) const UNCLAIMED: usize = usize::MAX - 1;

thread_local! {
    /// The stage-level index of the task that this thread has claimed, or `None` outside a stage. A
    /// pipeline inside the stage may index its own tasks differently.
    pub(super) static TASK: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The resources and limits that a job's plan specifies.
#[derive(Clone, Debug, Default)]
pub struct JobRequirements {
    /// The stack size that each thread needs for nested operator calls.
    pub stack_bytes: usize,
    /// The number of operators that may buffer rows at the same time.
    pub buffering_operator_count: usize,
    /// The tokens that can cancel the job.
    pub cancels: Vec<Cancel>,
    /// The maximum number of concurrent tasks.
    pub max_tasks: Option<usize>,
}

/// One execution of an action. Its stages run sequentially.
pub struct Job {
    pub(super) runtime: Arc<Runtime>,
    needs: JobRequirements,
    budget: Budget,
    pool: Pool,
    log: Option<Log>,
    /// The job's scheduler entry. `None` for a nested job (one started by another job's closure), which
    /// runs within the outer job's share.
    entry: Option<Entry>,
    /// The current stage's finished task count and estimated total task count.
    pub(super) progress: [AtomicUsize; 2],
    /// The first task of the current stage whose rows are not needed.
    pub(super) cutoff: AtomicUsize,
    /// The rows that a limit still needs from the current stage, or `usize::MAX` if it has no limit.
    pub(super) row_demand: AtomicUsize,
    numbers: AtomicUsize,
}

impl Job {
    /// Creates a job and, unless it is nested in another job, registers it with the scheduler.
    pub fn new(runtime: Arc<Runtime>, needs: JobRequirements, log: Option<Log>) -> Self {
        runtime.reclaimer.begin_job();
        Self {
            pool: runtime.pool.new_account(),
            log,
            entry: TASK
                .get()
                .is_none()
                .then(|| runtime.scheduler.enter(needs.max_tasks.unwrap_or(usize::MAX))),
            progress: Default::default(),
            budget: runtime.budget.shared_by(needs.buffering_operator_count),
            runtime,
            needs,
            cutoff: AtomicUsize::new(usize::MAX),
            row_demand: AtomicUsize::new(usize::MAX),
            numbers: AtomicUsize::new(1),
        }
    }

    /// The memory budget of this job's operators.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// Calls `f` with at least `JobRequirements::stack_bytes` of stack available.
    pub fn on_stack<R>(&self, f: impl FnOnce() -> R) -> R {
        stacker::maybe_grow(self.needs.stack_bytes, 2 * self.needs.stack_bytes, f)
    }

    /// The settings.
    pub fn config(&self) -> &Config {
        &self.runtime.config
    }

    /// The block pool. Allocations are charged to this job's account.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// The metrics log, if metrics are enabled.
    pub fn log(&self) -> Option<&Log> {
        self.log.as_ref()
    }

    /// Records the partition sizes of the current operator's shuffle. The sizes of two inputs are summed.
    pub fn record_partitions(&self, bytes: impl Iterator<Item = usize>) {
        self.note(|stage| {
            let before = std::mem::take(&mut stage.partition_bytes);
            stage.partition_bytes.extend(
                bytes
                    .enumerate()
                    .map(|(index, bytes)| bytes as u64 + before.get(index).unwrap_or(&0)),
            );
        });
    }

    pub(crate) fn note(&self, add: impl FnOnce(&mut StageLog)) {
        if let Some(log) = &self.log {
            log.note(add);
        }
    }

    /// Returns a non-zero number that is unique within this job.
    pub(crate) fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed) as u64
    }

    /// The number of threads that this job may currently use.
    pub(super) fn get_fair_share(&self) -> usize {
        let threads = self.config().threads;
        self.entry.map_or(threads.min(self.needs.max_tasks.unwrap_or(threads)), |entry| {
            self.runtime.scheduler.fair_share(entry, threads)
        })
    }

    /// Whether enough of the current stage's map tasks have finished for reducers to start (`slow_start`).
    pub(crate) fn may_reduce(&self) -> bool {
        let share = self.config().slow_start;
        share < 1.0 && self.get_completed_fraction() >= share
    }

    /// The estimated fraction of the current stage's tasks that have finished, from 0 to 1.
    pub(crate) fn get_completed_fraction(&self) -> f64 {
        let [done, tasks] = self.progress.each_ref().map(|count| count.load(Relaxed));
        done as f64 / tasks.max(done).max(1) as f64
    }

    /// Calls `work` on each participating thread, and returns each thread's result.
    ///
    /// # Errors
    /// The first error from any thread. The other threads stop at their next batch.
    ///
    /// # Panics
    /// Resumes the first panic from any thread, after all threads have stopped.
    pub fn run_stage<R: Send>(
        &self,
        pipeline: &dyn Pipeline,
        work: impl Fn(&mut Worker<'_, '_>) -> TaskResult<R> + Sync,
    ) -> Result<Vec<R>> {
        let results = Mutex::new(Vec::new());
        PipelineExecutor::run(self, pipeline.properties(), &|worker_state| {
            let result = work(&mut Worker::new(worker_state, pipeline))?;
            results.lock().push(result);
            Ok(())
        })?;
        Ok(results.into_inner())
    }

    /// Calls `work` with each of `items`, in parallel.
    ///
    /// # Errors
    /// As for [`Job::run_stage`].
    pub fn for_each<I: Send>(
        &self,
        items: Vec<I>,
        work: impl Fn(I) -> TaskResult + Sync,
    ) -> Result<()> {
        let (tasks, items) = (items.len(), Mutex::new(items.into_iter()));
        PipelineExecutor::run(self, PlanProperties::new(RowType::of::<()>(), tasks, None), &|_| {
            std::iter::from_fn(|| items.lock().next())
                .try_for_each(|item| self.check().and_then(|()| work(item)))
        })
    }

    /// Collects the rows of the task that `reader` has claimed into a block list.
    pub(crate) fn read_to_block_list(&self, reader: &mut dyn Reader) -> TaskResult<BlockList> {
        reader.take_blocks().map_or_else(|| self.keep(&mut |sink| reader.read(sink)), Ok)
    }

    /// Collects the rows that `feed` produces into a block list.
    pub(crate) fn keep(&self, feed: &mut BatchProducer<'_>) -> TaskResult<BlockList> {
        let mut block_list = BlockList::default();
        feed(&mut |rows| self.check().and_then(|()| Ok(block_list.push(self.pool(), rows)?)))?;
        block_list.rest(self.pool())?;
        Ok(block_list)
    }

    /// Stops `task` and every later task of the current stage.
    pub fn cut_off(&self, task: usize) {
        self.cutoff.fetch_min(task, Relaxed);
    }

    /// Whether the job has a [`Cancel`] token.
    pub fn is_cancellable(&self) -> bool {
        !self.needs.cancels.is_empty()
    }

    /// Declares that the current stage, or the next if none is running, needs at most `row_count` more rows.
    pub fn lower_row_demand(&self, row_count: usize) {
        self.row_demand.fetch_min(row_count, Relaxed);
    }

    /// The rows that the current stage still needs, if a limit ends it.
    pub fn row_demand(&self) -> Option<usize> {
        Some(self.row_demand.load(Relaxed)).filter(|&row_count| row_count < usize::MAX)
    }

    /// Runs `f`, and cuts off the stage at `task` if `f` is interrupted or panics. The cutoff must be set
    /// before the task's reader is dropped, because that drop may unblock waiting tasks.
    pub(super) fn run_or_cut_off<R>(
        &self,
        task: usize,
        f: impl FnOnce() -> TaskResult<R>,
    ) -> TaskResult<R> {
        struct CutOff<'j>(&'j Job, usize);
        impl Drop for CutOff<'_> {
            fn drop(&mut self) {
                self.0.cut_off(self.1);
            }
        }
        let guard = CutOff(self, task);
        f().inspect(|_| std::mem::forget(guard))
    }

    /// Returns an `Interrupt` if the job is cancelled, or if a limit or a failure has cut off this thread's
    /// task. A thread that is still claiming a task is stopped by any cutoff.
    pub fn check(&self) -> TaskResult {
        self.check_task(TASK.get().unwrap_or(UNCLAIMED))
    }

    #[inline]
    pub(super) fn check_task(&self, task: usize) -> TaskResult {
        if self.needs.cancels.iter().any(Cancel::is_cancelled) {
            return Err(Error::from(ErrorKind::Cancelled).into());
        }
        if task < self.cutoff.load(Relaxed) { Ok(()) } else { Err(Interrupt::Finished) }
    }

    /// Blocks until `ready` returns true or this thread's task is stopped. A task may wait only for earlier
    /// tasks, or for a throttle.
    pub fn wait_until<S>(
        &self,
        changed: &Condvar,
        state: &mut MutexGuard<'_, S>,
        ready: impl Fn(&S) -> bool,
    ) -> TaskResult {
        let mut began = None;
        loop {
            self.check()?;
            if ready(state) {
                return Ok(());
            }
            let _phase = Phase::Wait.enter();
            if began.get_or_insert_with(Instant::now).elapsed() < SPIN_DURATION {
                MutexGuard::unlocked(state, std::thread::yield_now);
            } else {
                changed.wait_for(state, STOP_POLL);
            }
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.entry.into_iter().for_each(|entry| self.runtime.scheduler.leave(entry));
        self.runtime.reclaimer.end_job();
    }
}
