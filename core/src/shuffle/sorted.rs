//! The sort-based shuffle: each map sorts its output by partition and key, and reducers wait for all
//! the maps and merge their runs.

use parking_lot::Mutex;

use super::hash::KeyHasher;
use super::merge::merge_runs;
use super::row_sort::RowSorter;
use super::scatter::StagingBuffer;
use crate::Result;
use crate::exec::{
    BatchProducer, BatchSink, Job, Partitioning, Pipeline, PipelineBuilder, PlanProperties,
    TaskResult, numbered, with_pipeline,
};
use crate::key::PairType;
use crate::memory::{BlockList, PartitionWriter};

/// The default partition count, at which one partition of a full sort buffer is sorted in the CPU cache.
const PARTITION_COUNT: usize = 64;

/// For each partition, runs that are sorted by key.
pub(crate) struct SortedRuns {
    pair_type: &'static PairType,
    partitions: Vec<Mutex<Vec<BlockList>>>,
}

impl SortedRuns {
    /// The properties of a pipeline with one task for each partition.
    pub(crate) fn properties(&self) -> PlanProperties {
        let bytes = self.get_partition_bytes().sum::<usize>() as u64;
        PlanProperties::new(self.pair_type.row_type, self.partitions.len(), Some(bytes))
            .with(Partitioning::ByHash)
    }

    fn get_partition_bytes(&self) -> impl Iterator<Item = usize> {
        self.partitions.iter().map(|runs| runs.lock().iter().map(BlockList::bytes).sum())
    }

    /// Sorts `input` into runs, with no combining.
    pub(crate) fn of(
        job: &Job,
        pair_type: &'static PairType,
        input: &PipelineBuilder<'_>,
    ) -> Result<Self> {
        with_pipeline(input, |pipeline| {
            sort_into_runs(job, pair_type, pipeline, &|sorted, run| sorted(run))
        })
    }

    /// A pipeline that merges each partition's runs in key order.
    pub(crate) fn merged(&self, job: &Job) -> impl Pipeline {
        numbered(
            self.properties(),
            || (),
            |(), partition, sink| {
                merge_runs(job, self.take(partition), self.pair_type.key_order, sink)
            },
        )
    }

    pub(crate) fn take(&self, partition: usize) -> Vec<BlockList> {
        std::mem::take(&mut self.partitions[partition].lock())
    }
}

/// Writes a producer's sorted rows to a run's sink, optionally combining them.
type RunWriter<'w> = dyn Fn(&mut BatchProducer<'_>, &mut BatchSink<'_>) -> TaskResult + Sync + 'w;

/// Runs `pipeline` into sorted runs.
pub(crate) fn sort_into_runs(
    job: &Job,
    pair_type: &'static PairType,
    pipeline: &dyn Pipeline,
    write_run: &RunWriter<'_>,
) -> Result<SortedRuns> {
    let (config, budget) = (job.config(), job.budget());
    let default_count = PARTITION_COUNT.max(2 * config.threads).min(budget.open_blocks());
    let count = config.partitions.unwrap_or(default_count);
    let runs = SortedRuns { pair_type, partitions: (0..count).map(|_| Mutex::default()).collect() };
    job.run_stage(pipeline, |worker| {
        let (mut staging, mut hasher) = (StagingBuffer::new(job), KeyHasher::new(pair_type));
        let (mut sorter, mut writer) = (RowSorter::default(), PartitionWriter::new(count));
        let mut flush = |staging: &mut StagingBuffer,
                         buffer: &mut [BlockList],
                         min_bytes: usize|
         -> TaskResult {
            staging.hashes_to_partition_ids(count);
            staging.flush_and_spill(job, buffer)?;
            let is_skewed = buffer.iter().any(|blocks| {
                RowSorter::estimate_bytes(pair_type.key_order, blocks.bytes(), blocks.row_count())
                    > budget.table_bytes() / 2
            });
            if buffer.iter().map(BlockList::bytes).sum::<usize>() < min_bytes && !is_skewed {
                return Ok(());
            }
            for (unsorted, runs) in buffer.iter_mut().map(std::mem::take).zip(&runs.partitions) {
                let run = job.keep(&mut |run| {
                    write_run(&mut |sink| sorter.sort(&unsorted, pair_type.key_order, sink), run)
                })?;
                runs.lock().extend((!run.is_empty()).then_some(run));
            }
            Ok(())
        };
        let mut written_bytes = 0;
        worker.read_all(&mut |mut rows| {
            while !rows.is_empty() {
                if count <= budget.open_blocks() {
                    hasher.scatter(job, &mut writer, rows, &mut |_, blocks| {
                        written_bytes += config.block_bytes;
                        blocks.spill_full_blocks(job.pool())
                    })?;
                    rows = rows.skip(rows.len());
                } else {
                    rows = hasher.stage(&mut staging, rows)?;
                }
                if written_bytes >= budget.staging_bytes() || staging.is_full() {
                    written_bytes = 0;
                    flush(&mut staging, writer.block_lists(), budget.sort_buffer_bytes())?;
                }
            }
            Ok(())
        })?;
        flush(&mut staging, writer.block_lists(), 0)
    })?;
    job.record_partitions(runs.get_partition_bytes());
    Ok(runs)
}
