//! Operators that depend on the order of rows: `order_by`, `limit` and `skip`.

use sortless_core::exec::{MaterializedRows, Partitioning, with_pipeline};
use sortless_core::shuffle::{into_ranges, sample_keys};
use sortless_kernels::ByteList;

use super::shuffle_block::ShuffleWriter;
use super::stage::{StageDestination, StagePlanner};
use super::tasks::{Output, ShuffleSlice, TaskInputSpec, Tasks, TasksCallback};
use crate::Result;
use crate::dataset::UntypedDataset;
use crate::op::SortOperator;
use crate::plan::{Exchange, OperatorKind};
use crate::run::OperatorContext;

/// The maximum number of top-n candidate rows that a single task sorts.
const MAX_CANDIDATES: usize = 10 << 20;
/// Sampled keys per range partition. This keeps most partition sizes within an eighth of the mean.
const KEYS_PER_RANGE: usize = 64;
/// Under a limit: the growth factor of successive waves of tasks, and the maximum task count of a wave.
const WAVES: (usize, usize) = (4, 1 << 14);

pub(super) fn distribute_sort(
    planner: StagePlanner<'_>,
    operator: &SortOperator<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let (edge, input, by) = (planner.edge(0), &operator.input, &*operator.order);
    planner.input(edge, input, &mut |tasks| {
        let all_in_one =
            |rows: &Output, callback: &mut TasksCallback<'_>| callback(rows.by_partition(edge, 1));
        match planner.plan.exchange(planner.node) {
            _ if tasks.count == 1 => {
                return callback(tasks.with_partitioning(Partitioning::Unknown));
            }
            Some(Exchange::TopN(n)) if n.saturating_mul(tasks.count) <= MAX_CANDIDATES => {
                let send = |context: OperatorContext<'_>, out: &mut ShuffleWriter<'_>| {
                    out.keep(context.job, &|callback| operator.execute(context, callback), Some(n))
                };
                return all_in_one(
                    &planner.run(&tasks, StageDestination::Cached, &send)?.0,
                    callback,
                );
            }
            _ => {}
        }
        // As in a local sort, the rows are materialized and then sampled, so that no closure runs twice.
        let ranges_each =
            (4 * planner.partition_count(tasks.bytes, tasks.count)).div_ceil(tasks.count).max(2);
        let (kept, samples) =
            planner.run::<Vec<Box<[u8]>>>(&tasks, StageDestination::Cached, &|context, out| {
                let rows = out.gather(context.job, &context.upstream(input))?;
                let keys = sample_keys(&rows, by, ranges_each)?.iter().map(Box::from).collect();
                out.send(0, rows).map(|()| keys)
            })?;
        let count = planner.partition_count(Some(kept.bytes()), tasks.count);
        if count == 1 {
            return all_in_one(&kept, callback);
        }
        let (sample, again) = (
            merge_samples(&samples, &kept, count),
            Tasks { stage: planner.stage, ..kept.by_map(edge) },
        );
        let (ranges, _) =
            planner.run(&again, StageDestination::Partitions(count), &|context, out| {
                let rows = with_pipeline(&context.upstream(input), |pipeline| {
                    MaterializedRows::gather(context.job, pipeline)
                })?;
                let ranges = into_ranges(context.job, rows, by, &sample, count)?;
                out.send_all(ranges.into_iter().map(|(rows, _)| rows))
            })?;
        callback(ranges.by_partition(edge, count))
    })
}

/// Merges the tasks' key samples into one for `count` ranges, weighting each task by its row count.
fn merge_samples(samples: &[Vec<Box<[u8]>>], kept: &Output, count: usize) -> ByteList {
    let (rows, mut all) =
        (kept.sizes.iter().map(|size| size.0 as f64).sum::<f64>(), ByteList::default());
    for (keys, size) in samples.iter().zip(&*kept.sizes).filter(|(keys, _)| !keys.is_empty()) {
        let share = ((KEYS_PER_RANGE * count) as f64 * size.0 as f64 / rows).ceil() as usize;
        (0..share).for_each(|index| all.push(&keys[index * keys.len() / share]));
    }
    all
}

/// Distributes `limit` and `skip`: counts the rows of each task, and then assigns each task the range of
/// its rows to output.
pub(super) fn distribute_by_row_count(
    planner: StagePlanner<'_>,
    input: &UntypedDataset<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let (node, edge, needed) =
        (planner.node.id(), planner.edge(0), planner.plan.rows_read(planner.node));
    if needed == Some(0) {
        return callback(Tasks::new(1, Some(0), |_| TaskInputSpec::rows(edge, None)));
    }
    planner.input(edge, input, &mut |tasks| {
        if tasks.count == 1 {
            return callback(tasks.with_partitioning(Partitioning::Unknown));
        }
        let send = |context: OperatorContext<'_>, limit, out: &mut ShuffleWriter<'_>| {
            out.keep(context.job, &context.upstream(input), needed.and(Some(limit)))
        };
        let (start, end) = match planner.node.kind {
            OperatorKind::Skip(skipped) => (skipped as u64, u64::MAX),
            _ => (0, needed.map_or(u64::MAX, |rows| rows as u64)),
        };
        let (mut parts, mut before, mut bytes) = (Vec::new(), 0u64, 0);
        for (input, size) in run_until_row_count(planner, &tasks, needed, &send)? {
            let span = start.saturating_sub(before)..end.saturating_sub(before).min(size.0);
            if !span.is_empty() {
                parts.push((input, u128::from(span.start)..u128::from(span.end)));
                bytes += size.1;
            }
            before += size.0;
        }
        callback(Tasks::new(parts.len().max(1), Some(bytes), |task| {
            match parts.get(task).cloned() {
                Some((input, span)) => {
                    TaskInputSpec::rows(edge, Some(input)).and(TaskInputSpec::span(node, span))
                }
                None => TaskInputSpec::rows(edge, None),
            }
        }))
    })
}

type SendFirst<'s> =
    dyn Fn(OperatorContext<'_>, usize, &mut ShuffleWriter<'_>) -> Result<()> + Sync + 's;

/// Runs growing waves of tasks until they have output `needed` rows, or all tasks if it is `None`.
/// Returns each task's output, with its row count and size in bytes.
fn run_until_row_count(
    planner: StagePlanner<'_>,
    tasks: &Tasks<'_>,
    needed: Option<usize>,
    send: &SendFirst<'_>,
) -> Result<Vec<(ShuffleSlice, (u64, u64))>> {
    let (mut done, mut remaining_rows) = (Vec::new(), needed.unwrap_or(usize::MAX));
    let mut width = if needed.is_some() { planner.slots } else { tasks.count };
    while remaining_rows > 0 && done.len() < tasks.count {
        let wave = done.len()..tasks.count.min(done.len() + width);
        match planner.run_task_range(
            tasks,
            wave.clone(),
            StageDestination::Cached,
            &|context, out| send(context, remaining_rows, out).map(|()| Vec::new()),
        ) {
            Ok((rows, _)) => {
                remaining_rows = rows.sizes.iter().fold(remaining_rows, |remaining_rows, size| {
                    remaining_rows.saturating_sub(size.0 as usize)
                });
                done.extend(
                    rows.sizes
                        .iter()
                        .enumerate()
                        .map(|(map, &size)| (rows.select_map_outputs(map..map + 1), size)),
                );
                width = width.saturating_mul(WAVES.0).min(WAVES.1);
            }
            // The error may come from a row beyond the limit. Retry with a single task to find out.
            Err(_) if needed.is_some() && wave.len() > 1 => width = 1,
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}
