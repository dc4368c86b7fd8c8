//! Chooses how each kind of operator is distributed over tasks.

use std::sync::Arc;

use sortless_core::join::EmitMode;

use super::narrow::{CachedDataset, cache_rows, distribute_chain, distribute_narrow};
use super::stage::StagePlanner;
use super::tasks::{Tasks, TasksCallback};
use super::{journal, keyed, order, sample, sources};
use crate::Result;
use crate::dataset::UntypedDataset;
use crate::lineage::Lineage;
use crate::operator::Operator;
use crate::plan::{Edge, with_stack_space};

impl StagePlanner<'_> {
    /// Calls `callback` with the tasks that compute `input`, the dataset that feeds `edge`.
    pub(super) fn input(
        self,
        edge: Edge,
        input: &UntypedDataset<'_>,
        callback: &mut TasksCallback<'_>,
    ) -> Result<()> {
        let stage = self.plan.row_counter(edge).map_or(self.stage, |row_counter| row_counter.stage);
        let planner = StagePlanner { node: &input.node, stage, ..self };
        let callback = &mut |tasks: Tasks<'_>| callback(Tasks { stage, ..tasks });
        with_stack_space(|| {
            let lineage = input.lineage.resolve(planner.node, &mut |operator| {
                Ok(Lineage::RemoteCache(Arc::new(cache_rows(planner, input, operator)?)))
            })?;
            match lineage {
                Lineage::Operator(operator) => {
                    distribute_operator(planner, input, &operator, callback)
                }
                Lineage::LocalCache(_) => sources::send_from_driver(
                    planner,
                    &|context, callback| input.compute(context, callback),
                    callback,
                ),
                Lineage::RemoteCache(cache) => {
                    let cache: &CachedDataset = cache.downcast_ref().expect("Spark has cached it");
                    cache.distribute(planner, callback)
                }
            }
        })
    }
}

/// Runs the stages that must complete first, and calls `callback` with the tasks that output the rows of
/// `operator`, which is the operator of `dataset`.
pub(super) fn distribute_operator(
    planner: StagePlanner<'_>,
    dataset: &UntypedDataset<'_>,
    operator: &Operator<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    journal::record_closure(dataset.closure_type);
    match operator {
        Operator::RangeScan(scan) => sources::distribute_range(planner, scan.len, callback),
        Operator::MemoryScan(scan) => sources::send_from_driver(
            planner,
            &|context, callback| scan.execute(context, callback),
            callback,
        ),
        Operator::CustomScan(scan) => sources::distribute_splits(planner, scan, callback),
        Operator::FileScan(scan) => sources::distribute_files(planner, scan, callback),
        Operator::Transform(transform) => {
            distribute_narrow(planner, &transform.input, Some(transform), callback)
        }
        Operator::Identity(input) => distribute_narrow(planner, input, None, callback),
        Operator::Chain(chain) => distribute_chain(planner, &chain.inputs, callback),
        Operator::Limit(limit) => order::distribute_by_row_count(planner, &limit.input, callback),
        Operator::Skip(skip) => order::distribute_by_row_count(planner, &skip.input, callback),
        Operator::Sample(operator) => sample::distribute_sample(planner, operator, callback),
        Operator::Sort(operator) => order::distribute_sort(planner, operator, callback),
        Operator::Partition(operator) => keyed::distribute_partition(planner, operator, callback),
        Operator::Aggregate(operator) => keyed::distribute_aggregate(planner, operator, callback),
        Operator::Group(operator) => keyed::distribute_group(planner, operator, callback),
        Operator::Cogroup(cogroup) => {
            let pair_types = cogroup.group_type.sides.map(|side| side.pair_type);
            keyed::distribute_join(planner, &cogroup.inputs, pair_types, [false; 2], callback)
        }
        Operator::Join(join) => {
            let sides = [join.join_type.left, join.join_type.right];
            let can_broadcast = sides.map(|side| side.mode == EmitMode::Never);
            keyed::distribute_join(
                planner,
                &join.inputs,
                sides.map(|side| side.pair_type),
                can_broadcast,
                callback,
            )
        }
    }
}
