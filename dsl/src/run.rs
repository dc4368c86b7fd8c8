//! Runs a local job: plans it, gives each operator an [`OperatorContext`], and collects the metrics.

use std::ops::Range;
use std::sync::Arc;

use ahash::AHashMap;
use parking_lot::Mutex;
use sortless_core::exec::{CallPolicy, Job, PipelineBuilder, PipelineCallback};
use sortless_core::metrics::Log;
use sortless_core::record::RowType;
use sortless_core::shuffle::Keyed;

use crate::backend::{TaskInputs, suspend_recording};
use crate::dataset::UntypedDataset;
use crate::file::InputFile;
use crate::metrics::Strategy;
use crate::plan::{ActionKind, Edge, Exchange, Node, Plan};
use crate::{Context, Metrics, Result};

/// The strategy that each keyed operator chose, by the number of the stage that it starts.
pub(crate) type StrategyByStage = AHashMap<usize, Strategy>;

/// The job, plan and node with which an operator executes.
#[derive(Clone, Copy)]
pub(crate) struct OperatorContext<'r> {
    pub(crate) cx: &'r Context,
    pub(crate) job: &'r Job,
    pub(crate) plan: &'r Plan,
    pub(crate) chosen: &'r Mutex<StrategyByStage>,
    pub(crate) node: &'r Node,
    /// The number of the operator's stage.
    pub(crate) stage: usize,
    /// `Some` if the job is one task of a distributed stage.
    pub(crate) task_inputs: Option<&'r dyn TaskInputs>,
}

/// The job's input assignment. A job that is not a task of a distributed stage reads the whole input.
impl OperatorContext<'_> {
    /// The files or file ranges that a source is to read, if not all of them.
    pub(crate) fn assigned_files(self) -> Option<Vec<InputFile>> {
        self.task_inputs?.get_files(self.node)
    }

    /// The range of splits or row positions that the operator is to output. It is `default` locally.
    pub(crate) fn get_range(self, default: Range<u128>) -> Range<u128> {
        self.task_inputs.and_then(|inputs| inputs.get_range(self.node)).unwrap_or(default)
    }

    /// Distinguishes the job from others that run the same stage.
    pub(crate) fn get_task_index(self) -> usize {
        self.task_inputs.map_or(0, TaskInputs::get_task_index)
    }

    /// Calls `callback` with the rows that other tasks have shuffled along `edge`, or, if the task has no
    /// such input, with the output of `compute`.
    pub(crate) fn read_shuffled_or(
        self,
        edge: Edge,
        row_type: &'static RowType,
        compute: &PipelineBuilder<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let Some(inputs) = self.task_inputs else { return compute(callback) };
        let shuffled = inputs.read_shuffled(self.job, edge, row_type, callback);
        shuffled.unwrap_or_else(|| inputs.observe(edge, compute, callback))
    }
}

impl<'r> OperatorContext<'r> {
    /// The exchange that the planner chose for this operator.
    pub(crate) fn exchange(self) -> Option<Exchange> {
        self.plan.exchange(self.node)
    }

    /// Calls `f` with the execution parameters of a keyed operator.
    pub(crate) fn keyed<R>(self, f: impl FnOnce(Keyed<'_>) -> R) -> R {
        let keep_partitions = self.exchange() == Some(Exchange::SortFree { keep_partitions: true });
        let report = &|strategy| _ = self.chosen.lock().insert(self.stage, strategy);
        f(Keyed { job: self.job, keep_partitions, report })
    }

    /// Returns the retry and throttle policy for this operator's user code, and its declared bytes per task.
    pub(crate) fn guard(self, can_fail: bool) -> (CallPolicy, usize) {
        let limits = self.plan.get_call_limits(self.node);
        let retries = if can_fail { self.job.config().retries } else { 0 };
        (CallPolicy { retries, throttle: limits.throttle }, limits.task_bytes)
    }

    /// Returns the pipeline builder of the operator's first input.
    pub(crate) fn upstream(
        self,
        input: &'r UntypedDataset<'_>,
    ) -> impl Fn(&mut PipelineCallback<'_>) -> Result<()> {
        self.input(Edge::Input(self.node.id(), 0), input)
    }

    /// Returns the pipeline builder of the operator's second input.
    pub(crate) fn second(
        self,
        input: &'r UntypedDataset<'_>,
    ) -> impl Fn(&mut PipelineCallback<'_>) -> Result<()> {
        self.input(Edge::Input(self.node.id(), 1), input)
    }

    /// Returns the pipeline builder of `input`, the dataset that feeds `edge`.
    pub(crate) fn input(
        self,
        edge: Edge,
        input: &'r UntypedDataset<'_>,
    ) -> impl Fn(&mut PipelineCallback<'_>) -> Result<()> {
        move |callback| {
            let compute = |context: Self, callback: &mut PipelineCallback<'_>| {
                input.compute(OperatorContext { node: &input.node, ..context }, callback)
            };
            let rows = |callback: &mut PipelineCallback<'_>| {
                self.with_edge_metrics(edge, &compute, callback)
            };
            #[cfg(feature = "testing")]
            if self.cx.backwards
                && self.node.kind == crate::plan::OperatorKind::Keyed
                && edge != Edge::Action
            {
                return crate::testing::backwards(self.job, input.row_type, &rows, callback);
            }
            self.read_shuffled_or(edge, input.row_type, &rows, callback)
        }
    }

    /// Calls `callback` with the pipeline that `compute` builds for `edge`. If metrics are enabled,
    /// attributes the work on each side of `edge` to its stage, and counts the rows that cross it.
    pub(crate) fn with_edge_metrics(
        self,
        edge: Edge,
        compute: &dyn Fn(Self, &mut PipelineCallback<'_>) -> Result<()>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let Some((log, row_counter)) = self.job.log().zip(self.plan.row_counter(edge)) else {
            return compute(self, callback);
        };
        let outer = log.switch_stage(row_counter.stage);
        let outcome = compute(Self { stage: row_counter.stage, ..self }, &mut |pipeline| {
            let inner = log.switch_stage(outer);
            let outcome = if row_counter.starts || row_counter.ends {
                callback(&row_counter.on(pipeline))
            } else {
                callback(pipeline)
            };
            log.switch_stage(inner);
            outcome
        });
        log.switch_stage(outer);
        outcome
    }
}

/// Plans a job and calls `work` to run it. Plan observers are notified before, and metrics observers after.
pub(crate) fn run_job(
    cx: &Context,
    root: &Node,
    action: ActionKind,
    work: &mut dyn FnMut(OperatorContext<'_>) -> Result<()>,
) -> Result<()> {
    let _suspended = suspend_recording();
    let (plan, observers) = (Plan::new(root, Some(action), cx)?, &cx.observers);
    observers.on_plan.iter().for_each(|observer| observer(&plan));
    let collects_metrics =
        !observers.on_metrics.is_empty() || !observers.on_progress.is_empty() || Log::is_traced();
    let log = collects_metrics
        .then(|| Log::new(action.name(), plan.stages.len(), observers.on_progress.clone()));
    let (job, chosen) = (Job::new(Arc::clone(&cx.runtime), plan.needs(), log), Mutex::default());
    let context = OperatorContext {
        cx,
        job: &job,
        plan: &plan,
        chosen: &chosen,
        node: root,
        stage: plan.stages.len(),
        task_inputs: None,
    };
    let outcome = job.on_stack(|| work(context));
    if let Some(log) = job.log().filter(|_| !observers.on_metrics.is_empty()) {
        let metrics = Metrics::new(
            cx,
            (action.name(), plan),
            (&job, log),
            &chosen.into_inner(),
            outcome.as_ref().err(),
        );
        observers.on_metrics.iter().for_each(|observer| observer(&metrics));
    }
    outcome
}
