//! Joins one partition of any size, including one that is dominated by a single key.

use std::sync::OnceLock;

use super::kind::JoinType;
use super::table::{JoinTableStorage, MatchFlags, Prober};
use crate::exec::{BatchProducer, BatchSink, Job, TaskResult};
use crate::memory::BlockList;
use crate::metrics::Phase;
use crate::record::{RowBuffer, Rows};
use crate::shuffle::{Subpartition, split_to_fit};

impl JoinType {
    fn estimate_table_bytes(&self, right: &BlockList) -> usize {
        JoinTableStorage::estimate_bytes(self.right.pair_type, right.bytes(), right.row_count())
    }

    /// Whether a hash table of `right` fits in one thread's memory budget.
    pub(super) fn fits_table(&self, job: &Job, right: &BlockList) -> bool {
        self.estimate_table_bytes(right) <= job.budget().table_bytes()
    }
}

/// One thread's join state. The same hash table is rebuilt for each partition, so it stays in cache.
pub(super) struct PartitionJoiner {
    join: JoinType,
    prober: Prober,
    storage: JoinTableStorage,
}

/// The sides for which a call emits single-side rows (see `EmitMode`), if the join kind has such rows.
#[derive(Clone, Copy)]
pub(super) struct SingleRowSides {
    pub(super) left: bool,
    pub(super) right: bool,
}

impl PartitionJoiner {
    pub(super) fn new(join: JoinType) -> Self {
        Self {
            join,
            prober: Prober::new(join),
            storage: JoinTableStorage::new(join.right.pair_type),
        }
    }

    /// Joins a subset of the left rows to a right side that fits in a hash table. If `is_last`, it then emits
    /// the right side's single-side rows (see `EmitMode`).
    pub(super) fn join(
        &mut self,
        left: &mut BatchProducer<'_>,
        (right, match_flags): (&BlockList, &OnceLock<MatchFlags>),
        is_last: bool,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let _phase = Phase::Reduce.enter();
        let (prober, right) = (&mut self.prober, right.load()?);
        let table = self.storage.build(self.join.right.pair_type, &mut prober.lookup, &right);
        let match_flags = match_flags.get_or_init(|| table.create_match_flags(&self.join));
        left(&mut |rows| prober.probe(&table, match_flags, rows, sink))?;
        if is_last { prober.finish(&table, match_flags, sink) } else { Ok(()) }
    }

    /// Joins two whole sides of any size.
    pub(super) fn join_any(
        &mut self,
        job: &Job,
        sides: (BlockList, BlockList),
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let (join, mut buffer) = (self.join, RowBuffer::default());
        let types = (join.left.pair_type, join.right.pair_type);
        let estimate_bytes =
            |_: &BlockList, right: &BlockList| (0, join.estimate_table_bytes(right));
        split_to_fit(job, types, sides, &estimate_bytes, &mut |subpartition| match subpartition {
            Subpartition::Fits(left, right) => {
                let left = &mut |probe: &mut BatchSink<'_>| {
                    left.read(types.0.row_type, &mut buffer, probe)
                };
                self.join(left, (&right, &OnceLock::new()), true, sink)
            }
            Subpartition::OneKey(left, right) => {
                self.join_one_key((&left, &right), SingleRowSides { left: true, right: true }, sink)
            }
        })
    }

    /// A nested loop join of rows that all have the same key. Either side may be a slice of that key's rows.
    pub(super) fn join_one_key(
        &mut self,
        (left, right): (&BlockList, &BlockList),
        single_rows: SingleRowSides,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let _phase = Phase::Reduce.enter();
        let (join, output) = (self.join, &mut self.prober.output);
        let (left_type, right_type) = (join.left.pair_type.row_type, join.right.pair_type.row_type);
        let (mut left_buffer, mut right_buffer) = (RowBuffer::default(), RowBuffer::default());
        if single_rows.right && join.right.mode.emits(!left.is_empty()) {
            right.read(right_type, &mut right_buffer, &mut |rows| {
                output.emit_right(rows, 0..rows.len(), sink)
            })?;
        }
        left.read(left_type, &mut left_buffer, &mut |lefts| {
            if single_rows.left && join.left.mode.emits(!right.is_empty()) {
                output.emit_left(lefts, 0..lefts.len(), sink)?;
            }
            if !join.emits_pairs {
                return sink(Rows::empty());
            }
            right.read(right_type, &mut right_buffer, &mut |rights| {
                output.push_product((lefts, rights), 0..lefts.len(), 0..rights.len(), sink)?;
                output.flush_pairs((lefts, rights), sink)
            })
        })
    }
}
