//! The inputs of a local job that runs as one Spark task. Operators query them through `TaskInputs`.

use std::ops::Range;

use parking_lot::Mutex;
use sortless_core::exec::{
    Job, MaterializedRows, Partitioning, PipelineBuilder, PipelineCallback, adapted,
};
use sortless_core::memory::BlockList;
use sortless_core::record::RowType;

use super::check::{SAMPLE_ROWS, Sample};
use super::connection::Connection;
use super::shuffle_block::receive;
use super::tasks::TaskInputSpec;
use crate::Result;
use crate::backend::TaskInputs;
use crate::file::InputFile;
use crate::plan::{Edge, Node};
use crate::storage::Storage;

#[derive(Default)]
pub(super) struct Assignment {
    /// The task's index in its stage.
    number: usize,
    spans: Vec<(usize, Range<u128>)>,
    files: Vec<(usize, Vec<InputFile>)>,
    /// The shuffled rows of each edge. An entry is removed when it is read.
    rows: Mutex<Vec<(Edge, MaterializedRows)>>,
    is_whole: bool,
    /// The edges whose first rows are sampled.
    pub(super) samples: Vec<(Edge, Mutex<Sample>)>,
}

impl Assignment {
    /// Receives the shuffled rows of `part` from the executor, and resolves its files.
    pub(super) fn receive(
        number: usize,
        part: TaskInputSpec,
        (job, storage): (&Job, &Storage),
        connection: &mut Connection,
    ) -> Result<Self> {
        let mut rows = Vec::new();
        for (edge, input) in part.rows {
            rows.push((
                edge,
                if input.is_some() {
                    receive(job, connection)?
                } else {
                    MaterializedRows::from_tasks(Vec::new())
                },
            ));
        }
        let mut files = Vec::new();
        for (node, shares) in part.files {
            files.push((
                node,
                shares.iter().map(|share| share.find(storage)).collect::<Result<_>>()?,
            ));
        }
        Ok(Self {
            number,
            spans: part.spans,
            files,
            rows: rows.into(),
            is_whole: part.is_whole,
            samples: Vec::new(),
        })
    }

    /// An assignment whose only input is `rows` on `edge`.
    pub(super) fn of_rows(edge: Edge, rows: MaterializedRows) -> Self {
        Self { rows: vec![(edge, rows)].into(), is_whole: true, ..Self::default() }
    }

    /// Removes and returns the rows that were shuffled along `edge`, if any.
    fn take_rows(&self, edge: Edge) -> Option<MaterializedRows> {
        let mut all = self.rows.lock();
        all.iter().position(|it| it.0 == edge).map(|index| all.remove(index).1)
    }
}

impl TaskInputs for Assignment {
    fn get_task_index(&self) -> usize {
        self.number
    }

    fn get_files(&self, node: &Node) -> Option<Vec<InputFile>> {
        self.files.iter().find(|it| it.0 == node.id()).map(|it| it.1.clone())
    }

    fn get_range(&self, node: &Node) -> Option<Range<u128>> {
        self.spans.iter().find(|it| it.0 == node.id()).map(|it| it.1.clone())
    }

    fn take_shuffled(&self, edge: Edge) -> Option<BlockList> {
        Some(self.take_rows(edge)?.into_handles().into_iter().collect())
    }

    fn read_shuffled(
        &self,
        job: &Job,
        edge: Edge,
        row_type: &'static RowType,
        callback: &mut PipelineCallback<'_>,
    ) -> Option<Result<()>> {
        let (block_lists, partitioning) = match self.is_whole {
            true => (vec![self.take_shuffled(edge)?], Partitioning::ByKey),
            false => (self.take_rows(edge)?.into_splits(job), Partitioning::Unknown),
        };
        Some(callback(&MaterializedRows::pipeline(row_type, block_lists, partitioning)))
    }

    fn observe(
        &self,
        edge: Edge,
        compute: &PipelineBuilder<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let Some((_, sample)) = self.samples.iter().find(|it| it.0 == edge) else {
            return compute(callback);
        };
        compute(&mut |pipeline| {
            let properties = pipeline.properties();
            callback(&adapted(
                pipeline,
                properties.row_type,
                properties.partitioning,
                || false,
                |is_full, rows, sink| {
                    if !*is_full {
                        let mut sample = sample.lock();
                        let sampled = rows.slice(0..rows.len().min(SAMPLE_ROWS - sample.rows));
                        sampled.append_encoded(&mut sample.bytes);
                        sample.rows += sampled.len();
                        *is_full = sample.rows == SAMPLE_ROWS;
                    }
                    sink(rows)
                },
            ))
        })
    }
}
