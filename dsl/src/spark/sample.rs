//! Distributes `sample`, which needs data from other tasks: their row counts, or their duplicates of a row.

use parking_lot::Mutex;
use sortless_core::exec::{MaterializedRows, with_pipeline};
use sortless_core::memory::{BlockList, Scatterer};
use sortless_core::record::Rows;
use sortless_core::sample::{FingerprintEntry, Sampler, fingerprint_rows, select_positions};
use sortless_core::shuffle::partition;
use sortless_kernels::scale;

use super::shuffle_block::ShuffleWriter;
use super::stage::{StageDestination, StagePlanner};
use super::tasks::{ShuffleSlice, TaskInputSpec, Tasks, TasksCallback};
use crate::Result;
use crate::op::{SampleMethod, SampleOperator};
use crate::run::OperatorContext;

/// Computes a task's input rows, and caches them in Spark.
type KeepRows<'k> = dyn Fn(OperatorContext<'_>, &mut ShuffleWriter<'_>) -> Result<()> + Sync + 'k;
/// Returns the fingerprints of a task's input rows. The `u64` is the position of the task's first row.
type FingerprintRows<'f> = dyn Fn(OperatorContext<'_>, u64) -> Result<BlockList> + Sync + 'f;

pub(super) fn distribute_sample(
    planner: StagePlanner<'_>,
    operator: &SampleOperator<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let (sampler, input) = (operator.create_sampler()?, &operator.input);
    let keep: &KeepRows<'_> = &|context, out| out.keep(context.job, &context.upstream(input), None);
    let fingerprint: &FingerprintRows<'_> = &|context, first_position| {
        with_pipeline(&context.upstream(input), |rows| {
            fingerprint_rows(context.job, rows, operator.fingerprinter, first_position)
        })
    };
    planner.input(planner.edge(0), input, &mut |tasks| match SampleMethod::of(&input.node) {
        SampleMethod::Position if tasks.count > 1 => {
            distribute_by_position(planner, &tasks, keep, callback)
        }
        SampleMethod::Content if !tasks.has_keys_together() => {
            distribute_by_content(planner, &tasks, sampler, keep, fingerprint, callback)
        }
        _ => {
            let partitioning = tasks.partitioning;
            callback(tasks.with_partitioning(partitioning))
        }
    })
}

/// Counts the rows of the input's tasks, and tells each task the position of its first row. Tasks are
/// counted only when they are about to run, so that a `limit` can end an endless source.
fn distribute_by_position(
    planner: StagePlanner<'_>,
    tasks: &Tasks<'_>,
    keep: &KeepRows<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let counted = Mutex::new(Vec::<(ShuffleSlice, std::ops::Range<u128>)>::new());
    let count_rows = |end: usize| {
        let uncounted = counted.lock().len()..end;
        if uncounted.is_empty() {
            return Ok(());
        }
        let (kept, _) = planner.run_task_range(
            tasks,
            uncounted,
            StageDestination::Cached,
            &|context, out| keep(context, out).map(|()| Vec::new()),
        )?;
        let mut counted = counted.lock();
        for (map, &(row_count, _)) in kept.sizes.iter().enumerate() {
            let start = counted.last().map_or(0, |(_, positions)| positions.end);
            counted.push((
                kept.select_map_outputs(map..map + 1),
                start..start + u128::from(row_count),
            ));
        }
        Ok(())
    };
    let is_whole = tasks.partitioning.is_custom();
    let sampled = Tasks::new(tasks.count, tasks.bytes, |task| {
        let (rows, positions) = counted.lock()[task].clone();
        let part = TaskInputSpec::rows(planner.edge(0), Some(rows));
        TaskInputSpec { is_whole, ..part.and(TaskInputSpec::span(planner.node.id(), positions)) }
    });
    callback(Tasks { partitioning: tasks.partitioning, prepare: Box::new(count_rows), ..sampled })
}

/// The rows stay in their tasks. Their fingerprints are shuffled and counted, and the positions of the
/// rows to keep are sent back.
fn distribute_by_content(
    planner: StagePlanner<'_>,
    tasks: &Tasks<'_>,
    sampler: Sampler,
    keep: &KeepRows<'_>,
    fingerprint: &FingerprintRows<'_>,
    callback: &mut TasksCallback<'_>,
) -> Result<()> {
    let (rows_edge, side_edge, stage) = (planner.edge(0), planner.edge(1), planner.stage);
    let (kept, _) = planner.run(tasks, StageDestination::Cached, keep)?;
    // The first position of each task, and then the total row count.
    let mut starts = vec![0u64];
    kept.sizes.iter().for_each(|size| starts.push(starts[starts.len() - 1] + size.0));

    let entry_bytes = starts[tasks.count].saturating_mul(size_of::<FingerprintEntry>() as u64);
    let count = planner.partition_count(Some(entry_bytes), tasks.count);
    let maps = Tasks { stage, ..kept.by_map(rows_edge) };
    let (entries, _) =
        planner.run(&maps, StageDestination::Partitions(count), &|context, out| {
            let entries =
                MaterializedRows::from(fingerprint(context, starts[context.get_task_index()])?);
            out.send_all(partition(
                context.job,
                Scatterer::of::<FingerprintEntry>(),
                entries,
                0..count,
                &|rows, ids| {
                    rows.with::<FingerprintEntry, _>(|rows| {
                        ids.extend(
                            rows.iter().map(|entry| scale((entry.0 >> 64) as u64, count) as u32),
                        )
                    });
                },
            )?)
        })?;

    let reducers = Tasks { stage, ..entries.by_partition(side_edge, count) };
    let (selected, _) =
        planner.run(&reducers, StageDestination::Partitions(tasks.count), &|context, out| {
            let entries =
                context.task_inputs.and_then(|it| it.take_shuffled(side_edge)).unwrap_or_default();
            let (mut positions, job) = (BlockList::default(), context.job);
            select_positions(job, sampler, entries, &mut |it| {
                positions.push(job.pool(), Rows::new::<u64>(&[it]))
            })?;
            let find_task = |position: &u64| starts.partition_point(|start| start <= position) - 1;
            out.send_all(partition(
                job,
                Scatterer::of::<u64>(),
                positions.into(),
                0..tasks.count,
                &|rows, ids| {
                    rows.with::<u64, _>(|rows| {
                        ids.extend(rows.iter().map(|position| find_task(position) as u32))
                    });
                },
            )?)
        })?;

    callback(kept.by_map(rows_edge).with(|task| {
        let positions = ShuffleSlice { partitions: task..task + 1, ..selected.all() };
        let span = starts[task].into()..starts[task + 1].into();
        TaskInputSpec::rows(side_edge, Some(positions))
            .and(TaskInputSpec::span(planner.node.id(), span))
    }))
}
