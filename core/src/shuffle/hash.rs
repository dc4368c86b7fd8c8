//! The hash shuffle, also called the sort-free shuffle. It hashes keys and never compares them.
//!
//! Each thread fills its own open block for each partition, and appends full blocks to the shared
//! partition, where a reducer can take them immediately. Rows go through a staging buffer and a counting
//! sort only until the partition count is chosen, or if there are too many partitions to keep a block open
//! for each.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::scatter::StagingBuffer;
use crate::Result;
use crate::exec::{Job, Pipeline};
use crate::key::{PairType, get_partition_hasher};
use crate::memory::{BlockAddedCallback, BlockList, PartitionWriter};
use crate::record::Rows;

/// The maximum partition count that is chosen automatically. More would make each flushed run too short.
const MAX_AUTO_PARTITIONS: usize = 512;
/// With this many partitions per thread, threads finish their reduce tasks at about the same time.
const PARTITIONS_PER_THREAD: usize = 8;

/// The shared state of a hash shuffle of key-value pairs.
pub struct HashShuffle<'j> {
    job: &'j Job,
    pair_type: &'static PairType,
    expected_bytes: Option<u64>,
    /// Unless the count is fixed, created when the first staging buffer fills. If none fills, the input is
    /// small, and `seal` chooses a small count.
    partitions: OnceLock<Box<[Mutex<BlockList>]>>,
    /// The staging buffers of writers that finished before the partition count was chosen.
    pending_buffers: Mutex<Vec<StagingBuffer>>,
}

impl<'j> HashShuffle<'j> {
    /// A shuffle that picks its number of partitions, with `expected_bytes` as a hint.
    pub fn new(job: &'j Job, pair_type: &'static PairType, expected_bytes: Option<u64>) -> Self {
        let shuffle = Self {
            job,
            pair_type,
            expected_bytes,
            partitions: OnceLock::new(),
            pending_buffers: Mutex::default(),
        };
        if let Some(count) = job.config().partitions {
            shuffle.get_or_init_partitions(count);
        }
        shuffle
    }

    /// A shuffle into exactly `count` partitions.
    pub fn with_partitions(job: &'j Job, pair_type: &'static PairType, count: usize) -> Self {
        let partitions = OnceLock::from(empty_partitions(count));
        Self { job, pair_type, expected_bytes: None, partitions, pending_buffers: Mutex::default() }
    }

    /// Runs `pipeline` into this shuffle, and returns the partitions.
    ///
    /// # Errors
    /// If the pipeline fails.
    pub fn run(self, pipeline: &dyn Pipeline) -> Result<Vec<BlockList>> {
        self.job.run_stage(pipeline, |worker| {
            let mut writer = self.writer();
            worker.read_all(&mut |rows| Ok(writer.push(rows)?))?;
            Ok(writer.finish()?)
        })?;
        self.seal()
    }

    /// Creates a writer for one thread.
    pub fn writer(&self) -> HashWriter<'_> {
        HashWriter {
            shuffle: self,
            scatter: StagingBuffer::new(self.job),
            hasher: KeyHasher::new(self.pair_type),
            open: PartitionWriter::default(),
            grown: Vec::new(),
        }
    }

    /// Takes the blocks that `partition` has received so far.
    pub fn take(&self, partition: usize) -> BlockList {
        self.partitions
            .get()
            .map_or_else(BlockList::default, |all| std::mem::take(&mut all[partition].lock()))
    }

    /// Appends `rows`, which must belong to `partition`, to that partition.
    ///
    /// # Errors
    /// If spilling the partition fails.
    pub fn put_back(&self, partition: usize, rows: BlockList) -> Result<()> {
        let mut partition =
            self.partitions.get().expect("rows were taken from it")[partition].lock();
        partition.append(rows);
        partition.spill_if_needed(self.job.pool())
    }

    /// Returns the partitions. Call it after every writer has finished.
    ///
    /// # Errors
    /// If allocating or spilling blocks for the staged rows fails.
    pub fn seal(self) -> Result<Vec<BlockList>> {
        let mut pending_buffers = std::mem::take(&mut *self.pending_buffers.lock());
        let rows: usize = pending_buffers.iter().map(StagingBuffer::staged_rows).sum();
        let bytes: usize = pending_buffers.iter().map(StagingBuffer::staged_bytes).sum();
        let config = self.job.config();
        let by_size = bytes.div_ceil(self.job.budget().partition_bytes());
        let count = self
            .get_or_init_partitions(by_size.max(rows.min(2 * config.threads)).next_power_of_two())
            .len();

        let place = |scatter: &mut StagingBuffer, partitions: &mut [BlockList]| {
            scatter.hashes_to_partition_ids(count);
            scatter.flush_and_spill(self.job, partitions)
        };
        // A small input is partitioned on the calling thread, because waking workers would take longer.
        if bytes > 2 * self.job.budget().staging_bytes() {
            self.job.for_each(std::mem::take(&mut pending_buffers), |mut scatter| {
                let mut own: Vec<_> = (0..count).map(|_| BlockList::default()).collect();
                place(&mut scatter, &mut own)?;
                Ok(own
                    .into_iter()
                    .enumerate()
                    .try_for_each(|(partition, rows)| self.put_back(partition, rows))?)
            })?;
        }
        let mut partitions: Vec<_> = (0..count).map(|partition| self.take(partition)).collect();
        pending_buffers.iter_mut().try_for_each(|scatter| place(scatter, &mut partitions))?;
        self.job.record_partitions(partitions.iter().map(BlockList::bytes));
        Ok(partitions)
    }

    /// Moves a writer's full blocks from `open` to shared partition `number`, and adds `number` to `grown`.
    fn publish_blocks(
        &self,
        number: usize,
        open: &mut BlockList,
        grown: &mut Vec<usize>,
    ) -> Result<()> {
        let (job, partitions) = (self.job, self.partitions.get().expect("rows have been placed"));
        // With more partitions than a thread can keep blocks open for, the partial last block is moved too.
        let crowded = partitions.len() > job.budget().open_blocks();
        if !crowded && !open.has_full_blocks() {
            return Ok(());
        }
        let mut partition = partitions[number].lock();
        if crowded {
            partition.append(std::mem::take(open))
        } else {
            open.move_full_blocks(&mut partition)
        }
        grown.push(number);
        // Spilling last blocks that are nearly empty would create very many tiny spilled blocks.
        if crowded && !job.budget().exceeds_block_budget(partitions.len()) {
            partition.spill_full_blocks(job.pool())
        } else {
            partition.spill_if_needed(job.pool())
        }
    }

    fn get_or_init_partitions(&self, count: usize) -> &[Mutex<BlockList>] {
        self.partitions.get_or_init(|| empty_partitions(count))
    }

    /// Chooses the partition count for an input that has overflowed a staging buffer.
    fn choose_partition_count(&self) -> usize {
        let (config, budget) = (self.job.config(), self.job.budget());
        let count = |bytes: u64| {
            (bytes / (budget.partition_bytes() as u64 / 2).max(1)).min(MAX_AUTO_PARTITIONS as u64)
                as usize
        };
        // Ignore an estimate that is less than the bytes already staged.
        let expected = self.expected_bytes.filter(|&bytes| bytes >= budget.staging_bytes() as u64);
        let by_input = count(expected.unwrap_or(u64::MAX));
        // Each open block touches fresh memory, so a stage with little output for its progress so far gets
        // fewer partitions. Its output rate may rise later, so the count is reduced by at most a factor of
        // 4.
        let by_pace = count(
            ((budget.staging_bytes() * config.threads) as f64 / self.job.get_completed_fraction())
                as u64,
        );
        by_pace
            .clamp(by_input / 4, by_input)
            .max(PARTITIONS_PER_THREAD * config.threads)
            .next_power_of_two()
            .min(budget.open_blocks())
    }
}

fn empty_partitions(count: usize) -> Box<[Mutex<BlockList>]> {
    (0..count).map(|_| Mutex::default()).collect()
}

/// One thread's buffers for assigning rows to partitions by the hash of their keys.
pub(super) struct KeyHasher {
    pair_type: &'static PairType,
    hashes: Vec<u64>,
}

impl KeyHasher {
    pub(super) fn new(pair_type: &'static PairType) -> Self {
        Self { pair_type, hashes: Vec::new() }
    }

    /// Appends each of `rows` to its partition in `writer`.
    pub(super) fn scatter(
        &self,
        job: &Job,
        writer: &mut PartitionWriter,
        rows: Rows<'_>,
        grown: &mut BlockAddedCallback<'_>,
    ) -> Result<()> {
        (self.pair_type.scatter_by_hash)(writer, job.pool(), rows, grown)
    }

    /// Stages a prefix of `rows` with their hashes until `staging` is full, and returns the remaining rows.
    pub(super) fn stage<'r>(
        &mut self,
        staging: &mut StagingBuffer,
        rows: Rows<'r>,
    ) -> Result<Rows<'r>> {
        let staged = staging.stage(rows)?;
        self.pair_type.hash_keys(staged, get_partition_hasher(), &mut self.hashes);
        staging.labels.extend(self.hashes.iter().map(|hash| (hash >> 32) as u32));
        Ok(rows.skip(staged.len()))
    }
}

/// One thread's writer for a [`HashShuffle`].
pub struct HashWriter<'s> {
    shuffle: &'s HashShuffle<'s>,
    scatter: StagingBuffer,
    hasher: KeyHasher,
    /// The block that this thread is filling, for each partition.
    open: PartitionWriter,
    /// The partitions that received blocks in the last `push`, and that [`HashWriter::take_backlog`] has
    /// not checked.
    grown: Vec<usize>,
}

impl HashWriter<'_> {
    /// Sends `rows` to their partitions.
    ///
    /// # Errors
    /// If a row is too large, or allocating or spilling a block fails.
    pub fn push(&mut self, mut rows: Rows<'_>) -> Result<()> {
        let (shuffle, open_blocks) = (self.shuffle, self.shuffle.job.budget().open_blocks());
        self.grown.clear();
        while !rows.is_empty() {
            if (1..=open_blocks).contains(&self.open.len()) {
                let grown = &mut |number, open: &mut BlockList| {
                    shuffle.publish_blocks(number, open, &mut self.grown)
                };
                return self.hasher.scatter(shuffle.job, &mut self.open, rows, grown);
            }
            rows = self.hasher.stage(&mut self.scatter, rows)?;
            if self.scatter.is_full() {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let shuffle = self.shuffle;
        let count = shuffle
            .partitions
            .get_or_init(|| empty_partitions(shuffle.choose_partition_count()))
            .len();
        if self.open.len() != count {
            self.open = PartitionWriter::new(count);
        }
        self.scatter.hashes_to_partition_ids(count);
        self.scatter.flush(self.open.block_lists(), |number, open| {
            shuffle.publish_blocks(number, open, &mut self.grown)
        })
    }

    /// Takes the blocks of an unspilled partition that this writer has just grown to at least
    /// `worth(partition)` bytes, so that a reducer can consume them while map tasks are still running.
    pub fn take_backlog(&mut self, worth: impl Fn(usize) -> usize) -> Option<(usize, BlockList)> {
        let job = self.shuffle.job;
        while let Some(number) = self.grown.pop() {
            let mut partition = self.shuffle.partitions.get()?[number].lock();
            if job.may_reduce()
                && !partition.has_spilled()
                && partition.bytes() >= worth(number).max(job.budget().min_backlog_bytes())
            {
                return Some((number, std::mem::take(&mut partition)));
            }
        }
        None
    }

    /// Flushes this writer's remaining rows to the shuffle.
    ///
    /// # Errors
    /// If allocating or spilling a block fails.
    pub fn finish(&mut self) -> Result<()> {
        // Bound `pending_buffers`, because threads that repeatedly join and leave would each add a buffer.
        let has_room =
            self.shuffle.pending_buffers.lock().len() < self.shuffle.job.config().threads;
        if self.shuffle.partitions.get().is_none() && has_room {
            let scatter =
                std::mem::replace(&mut self.scatter, StagingBuffer::new(self.shuffle.job));
            self.shuffle.pending_buffers.lock().push(scatter);
        } else if self.scatter.staged_rows() > 0 {
            self.flush()?;
        }
        for (partition, open) in
            std::mem::take(&mut self.open).into_block_lists().into_iter().enumerate()
        {
            self.shuffle.put_back(partition, open)?;
        }
        Ok(())
    }
}
