//! `group_by_key` and `cogroup`: collect the values of each key into a list, from one input or two.

mod group_type;
mod huge;
mod table;

pub use group_type::{GroupSide, GroupType};
use table::Grouper;

use crate::exec::{
    BufferedPrefix, Job, Pipeline, PipelineBuilder, PipelineCallback, by_task, zipped,
};
use crate::key::SortKeys;
use crate::memory::BlockList;
use crate::shuffle::{
    Keyed, SortedRuns, Strategy, hash_partitions, with_partitions, with_same_partitions,
};
use crate::{Result, Shuffle};

/// A key with its values from each of two inputs.
pub type Cogroup<K, L, R> = (K, (Vec<L>, Vec<R>));

/// Calls `callback` with each key of `input` and its values, in `value_order` if one is given.
///
/// # Errors
/// If the input or `callback` fails.
pub fn group(
    Keyed { job, report, .. }: Keyed<'_>,
    group_type: GroupType,
    input: &PipelineBuilder<'_>,
    value_order: Option<&dyn SortKeys>,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let pair_type = group_type.sides[0].pair_type;
    let mut group_tasks = |partitions: &dyn Pipeline| {
        callback(&by_task(
            partitions,
            group_type.output_type,
            partitions.properties().partitioning,
            || Grouper::new(group_type, value_order),
            |grouper, _, task, sink| {
                grouper.group(job, (job.read_to_block_list(task)?, BlockList::default()), sink)
            },
        ))
    };
    if job.config().shuffle == Shuffle::Sort {
        report(Strategy::Sorted);
        return group_tasks(&SortedRuns::of(job, pair_type, input)?.merged(job));
    }
    input(&mut |pipeline| {
        if pipeline.properties().partitioning.has_keys_together() {
            report(Strategy::InPlace);
            return group_tasks(pipeline);
        }
        report(if hash_partitions(pipeline).is_some() {
            Strategy::InPlace
        } else {
            Strategy::Shuffled
        });
        with_partitions(job, pair_type, pipeline, None, &mut group_tasks)
    })
}

/// Calls `callback` with each key of either input and its values from both.
///
/// # Errors
/// If either input or `callback` fails.
pub fn cogroup(
    keyed @ Keyed { job, report, .. }: Keyed<'_>,
    group_type: GroupType,
    left: &PipelineBuilder<'_>,
    right: &PipelineBuilder<'_>,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let [left_type, right_type] = group_type.sides.map(|side| side.pair_type);
    if job.config().shuffle == Shuffle::Sort {
        report(Strategy::Sorted);
        let (left, right) =
            (SortedRuns::of(job, left_type, left)?, SortedRuns::of(job, right_type, right)?);
        return callback(&cogroup_tasks(job, group_type, &left.merged(job), &right.merged(job)));
    }
    left(&mut |left| {
        right(&mut |right| {
            // The larger side sets the number of partitions, so a prefix of each is buffered first.
            let prefix_bytes = job.budget().staging_bytes();
            let (left, right) = (
                BufferedPrefix::new(job, left, prefix_bytes)?,
                BufferedPrefix::new(job, right, prefix_bytes)?,
            );
            if left.properties().is_smaller(right.properties()) {
                let flipped = Keyed { report: &|strategy| report(strategy.flipped()), ..keyed };
                with_same_partitions(
                    flipped,
                    (right_type, &right),
                    (left_type, &left),
                    &mut |right, left| callback(&cogroup_tasks(job, group_type, left, right)),
                )
            } else {
                with_same_partitions(
                    keyed,
                    (left_type, &left),
                    (right_type, &right),
                    &mut |left, right| callback(&cogroup_tasks(job, group_type, left, right)),
                )
            }
        })
    })
}

fn cogroup_tasks(
    job: &Job,
    group_type: GroupType,
    left: &dyn Pipeline,
    right: &dyn Pipeline,
) -> impl Pipeline {
    let create_grouper = move || Grouper::new(group_type, None);
    zipped((left, right), group_type.output_type, create_grouper, |grouper, left, right, sink| {
        grouper.group(job, (job.read_to_block_list(left)?, job.read_to_block_list(right)?), sink)
    })
}
