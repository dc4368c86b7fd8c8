//! A pipeline that outputs rows while it reads its input, and more rows after the input is exhausted.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex};

use super::{BatchSink, Job, Pipeline, PlanProperties, Reader, TaskResult};
use crate::record::{RowType, Rows};

/// An operator that has more output after its input is exhausted.
pub(crate) trait TwoPhaseOperator: Sync {
    /// One thread's state.
    type State<'s>: Send
    where
        Self: 's;

    fn state(&self) -> Self::State<'_>;

    /// Processes a batch of input.
    fn push<'s>(
        &'s self,
        state: &mut Self::State<'s>,
        rows: Rows<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult;

    /// Called at the end of each input task, to flush the rows that are buffered for that task.
    fn end_task<'s>(
        &'s self,
        _state: &mut Self::State<'s>,
        _sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        Ok(())
    }

    /// Makes the input data that `state` still buffers visible to the other threads.
    fn publish<'s>(&'s self, state: &mut Self::State<'s>) -> TaskResult;

    /// The number of closing tasks, which run after all input tasks.
    fn closing_tasks(&self) -> usize;

    /// Runs the closing task with index `task`.
    fn close<'s>(
        &'s self,
        state: &mut Self::State<'s>,
        task: usize,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult;
}

/// Runs the input's tasks, then the closing tasks. The operator must not change a row's key.
pub(crate) struct TwoPhase<'f, P: TwoPhaseOperator> {
    job: &'f Job,
    input: &'f dyn Pipeline,
    phases: &'f P,
    properties: PlanProperties,
    input_tasks: AtomicUsize,
    next_closing: AtomicUsize,
    feeding: Mutex<Feeding<P::State<'f>>>,
    changed: Condvar,
}

struct Feeding<S> {
    /// The number of readers that may hold unpublished input.
    readers: usize,
    /// The states of readers that were dropped before the input was exhausted, as `BufferedPrefix` does.
    orphaned_states: Vec<S>,
}

impl<'f, P: TwoPhaseOperator> TwoPhase<'f, P> {
    pub(crate) fn new(
        job: &'f Job,
        input: &'f dyn Pipeline,
        row_type: &'static RowType,
        phases: &'f P,
    ) -> Self {
        let properties = match (input.properties(), phases.closing_tasks()) {
            (properties, 0) => PlanProperties { row_type, ..properties },
            (properties, closing) => PlanProperties::new(
                row_type,
                properties.tasks.saturating_add(closing),
                properties.bytes,
            )
            .declaring(properties.task_bytes),
        };
        Self {
            job,
            input,
            phases,
            properties,
            input_tasks: AtomicUsize::new(0),
            next_closing: AtomicUsize::new(0),
            feeding: Mutex::new(Feeding { readers: 0, orphaned_states: Vec::new() }),
            changed: Condvar::new(),
        }
    }
}

impl<P: TwoPhaseOperator> Pipeline for TwoPhase<'_, P> {
    fn properties(&self) -> PlanProperties {
        self.properties
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        let mut feeding = self.feeding.lock();
        feeding.readers += 1;
        let state = feeding.orphaned_states.pop();
        drop(feeding);
        let state = Some(state.unwrap_or_else(|| self.phases.state()));
        Box::new(TwoPhaseReader {
            pipeline: self,
            state,
            phase: Phase::Feeding(self.input.reader()),
        })
    }
}

struct TwoPhaseReader<'r, 'f, P: TwoPhaseOperator> {
    pipeline: &'r TwoPhase<'f, P>,
    /// `None` only during `drop`.
    state: Option<P::State<'f>>,
    phase: Phase<'f>,
}

enum Phase<'f> {
    Feeding(Box<dyn Reader + 'f>),
    Closing { task: usize },
}

impl<P: TwoPhaseOperator> TwoPhaseReader<'_, '_, P> {
    /// Publishes this reader's state. If there are closing tasks, waits for all other readers to publish or
    /// drop.
    fn finish_input(&mut self) -> TaskResult {
        let pipeline = self.pipeline;
        self.state.iter_mut().try_for_each(|state| pipeline.phases.publish(state))?;
        self.phase = Phase::Closing { task: 0 };
        let mut feeding = pipeline.feeding.lock();
        feeding.readers -= 1;
        pipeline.changed.notify_all();
        if pipeline.phases.closing_tasks() > 0 {
            pipeline
                .job
                .wait_until(&pipeline.changed, &mut feeding, |feeding| feeding.readers == 0)?;
            let published = feeding
                .orphaned_states
                .drain(..)
                .try_for_each(|mut state| pipeline.phases.publish(&mut state));
            published.inspect_err(|_| pipeline.job.cut_off(0))?;
        }
        Ok(())
    }
}

impl<P: TwoPhaseOperator> Reader for TwoPhaseReader<'_, '_, P> {
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        let pipeline = self.pipeline;
        if let Phase::Feeding(input) = &mut self.phase {
            if let Some(task) = input.claim()? {
                pipeline.input_tasks.fetch_max(task + 1, Relaxed);
                return Ok(Some(task));
            }
            self.finish_input()?;
        }
        let task = pipeline.next_closing.fetch_add(1, Relaxed);
        self.phase = Phase::Closing { task };
        Ok((task < pipeline.phases.closing_tasks())
            .then(|| pipeline.input_tasks.load(Relaxed) + task))
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        let (phases, state) =
            (self.pipeline.phases, self.state.as_mut().expect("the reader is alive"));
        match &mut self.phase {
            Phase::Feeding(input) => {
                input.read(&mut |rows| phases.push(state, rows, sink))?;
                phases.end_task(state, sink)
            }
            Phase::Closing { task } => phases.close(state, *task, sink),
        }
    }
}

impl<P: TwoPhaseOperator> Drop for TwoPhaseReader<'_, '_, P> {
    fn drop(&mut self) {
        if let Phase::Feeding(_) = self.phase {
            let mut feeding = self.pipeline.feeding.lock();
            feeding.orphaned_states.extend(self.state.take());
            feeding.readers -= 1;
            self.pipeline.changed.notify_all();
        }
    }
}
