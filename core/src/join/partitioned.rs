//! The partitioned hash join of two large sides. The right side is the smaller, and is the build side.

use std::sync::OnceLock;

use parking_lot::RwLock;

use super::filter::{apply_filter, build_filter_if_selective};
use super::joiner::PartitionJoiner;
use super::kind::{EmitMode, JoinType};
use super::skew::{is_skewed, join_skewed};
use super::table::MatchFlags;
use crate::Result;
use crate::exec::{
    BatchSink, BufferedPrefix, Job, MaterializedRows, Partitioning, Pipeline, PipelineCallback,
    TaskResult, TwoPhase, TwoPhaseOperator, with_pipeline, zipped,
};
use crate::memory::BlockList;
use crate::record::{RowBuffer, Rows};
use crate::shuffle::{
    BACKLOG_PER_STATE, HashShuffle, HashWriter, Keyed, Side, Strategy, hash_partitions,
    with_partitions, with_same_partitions,
};

/// Partitions both sides. Unless a later operator can reuse the left partitions or the right side is skewed,
/// each partition is probed incrementally while the left side's map stage is still running.
pub(super) fn join_partitioned(
    keyed @ Keyed { job, report, .. }: Keyed<'_>,
    join: JoinType,
    left: &BufferedPrefix<'_>,
    right: &dyn Pipeline,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    if hash_partitions(left).is_some() || left.kept().is_some() {
        return join_in_place(keyed, join, left, right, callback);
    }
    let (left_type, right_type) = (join.left.pair_type, join.right.pair_type);
    let unfiltered = Strategy::of_sides(false, hash_partitions(right).is_some());
    let right = with_pipeline(
        &|callback| with_partitions(job, right_type, right, None, callback),
        |right| MaterializedRows::gather_partitions(job, right),
    )?;
    let filter = match join.left.mode {
        EmitMode::Unmatched => None,
        _ => build_filter_if_selective(job, &join, left, &right)?,
    };
    report(if filter.is_some() { Strategy::Filtered(Side::Left) } else { unfiltered });
    let filtered = filter.as_ref().map(|filter| apply_filter(left, left_type, filter));
    let left = filtered.as_ref().map_or(left as &dyn Pipeline, |filtered| filtered);

    let shuffle = HashShuffle::with_partitions(job, left_type, right.len());
    if keyed.keep_partitions
        || is_skewed(job, &Vec::from_iter(right.iter().map(BlockList::row_count)))
    {
        let left = MaterializedRows::pipeline(
            left_type.row_type,
            shuffle.run(left)?,
            Partitioning::ByHash,
        );
        let right = MaterializedRows::pipeline(right_type.row_type, right, Partitioning::ByHash);
        return join_copartitioned(job, join, &left, &right, callback);
    }
    let right = right.into_iter().map(|rows| (RwLock::new(rows), OnceLock::new())).collect();
    let pipelined = PipelinedJoin { job, join, left: shuffle, right };
    callback(&TwoPhase::new(job, left, join.output_type, &pipelined))
}

/// Joins two sides when at least one is already partitioned, or its partitions are to be reused.
pub(super) fn join_in_place(
    keyed: Keyed<'_>,
    join: JoinType,
    left: &dyn Pipeline,
    right: &dyn Pipeline,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let (left, right) = ((join.left.pair_type, left), (join.right.pair_type, right));
    with_same_partitions(keyed, left, right, &mut |left, right| {
        join_copartitioned(keyed.job, join, left, right, callback)
    })
}

fn join_copartitioned(
    job: &Job,
    join: JoinType,
    left: &dyn Pipeline,
    right: &dyn Pipeline,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    if [left.row_counts(), right.row_counts()].iter().flatten().any(|rows| is_skewed(job, rows)) {
        let sides = (
            MaterializedRows::gather_partitions(job, left)?,
            MaterializedRows::gather_partitions(job, right)?,
        );
        return join_skewed(job, join, sides, callback);
    }
    let create_joiner = || PartitionJoiner::new(join);
    callback(&zipped(
        (left, right),
        join.output_type,
        create_joiner,
        |joiner, left, right, sink| {
            let right = job.read_to_block_list(right)?;
            if join.fits_table(job, &right) {
                return joiner.join(
                    &mut |probe| left.read(probe),
                    (&right, &OnceLock::new()),
                    true,
                    sink,
                );
            }
            joiner.join_any(job, (job.read_to_block_list(left)?, right), sink)
        },
    ))
}

/// The right side in partitions, and the shuffle of the left side to the same partitions.
struct PipelinedJoin<'j> {
    job: &'j Job,
    join: JoinType,
    left: HashShuffle<'j>,
    /// Each partition's rows, and which of its keys have been matched.
    right: Vec<(RwLock<BlockList>, OnceLock<MatchFlags>)>,
}

struct WorkerState<'s> {
    writer: HashWriter<'s>,
    buffer: RowBuffer,
    joiner: PartitionJoiner,
}

impl PipelinedJoin<'_> {
    fn join_partition(
        &self,
        state: &mut WorkerState<'_>,
        (partition, mut left): (usize, BlockList),
        is_last: bool,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let (right, match_flags) = &self.right[partition];
        if left.is_empty()
            && self.join.right.mode != EmitMode::Unmatched
            && match_flags.get().is_none()
        {
            return Ok(());
        }
        let left = &mut |probe: &mut BatchSink<'_>| {
            std::mem::take(&mut left).consume(
                self.join.left.pair_type.row_type,
                &mut state.buffer,
                probe,
            )
        };
        state.joiner.join(left, (&right.read(), match_flags), is_last, sink)
    }
}

impl TwoPhaseOperator for PipelinedJoin<'_> {
    type State<'s>
        = WorkerState<'s>
    where
        Self: 's;

    fn state(&self) -> Self::State<'_> {
        let joiner = PartitionJoiner::new(self.join);
        WorkerState { writer: self.left.writer(), buffer: RowBuffer::default(), joiner }
    }

    fn push<'s>(
        &'s self,
        state: &mut Self::State<'s>,
        rows: Rows<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        state.writer.push(rows)?;
        let get_min_backlog_bytes = |partition: usize| {
            let right = self.right[partition].0.read();
            match self.join.fits_table(self.job, &right) {
                true => BACKLOG_PER_STATE * right.bytes(),
                false => usize::MAX,
            }
        };
        while let Some(backlog) = state.writer.take_backlog(get_min_backlog_bytes) {
            self.join_partition(state, backlog, false, sink)?;
        }
        sink(Rows::empty())
    }

    fn publish<'s>(&'s self, state: &mut Self::State<'s>) -> TaskResult {
        Ok(state.writer.finish()?)
    }

    fn closing_tasks(&self) -> usize {
        self.right.len()
    }

    fn close<'s>(
        &'s self,
        state: &mut Self::State<'s>,
        partition: usize,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let (left, right) = (self.left.take(partition), &self.right[partition].0);
        if !self.join.fits_table(self.job, &right.read()) {
            return state.joiner.join_any(
                self.job,
                (left, std::mem::take(&mut right.write())),
                sink,
            );
        }
        self.join_partition(state, (partition, left), true, sink)?;
        *right.write() = BlockList::default();
        Ok(())
    }
}
