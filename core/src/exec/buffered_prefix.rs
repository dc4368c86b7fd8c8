//! Buffers the output of a pipeline's first tasks to estimate its size, and replays that output later.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{
    BatchSink, CachedPartitions, Job, Pipeline, PlanProperties, Reader, TaskResult,
    expect_uninterrupted,
};
use crate::Result;
use crate::memory::BlockList;
use crate::record::{RowBuffer, RowType, Rows};

/// A pipeline whose first tasks have been run and buffered. It outputs the same rows as the original.
pub(crate) struct BufferedPrefix<'f> {
    rest: &'f dyn Pipeline,
    /// The output of each task that was run.
    head: Vec<Mutex<BlockList>>,
    head_bytes: usize,
    ended: bool,
    next: AtomicUsize,
}

impl<'f> BufferedPrefix<'f> {
    /// Runs whole tasks until `pipeline` is exhausted or has output more than `bytes`.
    pub(crate) fn new(job: &Job, pipeline: &'f dyn Pipeline, bytes: usize) -> Result<Self> {
        let (total, ended) = (AtomicUsize::new(0), AtomicBool::new(false));
        let outputs = job.run_stage(pipeline, |worker| {
            let mut outputs = Vec::new();
            while total.load(Relaxed) <= bytes {
                let Some(task) = worker.claim()? else {
                    ended.fetch_or(worker.saw_end(), Relaxed);
                    break;
                };
                let block_list = worker.read_to_block_list()?;
                total.fetch_add(block_list.bytes(), Relaxed);
                outputs.push((task, block_list));
            }
            Ok(outputs)
        })?;
        let mut outputs: Vec<_> = outputs.into_iter().flatten().collect();
        outputs.sort_by_key(|&(task, _)| task);
        let head = outputs.into_iter().map(|(_, block_list)| Mutex::new(block_list)).collect();
        let (head_bytes, ended) = (total.into_inner(), ended.into_inner());
        Ok(Self { rest: pipeline, head, head_bytes, ended, next: AtomicUsize::new(0) })
    }

    /// Calls `f` with each batch of the buffered rows.
    pub(crate) fn inspect(&self, f: &mut dyn FnMut(Rows<'_>)) -> Result<()> {
        let (row_type, mut buffer) = (self.rest.properties().row_type, RowBuffer::default());
        expect_uninterrupted(self.head.iter().try_for_each(|block_list| {
            block_list.lock().read(row_type, &mut buffer, &mut |rows| {
                f(rows);
                Ok(())
            })
        }))
    }

    /// Takes all rows, if the pipeline is exhausted and `fit(bytes, row_count)` is true.
    pub(crate) fn take_if(&mut self, fit: impl Fn(usize, usize) -> bool) -> Option<BlockList> {
        let rows = self.head.iter_mut().map(|block_list| block_list.get_mut().row_count()).sum();
        (self.ended && fit(self.head_bytes, rows)).then(|| {
            self.head
                .drain(..)
                .flat_map(|block_list| block_list.into_inner().into_handles())
                .collect()
        })
    }
}

impl Pipeline for BufferedPrefix<'_> {
    /// The size is extrapolated from the buffered tasks.
    fn properties(&self) -> PlanProperties {
        let properties @ PlanProperties { tasks, bytes, .. } = self.rest.properties();
        let head_bytes = self.head_bytes as u64;
        let scaled = |_| {
            (head_bytes / self.head.len().max(1) as u64)
                .saturating_mul(tasks as u64)
                .max(head_bytes)
        };
        match self.ended {
            true => PlanProperties { bytes: Some(head_bytes), task_bytes: 0, ..properties },
            false => PlanProperties { bytes: bytes.map(scaled), ..properties },
        }
    }

    fn get_row_count(&self, task: usize) -> Option<usize> {
        self.rest.get_row_count(task)
    }

    fn kept(&self) -> Option<&CachedPartitions> {
        self.rest.kept()
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(BufferedPrefixReader {
            pipeline: self,
            kept: None,
            row_type: self.rest.properties().row_type,
            buffer: RowBuffer::default(),
            rest: None,
        })
    }
}

struct BufferedPrefixReader<'r> {
    pipeline: &'r BufferedPrefix<'r>,
    kept: Option<BlockList>,
    row_type: &'static RowType,
    buffer: RowBuffer,
    rest: Option<Box<dyn Reader + 'r>>,
}

impl Reader for BufferedPrefixReader<'_> {
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        let task = self.pipeline.next.fetch_add(1, Relaxed);
        self.kept =
            self.pipeline.head.get(task).map(|block_list| std::mem::take(&mut *block_list.lock()));
        match self.kept {
            Some(_) => Ok(Some(task)),
            None if self.pipeline.ended => Ok(None),
            None => self.rest.get_or_insert_with(|| self.pipeline.rest.reader()).claim(),
        }
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        match (self.kept.take(), &mut self.rest) {
            (Some(block_list), _) => block_list.consume(self.row_type, &mut self.buffer, sink),
            (None, rest) => rest.as_mut().expect("a task was claimed").read(sink),
        }
    }
}
