//! Runs one pipeline's tasks on the job's fair share of threads, and stops them on an error, a panic or a
//! limit.
//!
//! The calling thread always participates until the end, so a job never waits for a thread. Pool workers
//! join and leave between tasks, as the fair share changes.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tracing::Span;

use super::counter::CounterScope;
use super::job::{STOP_POLL, TASK, UNCLAIMED};
use super::semaphore::PermitStack;
use super::{BatchSink, Interrupt, Job, Pipeline, PlanProperties, Reader, TaskResult};
use crate::memory::{BlockList, Reservation};
use crate::metrics::{Log, MetricsScope};
use crate::{ErrorKind, Result};

pub(super) struct PipelineExecutor<'p> {
    job: &'p Job,
    properties: PlanProperties,
    /// The number of threads that have been requested and have not left, including the calling thread.
    threads: AtomicUsize,
    span: Span,
}

/// One thread's state in a `PipelineExecutor` run.
pub(super) struct WorkerState<'s> {
    pass: &'s PipelineExecutor<'s>,
    /// Requests one more pool worker. `None` except on the calling thread.
    request_worker: Option<&'s dyn Fn()>,
    metrics_scope: MetricsScope<'s>,
    has_task: bool,
}

impl<'p> PipelineExecutor<'p> {
    /// Calls `work` on each participating thread.
    pub(super) fn run(
        job: &'p Job,
        properties: PlanProperties,
        work: &(dyn Fn(&mut WorkerState<'_>) -> TaskResult + Sync),
    ) -> Result<()> {
        job.progress
            .iter()
            .zip([0, properties.tasks])
            .for_each(|(count, value)| count.store(value, Relaxed));
        let pass = Self {
            job,
            properties,
            threads: AtomicUsize::new(1),
            span: job.log().map_or(Span::none(), Log::pass_span),
        };
        let (error, panic) = (Mutex::new(None), Mutex::new(None));
        let held_permits = PermitStack::current();
        let is_nested = TASK.get().is_some() || job.runtime.workers.owns_current_thread();
        job.runtime.workers.run(&|request_worker| {
            let _permits = held_permits.clone().enter();
            let (outer_task, _tally) = (TASK.replace(Some(UNCLAIMED)), CounterScope::begin());
            let participate = || pass.participate(request_worker, is_nested, work);
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| job.on_stack(participate)));
            TASK.set(outer_task);
            match outcome {
                Ok(Ok(()) | Err(Interrupt::Finished)) => return,
                Ok(Err(Interrupt::Failed(failure))) => drop(error.lock().get_or_insert(failure)),
                Err(payload) => drop(panic.lock().get_or_insert(payload)),
            }
            job.cut_off(0);
        });
        // The cutoff applies to one stage only: between stages, only a `Cancel` interrupts a wait.
        job.cutoff.store(usize::MAX, Relaxed);
        job.row_demand.store(usize::MAX, Relaxed);
        pass.span.record("tasks", job.progress[0].load(Relaxed));
        if let Some(payload) = panic.into_inner() {
            panic::resume_unwind(payload);
        }
        error.into_inner().map_or(Ok(()), Err)
    }

    fn participate(
        &self,
        request_worker: Option<&dyn Fn()>,
        is_nested: bool,
        work: &dyn Fn(&mut WorkerState<'_>) -> TaskResult,
    ) -> TaskResult {
        let Some(_memory) = self.admit(request_worker.is_some(), is_nested)? else {
            self.threads.fetch_sub(1, Relaxed);
            return Ok(());
        };
        let metrics_scope = MetricsScope::begin(self.job.log(), self.job.pool(), &self.span);
        let mut worker_state =
            WorkerState { pass: self, request_worker, metrics_scope, has_task: false };
        worker_state.request_worker();
        let outcome = work(&mut worker_state);
        if request_worker.is_some() {
            self.span.record("number", worker_state.metrics_scope.stage());
        }
        outcome
    }

    /// Reserves `task_bytes` for this thread. The calling thread waits for the memory; a pool worker
    /// returns `None` instead. No holder of a reservation waits for another, so reservations cannot
    /// deadlock.
    fn admit(&self, is_caller: bool, is_nested: bool) -> TaskResult<Option<Reservation<'_>>> {
        let (pool, bytes, capacity) =
            (self.job.pool(), self.properties.task_bytes, self.job.budget().declared_bytes());
        let refuse = |problem: String| Err(crate::Error::from(ErrorKind::Invalid(problem)).into());
        if bytes > capacity {
            return refuse(format!(
                "`task_memory_bytes` asks for {bytes} bytes for each task, and `memory_bytes` leaves room for {capacity}"
            ));
        }
        match pool.reserve(bytes).filter(|_| is_caller || !self.must_free_memory()) {
            None if is_caller && is_nested => refuse(
                "a job that a closure has started cannot wait for its `task_memory_bytes`".into(),
            ),
            None if is_caller => {
                let _waiting = pool.wait_for_memory();
                loop {
                    self.job.check()?;
                    std::thread::sleep(STOP_POLL);
                    if let Some(reservation) = pool.reserve(bytes) {
                        return Ok(Some(reservation));
                    }
                }
            }
            reservation => Ok(reservation),
        }
    }

    /// Whether this stage's pool workers must release their reservations because another job is waiting for
    /// memory.
    fn must_free_memory(&self) -> bool {
        self.properties.task_bytes > 0 && self.job.pool().is_memory_awaited()
    }

    fn get_requested_threads(&self) -> usize {
        let admitted = self
            .job
            .budget()
            .declared_bytes()
            .checked_div(self.properties.task_bytes)
            .unwrap_or(usize::MAX);
        if self.must_free_memory() {
            1
        } else {
            self.job.get_fair_share().min(self.properties.tasks).min(admitted).max(1)
        }
    }
}

impl WorkerState<'_> {
    /// On the calling thread, requests pool workers until the stage has its target thread count.
    fn request_worker(&self) {
        let Some(request_worker) = self.request_worker else { return };
        let requested = self.pass.get_requested_threads();
        (self.pass.threads.fetch_max(requested, Relaxed)..requested).for_each(|_| request_worker());
    }

    /// Ends the thread's current task, if any. Returns whether the thread should claim another.
    fn finish_task_and_continue(&mut self) -> bool {
        let PipelineExecutor { job, properties, threads, .. } = self.pass;
        TASK.set(Some(UNCLAIMED));
        CounterScope::commit();
        if std::mem::take(&mut self.has_task) {
            self.metrics_scope
                .end_task(job.progress[0].fetch_add(1, Relaxed) + 1, properties.tasks);
        }
        if self.request_worker.is_some() {
            self.request_worker();
            return true;
        }
        let requested = self.pass.get_requested_threads();
        threads
            .try_update(Relaxed, Relaxed, |threads| (threads > requested).then(|| threads - 1))
            .is_err()
    }
}

/// One thread's handle for claiming and reading the tasks of a stage.
pub struct Worker<'w, 's> {
    worker_state: &'w mut WorkerState<'s>,
    job: &'s Job,
    reader: Box<dyn Reader + 'w>,
    task: usize,
    saw_end: bool,
}

impl<'w, 's> Worker<'w, 's> {
    pub(super) fn new(worker_state: &'w mut WorkerState<'s>, pipeline: &'w dyn Pipeline) -> Self {
        Self {
            job: worker_state.pass.job,
            worker_state,
            reader: pipeline.reader(),
            task: 0,
            saw_end: false,
        }
    }

    /// Claims the next task. Returns `None` if no task remains, or if this thread must leave the stage.
    pub fn claim(&mut self) -> TaskResult<Option<usize>> {
        if !self.worker_state.finish_task_and_continue() {
            return Ok(None);
        }
        let claimed = self.job.run_or_cut_off(0, || match self.reader.claim() {
            Err(Interrupt::Finished) => Ok(None),
            claimed => claimed,
        })?;
        self.saw_end = claimed.is_none();
        let Some(task) = claimed else { return Ok(None) };
        (self.task, self.worker_state.has_task) = (task, true);
        TASK.set(Some(task));
        self.worker_state.metrics_scope.start_task(task);
        self.job.check_task(task).map(|()| claimed)
    }

    /// Whether the last claim found the pipeline exhausted.
    pub(super) fn saw_end(&self) -> bool {
        self.saw_end
    }

    /// Sends the claimed task's rows to `sink`. If the task does not finish, all later tasks are stopped,
    /// because they may depend on its complete output.
    pub fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        let (job, task) = (self.job, self.task);
        job.run_or_cut_off(task + 1, || {
            self.reader.read(&mut |rows| {
                job.check_task(task)?;
                sink(rows)?;
                job.check_task(task)
            })
        })
    }

    /// Collects the claimed task's rows into a block list.
    pub fn read_to_block_list(&mut self) -> TaskResult<BlockList> {
        let job = self.job;
        job.run_or_cut_off(self.task + 1, || job.read_to_block_list(&mut *self.reader))
    }

    /// Claims tasks until `claim` returns `None`, and sends their rows to `sink`.
    pub fn read_all(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        while self.claim()?.is_some() {
            self.read(sink)?;
        }
        Ok(())
    }
}
