//! A source of consecutive integers.

use std::ops::{Bound, RangeBounds};

use sortless_core::exec::{PipelineCallback, PlanProperties, numbered};
use sortless_core::record::{RowBuffer, RowType};

use crate::operator::Operator;
use crate::plan::Node;
use crate::run::OperatorContext;
use crate::{Context, Dataset, Result};

impl Context {
    /// The numbers of a range, in order. With a `limit`, it may have no end.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(1..).filter(|n| n % 7 == 0).limit(3).collect()?, [7, 14, 21]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn range(&self, range: impl RangeBounds<u64>) -> Dataset<'static, u64> {
        // 128 bits, as a range may end one past `u64::MAX`.
        let start = match range.start_bound() {
            Bound::Included(&start) => u128::from(start),
            Bound::Excluded(&start) => u128::from(start) + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => u128::from(end) + 1,
            Bound::Excluded(&end) => u128::from(end),
            Bound::Unbounded => 1 << 64,
        };
        let node = Node::source(format!("range({start}..{end})"), true);
        let scan = RangeScan { start, len: end.saturating_sub(start) };
        Dataset::from_source(self, node, Operator::RangeScan(scan))
    }
}

pub(crate) struct RangeScan {
    start: u128,
    pub(crate) len: u128,
}

impl RangeScan {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let range = context.get_range(0..self.len);
        let (start, len) = (self.start + range.start, range.end - range.start);
        let (config, row_count) = (context.job.config(), u64::try_from(len).unwrap_or(u64::MAX));
        let tasks = config.task_count(row_count, config.split_bytes / size_of::<u64>());
        let bytes = row_count.checked_mul(size_of::<u64>() as u64);
        let get_start = |task: usize| start + len * task as u128 / tasks as u128;
        let properties = PlanProperties::new(RowType::of::<u64>(), tasks, bytes);
        callback(&numbered(properties, RowBuffer::default, |buffer, task, sink| {
            let (first, count) = (get_start(task), get_start(task + 1) - get_start(task));
            buffer.send_all::<u64>((0..count as u64).map(|offset| first as u64 + offset), sink)
        }))
    }
}
