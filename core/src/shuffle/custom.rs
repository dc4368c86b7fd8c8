//! Sends each row to a partition that the caller chooses, and preserves row order within each partition.

use std::ops::Range;
use std::sync::OnceLock;

use crate::exec::{
    Job, MaterializedRows, Partitioning, PipelineBuilder, PipelineCallback, with_pipeline,
};
use crate::memory::{BlockList, PartitionWriter, Scatterer};
use crate::metrics::Phase;
use crate::record::Rows;
use crate::{ErrorKind, Result};

/// A user's partitioning function, with its row type erased.
pub struct Partitioner<'p> {
    /// The number of partitions.
    pub count: usize,
    /// Writes the rows to partitions.
    pub scatterer: Scatterer,
    /// Sets the partition index of each row.
    pub choose: Box<PartitionFunction<'p>>,
}

type PartitionFunction<'p> = dyn Fn(Rows<'_>, &mut [usize]) + Send + Sync + 'p;

/// Calls `callback` with a pipeline of the rows of `input` that has one task for each partition.
///
/// # Errors
/// If a partition index is out of range, or the input or `callback` fails.
pub fn partition_by(
    job: &Job,
    input: &PipelineBuilder<'_>,
    partitioner: &Partitioner<'_>,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let partitions = chosen_partitions(job, input, partitioner)?;
    job.record_partitions(partitions.iter().map(BlockList::bytes));
    callback(&MaterializedRows::pipeline(
        partitioner.scatterer.row_type,
        partitions,
        Partitioning::ByKey,
    ))
}

/// Runs `input`, and returns one block list for each partition of `partitioner`.
///
/// # Errors
/// If a partition index is out of range, or the input fails.
pub fn chosen_partitions(
    job: &Job,
    input: &PipelineBuilder<'_>,
    partitioner: &Partitioner<'_>,
) -> Result<Vec<BlockList>> {
    let (store, count) = (
        with_pipeline(input, |pipeline| MaterializedRows::gather(job, pipeline))?,
        partitioner.count,
    );
    let invalid_index = OnceLock::new();
    let partitions = partition(job, partitioner.scatterer, store, 0..count, &|rows, ids| {
        let mut indices = vec![0; rows.len()];
        (partitioner.choose)(rows, &mut indices);
        if let Some(&index) = indices.iter().find(|&&index| index >= count) {
            _ = invalid_index.set(index);
        }
        ids.extend(indices.iter().map(|&index| index.min(count - 1) as u32));
    })?;
    invalid_index.get().map_or(Ok(partitions), |index| {
        let problem = format!(
            "`partition_by` has {count} partitions, numbered from 0, and its closure chose {index}"
        );
        Err(ErrorKind::Invalid(problem).into())
    })
}

/// Fills an empty list with the partition ID of each row of a batch.
type PartitionIds<'l> = dyn Fn(Rows<'_>, &mut Vec<u32>) + Sync + 'l;

/// Partitions `store` in parallel, into one block list for each ID in `id_range`.
///
/// # Errors
/// If allocating, spilling or reading a block fails.
pub fn partition(
    job: &Job,
    scatterer: Scatterer,
    store: MaterializedRows,
    id_range: Range<usize>,
    get_ids: &PartitionIds<'_>,
) -> Result<Vec<BlockList>> {
    // With more partitions than a thread can keep blocks open for, the first pass groups adjacent ones.
    let shift = id_range.len().div_ceil(job.budget().open_blocks()).next_power_of_two().ilog2();
    let (first, last) = (id_range.start as u32, id_range.end as u32 - 1);
    let get_group_ids = &|rows: Rows<'_>, ids: &mut Vec<u32>| {
        get_ids(rows, ids);
        ids.iter_mut().for_each(|id| *id = ((*id).clamp(first, last) - first) >> shift);
    };
    let groups = scatter_in_order(
        job,
        scatterer,
        store,
        id_range.len().div_ceil(1 << shift),
        get_group_ids,
    )?;
    if shift == 0 {
        return Ok(groups);
    }
    let mut partitions = Vec::new();
    for (start, group) in id_range.clone().step_by(1 << shift).zip(groups) {
        let id_range = start..id_range.end.min(start + (1 << shift));
        partitions.extend(partition(
            job,
            scatterer,
            MaterializedRows::from(group),
            id_range,
            get_ids,
        )?);
    }
    Ok(partitions)
}

/// Each thread scatters one consecutive range of the store, and the results are concatenated in order.
fn scatter_in_order(
    job: &Job,
    scatterer: Scatterer,
    store: MaterializedRows,
    count: usize,
    get_ids: &PartitionIds<'_>,
) -> Result<Vec<BlockList>> {
    let input = MaterializedRows::pipeline(
        scatterer.row_type,
        store.split(job.config().threads),
        Partitioning::Unknown,
    );
    let outputs = job.run_stage(&input, |worker| {
        let (mut ids, mut outputs) = (Vec::new(), Vec::new());
        while let Some(task) = worker.claim()? {
            let (_phase, mut writer) = (Phase::Partition.enter(), PartitionWriter::new(count));
            worker.read(&mut |rows| {
                ids.clear();
                get_ids(rows, &mut ids);
                Ok(writer.scatter_and_spill(job.pool(), scatterer, rows, &ids)?)
            })?;
            let mut partitions = writer.into_block_lists();
            partitions.iter_mut().try_for_each(|blocks| blocks.spill_if_needed(job.pool()))?;
            outputs.push((task, partitions));
        }
        Ok(outputs)
    })?;

    let mut outputs: Vec<_> = outputs.into_iter().flatten().collect();
    outputs.sort_by_key(|&(task, _)| task);
    let mut fragments: Vec<Vec<BlockList>> = (0..count).map(|_| Vec::new()).collect();
    for (_, partitions) in outputs {
        fragments.iter_mut().zip(partitions).for_each(|(fragments, blocks)| fragments.push(blocks));
    }
    // Concatenation copies a last block for each thread and partition, so it runs in parallel too.
    let mut partitions: Vec<_> = (0..count).map(|_| BlockList::default()).collect();
    job.for_each(partitions.iter_mut().zip(fragments).collect(), |(blocks, fragments)| {
        fragments.into_iter().for_each(|fragment| blocks.append(fragment));
        Ok(())
    })?;
    Ok(partitions)
}
