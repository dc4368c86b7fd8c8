//! Aggregation on the sort-based shuffle: equal keys are adjacent, in each run and in the merge of runs.

use super::accumulators::{Aggregator, InputKind};
use super::hash_table::AggregateHashTable;
use crate::Result;
use crate::exec::{
    BatchProducer, BatchSink, Job, Partitioning, PipelineBuilder, PipelineCallback, TaskResult,
    adapted, by_task, with_pipeline,
};
use crate::memory::BlockList;
use crate::record::{RowBuffer, Rows};
use crate::shuffle::{Keyed, Strategy, sort_into_runs};

/// Calls `callback` with each key of `input` and its total.
///
/// # Errors
/// If the input, the aggregate or `callback` fails.
pub fn aggregate_by_sort(
    Keyed { job, report, .. }: Keyed<'_>,
    input: &PipelineBuilder<'_>,
    aggregator: &dyn Aggregator,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    report(Strategy::Sorted);
    let total_type = aggregator.total_type();
    let create_table = || AggregateHashTable::new(job, aggregator);
    let runs = with_pipeline(input, |pipeline| {
        let totals = adapted(
            pipeline,
            total_type.row_type,
            Partitioning::Unknown,
            create_table,
            |table, rows, sink| table.pass_through(InputKind::Values, rows, sink),
        );
        sort_into_runs(job, total_type, &totals, &|sorted, run| {
            merge_adjacent(job, aggregator, &mut create_table(), sorted, run)
        })
    })?;
    let merged = runs.merged(job);
    callback(&by_task(
        &merged,
        total_type.row_type,
        Partitioning::ByHash,
        create_table,
        |table, _, partition, sink| {
            merge_adjacent(job, aggregator, table, &mut |merge| partition.read(merge), sink)
        },
    ))
}

/// Merges the totals of equal keys in `sorted`, and emits the results to `sink` in the same order. After each
/// batch, every key but the last is complete, so `table` holds about one batch of keys.
fn merge_adjacent(
    job: &Job,
    aggregator: &dyn Aggregator,
    table: &mut AggregateHashTable<'_>,
    sorted: &mut BatchProducer<'_>,
    sink: &mut BatchSink<'_>,
) -> TaskResult {
    let (row_type, mut buffer) = (aggregator.total_type().row_type, RowBuffer::default());
    sorted(&mut |rows| {
        table.update(InputKind::Totals, rows)?;
        let key_count = table.len();
        if key_count <= 1 {
            if table.is_full() {
                table.check_total_size(job)?;
            }
            return sink(Rows::empty());
        }
        table.emit(0..key_count - 1, sink)?;
        let mut last_key = BlockList::default();
        table.emit(key_count - 1..key_count, &mut |rows| Ok(last_key.push(job.pool(), rows)?))?;
        table.clear();
        last_key
            .consume(row_type, &mut buffer, &mut |rows| Ok(table.update(InputKind::Totals, rows)?))
    })?;
    table.drain(sink)
}
