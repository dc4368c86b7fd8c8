//! The tasks of a pending stage, and the output of a completed stage.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use sortless_core::exec::Partitioning;

use super::check::Check;
use super::sources::FileSplit;
use crate::Result;
use crate::plan::Edge;

/// A callback that receives tasks. As with a pipeline, an operator builds them on its stack and passes
/// them to the callback.
pub(crate) type TasksCallback<'w> = dyn FnMut(Tasks<'_>) -> Result<()> + 'w;

/// The Spark tasks that compute a dataset with no further shuffle. Row order follows task order.
pub(crate) struct Tasks<'t> {
    /// At least one.
    pub(super) count: usize,
    /// The size of the tasks' input. Their output may be smaller or larger.
    pub(super) bytes: Option<u64>,
    /// How keys are partitioned across the tasks.
    pub(super) partitioning: Partitioning,
    pub(super) part: Box<dyn Fn(usize) -> TaskInputSpec + Sync + 't>,
    /// Runs the stages that `part` depends on, for the tasks below the given index.
    pub(super) prepare: Box<dyn Fn(usize) -> Result<()> + Sync + 't>,
    /// The number of the plan stage that the tasks end in.
    pub(super) stage: usize,
    /// The closure checks of the tasks' row-wise operators.
    pub(super) checks: Vec<&'t Check<'t>>,
    /// For a shared dataset, caches the output of its first hash shuffle.
    pub(super) shuffled: Option<&'t OnceLock<Output>>,
}

impl<'t> Tasks<'t> {
    pub(super) fn new(
        count: usize,
        bytes: Option<u64>,
        part: impl Fn(usize) -> TaskInputSpec + Sync + 't,
    ) -> Self {
        let (checks, partitioning) = (Vec::new(), Partitioning::Unknown);
        let (part, prepare) = (Box::new(part), Box::new(|_| Ok(())));
        Self { count, bytes, partitioning, part, prepare, stage: 0, checks, shuffled: None }
    }

    /// The same tasks after a further operator, whose output has `partitioning`.
    pub(super) fn with_partitioning(self, partitioning: Partitioning) -> Self {
        Self { partitioning, shuffled: None, ..self }
    }

    /// Adds `more(task)` to the inputs of each task.
    pub(super) fn with(self, more: impl Fn(usize) -> TaskInputSpec + Sync + 't) -> Self {
        Self { part: Box::new(move |task| (self.part)(task).and(more(task))), ..self }
    }

    /// Whether all the rows of any key are in one task.
    pub(super) fn has_keys_together(&self) -> bool {
        self.count == 1 || self.partitioning.has_keys_together()
    }
}

/// The inputs of one task, by operator. Every process computes them independently, so they are never sent.
#[derive(Default)]
pub(super) struct TaskInputSpec {
    pub(super) spans: Vec<(usize, Range<u128>)>,
    pub(super) files: Vec<(usize, Vec<FileSplit>)>,
    /// The shuffle input of each edge. `None` means that the edge is empty in this task.
    pub(super) rows: Vec<(Edge, Option<ShuffleSlice>)>,
    /// Whether `rows` is one partition of `partition_by`, which must not be split.
    pub(super) is_whole: bool,
}

impl TaskInputSpec {
    pub(super) fn span(node: usize, span: Range<u128>) -> Self {
        Self { spans: vec![(node, span)], ..Self::default() }
    }

    pub(super) fn rows(edge: Edge, input: Option<ShuffleSlice>) -> Self {
        Self { rows: vec![(edge, input)], ..Self::default() }
    }

    pub(super) fn and(mut self, other: Self) -> Self {
        self.spans.extend(other.spans);
        self.files.extend(other.files);
        self.rows.extend(other.rows);
        Self { is_whole: self.is_whole || other.is_whole, ..self }
    }
}

/// A slice of a shuffle output: a range of map tasks and a range of partitions.
#[derive(Clone)]
pub(super) struct ShuffleSlice {
    pub(super) sent: Arc<ShuffleHandle>,
    pub(super) maps: Range<usize>,
    pub(super) partitions: Range<usize>,
}

/// A handle to a shuffle output that Spark retains until the handle is dropped.
pub(super) struct ShuffleHandle {
    pub(super) id: u64,
    pub(super) partitions: usize,
}

static RELEASED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

impl ShuffleHandle {
    /// Returns the IDs of the handles dropped since the previous call.
    pub(super) fn take_released() -> Vec<u64> {
        std::mem::take(&mut RELEASED.lock())
    }
}

impl Drop for ShuffleHandle {
    fn drop(&mut self) {
        RELEASED.lock().push(self.id);
    }
}

/// A stage's shuffle output, with the row count and size in bytes of each map task.
#[derive(Clone)]
pub(super) struct Output {
    pub(super) sent: Arc<ShuffleHandle>,
    pub(super) sizes: Arc<[(u64, u64)]>,
}

impl Output {
    pub(super) fn bytes(&self) -> u64 {
        self.sizes.iter().map(|size| size.1).sum()
    }

    pub(super) fn select_map_outputs(&self, maps: Range<usize>) -> ShuffleSlice {
        ShuffleSlice { sent: Arc::clone(&self.sent), maps, partitions: 0..self.sent.partitions }
    }

    pub(super) fn all(&self) -> ShuffleSlice {
        self.select_map_outputs(0..self.sizes.len())
    }

    /// Returns one task for each map task, which reads that map task's output on `edge`.
    pub(super) fn by_map(&self, edge: Edge) -> Tasks<'_> {
        Tasks::new(self.sizes.len(), Some(self.bytes()), move |task| {
            TaskInputSpec::rows(edge, Some(self.select_map_outputs(task..task + 1)))
        })
    }

    /// Returns `count` tasks, each reading a contiguous range of partitions on `edge`. `count` must
    /// divide the partition count.
    pub(super) fn by_partition(&self, edge: Edge, count: usize) -> Tasks<'_> {
        let each = self.sent.partitions / count;
        Tasks::new(count, Some(self.bytes()), move |task| {
            TaskInputSpec::rows(
                edge,
                Some(ShuffleSlice { partitions: task * each..(task + 1) * each, ..self.all() }),
            )
        })
    }
}
