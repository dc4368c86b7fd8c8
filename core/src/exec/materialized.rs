//! The materialized output of a pipeline, in row order.

use parking_lot::Mutex;

use super::{BatchSink, Job, Partitioning, Pipeline, PlanProperties, Reader, TaskResult};
use crate::Result;
use crate::memory::{BlockHandle, BlockList};
use crate::record::{RowBuffer, RowType};

/// Blocks in the order of the tasks that wrote them.
pub struct MaterializedRows {
    block_handles: Vec<BlockHandle>,
}

impl MaterializedRows {
    /// Runs `pipeline` to completion and materializes every row.
    ///
    /// # Errors
    /// If the pipeline fails.
    pub fn gather(job: &Job, pipeline: &dyn Pipeline) -> Result<Self> {
        Ok(Self::from_tasks(outputs_of(job, pipeline)?))
    }

    /// Runs a partitioned pipeline to completion, and returns one block list for each partition.
    pub(crate) fn gather_partitions(job: &Job, pipeline: &dyn Pipeline) -> Result<Vec<BlockList>> {
        let mut partitions: Vec<_> =
            (0..pipeline.properties().tasks).map(|_| BlockList::default()).collect();
        outputs_of(job, pipeline)?
            .into_iter()
            .for_each(|(task, block_list)| partitions[task] = block_list);
        Ok(partitions)
    }

    /// Concatenates `(task index, output)` pairs in task order.
    pub fn from_tasks(mut outputs: Vec<(usize, BlockList)>) -> Self {
        outputs.sort_by_key(|&(task, _)| task);
        Self {
            block_handles: outputs
                .into_iter()
                .flat_map(|(_, block_list)| block_list.into_handles())
                .collect(),
        }
    }

    /// The blocks in order.
    pub(crate) fn block_handles(&self) -> &[BlockHandle] {
        &self.block_handles
    }

    /// Converts the rows into their block handles, in order.
    pub fn into_handles(self) -> Vec<BlockHandle> {
        self.block_handles
    }

    /// The size of the encoded rows.
    pub fn bytes(&self) -> usize {
        self.block_handles.iter().map(BlockHandle::bytes).sum()
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.block_handles.iter().map(BlockHandle::row_count).sum()
    }

    /// Keeps only the first `rows` rows.
    ///
    /// # Errors
    /// If the block that contains the last kept row is spilled and cannot be read.
    pub fn truncate(&mut self, row_type: &'static RowType, mut rows: usize) -> Result<()> {
        let whole = self
            .block_handles
            .iter()
            .take_while(|block_handle| {
                rows.checked_sub(block_handle.row_count()).map(|rest| rows = rest).is_some()
            })
            .count();
        let last = self.block_handles.drain(whole..).next();
        if let Some(block_handle) = last.filter(|_| rows > 0) {
            let mut block = block_handle.into_block()?;
            block.truncate(row_type, rows);
            self.block_handles.push(BlockHandle::Resident(block));
        }
        Ok(())
    }

    /// Splits the rows into at most `parts` consecutive block lists of about equal size.
    pub fn split(self, parts: usize) -> Vec<BlockList> {
        let per_part = self.block_handles.len().div_ceil(parts.max(1));
        let mut blocks = self.block_handles.into_iter();
        std::iter::from_fn(|| (blocks.len() > 0).then(|| blocks.by_ref().take(per_part).collect()))
            .collect()
    }

    /// Splits the rows into consecutive block lists of about `Config::split_bytes` each.
    pub fn into_splits(self, job: &Job) -> Vec<BlockList> {
        let config = job.config();
        let tasks = config
            .task_count(self.block_handles.len() as u64, config.split_bytes / config.block_bytes);
        self.split(tasks)
    }

    /// A pipeline with one task for each block list. Each block is freed as soon as it has been read.
    pub fn pipeline(
        row_type: &'static RowType,
        block_lists: Vec<BlockList>,
        partitioning: Partitioning,
    ) -> impl Pipeline {
        let bytes = block_lists.iter().map(|block_list| block_list.bytes() as u64).sum();
        let properties =
            PlanProperties::new(row_type, block_lists.len(), Some(bytes)).with(partitioning);
        let rows = block_lists.iter().map(BlockList::row_count).collect();
        BlockListPipeline {
            properties,
            rows,
            block_lists: Mutex::new(block_lists.into_iter().enumerate()),
        }
    }
}

impl From<BlockList> for MaterializedRows {
    fn from(rows: BlockList) -> Self {
        Self { block_handles: rows.into_handles().collect() }
    }
}

/// Runs `pipeline`, and returns the index and output of each task that produced rows.
fn outputs_of(job: &Job, pipeline: &dyn Pipeline) -> Result<Vec<(usize, BlockList)>> {
    let outputs = job.run_stage(pipeline, |worker| {
        let mut outputs = Vec::new();
        while let Some(task) = worker.claim()? {
            let block_list = worker.read_to_block_list()?;
            outputs.extend((!block_list.is_empty()).then_some((task, block_list)));
        }
        Ok(outputs)
    })?;
    Ok(outputs.into_iter().flatten().collect())
}

struct BlockListPipeline {
    properties: PlanProperties,
    rows: Vec<usize>,
    block_lists: Mutex<std::iter::Enumerate<std::vec::IntoIter<BlockList>>>,
}

struct BlockListReader<'f> {
    pipeline: &'f BlockListPipeline,
    claimed: BlockList,
    buffer: RowBuffer,
}

impl Pipeline for BlockListPipeline {
    fn properties(&self) -> PlanProperties {
        self.properties
    }

    fn get_row_count(&self, task: usize) -> Option<usize> {
        Some(self.rows[task])
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(BlockListReader {
            pipeline: self,
            claimed: BlockList::default(),
            buffer: RowBuffer::default(),
        })
    }
}

impl Reader for BlockListReader<'_> {
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        let (task, block_list) = self.pipeline.block_lists.lock().next().unzip();
        self.claimed = block_list.unwrap_or_default();
        Ok(task)
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        std::mem::take(&mut self.claimed).consume(
            self.pipeline.properties.row_type,
            &mut self.buffer,
            sink,
        )
    }

    fn take_blocks(&mut self) -> Option<BlockList> {
        Some(std::mem::take(&mut self.claimed))
    }
}
