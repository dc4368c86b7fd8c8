//! The typed plan: one variant for each kind of operator, with its inputs and parameters. Row types and
//! closures are erased, so a backend matches on this and is compiled once.

use smallvec::{SmallVec, smallvec};
use sortless_core::exec::PipelineCallback;

use crate::Result;
use crate::dataset::UntypedDataset;
use crate::file::FileScan;
use crate::op::{
    AggregateOperator, ChainOperator, CogroupOperator, GroupOperator, JoinOperator, LimitOperator,
    PartitionOperator, SampleOperator, SkipOperator, SortOperator, TransformOperator,
};
use crate::run::OperatorContext;
use crate::source::{CustomScan, RangeScan};

/// A source whose rows exist only in the calling process.
pub(crate) trait MemoryScan: Send + Sync {
    /// Calls `callback` with the rows.
    fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()>;
}

pub(crate) enum Operator<'env> {
    RangeScan(RangeScan),
    MemoryScan(Box<dyn MemoryScan + 'env>),
    CustomScan(CustomScan<'env>),
    FileScan(FileScan),
    Transform(TransformOperator<'env>),
    /// Outputs its input. It exists to carry options, such as a `Cancel`.
    Identity(UntypedDataset<'env>),
    Chain(ChainOperator<'env>),
    Limit(LimitOperator<'env>),
    Skip(SkipOperator<'env>),
    Sample(SampleOperator<'env>),
    Sort(SortOperator<'env>),
    Partition(PartitionOperator<'env>),
    Aggregate(AggregateOperator<'env>),
    Group(GroupOperator<'env>),
    Cogroup(CogroupOperator<'env>),
    Join(JoinOperator<'env>),
}

impl<'env> Operator<'env> {
    pub(crate) fn get_inputs(&self) -> SmallVec<[&UntypedDataset<'env>; 2]> {
        match self {
            Self::RangeScan(_) | Self::MemoryScan(_) | Self::CustomScan(_) | Self::FileScan(_) => {
                smallvec![]
            }
            Self::Identity(input)
            | Self::Transform(TransformOperator { input, .. })
            | Self::Limit(LimitOperator { input, .. })
            | Self::Skip(SkipOperator { input, .. })
            | Self::Sample(SampleOperator { input, .. })
            | Self::Sort(SortOperator { input, .. })
            | Self::Partition(PartitionOperator { input, .. })
            | Self::Aggregate(AggregateOperator { input, .. })
            | Self::Group(GroupOperator { input, .. }) => smallvec![input],
            Self::Chain(ChainOperator { inputs })
            | Self::Cogroup(CogroupOperator { inputs, .. })
            | Self::Join(JoinOperator { inputs, .. }) => inputs.iter().collect(),
        }
    }

    /// Runs the stages that must complete first in this process, and calls `callback` with the pipeline
    /// that outputs the operator's rows.
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        match self {
            Self::RangeScan(scan) => scan.execute(context, callback),
            Self::MemoryScan(scan) => scan.execute(context, callback),
            Self::CustomScan(scan) => scan.execute(context, callback),
            Self::FileScan(scan) => scan.format.scan(context, &scan.source, callback),
            Self::Transform(operator) => operator.execute(context, callback),
            Self::Identity(input) => context.upstream(input)(callback),
            Self::Chain(operator) => operator.execute(context, callback),
            Self::Limit(operator) => operator.execute(context, callback),
            Self::Skip(operator) => operator.execute(context, callback),
            Self::Sample(operator) => operator.execute(context, callback),
            Self::Sort(operator) => operator.execute(context, callback),
            Self::Partition(operator) => operator.execute(context, callback),
            Self::Aggregate(operator) => operator.execute(context, callback),
            Self::Group(operator) => operator.execute(context, callback),
            Self::Cogroup(operator) => operator.execute(context, callback),
            Self::Join(operator) => operator.execute(context, callback),
        }
    }
}
