//! Repartitions a partition that is too large for its operator, with a new hash function.

use sortless_kernels::{KeyTable, PartitionHash, scale};

use crate::Result;
use crate::exec::{Job, TaskResult};
use crate::key::{KeyLookup, PairType, create_hasher};
use crate::memory::{BlockList, PartitionWriter};
use crate::record::{RowBuffer, Rows};

/// The key assignment of one repartitioning. Each scheme has its own hash seed, so it is independent of
/// earlier ones.
pub(crate) struct SubpartitionScheme {
    hasher: PartitionHash,
    count: usize,
    /// A table with a single key that may account for most of the rows. That key gets an extra
    /// subpartition.
    isolated_key: Option<KeyTable>,
}

impl SubpartitionScheme {
    pub(crate) fn new(job: &Job, count: usize, isolated_key: Option<KeyTable>) -> Self {
        Self { hasher: create_hasher(job.next_number()), count, isolated_key }
    }
}

/// Writes rows to the subpartitions of a [`SubpartitionScheme`].
pub(crate) struct Repartitioner<'j> {
    job: &'j Job,
    pair_type: &'static PairType,
    writer: PartitionWriter,
    lookup: KeyLookup,
    hashes: Vec<u64>,
    partition_ids: Vec<u32>,
}

impl<'j> Repartitioner<'j> {
    pub(crate) fn new(
        job: &'j Job,
        pair_type: &'static PairType,
        scheme: &SubpartitionScheme,
    ) -> Self {
        let (lookup, hashes, partition_ids) = Default::default();
        Self {
            job,
            pair_type,
            writer: PartitionWriter::new(scheme.count + 1),
            lookup,
            hashes,
            partition_ids,
        }
    }

    pub(crate) fn push(&mut self, scheme: &SubpartitionScheme, rows: Rows<'_>) -> TaskResult {
        self.pair_type.hash_keys(rows, &scheme.hasher, &mut self.hashes);
        self.partition_ids.clear();
        self.partition_ids.extend(self.hashes.iter().map(|&hash| scale(hash, scheme.count) as u32));
        if let Some(key) = &scheme.isolated_key {
            for found in self.lookup.load(self.pair_type, rows).find(key).found() {
                self.partition_ids[found.row] = scheme.count as u32;
            }
        }
        let scatterer = self.pair_type.scatterer;
        self.writer.scatter_and_spill(self.job.pool(), scatterer, rows, &self.partition_ids)?;
        self.job.check()
    }

    /// Returns the subpartitions. The last one holds the isolated key's rows.
    pub(crate) fn finish(self) -> Result<Vec<BlockList>> {
        let mut subpartitions = self.writer.into_block_lists();
        subpartitions.iter_mut().try_for_each(|blocks| blocks.spill_if_needed(self.job.pool()))?;
        subpartitions.iter().for_each(BlockList::count_as_respilled);
        Ok(subpartitions)
    }
}

/// The left and right rows of one subpartition.
pub(crate) enum Subpartition {
    Fits(BlockList, BlockList),
    /// The rows do not fit in memory, and all have the same key.
    OneKey(BlockList, BlockList),
}

/// Calls `process` with both sides of a partition, split until each subpartition fits or has one key.
/// `estimate_bytes` returns the memory that the operator would take for each side.
pub(crate) fn split_to_fit(
    job: &Job,
    (left_type, right_type): (&'static PairType, &'static PairType),
    (left, right): (BlockList, BlockList),
    estimate_bytes: &dyn Fn(&BlockList, &BlockList) -> (usize, usize),
    process: &mut dyn FnMut(Subpartition) -> TaskResult,
) -> TaskResult {
    let capacity = job.budget().table_bytes();
    let mut pending = vec![(left, right, false)];
    while let Some((left, right, has_one_key)) = pending.pop() {
        let (left_bytes, right_bytes) = estimate_bytes(&left, &right);
        if left_bytes + right_bytes <= capacity {
            process(Subpartition::Fits(left, right))?;
        } else if has_one_key {
            process(Subpartition::OneKey(left, right))?;
        } else {
            // If one key has most of the rows, the middle row probably has it. Otherwise isolating that
            // row's key still makes every other subpartition smaller.
            let isolated_key = match left_bytes > right_bytes {
                true => get_middle_key(left_type, &left)?,
                false => get_middle_key(right_type, &right)?,
            };
            let count = (2 * (left_bytes + right_bytes) / capacity.max(1)).min(job.budget().fan(0));
            let scheme = SubpartitionScheme::new(job, count, isolated_key);
            let lefts = repartition(job, left_type, &scheme, left)?;
            let rights = repartition(job, right_type, &scheme, right)?;
            for (index, (left, right)) in lefts.into_iter().zip(rights).enumerate() {
                if !left.is_empty() || !right.is_empty() {
                    pending.push((left, right, index == count));
                }
            }
        }
    }
    Ok(())
}

fn repartition(
    job: &Job,
    pair_type: &'static PairType,
    scheme: &SubpartitionScheme,
    blocks: BlockList,
) -> TaskResult<Vec<BlockList>> {
    let mut repartitioner = Repartitioner::new(job, pair_type, scheme);
    let mut buffer = RowBuffer::default();
    blocks
        .consume(pair_type.row_type, &mut buffer, &mut |rows| repartitioner.push(scheme, rows))?;
    Ok(repartitioner.finish()?)
}

/// A table that holds only the key of a row from the middle of `blocks`.
pub(crate) fn get_middle_key(pair_type: &PairType, blocks: &BlockList) -> Result<Option<KeyTable>> {
    let Some(handle) = blocks.block_handles().get(blocks.block_handles().len() / 2) else {
        return Ok(None);
    };
    let (block, mut buffer) = (handle.load()?, RowBuffer::default());
    let row = pair_type.row_type.decode(&mut block.bytes(), 1, &mut buffer);
    let mut table = pair_type.create_table();
    KeyLookup::default().load(pair_type, row).insert(&mut table);
    Ok(Some(table))
}
