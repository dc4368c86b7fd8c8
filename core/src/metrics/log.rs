//! The task metrics of one job. Memory use is bounded, regardless of the task count.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use tracing::field::Empty;
use tracing::{Dispatch, Span, debug_span, info_span};

use super::{Counts, Phase, Phases, THREAD_METRICS, ThreadMetrics};
use crate::memory::Pool;

/// Above this many records, adjacent records are merged so that each covers up to twice as many tasks.
const MAX_RECORDS: usize = 8192;
/// The minimum interval between progress reports.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

/// The metrics of one task. In a job with very many tasks, it covers several consecutive tasks of one
/// thread.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Task {
    /// The stage number, starting at one.
    pub stage: usize,
    /// The thread index, starting at zero.
    pub thread: usize,
    /// The number of tasks that this record covers. It is zero for an operator's work between tasks.
    pub tasks: u64,
    /// The start time, in seconds since the job started.
    pub start: f64,
    /// The end time, in seconds since the job started.
    pub end: f64,
    /// The rows and bytes processed.
    #[serde(flatten)]
    pub counts: Counts,
    /// The time spent in each phase.
    pub phases: Phases,
    /// The size of the job's in-memory blocks when the task ended.
    pub memory_bytes: u64,
    /// The size of the context's spilled blocks when the task ended.
    pub disk_bytes: u64,
}

/// The totals of one stage.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct StageLog {
    pub tasks: u64,
    pub counts: Counts,
    pub phases: Phases,
    /// The largest input of any one task.
    pub largest_task_bytes: u64,
    pub peak_memory_bytes: u64,
    /// The partition sizes of the shuffle that feeds the stage's first operator.
    pub partition_bytes: Vec<u64>,
    /// The input and output row counts of that operator's combiners.
    pub combiner_rows: (u64, u64),
}

/// The progress of a running job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The number of the running stage, starting at one. Stages may run out of numerical order.
    pub stage: usize,
    /// The number of stages in the plan.
    pub stages: usize,
    /// The stage's finished task count. It restarts from zero on each pass of a multi-pass stage.
    pub tasks_done: usize,
    /// The stage's estimated task count, if known.
    pub tasks: Option<usize>,
    /// The time since the job began.
    pub elapsed: Duration,
}

type Observers = Vec<Arc<dyn Fn(&Progress) + Send + Sync>>;

/// The metrics log of one job. It also emits `tracing` spans named `job`, `stage` and `task`.
pub struct Log {
    began: Instant,
    /// The current stage: the one whose first operator is running.
    stage: AtomicUsize,
    pub(super) state: Mutex<State>,
    on_progress: Observers,
    /// The earliest time of the next `on_progress` call.
    due: Mutex<Instant>,
    span: Span,
    dispatch: Dispatch,
}

/// The thread or process that ran a task.
#[derive(PartialEq)]
pub(super) enum Runner {
    Thread(ThreadId),
    /// A process of a cluster.
    Process(u64),
}

pub(super) struct State {
    pub(super) stages: Vec<StageLog>,
    threads: Vec<(Runner, Vec<Task>)>,
    records: usize,
    tasks_per_record: u64,
}

impl Log {
    /// Whether a `tracing` subscriber has enabled this library's spans.
    pub fn is_traced() -> bool {
        tracing::span_enabled!(target: "sortless", tracing::Level::INFO)
    }

    /// Creates the log of `action`, whose plan has `stages` stages.
    pub fn new(action: &str, stages: usize, on_progress: Observers) -> Self {
        let (began, threads) = (Instant::now(), Vec::new());
        Self {
            began,
            stage: AtomicUsize::new(stages),
            state: Mutex::new(State {
                stages: vec![StageLog::default(); stages],
                threads,
                records: 0,
                tasks_per_record: 1,
            }),
            on_progress,
            due: Mutex::new(began),
            span: info_span!(target: "sortless", "job", action, stages),
            dispatch: tracing::dispatcher::get_default(Dispatch::clone),
        }
    }

    /// Records that the first operator of `stage` is running, and returns the previous stage.
    pub fn switch_stage(&self, stage: usize) -> usize {
        self.stage.swap(stage, Relaxed)
    }

    /// Updates the totals of the current stage.
    pub(crate) fn note(&self, add: impl FnOnce(&mut StageLog)) {
        add(&mut self.state.lock().stages[self.stage.load(Relaxed) - 1]);
    }

    /// Creates the span for one pass over a stage's tasks.
    pub(crate) fn pass_span(&self) -> Span {
        info_span!(target: "sortless", parent: &self.span, "stage", number = Empty, tasks = Empty)
    }

    /// Reports to the observers that `done` of a stage's `tasks` have finished, at most once per
    /// `PROGRESS_INTERVAL`.
    pub fn report_progress(&self, stage: usize, done: usize, tasks: usize) {
        if let Some(mut due) = self.due.try_lock().filter(|due| **due <= Instant::now()) {
            let (stages, tasks) =
                (self.state.lock().stages.len(), (tasks < usize::MAX).then_some(tasks.max(done)));
            let progress =
                Progress { stage, stages, tasks_done: done, tasks, elapsed: self.began.elapsed() };
            self.on_progress.iter().for_each(|observer| observer(&progress));
            *due = Instant::now() + PROGRESS_INTERVAL;
        }
    }

    /// The seconds since the job began.
    pub fn seconds(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    /// Takes each stage's totals, and the task records in order of start time.
    pub fn take(&self) -> (Vec<StageLog>, Vec<Task>) {
        let mut state = self.state.lock();
        let mut tasks: Vec<_> = state.threads.drain(..).flat_map(|(_, tasks)| tasks).collect();
        tasks.sort_by(|a, b| a.start.total_cmp(&b.start));
        (std::mem::take(&mut state.stages), tasks)
    }
}

impl State {
    pub(super) fn add(&mut self, mut task: Task, id: Runner) {
        let totals = &mut self.stages[task.stage - 1];
        totals.tasks += task.tasks;
        totals.counts += task.counts;
        totals.phases += task.phases;
        totals.largest_task_bytes =
            totals.largest_task_bytes.max(task.counts.bytes_in.max(task.counts.file_bytes));
        totals.peak_memory_bytes = totals.peak_memory_bytes.max(task.memory_bytes);

        task.thread = self.threads.iter().position(|thread| thread.0 == id).unwrap_or_else(|| {
            self.threads.push((id, Vec::new()));
            self.threads.len() - 1
        });
        self.file(task);
        // Records of different stages cannot be merged, so the limit grows with the stage count.
        if self.records > MAX_RECORDS + 2 * self.stages.len() * self.threads.len() {
            (self.records, self.tasks_per_record) = (0, self.tasks_per_record.saturating_mul(2));
            let all: Vec<_> =
                self.threads.iter_mut().flat_map(|thread| std::mem::take(&mut thread.1)).collect();
            all.into_iter().for_each(|task| self.file(task));
        }
    }

    fn file(&mut self, task: Task) {
        let records = &mut self.threads[task.thread].1;
        match records.last_mut() {
            Some(last)
                if last.stage == task.stage && last.tasks + task.tasks <= self.tasks_per_record =>
            {
                (last.tasks, last.end) = (last.tasks + task.tasks, task.end);
                last.counts += task.counts;
                last.phases += task.phases;
                last.memory_bytes = last.memory_bytes.max(task.memory_bytes);
                last.disk_bytes = last.disk_bytes.max(task.disk_bytes);
            }
            _ => {
                records.push(task);
                self.records += 1;
            }
        }
    }
}

/// Collects one thread's metrics during a pass over a stage's tasks, if the job has a log.
pub(crate) struct MetricsScope<'s> {
    log: Option<&'s Log>,
    pool: &'s Pool,
    pass: &'s Span,
    /// The stage of the last recorded task.
    stage: Option<usize>,
    /// The span of the current task.
    task: Option<tracing::span::EnteredSpan>,
    /// The outer job's metrics, if this job is nested. They are restored on drop.
    outer: Option<ThreadMetrics>,
}

impl<'s> MetricsScope<'s> {
    pub(crate) fn begin(log: Option<&'s Log>, pool: &'s Pool, pass: &'s Span) -> Self {
        let outer = THREAD_METRICS.replace(log.map(|_| ThreadMetrics::new(Instant::now())));
        Self { log, pool, pass, stage: None, task: None, outer }
    }

    /// Opens the span of the task that this thread has just claimed.
    pub(crate) fn start_task(&mut self, number: usize) {
        self.task = self.log.map(|log| {
            let span = || {
                debug_span!(target: "sortless", parent: self.pass, "task", number, stage = Empty, rows_in = Empty,
                    bytes_in = Empty, rows_out = Empty, bytes_out = Empty, spilled_bytes = Empty, retries = Empty)
            };
            if self.pass.is_disabled() { Span::none() } else { tracing::dispatcher::with_default(&log.dispatch, span) }.entered()
        });
    }

    /// Records the current task, if any, and reports that `done` of the pass's `tasks` have finished.
    pub(crate) fn end_task(&mut self, done: usize, tasks: usize) {
        let Some(log) = self.log.filter(|_| self.task.is_some()) else { return };
        let stage = self.record(log);
        log.report_progress(stage, done, tasks);
    }

    /// Moves this thread's metrics to `log`, and returns the stage that they were attributed to.
    fn record(&mut self, log: &Log) -> usize {
        let reading = super::with_reading(|reading| {
            reading.switch_phase(Phase::Map);
            std::mem::replace(reading, ThreadMetrics::new(reading.since))
        });
        let ThreadMetrics { since, phases, mut counts, traffic, .. } =
            reading.expect("metrics are recorded while a `MetricsScope` exists");
        let first = traffic.iter().map(|&(stage, _)| stage).min();
        let stage = *self.stage.insert(first.or(self.stage).unwrap_or(log.stage.load(Relaxed)));
        traffic.iter().filter(|traffic| traffic.0 == stage).for_each(|traffic| counts += traffic.1);
        if let Some(span) = self.task.take() {
            let Counts { rows_in, bytes_in, rows_out, bytes_out, spilled_bytes, retries, .. } =
                counts;
            tracing::record_all!(
                span,
                stage,
                rows_in,
                bytes_in,
                rows_out,
                bytes_out,
                spilled_bytes,
                retries
            );
        }

        let (end, tasks) = ((since - log.began).as_secs_f64(), first.is_some().into());
        let (memory_bytes, disk_bytes) =
            (self.pool.held_bytes() as u64, self.pool.spilled_bytes().0);
        let mut state = log.state.lock();
        traffic
            .iter()
            .filter(|traffic| traffic.0 != stage)
            .for_each(|&(later, counts)| state.stages[later - 1].counts += counts);
        state.add(
            Task {
                stage,
                thread: 0,
                tasks,
                start: end - phases.total(),
                end,
                counts,
                phases,
                memory_bytes,
                disk_bytes,
            },
            Runner::Thread(std::thread::current().id()),
        );
        stage
    }

    /// The stage of the last recorded task, or else the log's current stage.
    pub(crate) fn stage(&self) -> Option<usize> {
        self.stage.or(self.log.map(|log| log.stage.load(Relaxed)))
    }
}

impl Drop for MetricsScope<'_> {
    fn drop(&mut self) {
        self.log.map(|log| self.record(log));
        THREAD_METRICS.set(self.outer.take());
    }
}
