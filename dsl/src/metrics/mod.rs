//! An action's metrics and advice: as a struct, as text, as JSON through serde, and as an HTML report.

mod advice;
mod charts;
mod report;
mod text;

pub use advice::{Advice, Rule, Severity};
pub use report::Report;
pub use sortless_core::metrics::{Counts, Phase, Phases, Progress, Task};
pub use sortless_core::shuffle::{Side, Strategy};

use std::collections::BTreeMap;

use serde::Serialize;
use sortless_core::exec::Job;
use sortless_core::metrics::{Log, StageLog};

use crate::run::StrategyByStage;
use crate::{Context, Error, Plan};

/// What one action did, as [`ContextBuilder::on_metrics`](crate::ContextBuilder::on_metrics) gets it.
/// It prints as the plan with each stage's figures, and then the counters and the advice.
///
/// ```
/// let (send, metrics) = std::sync::mpsc::channel();
/// let cx = sortless::Context::builder().on_metrics(move |job| _ = send.send(job.clone())).build()?;
/// cx.range(0..1000).map(|n| n % 10).distinct().count()?;
/// let stages = metrics.recv()?.stages;
/// assert_eq!((stages[1].shuffled_rows, stages[1].counts.rows_out), (1000, 10));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The action's name, such as `collect`.
    pub action: String,
    /// The error message, if the action failed.
    pub error: Option<String>,
    /// The elapsed time.
    pub seconds: f64,
    /// The context's thread count.
    pub threads: usize,
    /// The context's memory budget.
    pub budget_bytes: u64,
    /// The peak memory of the action's blocks. Tables and buffers are not included.
    pub peak_memory_bytes: u64,
    /// The context's peak disk usage, sampled at the end of each task.
    pub peak_disk_bytes: u64,
    /// Its stages, in the order of the plan.
    pub stages: Vec<Stage>,
    /// The tasks, in order of start time. There are at most about 8,000 records.
    pub tasks: Vec<Task>,
    /// The values of the context's named counters when the action ended.
    pub counters: BTreeMap<String, u64>,
    /// Recommended changes, the most severe first. A healthy job gets none.
    pub advice: Vec<Advice>,
    #[serde(skip)]
    pub(crate) plan: Plan,
}

/// Operators that run as one loop.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stage {
    /// The stage number, starting at one.
    pub number: usize,
    /// Its operators, with their labels.
    pub operators: Vec<String>,
    /// The numbers of the stages that the first operator reads.
    pub inputs: Vec<usize>,
    /// How the first operator brought equal keys together, if it is a keyed operator.
    pub strategy: Option<Strategy>,
    /// The number of rows received from the input stages, before any were combined.
    pub shuffled_rows: u64,
    /// The fraction of those rows that combiners merged into other rows, if the stage has combiners.
    pub combiner_hit_rate: Option<f64>,
    /// The size of each partition when the map tasks had finished.
    pub partition_bytes: Vec<u64>,
    /// The ratio of the largest partition size to the mean, if there are several partitions.
    pub skew: Option<f64>,
    /// The task count. A stage that needed no shuffle ran in the previous stage's tasks, and its time is
    /// counted there.
    pub tasks: u64,
    /// The largest input size of one task.
    pub largest_task_bytes: u64,
    /// The rows and bytes that the tasks processed.
    #[serde(flatten)]
    pub counts: Counts,
    /// The tasks' time, by phase.
    pub phases: Phases,
    /// The peak memory of the job's blocks, sampled at the end of each of this stage's tasks.
    pub peak_memory_bytes: u64,
}

impl Metrics {
    pub(crate) fn new(
        cx: &Context,
        (action, plan): (&str, Plan),
        (job, log): (&Job, &Log),
        chosen: &StrategyByStage,
        error: Option<&Error>,
    ) -> Self {
        let (logs, tasks) = log.take();
        let mut metrics = Self {
            action: action.to_owned(),
            error: error.map(Error::to_string),
            seconds: log.seconds(),
            threads: job.config().threads,
            budget_bytes: job.budget().total_bytes() as u64,
            peak_memory_bytes: job.pool().peak_held_bytes() as u64,
            peak_disk_bytes: tasks.iter().map(|task| task.disk_bytes).max().unwrap_or(0),
            stages: (1..=logs.len())
                .map(|number| Stage::new(number, &plan.stages[number - 1], &logs, chosen))
                .collect(),
            tasks,
            counters: cx.counters.counts(),
            advice: Vec::new(),
            plan,
        };
        if error.is_none() {
            metrics.advice = advice::advise(&metrics, job.config());
        }
        cx.backend.adjust_metrics(&mut metrics);
        metrics
    }

    /// The number of bytes that the action's sources read.
    pub fn input_bytes(&self) -> u64 {
        self.stages.iter().filter(|stage| stage.inputs.is_empty()).map(Stage::input_bytes).sum()
    }
}

impl Stage {
    fn new(
        number: usize,
        planned: &crate::plan::Stage,
        logs: &[StageLog],
        chosen: &StrategyByStage,
    ) -> Self {
        let StageLog {
            tasks,
            counts,
            phases,
            largest_task_bytes,
            peak_memory_bytes,
            partition_bytes,
            combiner_rows: (taken, sent),
        } = logs[number - 1].clone();
        let (largest, total) = (partition_bytes.iter().max(), partition_bytes.iter().sum::<u64>());
        let shuffled = planned.inputs.iter().filter(|_| planned.ends_other_stages);
        Self {
            number,
            operators: planned.operators.clone(),
            inputs: planned.inputs.to_vec(),
            strategy: chosen.get(&number).copied(),
            shuffled_rows: shuffled.map(|input| logs[input - 1].counts.rows_out).sum(),
            combiner_hit_rate: (taken > 0)
                .then(|| taken.saturating_sub(sent) as f64 / taken as f64),
            skew: largest
                .filter(|_| total > 0 && partition_bytes.len() > 1)
                .map(|&largest| largest as f64 * partition_bytes.len() as f64 / total as f64),
            partition_bytes,
            tasks,
            largest_task_bytes,
            counts,
            phases,
            peak_memory_bytes,
        }
    }

    /// The size of the stage's input files, or of its input rows if that is larger.
    fn input_bytes(&self) -> u64 {
        self.counts.file_bytes.max(self.counts.bytes_in)
    }
}
