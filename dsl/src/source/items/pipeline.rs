//! Splits an item source into tasks, and keeps a `limit` from pulling items that it does not need.

use parking_lot::{Condvar, Mutex};
use sortless_core::exec::{BatchSink, Job, Pipeline, PlanProperties, Reader, TaskResult};
use sortless_core::record::RowBuffer;

use super::{ItemScan, ItemSource, MAX_TASK_HEAP_BYTES, TaskItems};
use crate::run::OperatorContext;

/// Under a `limit`, an iterator that may block is pulled on demand for this many items. That costs up to
/// a task for each item, so later items are read ahead in full tasks.
const ON_DEMAND_ITEMS: usize = 1 << 16;

pub(super) struct ItemQueue<'env> {
    /// `None` once the source has ended, failed or panicked.
    source: Option<Box<dyn ItemSource + 'env>>,
    pulled_count: usize,
    task_count: usize,
}

impl<'env> ItemQueue<'env> {
    pub(super) fn new(source: Box<dyn ItemSource + 'env>) -> Self {
        Self { source: Some(source), pulled_count: 0, task_count: 0 }
    }

    pub(super) fn has_started(&self) -> bool {
        self.task_count > 0 || self.source.is_none()
    }
}

pub(super) struct ItemPipeline<'f, 'env> {
    job: &'f Job,
    scan: &'f ItemScan<'env>,
    properties: PlanProperties,
    max_task_items: usize,
    /// The plan reads no more items than this.
    max_items: usize,
    in_flight: InFlightItems,
}

/// The items that were pulled on demand, and whose tasks have not ended.
struct InFlightItems {
    count: Mutex<usize>,
    decreased: Condvar,
    /// Whether one item may become several rows before the limit.
    may_expand: bool,
}

impl InFlightItems {
    /// Waits until the limit needs another item regardless of the output of those in flight. Then
    /// reserves up to `max_count` items, and returns their number.
    fn reserve(&self, job: &Job, max_count: usize) -> TaskResult<usize> {
        let window = || job.row_demand().filter(|_| !self.may_expand).unwrap_or(1);
        let mut count = self.count.lock();
        job.wait_until(&self.decreased, &mut count, |&count| count < window())?;
        let reserved = window().saturating_sub(*count).clamp(1, max_count);
        *count += reserved;
        Ok(reserved)
    }

    fn release(&self, item_count: usize) {
        if item_count > 0 {
            *self.count.lock() -= item_count;
            self.decreased.notify_all();
        }
    }
}

impl<'f, 'env> ItemPipeline<'f, 'env> {
    pub(super) fn new(
        context: OperatorContext<'f>,
        scan: &'f ItemScan<'env>,
        properties: PlanProperties,
        max_task_items: usize,
    ) -> Self {
        let in_flight = InFlightItems {
            count: Mutex::new(0),
            decreased: Condvar::new(),
            may_expand: context.plan.may_expand(context.node),
        };
        let max_items = context.plan.rows_read(context.node).unwrap_or(usize::MAX);
        Self { job: context.job, scan, properties, max_task_items, max_items, in_flight }
    }
}

impl Pipeline for ItemPipeline<'_, '_> {
    fn properties(&self) -> PlanProperties {
        self.properties
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        let task =
            TaskItems { items: (self.scan.item_type.create_buffer)(), max_len: 0, heap_bytes: 0 };
        Box::new(ItemReader {
            pipeline: self,
            task,
            reserved_count: 0,
            buffer: RowBuffer::default(),
        })
    }
}

struct ItemReader<'f, 'env> {
    pipeline: &'f ItemPipeline<'f, 'env>,
    task: TaskItems,
    /// The number of in-flight items that this task has reserved.
    reserved_count: usize,
    buffer: RowBuffer,
}

impl Reader for ItemReader<'_, '_> {
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        let ItemPipeline { job, scan, max_task_items, max_items, in_flight, .. } = self.pipeline;
        in_flight.release(std::mem::take(&mut self.reserved_count));
        self.task.items.remove_all();
        let mut queue = scan.queue.lock();
        let remaining = max_items - queue.pulled_count;
        let Some(mut source) = queue.source.take().filter(|_| remaining > 0) else {
            return Ok(None);
        };
        // Tasks start small and grow, so that a few costly items still reach every thread.
        let mut max_len = (queue.pulled_count / job.config().threads).clamp(1, *max_task_items);
        max_len = max_len.min(remaining);
        if job.row_demand().is_some() && queue.pulled_count < ON_DEMAND_ITEMS && source.may_block()
        {
            max_len = in_flight.reserve(job, max_len)?;
            self.reserved_count = max_len;
        }
        // A slow iterator must not delay a `Cancel` until the task is full.
        let step = if job.is_cancellable() && source.may_block() { 1 } else { max_len };
        self.task.heap_bytes = 0;
        let has_more = loop {
            job.check()?;
            self.task.max_len = self.task.items.get_len() + step;
            let has_more = source.pull(job, &mut self.task)?;
            if !has_more
                || self.task.max_len >= max_len
                || self.task.heap_bytes >= MAX_TASK_HEAP_BYTES
            {
                break has_more;
            }
        };
        queue.source = has_more.then_some(source);
        queue.pulled_count += self.task.items.get_len();
        queue.task_count += 1;
        Ok(Some(queue.task_count - 1))
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        self.task.items.send(&mut self.buffer, sink)
    }
}

impl Drop for ItemReader<'_, '_> {
    fn drop(&mut self) {
        self.pipeline.in_flight.release(self.reserved_count);
    }
}
