//! Rows that are already in memory.

use std::ops::Range;

use sortless_core::exec::{
    BatchSink, Pipeline, PipelineCallback, PlanProperties, Reader, TaskResult, numbered,
};
use sortless_core::record::{RowBuffer, RowType, Rows, row_len, view_in_place};

use crate::operator::{MemoryScan, Operator};
use crate::plan::Node;
use crate::run::OperatorContext;
use crate::{Context, Dataset, Record, Result};

/// The number of rows sampled to estimate the encoded size of a slice.
const MEASURED_ROWS: usize = 32;

impl Context {
    /// The items of a slice, in order. They are read in place.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let prices = vec![3u64, 5, 8];
    /// assert_eq!(cx.slice(&prices).sum()?, 16);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn slice<'env, T: Record>(&self, rows: &'env [T]) -> Dataset<'env, T> {
        let node = Node::source(format!("slice of {} rows", rows.len()), true);
        let scan = SliceScan {
            slice: Box::new(rows),
            row_count: rows.len(),
            row_type: RowType::of::<T>(),
        };
        Dataset::from_source(self, node, Operator::MemoryScan(Box::new(scan)))
    }
}

/// A slice of owned records with their type erased.
trait UntypedSlice: Send + Sync {
    fn get_encoded_bytes(&self, index: usize) -> usize;
    fn send(
        &self,
        range: Range<usize>,
        buffer: &mut RowBuffer,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult;

    /// The rows in `range`, if their borrowed form has the layout of the owned form.
    fn view_in_place(&self, range: Range<usize>) -> Option<Rows<'_>>;
}

impl<T: Record> UntypedSlice for &[T] {
    fn get_encoded_bytes(&self, index: usize) -> usize {
        row_len::<T>(self[index].view())
    }

    fn send(
        &self,
        range: Range<usize>,
        buffer: &mut RowBuffer,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        buffer.stream_views(&self[range], sink)
    }

    fn view_in_place(&self, range: Range<usize>) -> Option<Rows<'_>> {
        Some(Rows::new::<T>(view_in_place(&self[range])?))
    }
}

struct SliceScan<'env> {
    slice: Box<dyn UntypedSlice + 'env>,
    row_count: usize,
    row_type: &'static RowType,
}

impl MemoryScan for SliceScan<'_> {
    fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let Self { slice, row_count, row_type } = self;
        let measured = (0..*row_count).step_by(row_count.div_ceil(MEASURED_ROWS).max(1));
        let measured_count = measured.len().max(1);
        let measured_bytes: usize = measured.map(|index| slice.get_encoded_bytes(index)).sum();
        let (row_bytes, config) = ((measured_bytes / measured_count).max(1), context.job.config());

        let tasks = config.task_count(*row_count as u64, config.split_bytes / row_bytes);
        let task_rows = row_count.div_ceil(tasks.max(1)).max(1);
        let get_range = |task: usize| task * task_rows..((task + 1) * task_rows).min(*row_count);
        let bytes = (row_count * row_bytes) as u64;
        let properties = PlanProperties::new(row_type, row_count.div_ceil(task_rows), Some(bytes));
        let tasks = numbered(properties, RowBuffer::default, |buffer, task, sink| {
            slice.send(get_range(task), buffer, sink)
        });
        callback(&SlicePipeline { tasks: &tasks, slice: &**slice, get_range: &get_range })
    }
}

struct SlicePipeline<'f> {
    tasks: &'f dyn Pipeline,
    slice: &'f dyn UntypedSlice,
    get_range: &'f (dyn Fn(usize) -> Range<usize> + Sync),
}

impl Pipeline for SlicePipeline<'_> {
    fn properties(&self) -> PlanProperties {
        self.tasks.properties()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        self.tasks.reader()
    }

    fn get_row_count(&self, task: usize) -> Option<usize> {
        Some((self.get_range)(task).len())
    }

    fn in_place(&self, task: usize) -> Option<Rows<'_>> {
        self.slice.view_in_place((self.get_range)(task))
    }
}
