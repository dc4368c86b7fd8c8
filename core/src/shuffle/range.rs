//! The range shuffle, which gives a total order: sample the keys, partition by key range, and sort each
//! range.
//!
//! The input is materialized before it is sampled, so no upstream closure runs twice. Each step preserves
//! the order of rows with equal keys, so the sort is stable.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sortless_kernels::{ByteList, Prefix, Ranges};

use super::custom::partition;
use super::row_sort::RowSorter;
use super::top::gather_top_n;
use crate::Result;
use crate::exec::{
    Interrupt, Job, MaterializedRows, Partitioning, Pipeline, PipelineBuilder, PipelineCallback,
    by_task, described, with_pipeline,
};
use crate::key::{KeyColumn, TotalOrder};
use crate::memory::{BlockHandle, BlockList};
use crate::record::{RowBuffer, Rows};

/// The maximum range count that is chosen automatically. More would make each flushed run too short.
const MAX_RANGES: usize = 1024;
/// Sixteen samples for each range keep most ranges within a quarter of the mean size.
const SAMPLES_PER_RANGE: usize = 16;
/// A block's first sample is among this many leading rows, because reaching a row decodes all rows before
/// it.
const SAMPLE_DEPTH: usize = 31;
/// The number of samples per block read, if any block is spilled.
const SAMPLES_PER_READ: usize = 4;

/// Range bounds are truncated to this length. A key prefix works as a bound, and keeps the sample small.
const MAX_BOUND_BYTES: usize = 256;

/// Calls `callback` with the rows of `input`, sorted by `order`. If `first` is `Some(n)`, only the first
/// `n` rows will be read, and later rows may be omitted.
///
/// # Errors
/// If the input or `callback` fails.
pub fn sort(
    job: &Job,
    input: &PipelineBuilder<'_>,
    order: &dyn TotalOrder,
    first: Option<usize>,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let store = with_pipeline(input, |pipeline| match first {
        Some(n) => gather_top_n(job, pipeline, order, n),
        None => MaterializedRows::gather(job, pipeline),
    })?;
    let config = job.config();
    let by_size = store.bytes().div_ceil(job.budget().partition_bytes());
    let by_size = if by_size > 1 {
        by_size.min(MAX_RANGES).max(2 * config.threads).min(job.budget().open_blocks())
    } else {
        1
    };
    let tasks = match config.partitions.unwrap_or(by_size) {
        1 => store.split(1).into_iter().map(|rows| (rows, false)).collect(),
        count => cut(job, store, order, count)?,
    };
    let (tasks, is_sorted): (Vec<BlockList>, Vec<_>) = tasks.into_iter().unzip();
    job.record_partitions(tasks.iter().map(BlockList::bytes));
    let ranges = MaterializedRows::pipeline(order.row_type(), tasks, Partitioning::Unknown);
    let sorted = by_task(
        &ranges,
        order.row_type(),
        Partitioning::Unknown,
        RowSorter::default,
        |sorter, task, range, sink| match is_sorted[task] {
            true => range.read(sink),
            false => sorter.sort_external(job, job.read_to_block_list(range)?, order, sink),
        },
    );
    callback(&described(sorted, 0, |task| ranges.get_row_count(task)))
}

/// Range-partitions `store`, and returns each task's rows and whether they are already sorted. A range with
/// a single key is sorted, so it is split into tasks by size.
fn cut(
    job: &Job,
    store: MaterializedRows,
    order: &dyn TotalOrder,
    count: usize,
) -> Result<Vec<(BlockList, bool)>> {
    let sample = sample_keys(&store, order, count)?;
    if sample.iter().is_sorted() && is_in_order(job, &store, order)? {
        return Ok(store.into_splits(job).into_iter().map(|rows| (rows, true)).collect());
    }
    let tasks = into_ranges(job, store, order, &sample, count)?.into_iter().flat_map(
        |(rows, is_sorted)| {
            let parts =
                if is_sorted { MaterializedRows::from(rows).into_splits(job) } else { vec![rows] };
            parts.into_iter().map(move |part| (part, is_sorted))
        },
    );
    Ok(tasks.collect())
}

/// Partitions `store` into up to `count` ranges with equal shares of `sample`. Returns each range's rows,
/// and whether the range has only one key.
///
/// # Errors
/// If allocating, spilling or reading a block fails.
pub fn into_ranges(
    job: &Job,
    store: MaterializedRows,
    order: &dyn TotalOrder,
    sample: &ByteList,
    count: usize,
) -> Result<Vec<(BlockList, bool)>> {
    if order.has_word_keys() {
        let get_words = |rows: Rows<'_>| {
            let mut keys = KeyColumn::default();
            order.append_keys(rows, &mut keys);
            keys.words
        };
        return partition_by_prefix::<u64>(job, store, order, (sample, count), &get_words);
    }
    partition_by_prefix::<u128>(job, store, order, (sample, count), &|rows| {
        let mut prefixes = vec![0; rows.len()];
        order.get_wide_prefixes(rows, &mut prefixes);
        prefixes
    })
}

fn partition_by_prefix<P: Prefix + Sync>(
    job: &Job,
    store: MaterializedRows,
    order: &dyn TotalOrder,
    (sample, count): (&ByteList, usize),
    get_prefixes: &(dyn Fn(Rows<'_>) -> Vec<P> + Sync),
) -> Result<Vec<(BlockList, bool)>> {
    let ranges = Ranges::<P>::from_sample(sample, count, MAX_BOUND_BYTES);
    let partitions = partition(job, order.scatterer(), store, 0..ranges.count(), &|rows, ids| {
        let mut keys = KeyColumn::default();
        ranges.locate(&get_prefixes(rows), ids, |row, key| {
            key.extend_from_slice(keys.load(order, rows.slice(row..row + 1)).get(0).1);
        });
    })?;
    let with_flag = |(range, rows)| (rows, ranges.has_one_key(range));
    Ok(partitions.into_iter().enumerate().map(with_flag).collect())
}

/// Whether `store` is already sorted. Each block is checked together with the first row of the next block.
fn is_in_order(job: &Job, store: &MaterializedRows, order: &dyn TotalOrder) -> Result<bool> {
    let (block_handles, in_order) = (store.block_handles(), AtomicBool::new(true));
    job.for_each((0..block_handles.len()).collect(), |at| {
        let (block, next) = (
            block_handles[at].load()?,
            block_handles.get(at + 1).map(BlockHandle::load).transpose()?,
        );
        let (mut keys, mut buffer) = (KeyColumn::default(), RowBuffer::default());
        let mut key_count = 0;
        for (block, row_count) in
            [(&*block, block.row_count())].into_iter().chain(next.as_deref().map(|next| (next, 1)))
        {
            order.append_keys(
                order.row_type().decode(&mut block.bytes(), row_count, &mut buffer),
                &mut keys,
            );
            key_count += row_count;
        }
        if (0..key_count).map(|index| keys.get(index)).is_sorted() {
            return Ok(());
        }
        in_order.store(false, Relaxed);
        job.cut_off(0);
        Err(Interrupt::Finished)
    })?;
    Ok(in_order.into_inner())
}

/// Samples keys evenly from `store`, in row order. The sample is large enough to choose `count` ranges.
///
/// # Errors
/// If a spilled block cannot be read.
pub fn sample_keys(
    store: &MaterializedRows,
    order: &dyn TotalOrder,
    count: usize,
) -> Result<ByteList> {
    let block_handles = store.block_handles();
    let per_block = if block_handles.iter().all(|block_handle| block_handle.resident().is_some()) {
        1
    } else {
        SAMPLES_PER_READ
    };
    let draws = store.row_count().min(SAMPLES_PER_RANGE * count / per_block);
    let (mut sample, mut key, mut buffer) =
        (ByteList::default(), KeyColumn::default(), RowBuffer::default());
    let block_indices: Vec<_> = (0..draws).map(|draw| draw * block_handles.len() / draws).collect();
    for same_block in block_indices.chunk_by(|a, b| a == b) {
        let (block, sample_count) =
            (block_handles[same_block[0]].load()?, same_block.len() * per_block);
        let first = same_block[0] % SAMPLE_DEPTH.min(block.row_count());
        let indices = (first..block.row_count()).step_by(block.row_count().div_ceil(sample_count));
        let indices = indices.take(sample_count);
        let row_count = indices.clone().next_back().map_or(0, |last| last + 1);
        let rows = order.row_type().decode(&mut block.bytes(), row_count, &mut buffer);
        for index in indices {
            key.load(order, rows.slice(index..index + 1))
                .with_bytes(0, |key| sample.push(&key[..key.len().min(MAX_BOUND_BYTES)]));
        }
    }
    Ok(sample)
}
