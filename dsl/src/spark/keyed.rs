//! Distributes keyed operators: each key's rows are brought to one task, which runs the local operator.

use sortless_core::exec::{Partitioning, PipelineBuilder};
use sortless_core::key::PairType;
use sortless_core::shuffle::{chosen_partitions, partition};
use sortless_kernels::scale;
use xxhash_rust::xxh3::xxh3_64;

use super::shuffle_block::ShuffleWriter;
use super::stage::{StageDestination, StagePlanner};
use super::tasks::{Output, TaskInputSpec, Tasks, TasksCallback};
use crate::Result;
use crate::dataset::UntypedDataset;
use crate::metrics::{Side, Strategy};
use crate::op::{AggregateOperator, GroupOperator, PartitionOperator, Projection};
use crate::plan::Edge;
use crate::run::OperatorContext;

/// The maximum size of the broadcast side of a join.
const MAX_BROADCAST_BYTES: u64 = 32 << 20;
/// A join reuses a side's partitioning unless the ideal partition count is at least this many times greater.
const REPARTITION_FACTOR: usize = 4;

/// Hash-partitions `rows` by key into `count` partitions, and writes them to `out`. The hash is the same
/// on every machine, and independent of the hash that the receiving task partitions by.
fn send_by_hash(
    context: OperatorContext<'_>,
    pair_type: &'static PairType,
    rows: &PipelineBuilder<'_>,
    count: usize,
    out: &mut ShuffleWriter<'_>,
) -> Result<()> {
    let rows = out.gather(context.job, rows)?;
    out.send_all(partition(context.job, pair_type.scatterer, rows, 0..count, &|rows, ids| {
        pair_type.for_each_key(rows, |key| ids.push(scale(xxh3_64(key), count) as u32));
    })?)
}

/// One input of a keyed operator.
struct KeyedInput<'k, 't> {
    tasks: Tasks<'t>,
    edge: Edge,
    send: &'k (dyn Fn(OperatorContext<'_>, usize, &mut ShuffleWriter<'_>) -> Result<()> + Sync),
}

impl KeyedInput<'_, '_> {
    /// The number of hash partitions in which this input is available without a new shuffle, if any.
    fn in_place(&self) -> Option<usize> {
        let shuffled =
            self.tasks.shuffled.and_then(|cache| cache.get()).map(|rows| rows.sent.partitions);
        shuffled.or(Some(self.tasks.count).filter(|&count| self.is_hashed(count)))
    }

    fn is_hashed(&self, count: usize) -> bool {
        self.tasks.count == count && (count == 1 || self.tasks.partitioning == Partitioning::ByHash)
    }

    /// Shuffles this input into `count` partitions. The first shuffle of a shared dataset is cached, and
    /// reused by later calls with the same `count`.
    fn shuffle(&self, planner: StagePlanner<'_>, count: usize) -> Result<Output> {
        if let Some(rows) = self
            .tasks
            .shuffled
            .and_then(|cache| cache.get())
            .filter(|it| it.sent.partitions == count)
        {
            return Ok(rows.clone());
        }
        let (rows, _) =
            planner.run(&self.tasks, StageDestination::Partitions(count), &|context, out| {
                (self.send)(context, count, out)
            })?;
        self.tasks.shuffled.inspect(|cache| _ = cache.set(rows.clone()));
        Ok(rows)
    }
}

/// Calls `callback` with the operator's input at index `side`.
fn with_keys(
    planner: StagePlanner<'_>,
    side: usize,
    input: &UntypedDataset<'_>,
    pair_type: &'static PairType,
    callback: &mut dyn FnMut(KeyedInput<'_, '_>) -> Result<()>,
) -> Result<()> {
    let edge = planner.edge(side);
    let send = |context: OperatorContext<'_>, count, out: &mut ShuffleWriter<'_>| {
        send_by_hash(context, pair_type, &context.input(edge, input), count, out)
    };
    planner.input(edge, input, &mut |tasks| callback(KeyedInput { tasks, edge, send: &send }))
}

pub(super) fn distribute_group(
    planner: StagePlanner<'_>,
    operator: &GroupOperator<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    with_keys(planner, 0, &operator.input, operator.group_type.sides[0].pair_type, &mut |keys| {
        group(planner, keys, callback)
    })
}

fn group(
    planner: StagePlanner<'_>,
    keys: KeyedInput<'_, '_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    if keys.tasks.has_keys_together() {
        planner.report(Strategy::InPlace);
        let partitioning = keys.tasks.partitioning;
        return callback(keys.tasks.with_partitioning(partitioning));
    }
    planner.report(if keys.in_place().is_some() { Strategy::InPlace } else { Strategy::Shuffled });
    let count = keys
        .in_place()
        .unwrap_or_else(|| planner.partition_count(keys.tasks.bytes, keys.tasks.count));
    callback(
        keys.shuffle(planner, count)?
            .by_partition(keys.edge, count)
            .with_partitioning(Partitioning::ByHash),
    )
}

/// Two-phase aggregation: each task aggregates its own rows, and the partial totals are shuffled by key
/// and merged.
pub(super) fn distribute_aggregate(
    planner: StagePlanner<'_>,
    operator: &AggregateOperator<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let leaves = |partitioning| {
        Projection::get_output_partitioning(operator.output_projection, partitioning)
    };
    planner.input(planner.edge(0), &operator.input, &mut |tasks| {
        let partitioning =
            Projection::get_output_partitioning(operator.input_projection, tasks.partitioning);
        let tasks = tasks.with_partitioning(partitioning);
        if tasks.has_keys_together() {
            planner.report(Strategy::InPlace);
            return callback(tasks.with_partitioning(leaves(partitioning)));
        }
        planner.report(Strategy::Shuffled);
        let max_count = planner.partition_count(tasks.bytes, tasks.count);
        let (totals, _) =
            planner.run(&tasks, StageDestination::Partitions(max_count), &|context, out| {
                send_by_hash(
                    context,
                    operator.aggregator.total_type(),
                    &|callback| operator.compute_totals(context, callback),
                    max_count,
                    out,
                )
            })?;
        // The totals may be much smaller than the input, so adjacent hash partitions are coalesced. With
        // a count that divides `max_count`, the result is still a hash partitioning.
        let min_count = planner.partition_count(Some(totals.bytes()), tasks.count);
        let count = (min_count..max_count)
            .find(|&count| max_count.is_multiple_of(count))
            .unwrap_or(max_count);
        callback(
            totals
                .by_partition(AggregateOperator::get_totals_edge(planner.node), count)
                .with_partitioning(leaves(Partitioning::ByHash)),
        )
    })
}

/// For joins and `cogroup`. A side can be broadcast if none of its rows is output without a match.
pub(super) fn distribute_join(
    planner: StagePlanner<'_>,
    inputs: &[UntypedDataset<'_>; 2],
    pair_types: [&'static PairType; 2],
    can_broadcast: [bool; 2],
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    with_keys(planner, 0, &inputs[0], pair_types[0], &mut |left| {
        let mut left = Some(left);
        with_keys(planner, 1, &inputs[1], pair_types[1], &mut |right| {
            colocate_join_inputs(
                planner,
                [left.take().expect("the callback is called once"), right],
                can_broadcast,
                callback,
            )
        })
    })
}

/// Co-locates the two sides of a join. The side with the smaller estimated size is shuffled first: if it
/// proves small enough, it is broadcast and the other side is not shuffled.
fn colocate_join_inputs(
    planner: StagePlanner<'_>,
    [left, right]: [KeyedInput<'_, '_>; 2],
    can_broadcast: [bool; 2],
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let size = |side: &KeyedInput<'_, '_>| side.tasks.bytes.unwrap_or(u64::MAX);
    let (small, large, side) = if size(&left) < size(&right) {
        (left, right, Side::Left)
    } else {
        (right, left, Side::Right)
    };
    let bytes = small.tasks.bytes.zip(large.tasks.bytes).map(|(a, b)| a.saturating_add(b));
    let ideal_count = planner.partition_count(bytes, large.tasks.count);
    let reusable = [large.in_place(), small.in_place()].into_iter().flatten();
    let count = reusable
        .filter(|&count| count > 1 || large.tasks.count == 1)
        .find(|&count| count * REPARTITION_FACTOR > ideal_count);
    let count = count.unwrap_or(ideal_count);
    let [small_stays, large_stays] = [&small, &large].map(|side| side.in_place() == Some(count));

    let is_worth_broadcasting =
        |bytes: u64| bytes.saturating_mul(large.tasks.count as u64) <= size(&large);
    let may_broadcast = can_broadcast[usize::from(side == Side::Right)] && !large_stays;
    let must_send =
        !small.is_hashed(count) || (may_broadcast && is_worth_broadcasting(size(&small)));
    let small_rows = must_send.then(|| small.shuffle(planner, count)).transpose()?;
    if let Some(rows) = small_rows.as_ref().filter(|rows| {
        may_broadcast && rows.bytes() <= MAX_BROADCAST_BYTES && is_worth_broadcasting(rows.bytes())
    }) {
        planner.report(Strategy::SharedTable(side));
        let partitioning = large.tasks.partitioning;
        return callback(
            large
                .tasks
                .with_partitioning(partitioning)
                .with(|_| TaskInputSpec::rows(small.edge, Some(rows.all()))),
        );
    }

    let strategy = Strategy::of_sides(large_stays, small_stays);
    planner.report(if side == Side::Left { strategy.flipped() } else { strategy });
    let large_rows =
        (!large.is_hashed(count)).then(|| large.shuffle(planner, count)).transpose()?;
    let small =
        small_rows.as_ref().map_or(small.tasks, |rows| rows.by_partition(small.edge, count));
    let large =
        large_rows.as_ref().map_or(large.tasks, |rows| rows.by_partition(large.edge, count));
    let (bytes, checks) =
        (large.bytes.max(small.bytes), [&large.checks[..], &small.checks].concat());
    callback(Tasks {
        bytes,
        checks,
        ..large.with_partitioning(Partitioning::ByHash).with(small.part)
    })
}

pub(super) fn distribute_partition(
    planner: StagePlanner<'_>,
    PartitionOperator { input, partitioner }: &PartitionOperator<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    planner.input(planner.edge(0), input, &mut |tasks| {
        let (rows, _) = planner.run(
            &tasks,
            StageDestination::Partitions(partitioner.count),
            &|context, out| {
                let partitions = out.read_with_digest(&context.upstream(input), |rows| {
                    chosen_partitions(context.job, rows, partitioner)
                })?;
                out.send_all(partitions)
            },
        )?;
        let tasks = rows.by_partition(Edge::Cached(planner.node.id()), partitioner.count);
        callback(
            tasks
                .with_partitioning(Partitioning::ByKey)
                .with(|_| TaskInputSpec { is_whole: true, ..TaskInputSpec::default() }),
        )
    })
}
