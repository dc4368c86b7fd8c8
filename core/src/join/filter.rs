//! Runtime filters: a Bloom filter of the build side's keys drops probe rows that can have no match,
//! before they are shuffled or probed.

use sortless_kernels::{
    BATCH_ROWS, BloomFilter, BloomPart, KeyBatch, KeyWidth, PartitionHash, Selection, scale,
};

use super::kind::JoinType;
use crate::Result;
use crate::exec::{BatchSink, BufferedPrefix, Job, Partitioning, Pipeline, TaskResult, by_task};
use crate::key::{PairType, get_partition_hasher};
use crate::memory::BlockList;
use crate::record::{RowBuffer, Rows};

/// A filter is worth its cost only if it reduces the row count by at least this factor.
const MIN_REDUCTION: usize = 3;
/// After a batch that is reduced by less than `MIN_REDUCTION`, the filter is bypassed for this many batches.
const BYPASS_BATCHES: usize = 16;
/// Batches of up to this many rows are coalesced, because per-batch overhead equals the cost of that many
/// rows.
const COALESCE_MAX_ROWS: usize = 32;
/// Coalesced rows are flushed after this many rows have been tested, so that a `limit` takes effect promptly.
const MAX_TESTED_ROWS: usize = 64 * BATCH_ROWS;
/// The number of partitions that are inserted to estimate selectivity, before the whole filter is built.
const SAMPLED_PARTITIONS: usize = 4;

/// Computes the `u64` that represents each row's key in a Bloom filter.
pub(super) struct FilterKey {
    pair_type: &'static PairType,
    /// `None` if the key fits in one word, which is then used directly.
    hasher: Option<&'static PartitionHash>,
    words: KeyBatch,
    hashes: Vec<u64>,
}

impl FilterKey {
    /// Uses the partition hash, so that each partition can fill its own range of the filter.
    fn partition_hash(pair_type: &'static PairType) -> Self {
        Self { hasher: Some(get_partition_hasher()), ..Self::cheapest(pair_type) }
    }

    pub(super) fn cheapest(pair_type: &'static PairType) -> Self {
        let hasher = (pair_type.key_width != KeyWidth::OneWord).then(get_partition_hasher);
        Self { pair_type, hasher, words: KeyBatch::default(), hashes: Vec::new() }
    }

    pub(super) fn compute(&mut self, rows: Rows<'_>) -> &[u64] {
        match self.hasher {
            Some(hasher) => {
                self.pair_type.hash_keys(rows, hasher, &mut self.hashes);
                &self.hashes
            }
            None => {
                self.pair_type.pack_keys(rows, &mut self.words);
                self.words.words()
            }
        }
    }
}

/// Builds a filter of the keys in the partitions `right`, if it would drop most of the buffered rows of
/// `left`.
pub(super) fn build_filter_if_selective(
    job: &Job,
    join: &JoinType,
    left: &BufferedPrefix<'_>,
    right: &[BlockList],
) -> Result<Option<BloomFilter>> {
    let key_count = right.iter().map(BlockList::row_count).sum();
    if BloomFilter::bytes_for(key_count) > job.budget().shared_bytes() {
        return Ok(None);
    }
    let mut filter = BloomFilter::new(key_count, right.len());
    let right_type = join.right.pair_type;
    let fill = |(mut part, blocks): (BloomPart<'_>, &BlockList)| {
        let mut key = FilterKey::partition_hash(right_type);
        blocks.read(right_type.row_type, &mut RowBuffer::default(), &mut |rows| {
            key.compute(rows).iter().for_each(|&hash| part.insert(hash));
            Ok(())
        })
    };
    job.for_each(filter.parts().zip(right).take(SAMPLED_PARTITIONS).collect(), fill)?;

    let mut key = FilterKey::partition_hash(join.left.pair_type);
    let (mut tested_count, mut passed_count) = (0, 0);
    left.inspect(&mut |rows| {
        let hashes = key.compute(rows).iter();
        for &hash in hashes.filter(|&&hash| scale(hash, right.len()) < SAMPLED_PARTITIONS) {
            tested_count += 1;
            passed_count += usize::from(filter.may_contain(hash));
        }
    })?;
    if passed_count * MIN_REDUCTION >= tested_count {
        return Ok(None);
    }
    job.for_each(filter.parts().zip(right).skip(SAMPLED_PARTITIONS).collect(), fill)?;
    Ok(Some(filter))
}

/// The rows of `left` that pass a `filter` from [`build_filter_if_selective`].
pub(super) fn apply_filter(
    left: &dyn Pipeline,
    pair_type: &'static PairType,
    filter: &BloomFilter,
) -> impl Pipeline {
    let create_state = move || RuntimeFilter::new(FilterKey::partition_hash(pair_type));
    by_task(
        left,
        pair_type.row_type,
        Partitioning::Unknown,
        create_state,
        |state, _, task, sink| {
            task.read(&mut |rows| state.apply(filter, rows, sink))?;
            state.flush(sink)
        },
    )
}

/// Per-thread Bloom filter probe. It is bypassed while most rows pass.
pub(super) struct RuntimeFilter {
    key: FilterKey,
    bypassed_batches: usize,
    passed: Box<Selection>,
    /// Encoded rows that have passed, and are buffered to form a larger batch.
    coalesced: Vec<u8>,
    coalesced_count: usize,
    tested_count: usize,
    buffer: RowBuffer,
}

impl RuntimeFilter {
    pub(super) fn new(key: FilterKey) -> Self {
        Self {
            key,
            bypassed_batches: 0,
            passed: Box::default(),
            coalesced: Vec::new(),
            coalesced_count: 0,
            tested_count: 0,
            buffer: RowBuffer::default(),
        }
    }

    /// Emits to `sink` a superset of the `rows` that pass `filter`, now or by the next
    /// [`RuntimeFilter::flush`].
    pub(super) fn apply(
        &mut self,
        filter: &BloomFilter,
        rows: Rows<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        if self.bypassed_batches > 0 {
            self.bypassed_batches -= 1;
            return sink(rows);
        }
        filter.select(self.key.compute(rows), &mut self.passed);
        let passed = self.passed.rows();
        if passed.len() * MIN_REDUCTION > rows.len() {
            self.bypassed_batches = BYPASS_BATCHES;
        }
        let indices = passed.iter().map(|&row| usize::from(row));
        let row_bytes = self.key.pair_type.row_type.fixed_bytes;
        let Some(row_bytes) = row_bytes.filter(|_| passed.len() <= COALESCE_MAX_ROWS) else {
            return sink(self.buffer.gather(rows, indices));
        };
        for index in indices {
            let offset = self.coalesced_count * row_bytes;
            if self.coalesced.len() < offset + row_bytes {
                self.coalesced.resize(offset + row_bytes, 0);
            }
            rows.slice(index..index + 1).encode(&mut self.coalesced[offset..]);
            self.coalesced_count += 1;
        }
        self.tested_count += rows.len().max(COALESCE_MAX_ROWS);
        if self.coalesced_count + COALESCE_MAX_ROWS > BATCH_ROWS
            || self.tested_count > MAX_TESTED_ROWS
        {
            return self.flush(sink);
        }
        Ok(())
    }

    pub(super) fn flush(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        let (row_type, count) =
            (self.key.pair_type.row_type, std::mem::take(&mut self.coalesced_count));
        let result = sink(row_type.decode(&mut &self.coalesced[..], count, &mut self.buffer));
        self.tested_count = 0;
        result
    }
}
