//! Concatenates two datasets.

use parking_lot::{Condvar, Mutex};
use sortless_core::exec::{
    BatchSink, Job, Pipeline, PipelineCallback, PlanProperties, Reader, TaskResult,
};

use crate::dataset::UntypedDataset;
use crate::operator::Operator;
use crate::plan::OperatorKind;
use crate::run::OperatorContext;
use crate::{Dataset, Record, Result};

impl<T: Record> Dataset<'_, T> {
    /// These rows and then those of `other`. They are ordered if both are. It holds nothing and does
    /// not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(7..9).chain(cx.range(0..2)).collect()?, [7, 8, 0, 1]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn chain(self, other: Self) -> Self {
        let operator = ChainOperator { inputs: [self.untyped, other.untyped] };
        Self::from_builtin("chain", OperatorKind::Chain, Operator::Chain(operator))
    }
}

pub(crate) struct ChainOperator<'env> {
    pub(crate) inputs: [UntypedDataset<'env>; 2],
}

impl ChainOperator<'_> {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        context.upstream(&self.inputs[0])(&mut |first| {
            context.second(&self.inputs[1])(&mut |second| {
                let (claims, changed) = Default::default();
                callback(&ChainedPipeline { job: context.job, first, second, claims, changed })
            })
        })
    }
}

struct ChainedPipeline<'f> {
    job: &'f Job,
    first: &'f dyn Pipeline,
    second: &'f dyn Pipeline,
    claims: Mutex<ClaimState>,
    changed: Condvar,
}

/// Counts the first pipeline's claimed tasks. The second pipeline's task indices start after them.
#[derive(Default)]
struct ClaimState {
    tasks: usize,
    /// The number of threads inside the first pipeline's `claim`, whose tasks are not yet counted.
    claiming: usize,
}

impl Pipeline for ChainedPipeline<'_> {
    fn properties(&self) -> PlanProperties {
        let (first, second) = (self.first.properties(), self.second.properties());
        PlanProperties::new(
            first.row_type,
            first.tasks.saturating_add(second.tasks),
            first.bytes.zip(second.bytes).and_then(|(a, b)| a.checked_add(b)),
        )
        .declaring(first.task_bytes.max(second.task_bytes))
    }

    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(ChainedReader { pipeline: self, input: self.first.reader(), offset: None })
    }
}

struct ChainedReader<'f> {
    pipeline: &'f ChainedPipeline<'f>,
    input: Box<dyn Reader + 'f>,
    /// The index of the second pipeline's first task. It is set once the first pipeline is exhausted.
    offset: Option<usize>,
}

impl Reader for ChainedReader<'_> {
    fn claim(&mut self) -> TaskResult<Option<usize>> {
        let ChainedPipeline { job, second, claims, changed, .. } = self.pipeline;
        if let Some(offset) = self.offset {
            return Ok(self.input.claim()?.map(|task| offset + task));
        }
        claims.lock().claiming += 1;
        let claimed = self.input.claim();
        let mut claims = claims.lock();
        claims.claiming -= 1;
        changed.notify_all();
        if let Some(task) = claimed? {
            claims.tasks = claims.tasks.max(task + 1);
            return Ok(Some(task));
        }
        job.wait_until(changed, &mut claims, |claims| claims.claiming == 0)?;
        self.offset = Some(claims.tasks);
        drop(claims);
        self.input = second.reader();
        self.claim()
    }

    fn read(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        self.input.read(sink)
    }
}
