//! The protocol between operators.

use super::CachedPartitions;
use crate::Error;
use crate::memory::BlockList;
use crate::record::{RowType, Rows};

/// Why a task stops early.
#[derive(Debug)]
pub enum Interrupt {
    /// The task's remaining rows are not needed: a limit was reached, or another task failed.
    Finished,
    /// The task failed.
    Failed(Error),
}

impl From<Error> for Interrupt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Converts the `TaskResult` of work between stages, which no limit can interrupt, to a `Result`.
pub fn expect_uninterrupted<R>(step: TaskResult<R>) -> crate::Result<R> {
    step.map_err(|halt| match halt {
        Interrupt::Failed(error) => error,
        Interrupt::Finished => unreachable!("no task is cut off between the stages of a job"),
    })
}

/// The result of an operation inside a task.
pub type TaskResult<R = ()> = Result<R, Interrupt>;

/// Consumes batches of at most `BATCH_ROWS` rows. The rows are valid only during the call.
pub type BatchSink<'s> = dyn FnMut(Rows<'_>) -> TaskResult + 's;

/// Sends batches to a sink. It is called once.
pub type BatchProducer<'f> = dyn FnMut(&mut BatchSink<'_>) -> TaskResult + 'f;

/// How the keys of a pipeline of key-value pairs are distributed over its tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioning {
    /// No guarantee.
    Unknown,
    /// Each task is one partition of a `partition_by`, but the keys may have changed since.
    ByTask,
    /// The rows of a key are all in one task.
    ByKey,
    /// As `ByKey`, and the key's hash determines the task. Two such pipelines with equal task counts are
    /// co-partitioned.
    ByHash,
}

impl Partitioning {
    /// Whether all the rows of any key are in one task.
    pub fn has_keys_together(self) -> bool {
        matches!(self, Self::ByKey | Self::ByHash)
    }

    /// The partitioning that is preserved by a row-wise operator that may change keys.
    #[must_use]
    pub fn without_keys(self) -> Self {
        if matches!(self, Self::ByKey | Self::ByTask) { Self::ByTask } else { Self::Unknown }
    }

    /// Whether each task is one partition of a `partition_by`, which must not be split.
    pub fn is_custom(self) -> bool {
        self.without_keys() == Self::ByTask
    }
}

/// The properties of a pipeline that are known before it runs.
#[derive(Clone, Copy)]
pub struct PlanProperties {
    /// The type of its rows.
    pub row_type: &'static RowType,
    /// The estimated task count. It is an upper bound on the number of threads that are requested.
    pub tasks: usize,
    /// The size of the source, if known. Operators may output more or less than this.
    pub bytes: Option<u64>,
    /// How keys are distributed over tasks. Unless it is `Unknown`, `tasks` is exact.
    pub partitioning: Partitioning,
    /// The memory that its operators have declared for each task.
    pub task_bytes: usize,
}

impl PlanProperties {
    /// The properties of `tasks` tasks with an estimated total size of `bytes`, and unknown partitioning.
    pub fn new(row_type: &'static RowType, tasks: usize, bytes: Option<u64>) -> Self {
        Self { row_type, tasks, bytes, partitioning: Partitioning::Unknown, task_bytes: 0 }
    }

    /// Whether the estimated size is less than that of `other`. An unknown size is treated as the maximum.
    pub(crate) fn is_smaller(self, other: Self) -> bool {
        self.bytes.unwrap_or(u64::MAX) < other.bytes.unwrap_or(u64::MAX)
    }

    /// Adds `bytes` to the memory that is declared for each task.
    #[must_use]
    pub fn declaring(self, bytes: usize) -> Self {
        Self { task_bytes: self.task_bytes.saturating_add(bytes), ..self }
    }

    /// Replaces the partitioning.
    #[must_use]
    pub fn with(self, partitioning: Partitioning) -> Self {
        Self { partitioning, ..self }
    }
}

/// A source and its fused row-wise operators, divided into tasks. It is read once, by several threads.
pub trait Pipeline: Sync {
    /// The row type, task count, estimated size and partitioning.
    fn properties(&self) -> PlanProperties;

    /// Creates a reader for one thread.
    fn reader(&self) -> Box<dyn Reader + '_>;

    /// The number of rows that a task will output, if known. If it is known for one task, it is known for
    /// all tasks, and `PlanProperties::tasks` is exact.
    fn get_row_count(&self, _task: usize) -> Option<usize> {
        None
    }

    /// All rows of a claimed task, if they are already in memory in the layout that closures receive. If
    /// this returns `Some`, the caller must not also read the task.
    fn in_place(&self, _task: usize) -> Option<Rows<'_>> {
        None
    }

    /// The cache that this pipeline reads, if its rows are cached and will be read again.
    fn kept(&self) -> Option<&CachedPartitions> {
        None
    }
}

impl dyn Pipeline + '_ {
    /// The row count of each task, or `None` if the counts are unknown or there are no tasks.
    pub fn row_counts(&self) -> Option<Vec<usize>> {
        // An estimated task count can be zero even though the pipeline has tasks.
        let tasks = self.properties().tasks;
        (0..tasks).map(|task| self.get_row_count(task)).collect::<Option<_>>().filter(|_| tasks > 0)
    }
}

/// Consumes a pipeline. An operator builds its pipeline on the stack and passes it to this callback, so the
/// pipeline can borrow hash tables and blocks, which are freed when the callback returns.
pub type PipelineCallback<'t> = dyn FnMut(&dyn Pipeline) -> crate::Result<()> + 't;

/// Runs the earlier stages, builds a pipeline, and calls the callback with it.
pub type PipelineBuilder<'u> = dyn Fn(&mut PipelineCallback<'_>) -> crate::Result<()> + 'u;

/// Calls `f` with the pipeline that `upstream` builds, and returns the result of `f`.
pub fn with_pipeline<R>(
    upstream: &PipelineBuilder<'_>,
    f: impl FnOnce(&dyn Pipeline) -> crate::Result<R>,
) -> crate::Result<R> {
    const ONCE: &str = "an operator that succeeds calls its callback once";
    let (mut f, mut result) = (Some(f), None);
    upstream(&mut |pipeline| f.take().expect(ONCE)(pipeline).map(|made| result = Some(made)))?;
    Ok(result.expect(ONCE))
}

/// One thread's state for reading a [`Pipeline`].
pub trait Reader {
    /// Claims the next unclaimed task and returns its index. Indices start at zero and have no gaps.
    fn claim(&mut self) -> TaskResult<Option<usize>>;

    /// Sends the claimed task's rows to `sink`.
    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult;

    /// An alternative to `read`: takes the claimed task's blocks, if its rows are already in an owned block
    /// list.
    fn take_blocks(&mut self) -> Option<BlockList> {
        None
    }
}
