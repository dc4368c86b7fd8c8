//! Distributes operators with narrow dependencies: row-wise operators, `chain` and `clone`.

use std::sync::OnceLock;

use sortless_core::exec::{Partitioning, PipelineCallback};

use super::check::Check;
use super::distribute::distribute_operator;
use super::stage::{StageDestination, StagePlanner};
use super::tasks::{Output, TaskInputSpec, Tasks, TasksCallback};
use crate::Result;
use crate::dataset::UntypedDataset;
use crate::op::TransformOperator;
use crate::operator::Operator;
use crate::plan::Edge;
use crate::run::OperatorContext;

pub(super) fn distribute_narrow(
    planner: StagePlanner<'_>,
    input: &UntypedDataset<'_>,
    transform: Option<&TransformOperator<'_>>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let node = planner.node;
    let check = transform.and_then(|transform| Check::new(node, transform));
    planner.input(planner.edge(0), input, &mut |tasks| {
        let partitioning = node.kind.get_output_partitioning(tasks.partitioning);
        let mut tasks = tasks.with_partitioning(partitioning);
        tasks.checks.extend(&check);
        callback(tasks)
    })
}

pub(super) fn distribute_chain(
    planner: StagePlanner<'_>,
    inputs: &[UntypedDataset<'_>; 2],
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    planner.input(planner.edge(0), &inputs[0], &mut |first| {
        planner.input(planner.edge(1), &inputs[1], &mut |second| {
            let bytes = first.bytes.zip(second.bytes).and_then(|(a, b)| a.checked_add(b));
            let both =
                Tasks::new(first.count.saturating_add(second.count), bytes, |task| {
                    match task.checked_sub(first.count) {
                        None => (first.part)(task).and(TaskInputSpec::rows(planner.edge(1), None)),
                        Some(task) => {
                            (second.part)(task).and(TaskInputSpec::rows(planner.edge(0), None))
                        }
                    }
                });
            let prepare = Box::new(|end: usize| {
                (first.prepare)(end.min(first.count))?;
                (second.prepare)(end.saturating_sub(first.count))
            });
            let checks = [&first.checks[..], &second.checks].concat();
            callback(Tasks { checks, prepare, ..both })
        })
    })
}

/// The cached rows of a shared dataset. They are stored as shuffle output that is not repartitioned, so
/// Spark keeps them on disk and recomputes any that it loses.
pub(super) struct CachedDataset {
    rows: Output,
    partitioning: Partitioning,
    shuffled: OnceLock<Output>,
}

/// Computes the rows of `operator`, and caches them in Spark.
pub(super) fn cache_rows(
    planner: StagePlanner<'_>,
    dataset: &UntypedDataset<'_>,
    operator: &Operator<'_>,
) -> Result<CachedDataset> {
    let (edge, mut shared) = (Edge::Cached(planner.node.id()), None);
    let planner = StagePlanner {
        stage: planner
            .plan
            .row_counter(edge)
            .map_or(planner.stage, |row_counter| row_counter.stage),
        ..planner
    };
    distribute_operator(planner, dataset, operator, &mut |tasks| {
        let own = |context: OperatorContext<'_>, callback: &mut PipelineCallback<'_>| {
            context.read_shuffled_or(
                edge,
                dataset.row_type,
                &|callback| operator.execute(context, callback),
                callback,
            )
        };
        let (rows, _) = planner.run(
            &Tasks { stage: planner.stage, ..tasks },
            StageDestination::Cached,
            &|context, out| {
                out.keep(
                    context.job,
                    &|callback| context.with_edge_metrics(edge, &own, callback),
                    None,
                )
            },
        )?;
        shared = Some(CachedDataset {
            rows,
            partitioning: tasks.partitioning,
            shuffled: OnceLock::new(),
        });
        Ok(())
    })?;
    Ok(shared.expect("an operator that succeeds calls its callback"))
}

impl CachedDataset {
    pub(super) fn distribute(
        &self,
        planner: StagePlanner<'_>,
        callback: &mut TasksCallback<'_>,
    ) -> Result<()> {
        let is_whole = self.partitioning.is_custom();
        let tasks = self
            .rows
            .by_map(Edge::Cached(planner.node.id()))
            .with(|_| TaskInputSpec { is_whole, ..TaskInputSpec::default() });
        callback(Tasks { partitioning: self.partitioning, shuffled: Some(&self.shuffled), ..tasks })
    }
}
