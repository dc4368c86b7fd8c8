//! The operator that implements all aggregations by key.

use sortless_core::aggregate::{Aggregator, aggregate_by_hash, aggregate_by_sort, merge_totals};
use sortless_core::exec::{
    BatchSink, Partitioning, Pipeline, PipelineCallback, TaskResult, adapted,
};
use sortless_core::record::{RowBuffer, RowType, Rows};

use crate::Result;
use crate::dataset::UntypedDataset;
use crate::plan::{Edge, Exchange, Node};
use crate::run::OperatorContext;

pub(crate) struct AggregateOperator<'env> {
    pub(crate) input: UntypedDataset<'env>,
    /// Turns the input into `(key, value)` pairs, if it has another type.
    pub(crate) input_projection: Option<Projection>,
    pub(crate) aggregator: Box<dyn Aggregator + 'env>,
    /// Turns `(key, total)` pairs into the output, if that has another type.
    pub(crate) output_projection: Option<Projection>,
}

/// A conversion of each row to another type that borrows from it.
#[derive(Clone, Copy)]
pub(crate) struct Projection {
    pub(super) output_type: &'static RowType,
    /// Whether its input and output are pairs with the same keys.
    pub(super) keeps_keys: bool,
    pub(super) project: fn(Rows<'_>, &mut RowBuffer, &mut BatchSink<'_>) -> TaskResult,
}

impl Projection {
    pub(crate) fn get_output_partitioning(
        projection: Option<Self>,
        input: Partitioning,
    ) -> Partitioning {
        if projection.is_none_or(|it| it.keeps_keys) { input } else { Partitioning::Unknown }
    }

    fn apply(
        projection: Option<Self>,
        input: &dyn Pipeline,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let Some(Self { output_type, project, .. }) = projection else { return callback(input) };
        let partitioning =
            Self::get_output_partitioning(projection, input.properties().partitioning);
        callback(&adapted(
            input,
            output_type,
            partitioning,
            RowBuffer::default,
            |buffer, rows, sink| project(rows, buffer, sink),
        ))
    }
}

impl AggregateOperator<'_> {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        self.compute_totals(context, &mut |totals| {
            Projection::apply(self.output_projection, totals, callback)
        })
    }

    /// The edge along which a task of a distributed stage gets the partial totals of other tasks.
    pub(crate) fn get_totals_edge(node: &Node) -> Edge {
        Edge::Input(node.id(), 1)
    }

    /// Calls `callback` with the `(key, total)` pairs.
    pub(crate) fn compute_totals(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let aggregator = &*self.aggregator;
        let (edge, row_type) =
            (Self::get_totals_edge(context.node), aggregator.total_type().row_type);
        let merged = context.task_inputs.and_then(|inputs| {
            inputs.read_shuffled(context.job, edge, row_type, &mut |totals| {
                merge_totals(context.job, totals, aggregator, callback)
            })
        });
        let pairs = &|callback: &mut PipelineCallback<'_>| {
            context.upstream(&self.input)(&mut |rows| {
                Projection::apply(self.input_projection, rows, callback)
            })
        };
        merged.unwrap_or_else(|| {
            context.keyed(|keyed| match context.exchange() {
                Some(Exchange::Sorted) => aggregate_by_sort(keyed, pairs, aggregator, callback),
                _ => aggregate_by_hash(keyed, pairs, aggregator, callback),
            })
        })
    }
}
