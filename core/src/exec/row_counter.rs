//! Counts the rows that enter or leave a stage.

use super::{BatchSink, CachedPartitions, Pipeline, PlanProperties, Reader, TaskResult};
use crate::memory::BlockList;
use crate::metrics::{Counts, record_stage_rows};
use crate::record::Rows;

/// A counting point at the output of an operator.
#[derive(Clone, Copy, Debug)]
pub struct RowCounter {
    /// The operator's stage.
    pub stage: usize,
    /// Whether the operator is the first of its stage.
    pub starts: bool,
    /// Whether the operator is the last of its stage.
    pub ends: bool,
}

impl RowCounter {
    /// Wraps `pipeline` to count its rows.
    pub fn on(self, pipeline: &dyn Pipeline) -> impl Pipeline {
        CountedPipeline(pipeline, self)
    }

    fn count(self, rows: usize, bytes: usize) {
        let [(rows_in, bytes_in), (rows_out, bytes_out)] = [self.starts, self.ends]
            .map(|is_here| if is_here { (rows as u64, bytes as u64) } else { (0, 0) });
        record_stage_rows(
            self.stage,
            Counts { rows_in, bytes_in, rows_out, bytes_out, ..Counts::default() },
        );
    }
}

struct CountedPipeline<I>(I, RowCounter);

impl Pipeline for CountedPipeline<&dyn Pipeline> {
    fn properties(&self) -> PlanProperties {
        self.0.properties()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(CountedPipeline(self.0.reader(), self.1))
    }

    fn get_row_count(&self, task: usize) -> Option<usize> {
        self.0.get_row_count(task)
    }

    fn in_place(&self, task: usize) -> Option<Rows<'_>> {
        self.0
            .in_place(task)
            .inspect(|rows| self.1.count(rows.len(), rows.len() * rows.row_type().view_bytes))
    }

    fn kept(&self) -> Option<&CachedPartitions> {
        self.0.kept()
    }
}

impl Reader for CountedPipeline<Box<dyn Reader + '_>> {
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        self.0.claim()
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        let (mut count, mut bytes) = (0, 0);
        let outcome = self.0.read(&mut |rows| {
            count += rows.len();
            if !rows.is_empty() {
                bytes += rows.row_bytes(rows.len() / 2) * rows.len();
            }
            sink(rows)
        });
        self.1.count(count, bytes);
        outcome
    }

    fn take_blocks(&mut self) -> Option<BlockList> {
        self.0.take_blocks().inspect(|rows| self.1.count(rows.row_count(), rows.bytes()))
    }
}
