//! Rows that are computed once and read many times.

use std::sync::OnceLock;

use super::{
    Job, MaterializedRows, Partitioning, Pipeline, PlanProperties, Reader, described, numbered,
};
use crate::Result;
use crate::memory::BlockList;
use crate::record::{RowBuffer, RowType};

/// The cached rows of a shared dataset. Their order or partitioning is preserved.
pub struct CachedPartitions {
    row_type: &'static RowType,
    tasks: Vec<BlockList>,
    partitioning: Partitioning,
    /// A hash-partitioned copy of the rows, set when an operator first shuffles them.
    pub(crate) shuffled: OnceLock<Box<CachedPartitions>>,
}

impl CachedPartitions {
    /// Runs `pipeline` to completion and caches every row.
    ///
    /// # Errors
    /// If the pipeline fails.
    pub fn gather(job: &Job, pipeline: &dyn Pipeline) -> Result<Self> {
        let partitioning = pipeline.properties().partitioning;
        let tasks = match partitioning {
            Partitioning::Unknown => MaterializedRows::gather(job, pipeline)?.into_splits(job),
            _ => MaterializedRows::gather_partitions(job, pipeline)?,
        };
        Ok(Self::new(pipeline.properties().row_type, tasks, partitioning))
    }

    pub(crate) fn new(
        row_type: &'static RowType,
        tasks: Vec<BlockList>,
        partitioning: Partitioning,
    ) -> Self {
        Self { row_type, tasks, partitioning, shuffled: OnceLock::new() }
    }

    pub(crate) fn properties(&self) -> PlanProperties {
        let bytes = self.tasks.iter().map(|block_list| block_list.bytes() as u64).sum();
        PlanProperties::new(self.row_type, self.tasks.len(), Some(bytes)).with(self.partitioning)
    }

    /// A pipeline that reads the rows without consuming them. If `again` is set, they will be read again,
    /// so a shuffle of this pipeline is cached too.
    pub fn pipeline(&self, again: bool) -> impl Pipeline {
        let rows = numbered(self.properties(), RowBuffer::default, |buffer, task, sink| {
            self.tasks[task].read(self.row_type, buffer, sink)
        });
        CachedPipeline(
            described(rows, 0, |task| Some(self.tasks[task].row_count())),
            (again || self.shuffled.get().is_some()).then_some(self),
        )
    }
}

struct CachedPipeline<'k, F>(F, Option<&'k CachedPartitions>);

impl<F: Pipeline> Pipeline for CachedPipeline<'_, F> {
    fn properties(&self) -> PlanProperties {
        self.0.properties()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        self.0.reader()
    }

    fn get_row_count(&self, task: usize) -> Option<usize> {
        self.0.get_row_count(task)
    }

    fn kept(&self) -> Option<&CachedPartitions> {
        self.1
    }
}
