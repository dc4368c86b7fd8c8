//! Rows from an iterator or a channel.

mod channel;
mod pipeline;

use std::any::Any;

use parking_lot::Mutex;
use sortless_core::exec::{BatchSink, Job, PipelineCallback, PlanProperties, TaskResult};
use sortless_core::record::{RowBuffer, RowType, heap_bytes};

use crate::operator::{MemoryScan, Operator};
use crate::plan::Node;
use crate::run::OperatorContext;
use crate::{Context, Dataset, ErrorKind, Record, Result};
use channel::Channel;
use pipeline::{ItemPipeline, ItemQueue};

/// The maximum number of items in a task, and the maximum heap memory that they may own.
const MAX_TASK_ITEMS: usize = 4096;
const MAX_TASK_HEAP_BYTES: usize = 512 << 10;

impl Context {
    /// The items of an iterator, in order. Threads take turns to pull a few, so it may be far larger
    /// than memory or, with a `limit`, endless.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let lengths = cx.items(["one", "three"].map(String::from)).map(|word| word.len());
    /// assert_eq!(lengths.collect()?, [3, 5]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    ///
    /// # Channels
    /// Given a [`Receiver`](std::sync::mpsc::Receiver), the job processes messages as they arrive. A
    /// `limit`, an error or a [`Cancel`](crate::Cancel) ends it even while the channel is idle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// (1..=6u64).try_for_each(|n| sender.send(n))?;
    /// assert_eq!(cx.items(receiver).filter(|n| n % 2 == 0).limit(3).collect()?, [2, 4, 6]);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// Any other iterator may borrow your locals, so the job cannot end while a thread is blocked in its
    /// `next`. If its size hint is `(0, None)`, as for another crate's channel, a `limit` pulls none of
    /// the first 65,536 items before it is certain to need it. Prefer `items(receiver).map(..)` to
    /// `items(receiver.into_iter().map(..))`.
    pub fn items<'env, T: Record>(
        &self,
        items: impl IntoIterator<Item = T, IntoIter: Send + 'env>,
    ) -> Dataset<'env, T> {
        let source: Box<dyn ItemSource + 'env> = match Channel::try_from_iterable(items) {
            Ok(channel) => Box::new(channel),
            Err(items) => Box::new(IteratorSource(items.into_iter())),
        };
        let item_type = ItemType {
            row_type: RowType::of::<T>(),
            owned_bytes: size_of::<T>(),
            create_buffer: || Box::new(Vec::<T>::new()),
        };
        let (node, operator) = create_scan(source, item_type);
        Dataset::from_source(self, node, operator)
    }
}

#[derive(Clone, Copy)]
struct ItemType {
    row_type: &'static RowType,
    owned_bytes: usize,
    create_buffer: fn() -> Box<dyn ItemBuffer>,
}

struct ItemScan<'env> {
    queue: Mutex<ItemQueue<'env>>,
    item_type: ItemType,
    max_len: Option<usize>,
}

fn create_scan<'env>(
    source: Box<dyn ItemSource + 'env>,
    item_type: ItemType,
) -> (Node, Operator<'env>) {
    let ((min_len, max_len), node) = (source.size_hint(), Node::source("items", false));
    node.options.lock().is_endless = min_len == usize::MAX;
    let scan = ItemScan { queue: Mutex::new(ItemQueue::new(source)), item_type, max_len };
    (node, Operator::MemoryScan(Box::new(scan)))
}

impl MemoryScan for ItemScan<'_> {
    fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        if self.queue.lock().has_started() {
            let message = "the iterator of `items` was used up by a job that failed";
            return Err(ErrorKind::Invalid(message.into()).into());
        }
        let (config, ItemType { row_type, owned_bytes, .. }) =
            (context.job.config(), self.item_type);
        let max_task_items = (config.split_bytes / owned_bytes.max(1)).clamp(1, MAX_TASK_ITEMS);
        let properties = PlanProperties::new(
            row_type,
            self.max_len.map_or(usize::MAX, |len| config.task_count(len as u64, max_task_items)),
            self.max_len.and_then(|len| (len as u64).checked_mul(owned_bytes as u64)),
        );
        callback(&ItemPipeline::new(context, self, properties, max_task_items))
    }
}

/// A `Vec` of owned records with their type erased.
trait ItemBuffer: Any {
    fn get_len(&self) -> usize;
    fn remove_all(&mut self);
    fn send(&self, buffer: &mut RowBuffer, sink: &mut BatchSink<'_>) -> TaskResult;
}

impl<T: Record> ItemBuffer for Vec<T> {
    fn get_len(&self) -> usize {
        self.len()
    }

    fn remove_all(&mut self) {
        self.clear();
    }

    fn send(&self, buffer: &mut RowBuffer, sink: &mut BatchSink<'_>) -> TaskResult {
        buffer.stream_views(self, sink)
    }
}

/// An iterator or a channel, with its type erased.
trait ItemSource: Send {
    fn size_hint(&self) -> (usize, Option<usize>);

    /// Whether [`ItemSource::pull`] may block in a way that the job cannot interrupt.
    fn may_block(&self) -> bool;

    /// Adds items to `task` until it is full, or no more are ready. Returns whether more may follow.
    fn pull(&mut self, job: &Job, task: &mut TaskItems) -> TaskResult<bool>;
}

/// The items of one task.
struct TaskItems {
    items: Box<dyn ItemBuffer>,
    max_len: usize,
    heap_bytes: usize,
}

impl TaskItems {
    /// Adds items until the task is full, and returns whether it is.
    #[inline]
    fn fill<T: Record>(&mut self, mut items: impl Iterator<Item = T>) -> bool {
        let (max_len, mut heap) = (self.max_len, self.heap_bytes);
        let stored: &mut dyn Any = &mut *self.items;
        let stored: &mut Vec<T> = stored.downcast_mut().expect("the buffer has the source's type");
        let mut buffer = std::mem::take(stored);
        let is_full = items.any(|item| {
            heap += heap_bytes::<T>(item.view());
            buffer.push(item);
            buffer.len() == max_len || heap >= MAX_TASK_HEAP_BYTES
        });
        (*stored, self.heap_bytes) = (buffer, heap);
        is_full
    }
}

struct IteratorSource<I>(I);

impl<T: Record, I: Iterator<Item = T> + Send> ItemSource for IteratorSource<I> {
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }

    /// Assumes that an iterator with no size bounds, such as a channel or a reader, may block.
    fn may_block(&self) -> bool {
        self.0.size_hint() == (0, None)
    }

    fn pull(&mut self, _: &Job, task: &mut TaskItems) -> TaskResult<bool> {
        Ok(task.fill(&mut self.0))
    }
}
