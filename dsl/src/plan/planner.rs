//! Fuses row-wise operators into stages, ends a stage at each shuffle, and selects each exchange's kind.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use smallvec::SmallVec;
use sortless_core::exec::{JobRequirements, RowCounter, Throttle};
use sortless_core::{ErrorKind, MAX_PARTITIONS, Result, Shuffle};

use super::{ActionKind, AdviceTarget};
use super::{Node, OperatorKind, OperatorOptions, with_stack_space};
use crate::Context;
use crate::op::SampleMethod;

/// The stack size reserved per operator, and per stage, with headroom for debug builds. Untouched stack
/// pages cost nothing.
const STACK_BYTES: (usize, usize) = (16 << 10, 128 << 10);

const SPARK_CAPS: &str =
    "a cap cannot be kept across machines; set `spark.cores.max` or `spark.executor.instances`";

/// How rows get from one stage to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exchange {
    /// `keep_partitions` is set if a later operator can reuse the output partitioning.
    SortFree {
        keep_partitions: bool,
    },
    /// A sort-based shuffle.
    Sorted,
    Range,
    /// Partitioning by a user closure.
    Custom,
    /// A sort of which only this many leading rows are read.
    TopN(usize),
    /// A limit: this many leading rows, without a shuffle.
    First(usize),
    /// All the rows, cached for several consumers.
    Keep,
}

/// An edge of the operator graph, identified by its consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Edge {
    /// Into an operator: its node ID, and the zero-based index of the input.
    Input(usize, usize),
    /// Into the cache of the shared node with this ID.
    Cached(usize),
    Action,
}

/// What downstream operators require of an operator's output.
#[derive(Clone, Copy, Default)]
struct Requirements {
    /// Only this many leading rows are read.
    rows: Option<usize>,
    /// A downstream operator can reuse a partitioning by key.
    by_key: bool,
    /// The row order cannot affect the result.
    in_any_order: bool,
    /// One row may become several before the next limit.
    may_expand: bool,
    /// A limit may stop reading before the last row.
    may_stop_early: bool,
}

/// An operator's throttle and declared memory, merged from all the handles through which one job reads it.
#[derive(Clone, Debug, Default)]
pub(crate) struct CallLimits {
    pub(crate) throttle: Option<Throttle>,
    pub(crate) task_bytes: usize,
}

/// The stages of a job. Print it to see them, with each shuffle's kind and the reason for it.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) stages: Vec<Stage>,
    exchanges: AHashMap<usize, Exchange>,
    /// How many rows each `limit`, `skip` and source reads, where that is not all.
    rows_read: AHashMap<usize, usize>,
    /// The sources whose rows may each become several before the next limit.
    expanded_sources: AHashSet<usize>,
    /// The sources that a limit may stop before their end.
    limited_sources: AHashSet<usize>,
    call_limits: AHashMap<usize, CallLimits>,
    /// The stage that computes each shared node.
    shared: AHashMap<usize, usize>,
    row_counters: AHashMap<Edge, RowCounter>,
    needs: JobRequirements,
    /// The total memory per task that the plan's operators have declared.
    pub(crate) task_bytes: usize,
}

/// Operators that run as one loop.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stage {
    /// The stages that its first operator reads, numbered from one.
    pub(crate) inputs: SmallVec<[usize; 2]>,
    pub(crate) operators: Vec<String>,
    /// The output edge of each operator.
    edges: Vec<Edge>,
    /// The number of row-buffering operators that may run in one pipeline with this stage. It includes
    /// those of upstream stages, because any shuffle but a sort's may be skipped at run time.
    buffering_operator_count: usize,
    /// The advice target of each operator.
    pub(crate) advice_targets: Vec<Option<AdviceTarget>>,
    /// Whether its first operator consumes the output of other stages.
    pub(crate) ends_other_stages: bool,
    /// Whether its first operator sorts rows whose order nothing uses.
    pub(crate) has_unused_sort: bool,
    /// The exchange that ends the stage and the title of its operator. `None` for the last stage.
    pub(crate) exit: Option<(Exchange, String)>,
}

impl Plan {
    pub(crate) fn new(root: &Node, action: Option<ActionKind>, cx: &Context) -> Result<Self> {
        if cx.backend.is_distributed() && action == Some(ActionKind::Fold) {
            return Err(not_on_spark(
                "fold",
                "its accumulator need not be a `Record`, so it cannot leave a task; use `reduce` or `fold_by_key`",
            ));
        }
        let (stages, exchanges, rows_read, shared, row_counters, needs) = Default::default();
        let mut plan = Self {
            stages,
            exchanges,
            rows_read,
            expanded_sources: AHashSet::new(),
            limited_sources: AHashSet::new(),
            call_limits: AHashMap::new(),
            shared,
            row_counters,
            needs,
            task_bytes: 0,
        };
        let demand = Requirements {
            in_any_order: action.is_some_and(ActionKind::ignores_order),
            ..Requirements::default()
        };
        let mut last = plan.add(root, demand, cx)?;
        last.operators.extend(action.map(|action| action.name().to_owned()));
        last.edges.push(Edge::Action);
        plan.close(last);
        Ok(plan)
    }

    /// Adds a stage that is complete, and returns its number.
    fn close(&mut self, stage: Stage) -> usize {
        let (number, last) = (self.stages.len() + 1, stage.edges.len() - 1);
        let row_counter =
            |index| RowCounter { stage: number, starts: index == 0, ends: index == last };
        self.row_counters.extend(
            stage.edges.iter().enumerate().map(|(index, &edge)| (edge, row_counter(index))),
        );
        self.stages.push(stage);
        number
    }

    /// The row counter of `edge`, which gives its stage and whether it is that stage's first or last edge.
    pub(crate) fn row_counter(&self, edge: Edge) -> Option<RowCounter> {
        self.row_counters.get(&edge).copied()
    }

    /// The exchange that feeds `node`, if it starts a stage.
    pub(crate) fn exchange(&self, node: &Node) -> Option<Exchange> {
        self.exchanges.get(&node.id()).copied()
    }

    /// How many rows of its input a `limit`, a `skip` or a source reads, if not all.
    pub(crate) fn rows_read(&self, node: &Node) -> Option<usize> {
        self.rows_read.get(&node.id()).copied()
    }

    /// Whether one row of `source` may become several before the next limit.
    pub(crate) fn may_expand(&self, source: &Node) -> bool {
        self.expanded_sources.contains(&source.id())
    }

    /// Whether a limit may stop `source` before its end.
    pub(crate) fn may_stop_early(&self, source: &Node) -> bool {
        self.limited_sources.contains(&source.id())
    }

    /// The throttle and declared memory of `node` in this job.
    pub(crate) fn get_call_limits(&self, node: &Node) -> CallLimits {
        self.call_limits.get(&node.id()).cloned().unwrap_or_default()
    }

    /// The job's requirements, including enough stack for the nested calls of all its operators.
    pub(crate) fn needs(&self) -> JobRequirements {
        let stack_bytes = self
            .stages
            .iter()
            .map(|stage| stage.operators.len() * STACK_BYTES.0 + STACK_BYTES.1)
            .sum();
        let buffering_operator_count =
            self.stages.iter().map(|stage| stage.buffering_operator_count).max().unwrap_or(0);
        JobRequirements { stack_bytes, buffering_operator_count, ..self.needs.clone() }
    }

    /// Plans `node`, and returns its stage, to which the caller can append operators.
    fn add(&mut self, node: &Node, demand: Requirements, cx: &Context) -> Result<Stage> {
        let mut stage = Stage { operators: vec!["kept rows".into()], ..Stage::default() };
        let Some(inputs) = node.inputs() else {
            stage.operators[0] += &format!(" of {}", node.title());
            return Ok(stage);
        };
        self.add_call_limits(node, cx)?;
        if !node.is_shared() {
            return with_stack_space(|| self.add_operator(node, &inputs, demand, cx));
        }
        let is_first_handle = !self.shared.contains_key(&node.id());
        if is_first_handle {
            let mut upstream = with_stack_space(|| {
                self.add_operator(
                    node,
                    &inputs,
                    Requirements { by_key: true, ..Requirements::default() },
                    cx,
                )
            })?;
            upstream.edges.push(Edge::Cached(node.id()));
            let number =
                self.close(Stage { exit: Some((Exchange::Keep, node.title())), ..upstream });
            self.shared.insert(node.id(), number);
        }
        let number = self.shared[&node.id()];
        // The stage that fills the cache shows only the first handle's label.
        if let Some(label) = node.options.lock().label.clone().filter(|_| !is_first_handle) {
            stage.operators[0] += &format!(" {label:?}");
        }
        stage.inputs.push(number);
        Ok(stage)
    }

    fn add_operator(
        &mut self,
        node: &Node,
        inputs: &[Arc<Node>],
        demand: Requirements,
        cx: &Context,
    ) -> Result<Stage> {
        self.add_job_limits(node, cx)?;
        let has_unused_sort = node.kind == OperatorKind::Order && demand.in_any_order;
        let in_any_order = match node.kind {
            OperatorKind::Keyed => true,
            OperatorKind::Skip(_) | OperatorKind::Limit(_) | OperatorKind::Sample => false,
            _ => demand.in_any_order,
        };
        let may_expand = match node.kind {
            OperatorKind::RowWise | OperatorKind::Keyed => true,
            OperatorKind::Limit(_) => false,
            _ => demand.may_expand,
        };
        let may_stop_early = match node.kind {
            OperatorKind::Limit(_) => true,
            // These read all their input first. A join streams one of its two inputs.
            OperatorKind::Order | OperatorKind::Partition(_) => false,
            OperatorKind::Keyed if inputs.len() == 1 => false,
            _ => demand.may_stop_early,
        };
        let rows =
            |rows| Requirements { rows, by_key: false, in_any_order, may_expand, may_stop_early };
        let (exchange, demand) = match node.kind {
            OperatorKind::Source { .. } => {
                self.limited_sources.extend(may_stop_early.then(|| node.id()));
                self.expanded_sources.extend(may_expand.then(|| node.id()));
                (None, demand)
            }
            OperatorKind::RowWise | OperatorKind::FilterMap => (None, rows(None)),
            OperatorKind::OneToOne | OperatorKind::Chain => (None, rows(demand.rows)),
            OperatorKind::MapValues => (None, demand),
            OperatorKind::Filter | OperatorKind::Sample => {
                (None, Requirements { rows: None, in_any_order, ..demand })
            }
            OperatorKind::Skip(_) if !node.ordered => return Err(skip_without_order(node)),
            OperatorKind::Skip(skipped) => {
                (None, rows(demand.rows.and_then(|rows| rows.checked_add(skipped))))
            }
            OperatorKind::Limit(limit) => {
                let limit = limit.min(demand.rows.unwrap_or(limit));
                (Some(Exchange::First(limit)), rows(Some(limit)))
            }
            OperatorKind::Order => {
                (Some(demand.rows.map_or(Exchange::Range, Exchange::TopN)), rows(None))
            }
            OperatorKind::Partition(1..=MAX_PARTITIONS) => (Some(Exchange::Custom), rows(None)),
            OperatorKind::Partition(count) => {
                let problem = format!(
                    "`partition_by` takes from 1 to {MAX_PARTITIONS} partitions, not {count}"
                );
                return Err(ErrorKind::Invalid(problem).into());
            }
            OperatorKind::Keyed if cx.runtime.config().shuffle == Shuffle::Sort => {
                (Some(Exchange::Sorted), rows(None))
            }
            OperatorKind::Keyed => (
                Some(Exchange::SortFree { keep_partitions: demand.by_key }),
                Requirements { rows: None, by_key: true, in_any_order, may_expand, may_stop_early },
            ),
        };

        if matches!(
            node.kind,
            OperatorKind::Skip(_) | OperatorKind::Limit(_) | OperatorKind::Source { .. }
        ) {
            self.rows_read.extend(demand.rows.map(|rows| (node.id(), rows)));
        }
        let mut stage = Stage::default();
        for (side, input) in inputs.iter().enumerate() {
            let mut upstream = self.add(input, demand, cx)?;
            upstream.edges.push(Edge::Input(node.id(), side));
            if exchange.is_none() && inputs.len() == 1 {
                stage = upstream;
            } else {
                stage.buffering_operator_count += upstream.buffering_operator_count;
                let exit = exchange.map(|exchange| (exchange, node.title()));
                stage.inputs.push(self.close(Stage { exit, ..upstream }));
                self.exchanges.extend(exchange.map(|exchange| (node.id(), exchange)));
                (stage.ends_other_stages, stage.has_unused_sort) = (true, has_unused_sort);
            }
        }
        stage.buffering_operator_count = match node.kind {
            OperatorKind::Keyed => stage.buffering_operator_count + 1,
            OperatorKind::Sample if SampleMethod::of(&inputs[0]) == SampleMethod::Content => {
                stage.buffering_operator_count + 1
            }
            OperatorKind::Order | OperatorKind::Partition(_) => 1,
            OperatorKind::Limit(_) => 0,
            _ => stage.buffering_operator_count,
        };
        stage.operators.push(node.title());
        stage.advice_targets.push(node.advice_target);
        Ok(stage)
    }

    /// Adds the options that apply to the whole job.
    fn add_job_limits(&mut self, node: &Node, cx: &Context) -> Result<()> {
        let options = node.options.lock();
        match &*options {
            _ if !cx.backend.is_distributed() => {}
            OperatorOptions { max_tasks: Some(_), .. } => {
                return Err(not_on_spark("max_tasks", SPARK_CAPS));
            }
            OperatorOptions { is_endless: true, .. } => {
                return Err(not_on_spark(
                    "items",
                    "the driver sends all the items first, and these have no end; `take` some",
                ));
            }
            _ => {}
        }
        self.needs.cancels.extend_from_slice(&options.cancels);
        self.needs.max_tasks = self.needs.max_tasks.into_iter().chain(options.max_tasks).min();
        Ok(())
    }

    /// Merges the throttle and the task memory of one handle with those of the operator's other handles.
    fn add_call_limits(&mut self, node: &Node, cx: &Context) -> Result<()> {
        let OperatorOptions { throttle, task_bytes, .. } = node.options.lock().clone();
        if throttle.is_none() && task_bytes == 0 {
            return Ok(());
        }
        if throttle.is_some() && cx.backend.is_distributed() {
            return Err(not_on_spark("throttle", SPARK_CAPS));
        }
        let name = &node.name;
        if !node.applies_call_policy {
            let rule =
                "`throttle` and `task_memory_bytes` follow a row-wise operator or a `Source`";
            return Err(ErrorKind::Invalid(format!("{rule}, and `{name}` is neither")).into());
        }
        let limits = self.call_limits.entry(node.id()).or_default();
        if let Some(throttle) = throttle
            && *limits.throttle.get_or_insert_with(|| throttle.clone()) != throttle
        {
            let message = format!(
                "one job reads `{name}` through clones with different throttles, but computes it \
                 once: call `throttle` before `clone`"
            );
            return Err(ErrorKind::Invalid(message).into());
        }
        let added_bytes = task_bytes.saturating_sub(limits.task_bytes);
        limits.task_bytes += added_bytes;
        self.task_bytes = self.task_bytes.saturating_add(added_bytes);
        Ok(())
    }
}

fn not_on_spark(operator: &str, reason: &str) -> crate::Error {
    ErrorKind::Invalid(format!("`{operator}` cannot run on Spark: {reason}")).into()
}

fn skip_without_order(skip: &Node) -> crate::Error {
    let unordered = |node: &Node| node.inputs()?.into_iter().find(|input| !input.ordered);
    let upstream = std::iter::successors(unordered(skip), |node| {
        unordered(node).filter(|_| node.kind != OperatorKind::Keyed)
    });
    let cause = upstream.last().map(|node| node.name.clone()).unwrap_or_default();
    let advice = "call `order_by` before it";
    ErrorKind::Invalid(format!(
        "`{}` needs ordered rows, and `{}` gives them in no order: {advice}",
        skip.name, cause
    ))
    .into()
}
