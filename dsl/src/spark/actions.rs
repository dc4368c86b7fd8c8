//! Runs actions on Spark, either in the tasks or on the driver over fetched rows.

use std::sync::atomic::Ordering::Relaxed;

use sortless_core::exec::{PlanProperties, numbered, with_pipeline};
use sortless_core::record::RowBuffer;

use super::cluster::run_exclusively;
use super::connection::{decode, encode};
use super::shuffle_block::{FETCH_BYTES, FETCHES_PER_TASK};
use super::stage::{StageDestination, StagePlanner};
use super::tasks::{Output, ShuffleSlice, Tasks};
use super::worker::Worker;
use super::{Cluster, ambient, journal};
use crate::backend::{DriverAction, PartitionAction, WriteAction};
use crate::dataset::UntypedDataset;
use crate::file::PartWriter;
use crate::plan::{ActionKind, Edge, Node};
use crate::run::{OperatorContext, run_job};
use crate::{Context, Plan, Record, Result};

/// Plans the action `kind`, and calls `work` with a `StagePlanner` to run its stages.
fn run_action(
    cx: &Context,
    cluster: &Cluster,
    (node, kind): (&Node, ActionKind),
    work: &mut dyn FnMut(StagePlanner<'_>) -> Result<()>,
) -> Result<()> {
    let check_ambient_inputs =
        || if cluster.spark.check_closures { ambient::check_violation() } else { Ok(()) };
    let mut begin = |plan: &Plan, context: Option<OperatorContext<'_>>| {
        let driver = context.zip(cluster.shim.as_deref());
        let (slots, collects_metrics) =
            journal::step(&plan.to_string(), &cluster.counters, None, || {
                driver.map_or(Ok((1, false)), |(context, shim)| {
                    check_ambient_inputs()?;
                    Ok((shim.slots()?, context.job.log().is_some()))
                })
            })?;
        if let (Some(worker), Err(error)) = (Worker::get(), check_ambient_inputs()) {
            worker.fail(&error);
        }
        cluster.slots.store(slots, Relaxed);
        work(StagePlanner {
            cx,
            cluster,
            plan,
            driver,
            slots,
            collects_metrics,
            node,
            stage: plan.stages.len(),
        })
    };
    run_exclusively(|| match cluster.shim {
        Some(_) => run_job(cx, node, kind, &mut |context| begin(context.plan, Some(context))),
        None => begin(&Plan::new(node, Some(kind), cx)?, None),
    })
}

fn with_last_tasks<R>(
    cluster: &Cluster,
    dataset: &UntypedDataset<'_>,
    kind: ActionKind,
    work: &mut dyn FnMut(StagePlanner<'_>, Tasks<'_>) -> Result<R>,
) -> Result<R> {
    let mut made = None;
    run_action(&dataset.cx, cluster, (&dataset.node, kind), &mut |planner| {
        planner.input(Edge::Action, dataset, &mut |tasks| {
            work(planner, tasks).map(|it| made = Some(it))
        })
    })?;
    Ok(made.expect("a job that succeeds has run its action"))
}

/// Runs `action` in each task of the final stage, and returns the results in task order.
pub(super) fn run_in_tasks(
    cluster: &Cluster,
    dataset: &UntypedDataset<'_>,
    kind: ActionKind,
    action: &PartitionAction<'_>,
) -> Result<Vec<Box<[u8]>>> {
    with_last_tasks(cluster, dataset, kind, &mut |planner, tasks| {
        let (_, results) = planner.run_task_range(
            &tasks,
            0..tasks.count,
            StageDestination::Cached,
            &|context, _| {
                with_pipeline(&context.input(Edge::Action, dataset), |pipeline| {
                    action(context.job, pipeline)
                })
            },
        )?;
        Ok(results)
    })
}

/// Fetches all the rows to the driver, and returns the result of `action` on them.
pub(super) fn run_on_driver(
    cluster: &Cluster,
    dataset: &UntypedDataset<'_>,
    kind: ActionKind,
    action: &mut DriverAction<'_>,
) -> Result<Vec<u8>> {
    let row_type = dataset.row_type;
    with_last_tasks(cluster, dataset, kind, &mut |planner, tasks| {
        let (rows, _) = planner.run(&tasks, StageDestination::Driver, &|context, out| {
            let rows = out.gather(context.job, &context.input(Edge::Action, dataset))?;
            out.send_to_driver(rows)
        })?;
        journal::step_encoded(kind.name(), &cluster.counters, None, &mut || {
            planner.on_driver(|OperatorContext { job, .. }, shim| {
                let fetches = fetches(&rows);
                let properties = PlanProperties::new(row_type, fetches.len(), Some(rows.bytes()));
                action(
                    job,
                    &numbered(properties, RowBuffer::default, |buffer, task, sink| {
                        let mut block_lists = shim.fetch(job, &fetches[task])?.split(1).into_iter();
                        block_lists.try_for_each(|rows| rows.consume(row_type, buffer, sink))
                    }),
                )
            })
        })
    })
}

/// Divides `rows` into fetches, in row order. Small task outputs are coalesced, and large ones are split.
fn fetches(rows: &Output) -> Vec<ShuffleSlice> {
    let (mut fetches, mut capacity) = (Vec::<ShuffleSlice>::new(), 0);
    for (map, &(_, bytes)) in rows.sizes.iter().enumerate().filter(|(_, size)| size.0 > 0) {
        let whole = rows.select_map_outputs(map..map + 1);
        match fetches.last_mut() {
            Some(last) if bytes < capacity => {
                (last.maps.end, capacity) = (map + 1, capacity - bytes)
            }
            _ => {
                let parts = ((bytes / FETCH_BYTES) as usize + 1).min(FETCHES_PER_TASK);
                fetches.extend(
                    (0..parts)
                        .map(|part| ShuffleSlice { partitions: part..part + 1, ..whole.clone() }),
                );
                capacity = FETCH_BYTES.saturating_sub(bytes);
            }
        }
    }
    fetches
}

/// Each task attempt writes parts to the driver's staging area, and the driver commits those of the
/// successful attempts.
pub(super) fn write_directory(
    cluster: &Cluster,
    dataset: &UntypedDataset<'_>,
    &WriteAction { kind, output, extension, write_parts }: &WriteAction<'_>,
) -> Result<()> {
    let mut driver_parts = None;
    let staging_path: String = dataset.cx.on_driver("a new directory", || {
        let parts = driver_parts.insert(PartWriter::begin(&dataset.cx.storage, output, extension)?);
        let staging_path = parts.staging_path().and_then(|path| path.to_str()).map(str::to_owned);
        staging_path
            .ok_or_else(|| output.error(std::io::Error::other("on Spark its name must be UTF-8")))
    })?;
    let staged_names = run_in_tasks(cluster, dataset, kind, &|job, pipeline| {
        let mut parts = PartWriter::for_task_attempt(
            &dataset.cx.storage,
            output,
            extension,
            staging_path.as_ref(),
        )?;
        write_parts(job, pipeline, &mut parts)?;
        Ok(encode::<Vec<String>>(parts.staged_names.view()))
    })?;
    let staged_names: Vec<Vec<String>> =
        staged_names.iter().map(|names| decode(names)).collect::<Result<_>>()?;
    dataset.cx.on_driver("its commit", || {
        driver_parts.into_iter().try_for_each(|mut parts| {
            parts.staged_names = staged_names.concat();
            parts.commit()
        })
    })
}
