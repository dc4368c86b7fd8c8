//! Collects the row indices of a join's output into batches.

use std::ops::Range;

use sortless_kernels::BATCH_ROWS;

use super::kind::JoinType;
use crate::exec::{BatchSink, TaskResult};
use crate::record::{RowBuffer, Rows};

/// One thread's buffers for output rows.
pub(super) struct JoinOutput {
    pub(super) join: JoinType,
    /// The index pairs that have not been emitted.
    pub(super) left_indices: Vec<u32>,
    pub(super) right_indices: Vec<u32>,
    buffer: RowBuffer,
}

impl JoinOutput {
    pub(super) fn new(join: JoinType) -> Self {
        let (left_indices, right_indices, buffer) = Default::default();
        Self { join, left_indices, right_indices, buffer }
    }

    /// Pairs the left row at `left_index` with each of `right_indices`, and emits any full batches.
    #[inline]
    pub(super) fn push_pairs(
        &mut self,
        sides: (Rows<'_>, Rows<'_>),
        left_index: usize,
        right_indices: impl Iterator<Item = u32>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        for right_index in right_indices {
            if self.left_indices.len() == BATCH_ROWS {
                self.flush_pairs(sides, sink)?;
            }
            self.left_indices.push(left_index as u32);
            self.right_indices.push(right_index);
        }
        Ok(())
    }

    /// Pairs each row in `left_range` with each row in `right_range`, and emits any full batches.
    pub(super) fn push_product(
        &mut self,
        sides: (Rows<'_>, Rows<'_>),
        mut left_range: Range<usize>,
        right_range: Range<usize>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let right_indices = right_range.start as u32..right_range.end as u32;
        left_range.try_for_each(|index| self.push_pairs(sides, index, right_indices.clone(), sink))
    }

    /// Emits the pending pairs as one batch, which may be empty.
    pub(super) fn flush_pairs(
        &mut self,
        (left, right): (Rows<'_>, Rows<'_>),
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let (left, right) = ((left, &self.left_indices[..]), (right, &self.right_indices[..]));
        let result = self.join.emit(Some(left), Some(right), &mut self.buffer, sink);
        self.left_indices.clear();
        self.right_indices.clear();
        result
    }

    /// Emits the left rows at `indices` without a right row. No pairs may be pending.
    pub(super) fn emit_left(
        &mut self,
        rows: Rows<'_>,
        indices: impl Iterator<Item = usize>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        self.emit_single_side(self.join, rows, indices, sink)
    }

    /// Emits the right rows at `indices` without a left row. No pairs may be pending.
    pub(super) fn emit_right(
        &mut self,
        rows: Rows<'_>,
        indices: impl Iterator<Item = usize>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        self.emit_single_side(self.join.flipped(), rows, indices, sink)
    }

    fn emit_single_side(
        &mut self,
        join: JoinType,
        rows: Rows<'_>,
        mut indices: impl Iterator<Item = usize>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        loop {
            self.left_indices.extend(indices.by_ref().take(BATCH_ROWS).map(|index| index as u32));
            let row_count = self.left_indices.len();
            let result = join.emit(Some((rows, &self.left_indices)), None, &mut self.buffer, sink);
            self.left_indices.clear();
            if result.is_err() || row_count < BATCH_ROWS {
                return result;
            }
        }
    }
}
