//! Runs a stage on Spark. The driver and the workers make the same call: the driver submits the stage,
//! and the workers run its tasks.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use sortless_core::MAX_PARTITIONS;
use sortless_core::exec::{Interrupt, Job};
use sortless_core::metrics::{Log, Summary};

use super::check::{ClosureSample, Sample};
use super::connection::{Connection, decode, encode};
use super::shim::{Shim, StageResult, TaskSpec};
use super::shuffle_block::{FETCHES_PER_TASK, ShuffleWriter};
use super::tasks::{Output, ShuffleHandle, Tasks};
use super::worker::Worker;
use super::{Assignment, Cluster, journal};
use crate::metrics::Strategy;
use crate::plan::{Edge, Node};
use crate::run::OperatorContext;
use crate::{Context, ErrorKind, Plan, Record, Result};

/// Spark's driver holds some kilobytes for each task of a stage.
const MAX_TASKS: usize = 1 << 20;
/// Below this many waves, the task count is rounded up to a multiple of the slot count.
const EVEN_WAVES: usize = 4;

/// The context in which an operator is planned into Spark tasks and its stages are run.
#[derive(Clone, Copy)]
pub(crate) struct StagePlanner<'s> {
    pub(super) cx: &'s Context,
    pub(super) cluster: &'s Cluster,
    pub(super) plan: &'s Plan,
    /// `None` on a worker.
    pub(super) driver: Option<(OperatorContext<'s>, &'s Shim)>,
    /// The number of tasks that can run concurrently.
    pub(super) slots: usize,
    /// Whether the driver collects metrics.
    pub(super) collects_metrics: bool,
    pub(crate) node: &'s Node,
    pub(super) stage: usize,
}

/// The destination of a stage's output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StageDestination {
    /// Stored per task, without repartitioning.
    Cached,
    Partitions(usize),
    Driver,
}

/// The result that a task reports to the driver.
#[derive(Record)]
pub(super) struct Report {
    pub(super) stage: u64,
    pub(super) index: usize,
    pub(super) digest: u64,
    process: u64,
    outcome: Outcome,
    counts: Vec<(String, u64)>,
    summary: Summary,
    closure_samples: Vec<ClosureSample>,
}

/// A task's output row count and size in bytes, and its encoded return value.
type Outcome = ((u64, u64), Box<[u8]>);
type Work<'w, R> = dyn Fn(OperatorContext<'_>, &mut ShuffleWriter<'_>) -> Result<R> + Sync + 'w;

impl<'s> StagePlanner<'s> {
    /// The edge of the operator's input at index `side`.
    pub(super) fn edge(self, side: usize) -> Edge {
        Edge::Input(self.node.id(), side)
    }

    /// Runs `work` on the driver as a journal step. Workers replay its outcome.
    pub(super) fn step<R: Record>(
        self,
        what: &str,
        work: impl FnOnce(OperatorContext<'_>, &Shim) -> Result<R>,
    ) -> Result<R> {
        journal::step(what, &self.cluster.counters, None, || self.on_driver(work))
    }

    pub(super) fn on_driver<R>(
        self,
        work: impl FnOnce(OperatorContext<'_>, &Shim) -> Result<R>,
    ) -> Result<R> {
        let (context, shim) = self.driver.expect("only the driver takes steps");
        work(OperatorContext { node: self.node, stage: self.stage, ..context }, shim)
    }

    pub(super) fn report(self, strategy: Strategy) {
        self.driver.inspect(|&(context, _)| {
            OperatorContext { stage: self.stage, ..context }.keyed(|keyed| (keyed.report)(strategy))
        });
    }

    /// The number of tasks for an input of `bytes`, at most `max`.
    pub(super) fn task_count(self, bytes: u64, max: usize) -> usize {
        let by_size = usize::try_from(bytes.div_ceil(self.cluster.spark.task_input_bytes))
            .unwrap_or(usize::MAX)
            .max(1);
        let even = if by_size < EVEN_WAVES * self.slots {
            by_size.next_multiple_of(self.slots)
        } else {
            by_size
        };
        even.min(max).max(1)
    }

    /// The number of shuffle partitions for an input of `bytes`. If the size is unknown, uses the input's
    /// task count, `tasks`.
    pub(super) fn partition_count(self, bytes: Option<u64>, tasks: usize) -> usize {
        let by_size =
            || bytes.map_or(tasks.max(self.slots), |bytes| self.task_count(bytes, usize::MAX));
        self.cluster.partitions.unwrap_or_else(by_size).min(MAX_PARTITIONS)
    }

    /// Allocates the ID of a new shuffle output. A journal step checks that workers reach the same `what`.
    pub(super) fn create_shuffle_handle(
        self,
        what: &str,
        partitions: usize,
    ) -> Result<Arc<ShuffleHandle>> {
        self.step(what, |_, _| Ok(()))
            .map(|()| Arc::new(ShuffleHandle { id: journal::position(), partitions }))
    }

    /// Runs `work` in each of `tasks`, as a local job of this operator. Returns the stage's shuffle
    /// output and each task's return value.
    pub(super) fn run<R: Record>(
        self,
        tasks: &Tasks<'_>,
        exit: StageDestination,
        work: &Work<'_, R>,
    ) -> Result<(Output, Vec<R>)> {
        let encoded = |context: OperatorContext<'_>, out: &mut ShuffleWriter<'_>| {
            work(context, out).map(|value| encode::<R>(value.view()))
        };
        let (output, values) = self.run_task_range(tasks, 0..tasks.count, exit, &encoded)?;
        Ok((output, values.iter().map(|value| decode(value)).collect::<Result<_>>()?))
    }

    pub(super) fn run_task_range(
        self,
        tasks: &Tasks<'_>,
        some: Range<usize>,
        exit: StageDestination,
        work: &Work<'_, Vec<u8>>,
    ) -> Result<(Output, Vec<Box<[u8]>>)> {
        let operators = self.plan.stages[tasks.stage - 1].operators.join(" -> ");
        if some.len() > MAX_TASKS {
            let advice = "give it a `limit` if it has no end, or raise `Spark::task_input_bytes`";
            return Err(ErrorKind::Invalid(format!(
                "`{operators}` would take over {MAX_TASKS} tasks: {advice}"
            ))
            .into());
        }
        (tasks.prepare)(some.end)?;
        let partitions = match exit {
            StageDestination::Cached => 1,
            StageDestination::Partitions(count) => count,
            StageDestination::Driver => FETCHES_PER_TASK,
        };
        let what =
            format!("stage {}, in {} tasks for {partitions} partitions", tasks.stage, some.len());
        let sent = self.create_shuffle_handle(&what, partitions)?;
        let serve = |index, connection: &mut Connection| {
            self.serve(tasks, (&sent, some.start, index), work, connection)
        };
        let outcomes: Vec<Outcome> =
            journal::step(&what, &self.cluster.counters, Some(&serve), || {
                self.on_driver(|context, shim| {
                    self.submit_stage(
                        (context, shim),
                        tasks,
                        some.clone(),
                        (&sent, &operators, exit),
                    )
                })
            })?;
        let (sizes, values): (Vec<_>, _) = outcomes.into_iter().unzip();
        Ok((Output { sent, sizes: sizes.into() }, values))
    }

    fn submit_stage(
        self,
        (context, shim): (OperatorContext<'_>, &Shim),
        tasks: &Tasks<'_>,
        some: Range<usize>,
        (sent, name, exit): (&ShuffleHandle, &str, StageDestination),
    ) -> Result<Vec<Outcome>> {
        let place = |task| {
            let part = (tasks.part)(task);
            let first = part.files.iter().flat_map(|files| &files.1).next();
            let hosts =
                first.map(|share| share.hosts(&self.cx.storage)).transpose()?.unwrap_or_default();
            Ok(TaskSpec {
                hosts,
                inputs: part.rows.into_iter().filter_map(|rows| rows.1).collect(),
            })
        };
        let (placed, log) = (some.map(place).collect::<Result<Vec<_>>>()?, context.job.log());
        let StageResult { reports, partition_bytes } =
            shim.run((sent, name), &placed, &|done| {
                if let Err(Interrupt::Failed(cancelled)) = context.job.check() {
                    return Err(cancelled);
                }
                log.inspect(|log| log.report_progress(tasks.stage, done, placed.len()));
                Ok(log.map_or(0.0, Log::seconds))
            })?;

        let (counters, mut closure_samples) = (
            &self.cluster.counters,
            reports.iter().flat_map(|(report, _)| &report.closure_samples),
        );
        let before = counters.counts();
        let verified = closure_samples.try_for_each(|closure_sample| {
            tasks.checks[closure_sample.check].verify(context, closure_sample)
        });
        counters.set(&before);
        verified?;
        for (report, ended) in &reports {
            report.counts.iter().for_each(|(name, count)| counters.get(name).add(*count));
            log.inspect(|log| log.absorb(&report.summary, tasks.stage, report.process, *ended));
        }
        if let Some(log) = log.filter(|_| matches!(exit, StageDestination::Partitions(_))) {
            let outer = log.switch_stage(self.stage);
            context.job.record_partitions(partition_bytes.into_iter());
            log.switch_stage(outer);
        }
        Ok(reports.into_iter().map(|(report, _)| report.outcome).collect())
    }

    fn serve(
        self,
        tasks: &Tasks<'_>,
        (sent, first, index): (&ShuffleHandle, usize, usize),
        work: &Work<'_, Vec<u8>>,
        connection: &mut Connection,
    ) -> Result<()> {
        let (number, counters, chosen) = (first + index, &self.cluster.counters, Mutex::default());
        let log =
            self.collects_metrics.then(|| Log::new("task", self.plan.stages.len(), Vec::new()));
        log.as_ref().map(|log| log.switch_stage(self.stage));
        // A closure may trigger a `Cancel` during this task. The driver decides on those triggered earlier.
        let mut needs = self.plan.needs();
        needs.cancels.retain(|cancel| !cancel.is_cancelled());
        let job = Job::new(Arc::clone(&self.cx.runtime), needs, log);
        let mut assignment = Assignment::receive(
            number,
            (tasks.part)(number),
            (&job, &self.cx.storage),
            connection,
        )?;
        // Check the last task as well as the first, because it runs the closures of a `chain`'s second input.
        if self.cluster.spark.check_closures && [0, tasks.count - 1].contains(&number) {
            assignment.samples =
                tasks.checks.iter().map(|check| (check.edge(), Mutex::default())).collect();
        }
        let Self { cx, plan, node, stage, .. } = self;
        let context = OperatorContext {
            cx,
            job: &job,
            plan,
            chosen: &chosen,
            node,
            stage,
            task_inputs: Some(&assignment),
        };

        let (before, mut out) = (counters.counts(), ShuffleWriter::new(connection, index));
        let value = job.on_stack(|| work(context, &mut out))?;
        let added = |(name, count): (String, u64)| {
            (count.wrapping_sub(before.get(&name).copied().unwrap_or(0)), name)
        };
        let counts =
            counters.counts().into_iter().map(added).map(|(count, name)| (name, count)).collect();
        let summary = job.log().map_or_else(Vec::new, Log::summarize);
        let try_out = |(check, (_, sample)): (usize, &(Edge, Mutex<Sample>))| {
            let sample = std::mem::take(&mut *sample.lock());
            let digest = tasks.checks[check].digest(context, sample.rows, &sample.bytes);
            ClosureSample { check, rows: sample.rows, bytes: sample.bytes.into(), digest }
        };
        let closure_samples = assignment
            .samples
            .iter()
            .enumerate()
            .filter(|(_, it)| it.1.lock().rows > 0)
            .map(try_out)
            .collect();
        counters.set(&before);

        let (process, outcome) =
            (Worker::get().map_or(0, |worker| worker.id), ((out.rows, out.bytes), value.into()));
        let report = Report {
            stage: sent.id,
            index,
            digest: out.digest,
            process,
            outcome,
            counts,
            summary,
            closure_samples,
        };
        connection.put("report")?.put(encode::<Report>(report.view()))?.flush()
    }
}
