//! User-defined sources.

use sortless_core::exec::{BatchSink, PipelineCallback, PlanProperties, TaskResult, numbered};
use sortless_core::record::RowType;

use crate::op::OutBuffers;
use crate::operator::Operator;
use crate::plan::Node;
use crate::run::OperatorContext;
use crate::{Context, Dataset, Error, Out, Record, Result, UserError};

/// Rows that are divided into splits, which threads read independently. Their order is that of the splits.
///
/// ```
/// use sortless::{Out, Source, UserError};
///
/// struct Pages(Vec<&'static str>);
///
/// impl Source for Pages {
///     type Row = String;
///
///     fn splits(&self) -> Result<usize, UserError> {
///         Ok(self.0.len())
///     }
///
///     fn read<'a>(&'a self, split: usize, out: &mut Out<'a, '_, String>) -> Result<(), UserError> {
///         out.extend(self.0[split].lines());
///         Ok(())
///     }
/// }
///
/// let cx = sortless::Context::new()?;
/// assert_eq!(cx.source(Pages(vec!["a\nb", "c"])).collect()?, ["a", "b", "c"]);
/// # Ok::<_, sortless::Error>(())
/// ```
pub trait Source: Send + Sync {
    /// The row type.
    type Row: Record;

    /// The number of splits. It is called each time that the source is read.
    ///
    /// # Errors
    /// Any, to fail the job.
    fn splits(&self) -> Result<usize, UserError>;

    /// Pushes the rows of one split. It may return early once [`Out::is_closed`].
    ///
    /// # Errors
    /// Any, to fail the job.
    fn read<'a>(&'a self, split: usize, out: &mut Out<'a, '_, Self::Row>) -> Result<(), UserError>;
}

impl Context {
    /// The rows of a [`Source`], in order. The trait has an example.
    pub fn source<'env, S: Source + 'env>(&self, source: S) -> Dataset<'env, S::Row> {
        let node = Node::source(std::any::type_name::<S>(), false).with_call_policy();
        let scan = CustomScan { source: Box::new(source), row_type: RowType::of::<S::Row>() };
        Dataset::from_source(self, node, Operator::CustomScan(scan))
    }
}

/// A [`Source`] with its row type erased.
pub(crate) trait UntypedSource: Send + Sync {
    fn count_splits(&self) -> Result<usize>;
    fn read_split(
        &self,
        split: usize,
        buffers: &mut OutBuffers,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult;
}

impl<S: Source> UntypedSource for S {
    fn count_splits(&self) -> Result<usize> {
        self.splits().map_err(Error::user)
    }

    fn read_split(
        &self,
        split: usize,
        buffers: &mut OutBuffers,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let mut out = buffers.open(sink);
        let result = self.read(split, &mut out);
        out.close()?;
        Ok(result.map_err(Error::user)?)
    }
}

pub(crate) struct CustomScan<'env> {
    pub(crate) source: Box<dyn UntypedSource + 'env>,
    row_type: &'static RowType,
}

impl CustomScan<'_> {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let (job, (guard, task_bytes)) = (context.job, context.guard(true));
        let splits = context.get_range(0..self.source.count_splits()? as u128);
        let properties =
            PlanProperties::new(self.row_type, (splits.end - splits.start) as usize, None);
        callback(&numbered(
            properties.declaring(task_bytes),
            OutBuffers::default,
            |buffers, task, sink| {
                guard.run(job, self.row_type, sink, &mut |sink| {
                    self.source.read_split(splits.start as usize + task, buffers, sink)
                })
            },
        ))
    }
}
