//! The sort-merge join, on the sort-based shuffle.

use std::cmp::Ordering;

use super::joiner::PartitionJoiner;
use super::kind::JoinType;
use super::output::JoinOutput;
use crate::Result;
use crate::exec::{
    BatchSink, Job, PipelineBuilder, PipelineCallback, PlanProperties, TaskResult, numbered,
};
use crate::key::{KeyColumn, PairType};
use crate::memory::BlockList;
use crate::record::{RowBuffer, Rows};
use crate::shuffle::{Keyed, RowSorter, SortedRuns, Strategy, merge_runs};

/// Calls `callback` with the join of `left` and `right`.
///
/// # Errors
/// If either side or `callback` fails.
pub fn join_by_sort(
    Keyed { job, report, .. }: Keyed<'_>,
    join: JoinType,
    left: &PipelineBuilder<'_>,
    right: &PipelineBuilder<'_>,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    report(Strategy::Sorted);
    let (left_type, right_type) = (join.left.pair_type, join.right.pair_type);
    let (left, right) =
        (SortedRuns::of(job, left_type, left)?, SortedRuns::of(job, right_type, right)?);
    let bytes = left.properties().bytes.max(right.properties().bytes);
    let properties = PlanProperties { row_type: join.output_type, bytes, ..left.properties() };
    callback(&numbered(properties, MergeJoiner::default, |joiner, partition, sink| {
        let (left, right) = (left.take(partition), right.take(partition));
        // A merge join holds both sides of a partition in memory. A larger partition falls back to a hash
        // join.
        if estimate_bytes(job, left_type, &left) + estimate_bytes(job, right_type, &right)
            > job.budget().table_bytes()
        {
            let concatenate =
                |runs: Vec<BlockList>| runs.into_iter().flat_map(BlockList::into_handles).collect();
            let sides = (concatenate(left), concatenate(right));
            return PartitionJoiner::new(join).join_any(job, sides, sink);
        }
        let (left, right) = (merge(job, left_type, left)?, merge(job, right_type, right)?);
        joiner.join(join, &left, &right, sink)
    }))
}

fn estimate_bytes(job: &Job, pair_type: &PairType, runs: &[BlockList]) -> usize {
    let estimate_run = |run: &BlockList| {
        let bytes = run.bytes().max(job.config().block_bytes);
        RowSorter::estimate_bytes(pair_type.key_order, bytes, run.row_count())
    };
    runs.iter().map(estimate_run).sum()
}

fn merge(job: &Job, pair_type: &PairType, mut runs: Vec<BlockList>) -> TaskResult<BlockList> {
    job.keep(&mut |sink| merge_runs(job, std::mem::take(&mut runs), pair_type.key_order, sink))
}

/// One thread's buffers: the decoded rows and the keys of each side.
#[derive(Default)]
struct MergeJoiner {
    left: (RowBuffer, KeyColumn),
    right: (RowBuffer, KeyColumn),
}

impl MergeJoiner {
    /// Joins two sides that are sorted by key and fit in memory.
    fn join(
        &mut self,
        join: JoinType,
        left: &BlockList,
        right: &BlockList,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let (left, right) = (left.load()?, right.load()?);
        let (left_type, right_type) = (join.left.pair_type, join.right.pair_type);
        let sides: (Rows<'_>, Rows<'_>) = (
            left.decode_all(left_type.row_type, &mut self.left.0),
            right.decode_all(right_type.row_type, &mut self.right.0),
        );
        let left_keys = self.left.1.load(left_type.key_order, sides.0);
        let right_keys = self.right.1.load(right_type.key_order, sides.1);
        let (left_len, right_len) = (sides.0.len(), sides.1.len());

        let mut output = JoinOutput::new(join);
        let (mut left_matches, mut right_matches) = (vec![false; left_len], vec![false; right_len]);
        let (mut left_index, mut right_index) = (0, 0);
        while left_index < left_len && right_index < right_len {
            let key = left_keys.get(left_index);
            match key.cmp(&right_keys.get(right_index)) {
                Ordering::Less => left_index += 1,
                Ordering::Greater => right_index += 1,
                Ordering::Equal => {
                    let find_run = |keys: &KeyColumn, start: usize, len: usize| {
                        start..(start + 1..len).find(|&index| keys.get(index) != key).unwrap_or(len)
                    };
                    let left_run = find_run(left_keys, left_index, left_len);
                    let right_run = find_run(right_keys, right_index, right_len);
                    (left_index, right_index) = (left_run.end, right_run.end);
                    left_matches[left_run.clone()].fill(true);
                    right_matches[right_run.clone()].fill(true);
                    if join.emits_pairs {
                        output.push_product(sides, left_run, right_run, sink)?;
                    }
                }
            }
        }
        if join.emits_pairs {
            output.flush_pairs(sides, sink)?;
        }
        let left_rows = (0..left_len).filter(|&row| join.left.mode.emits(left_matches[row]));
        output.emit_left(sides.0, left_rows, sink)?;
        let right_rows = (0..right_len).filter(|&row| join.right.mode.emits(right_matches[row]));
        output.emit_right(sides.1, right_rows, sink)
    }
}
