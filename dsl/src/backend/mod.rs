//! Where actions run: in this process, or on a cluster.
//!
//! On a cluster, the driver and every worker run `main`, and each needs the result of every action. So
//! results pass through a backend as encoded records.

mod local;
mod result;

use std::ops::Range;
use std::sync::Arc;

use sortless_core::Config;
use sortless_core::exec::{Job, Pipeline, PipelineBuilder, PipelineCallback};
use sortless_core::memory::BlockList;
use sortless_core::record::RowType;
use sortless_storage::{FileSystem, TransferBudget};

use crate::context::Counters;
use crate::dataset::UntypedDataset;
use crate::file::{InputFile, PartWriter};
use crate::plan::{ActionKind, Edge, Node};
use crate::{Metrics, Output, Result};

pub(crate) use local::LocalBackend;
pub(crate) use result::{ResultSlot, decode, encode};

/// Consumes all the rows of a job, and returns its encoded result.
pub(crate) type DriverAction<'a> = dyn FnMut(&Job, &dyn Pipeline) -> Result<Vec<u8>> + 'a;
/// Consumes the rows of one partition, and returns its encoded result.
pub(crate) type PartitionAction<'a> = dyn Fn(&Job, &dyn Pipeline) -> Result<Vec<u8>> + Sync + 'a;

/// An action that writes files.
pub(crate) struct WriteAction<'w> {
    pub(crate) kind: ActionKind,
    pub(crate) output: &'w Output,
    /// The extension of the parts of a directory.
    pub(crate) extension: &'w str,
    pub(crate) write_parts: &'w WriteParts<'w>,
}

pub(crate) type WriteParts<'w> =
    dyn Fn(&Job, &dyn Pipeline, &mut PartWriter<'_>) -> Result<()> + Sync + 'w;

/// Starts a backend, which may change the context's settings.
pub(crate) type ConnectBackend =
    dyn Fn(&mut Config, Counters) -> Result<Arc<dyn Backend>> + Send + Sync;

pub(crate) trait Backend: Send + Sync {
    /// Whether jobs run in other processes.
    fn is_distributed(&self) -> bool;

    /// Runs the job of `dataset`, and calls `action` on the driver with all its rows.
    fn run_on_driver(
        &self,
        dataset: &UntypedDataset<'_>,
        kind: ActionKind,
        action: &mut DriverAction<'_>,
    ) -> Result<Vec<u8>>;

    /// Runs the job of `dataset`, and returns the result of `action` for each partition, in order.
    fn run_on_partitions(
        &self,
        dataset: &UntypedDataset<'_>,
        kind: ActionKind,
        action: &PartitionAction<'_>,
    ) -> Result<Vec<Box<[u8]>>>;

    /// Runs the job of `dataset` into files, and commits them.
    fn write(&self, dataset: &UntypedDataset<'_>, action: &WriteAction<'_>) -> Result<()>;

    /// Calls `work` on the driver only, between actions. `description` names it in errors.
    fn run_once(
        &self,
        description: &str,
        work: &mut dyn FnMut() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>>;

    /// The file system for URLs that only the cluster can open.
    fn connect_file_system(&self, _budget: TransferBudget) -> Option<Arc<dyn FileSystem>> {
        None
    }

    /// Adjusts `metrics`, which describe the driver process, to describe the cluster.
    fn adjust_metrics(&self, _metrics: &mut Metrics) {}
}

/// The inputs of a local job that is one task of a distributed stage.
pub(crate) trait TaskInputs: Sync {
    /// The task's index in its stage.
    fn get_task_index(&self) -> usize;

    /// The files or file ranges that the source at `node` is to read.
    fn get_files(&self, node: &Node) -> Option<Vec<InputFile>>;

    /// The range of splits or row positions that the operator at `node` is to output.
    fn get_range(&self, node: &Node) -> Option<Range<u128>>;

    /// The encoded rows that were shuffled along `edge`, if any were.
    fn take_shuffled(&self, edge: Edge) -> Option<BlockList>;

    /// Calls `callback` with the rows that were shuffled along `edge`. Returns `None` if none were.
    fn read_shuffled(
        &self,
        job: &Job,
        edge: Edge,
        row_type: &'static RowType,
        callback: &mut PipelineCallback<'_>,
    ) -> Option<Result<()>>;

    /// Calls `callback` with the rows that `compute` gives for `edge`, which the task may observe.
    fn observe(
        &self,
        edge: Edge,
        compute: &PipelineBuilder<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()>;
}

/// Until the result is dropped, this thread's reads of the clock and the environment are not recorded
/// for a cluster's workers to replay.
pub(crate) fn suspend_recording() -> impl Sized {
    #[cfg(feature = "spark")]
    crate::spark::Untraced::enter()
}
