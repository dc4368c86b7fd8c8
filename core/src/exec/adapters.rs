//! Generic pipelines: a fixed number of tasks, or one task for each task of an input pipeline.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{BatchSink, Partitioning, Pipeline, PlanProperties, Reader, TaskResult};
use crate::record::{RowType, Rows};

/// A pipeline of exactly `properties.tasks` tasks. `read` runs one task, with per-thread state from `init`.
pub fn numbered<S>(
    properties: PlanProperties,
    init: impl Fn() -> S + Sync,
    read: impl Fn(&mut S, usize, &mut BatchSink<'_>) -> TaskResult + Sync,
) -> impl Pipeline {
    Numbered { properties, next: AtomicUsize::new(0), init, read, state: PhantomData }
}

struct Numbered<S, I, F> {
    properties: PlanProperties,
    next: AtomicUsize,
    init: I,
    read: F,
    state: PhantomData<fn() -> S>,
}

struct NumberedReader<'f, S, I, F> {
    pipeline: &'f Numbered<S, I, F>,
    task: usize,
    state: Option<S>,
}

impl<S, I, F> Pipeline for Numbered<S, I, F>
where
    I: Fn() -> S + Sync,
    F: Fn(&mut S, usize, &mut BatchSink<'_>) -> TaskResult + Sync,
{
    fn properties(&self) -> PlanProperties {
        self.properties
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(NumberedReader { pipeline: self, task: 0, state: None })
    }
}

impl<S, I, F> Reader for NumberedReader<'_, S, I, F>
where
    I: Fn() -> S,
    F: Fn(&mut S, usize, &mut BatchSink<'_>) -> TaskResult,
{
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        self.task = self.pipeline.next.fetch_add(1, Relaxed);
        Ok((self.task < self.pipeline.properties.tasks).then_some(self.task))
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        (self.pipeline.read)(self.state.get_or_insert_with(&self.pipeline.init), self.task, sink)
    }
}

/// Wraps `pipeline` to report each task's row count from `rows`, and to declare `task_bytes` more memory
/// per task.
pub fn described(
    pipeline: impl Pipeline,
    task_bytes: usize,
    rows: impl Fn(usize) -> Option<usize> + Sync,
) -> impl Pipeline {
    Described(pipeline, rows, task_bytes)
}

struct Described<F, R>(F, R, usize);

impl<F: Pipeline, R: Fn(usize) -> Option<usize> + Sync> Pipeline for Described<F, R> {
    fn properties(&self) -> PlanProperties {
        self.0.properties().declaring(self.2)
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        self.0.reader()
    }

    fn get_row_count(&self, task: usize) -> Option<usize> {
        self.1(task)
    }
}

/// A pipeline that passes each batch of `input` through `step`, with per-thread state from `init`.
pub fn adapted<S>(
    input: &dyn Pipeline,
    row_type: &'static RowType,
    partitioning: Partitioning,
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, Rows<'_>, &mut BatchSink<'_>) -> TaskResult + Sync,
) -> impl Pipeline {
    by_task(input, row_type, partitioning, init, move |state, _, task, sink| {
        task.read(&mut |rows| step(state, rows, sink))
    })
}

/// A pipeline with one task for each task of `input`. `read` receives the task index and the input's
/// reader.
pub fn by_task<S>(
    input: &dyn Pipeline,
    row_type: &'static RowType,
    partitioning: Partitioning,
    init: impl Fn() -> S + Sync,
    read: impl Fn(&mut S, usize, &mut dyn Reader, &mut BatchSink<'_>) -> TaskResult + Sync,
) -> impl Pipeline {
    ByTask {
        input,
        properties: PlanProperties { row_type, partitioning, ..input.properties() },
        init,
        read,
        state: PhantomData,
    }
}

struct ByTask<'f, S, I, F> {
    input: &'f dyn Pipeline,
    properties: PlanProperties,
    init: I,
    read: F,
    state: PhantomData<fn() -> S>,
}

struct ByTaskReader<'f, S, I, F> {
    pipeline: &'f ByTask<'f, S, I, F>,
    input: Box<dyn Reader + 'f>,
    task: usize,
    state: Option<S>,
}

impl<S, I, F> Pipeline for ByTask<'_, S, I, F>
where
    I: Fn() -> S + Sync,
    F: Fn(&mut S, usize, &mut dyn Reader, &mut BatchSink<'_>) -> TaskResult + Sync,
{
    fn properties(&self) -> PlanProperties {
        self.properties
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(ByTaskReader { pipeline: self, input: self.input.reader(), task: 0, state: None })
    }
}

impl<S, I, F> Reader for ByTaskReader<'_, S, I, F>
where
    I: Fn() -> S,
    F: Fn(&mut S, usize, &mut dyn Reader, &mut BatchSink<'_>) -> TaskResult,
{
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        Ok(self.input.claim()?.inspect(|&task| self.task = task))
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        let state = self.state.get_or_insert_with(&self.pipeline.init);
        (self.pipeline.read)(state, self.task, &mut *self.input, sink)
    }
}

/// A pipeline with one task for each partition of two co-partitioned pipelines.
pub(crate) fn zipped<S>(
    (left, right): (&dyn Pipeline, &dyn Pipeline),
    row_type: &'static RowType,
    init: impl Fn() -> S + Sync,
    read: impl Fn(&mut S, &mut dyn Reader, &mut dyn Reader, &mut BatchSink<'_>) -> TaskResult + Sync,
) -> impl Pipeline {
    Zipped { left, right, row_type, claiming: Mutex::new(()), init, read, state: PhantomData }
}

struct Zipped<'l, 'r, S, I, F> {
    left: &'l dyn Pipeline,
    right: &'r dyn Pipeline,
    row_type: &'static RowType,
    claiming: Mutex<()>,
    init: I,
    read: F,
    state: PhantomData<fn() -> S>,
}

struct ZippedReader<'f, S, F> {
    left: Box<dyn Reader + 'f>,
    right: Box<dyn Reader + 'f>,
    claiming: &'f Mutex<()>,
    read: &'f F,
    state: S,
}

impl<S, I, F> Pipeline for Zipped<'_, '_, S, I, F>
where
    I: Fn() -> S + Sync,
    F: Fn(&mut S, &mut dyn Reader, &mut dyn Reader, &mut BatchSink<'_>) -> TaskResult + Sync,
{
    fn properties(&self) -> PlanProperties {
        let (left, right) = (self.left.properties(), self.right.properties());
        PlanProperties { row_type: self.row_type, bytes: left.bytes.max(right.bytes), ..left }
            .declaring(right.task_bytes)
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        let (left, right, state) = (self.left.reader(), self.right.reader(), (self.init)());
        Box::new(ZippedReader { left, right, claiming: &self.claiming, read: &self.read, state })
    }
}

impl<S, F> Reader for ZippedReader<'_, S, F>
where
    F: Fn(&mut S, &mut dyn Reader, &mut dyn Reader, &mut BatchSink<'_>) -> TaskResult,
{
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        let _alone = self.claiming.lock();
        let (task, other) = (self.left.claim()?, self.right.claim()?);
        assert_eq!(task, other, "the two sides have the same partitions");
        Ok(task)
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        (self.read)(&mut self.state, &mut *self.left, &mut *self.right, sink)
    }
}
