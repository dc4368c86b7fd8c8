//! Skew handling: the rows of a hot key are divided among the threads, so that one partition does not
//! delay the whole stage.

use parking_lot::Mutex;
use sortless_kernels::KeyTable;

use super::joiner::{PartitionJoiner, SingleRowSides};
use super::kind::JoinType;
use crate::Result;
use crate::exec::{Job, MaterializedRows, PipelineCallback, PlanProperties, numbered};
use crate::key::{KeyLookup, PairType};
use crate::memory::BlockList;
use crate::shuffle::{get_middle_key, partition};

/// The maximum number of hot keys that are extracted from one partition.
const MAX_HOT_KEYS: usize = 4;
/// A hot key's larger side is split into this many slices per thread.
const SLICES_PER_THREAD: usize = 4;

/// The row count above which a partition is skewed, given the `row_counts` of all partitions.
fn get_skew_threshold(job: &Job, row_counts: &[usize]) -> usize {
    let (total, threads) = (row_counts.iter().sum::<usize>(), job.config().threads);
    let threshold = 2 * total / row_counts.len().max(1) + total / (4 * threads);
    if threads > 1 { threshold.max(job.budget().min_hot_rows()) } else { usize::MAX }
}

/// Whether one of the partitions with these `row_counts` is far larger than the others.
pub(super) fn is_skewed(job: &Job, row_counts: &[usize]) -> bool {
    row_counts.iter().max() > Some(&get_skew_threshold(job, row_counts))
}

/// The rows of one key on each side, in slices. Each pair of slices is a task.
struct HotKey {
    left: Vec<BlockList>,
    right: Vec<BlockList>,
}

/// Calls `callback` with the join of two co-partitioned sides. The output is not partitioned.
pub(super) fn join_skewed(
    job: &Job,
    join: JoinType,
    (left, right): (Vec<BlockList>, Vec<BlockList>),
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let (left_type, right_type) = (join.left.pair_type, join.right.pair_type);
    let [left_threshold, right_threshold] = [&left, &right].map(|side| {
        get_skew_threshold(job, &Vec::from_iter(side.iter().map(BlockList::row_count)))
    });
    let bytes = left.iter().chain(&right).map(|rows| rows.bytes() as u64).sum();
    let (mut hot_keys, mut remainders) = (Vec::new(), Vec::new());
    for (mut left, mut right) in left.into_iter().zip(right) {
        for _ in 0..MAX_HOT_KEYS {
            // Most rows of a skewed partition have a hot key, so the middle row probably has one.
            let key = match (left.row_count() > left_threshold, right.row_count() > right_threshold)
            {
                (_, true) => get_middle_key(right_type, &right)?,
                (true, _) => get_middle_key(left_type, &left)?,
                _ => None,
            };
            let Some(key) = key else { break };
            let left_rows = extract_key(job, left_type, &mut left, &key)?;
            hot_keys.push(HotKey::new(
                job,
                left_rows,
                extract_key(job, right_type, &mut right, &key)?,
            ));
        }
        remainders.push(Mutex::new((left, right)));
    }

    let tiles: Vec<_> = hot_keys.iter().flat_map(HotKey::tiles).collect();
    let properties =
        PlanProperties::new(join.output_type, tiles.len() + remainders.len(), Some(bytes));
    callback(&numbered(
        properties,
        || PartitionJoiner::new(join),
        |joiner, task, sink| match tiles.get(task) {
            Some(&(key, (left, right))) => {
                let single_rows = SingleRowSides { left: right == 0, right: left == 0 };
                joiner.join_one_key((&key.left[left], &key.right[right]), single_rows, sink)
            }
            None => {
                let sides = std::mem::take(&mut *remainders[task - tiles.len()].lock());
                joiner.join_any(job, sides, sink)
            }
        },
    ))
}

impl HotKey {
    fn new(job: &Job, left: BlockList, right: BlockList) -> Self {
        let left_is_larger = left.bytes() > right.bytes();
        let split = |rows: BlockList, is_larger: bool| match is_larger && !rows.is_empty() {
            true => MaterializedRows::from(rows).split(SLICES_PER_THREAD * job.config().threads),
            false => vec![rows],
        };
        Self { left: split(left, left_is_larger), right: split(right, !left_is_larger) }
    }

    /// The indices of each pair of slices.
    fn tiles(&self) -> impl Iterator<Item = (&Self, (usize, usize))> {
        (0..self.left.len())
            .flat_map(move |left| (0..self.right.len()).map(move |right| (self, (left, right))))
    }
}

/// Removes and returns the rows of `blocks` whose key is in the table `key`. It runs in parallel.
fn extract_key(
    job: &Job,
    pair_type: &PairType,
    blocks: &mut BlockList,
    key: &KeyTable,
) -> Result<BlockList> {
    let input = std::mem::take(blocks).into();
    let mut partitions = partition(job, pair_type.scatterer, input, 0..2, &|rows, ids| {
        ids.resize(rows.len(), 0);
        let mut lookup = KeyLookup::default();
        lookup.load(pair_type, rows).find(key).found().for_each(|found| ids[found.row] = 1);
    })?;
    *blocks = partitions.swap_remove(0);
    Ok(partitions.swap_remove(0))
}
