//! Aggregation on the hash shuffle.
//!
//! No hash table persists for a partition. During the map stage, a thread reduces a partition's backlog of
//! blocks in its own table, which stays in cache, and writes the totals back as fewer blocks. The shuffle
//! therefore holds only blocks, and its memory is proportional to the number of keys, not of rows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::accumulators::{Aggregator, InputKind};
use super::combiner::Combiner;
use super::hash_table::AggregateHashTable;
use super::reducer::Reducer;
use crate::Result;
use crate::exec::{
    Job, MaterializedRows, Partitioning, Pipeline, PipelineBuilder, PipelineCallback, by_task,
    with_pipeline,
};
use crate::memory::BlockList;
use crate::metrics::Phase;
use crate::record::{RowBuffer, Rows};
use crate::shuffle::{BACKLOG_PER_STATE, HashShuffle, Keyed, Strategy};

/// Calls `callback` with each key of `input` and its total.
///
/// # Errors
/// If the input, the aggregate or `callback` fails.
pub fn aggregate_by_hash(
    Keyed { job, report, .. }: Keyed<'_>,
    input: &PipelineBuilder<'_>,
    aggregator: &dyn Aggregator,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let shuffled = with_pipeline(input, |pipeline| {
        if pipeline.properties().partitioning.has_keys_together() {
            report(Strategy::InPlace);
            return reduce_tasks(job, pipeline, InputKind::Values, aggregator, callback)
                .map(|()| None);
        }
        report(Strategy::Shuffled);
        run_map_stage(job, pipeline, aggregator).map(Some)
    })?;
    shuffled.map_or(Ok(()), |partitions| reduce_partitions(job, partitions, aggregator, callback))
}

/// Calls `callback` with each key and its total, given the partial `totals` of the keys.
///
/// # Errors
/// If the input, the aggregate or `callback` fails.
pub fn merge_totals(
    job: &Job,
    totals: &dyn Pipeline,
    aggregator: &dyn Aggregator,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let shuffle = HashShuffle::new(job, aggregator.total_type(), totals.properties().bytes);
    reduce_partitions(job, shuffle.run(totals)?, aggregator, callback)
}

fn reduce_partitions(
    job: &Job,
    partitions: Vec<BlockList>,
    aggregator: &dyn Aggregator,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let partitions = MaterializedRows::pipeline(
        aggregator.total_type().row_type,
        partitions,
        Partitioning::ByHash,
    );
    reduce_tasks(job, &partitions, InputKind::Totals, aggregator, callback)
}

/// Aggregates each task of `input` independently. All the rows of a key must be in one task.
fn reduce_tasks(
    job: &Job,
    input: &dyn Pipeline,
    kind: InputKind,
    aggregator: &dyn Aggregator,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    callback(&by_task(
        input,
        aggregator.total_type().row_type,
        input.properties().partitioning,
        || Reducer::new(job, aggregator),
        |reducer, _, task, sink| reducer.reduce(kind, &mut |add| task.read(add), sink),
    ))
}

fn run_map_stage(
    job: &Job,
    pipeline: &dyn Pipeline,
    aggregator: &dyn Aggregator,
) -> Result<Vec<BlockList>> {
    let total_type = aggregator.total_type();
    let shuffle = HashShuffle::new(job, total_type, pipeline.properties().bytes);
    // Partitions are similar, so the largest reduced size so far sets the backlog threshold for all of them.
    let max_state_bytes = AtomicUsize::new(0);
    job.run_stage(pipeline, |worker| {
        let (mut combiner, mut writer) = (Combiner::new(job, aggregator), shuffle.writer());
        let (mut reducer_table, mut buffer) = (None, RowBuffer::default());
        let (mut input_count, mut output_count) = (0, 0);
        let mut send = |rows: Rows<'_>| {
            output_count += rows.len() as u64;
            writer.push(rows)?;
            while let Some((partition, backlog)) =
                writer.take_backlog(|_| BACKLOG_PER_STATE * max_state_bytes.load(Relaxed))
            {
                let _phase = Phase::Reduce.enter();
                let mut state = BlockList::default();
                let save = &mut |rows: Rows<'_>| Ok(state.push(job.pool(), rows)?);
                let table =
                    reducer_table.get_or_insert_with(|| AggregateHashTable::new(job, aggregator));
                backlog.consume(total_type.row_type, &mut buffer, &mut |rows| {
                    table.update(InputKind::Totals, rows)?;
                    if table.is_full() { table.drain(save) } else { Ok(()) }
                })?;
                table.drain(save)?;
                max_state_bytes.fetch_max(state.bytes(), Relaxed);
                shuffle.put_back(partition, state)?;
            }
            Ok(())
        };
        worker.read_all(&mut |rows| {
            input_count += rows.len() as u64;
            combiner.push(rows, &mut send)
        })?;
        combiner.drain(&mut send)?;
        job.note(|stage| {
            stage.combiner_rows.0 += input_count;
            stage.combiner_rows.1 += output_count;
        });
        Ok(writer.finish()?)
    })?;
    shuffle.seal()
}
