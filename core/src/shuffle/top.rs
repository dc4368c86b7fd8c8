//! Discards the rows that cannot be among the first n, before they are materialized or sorted.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sortless_kernels::TopN;

use crate::Result;
use crate::exec::{Job, MaterializedRows, Pipeline};
use crate::key::{GROUP_ROWS, KeyColumn, TotalOrder};
use crate::memory::BlockList;
use crate::record::Rows;

/// The maximum number of rows that are tested against one value of the bound.
const MAX_SPAN_ROWS: usize = 1 << 15;
/// Adjacent candidate groups are read together, up to this many.
const MAX_ADJACENT_GROUPS: usize = 16;

/// Materializes each thread's top `n` rows, in input order.
pub(super) fn gather_top_n(
    job: &Job,
    pipeline: &dyn Pipeline,
    order: &dyn TotalOrder,
    n: usize,
) -> Result<MaterializedRows> {
    // The minimum of the threads' n-th key prefixes. A row with a greater prefix cannot be in the top `n`.
    let shared_bound = AtomicU64::new(u64::MAX);
    let outputs = job.run_stage(pipeline, |worker| {
        let (mut candidates, mut outputs) = (TopN::new(n), Vec::new());
        let (mut groups, mut keys) = (Vec::new(), KeyColumn::default());
        while let Some(task) = worker.claim()? {
            let mut consider = |rows: Rows<'_>| {
                let mut bound = shared_bound.load(Relaxed);
                groups.clear();
                let tested_count = order.find_candidate_groups(rows, bound, &mut groups);
                groups.sort_unstable();
                groups.extend(tested_count..rows.len().div_ceil(GROUP_ROWS));
                let runs = groups.chunk_by(|a, b| a + 1 == *b);
                for run in runs.flat_map(|run| run.chunks(MAX_ADJACENT_GROUPS)) {
                    let end = rows.len().min((run[0] + run.len()) * GROUP_ROWS);
                    let rows = rows.slice(run[0] * GROUP_ROWS..end);
                    let keys = keys.load(order, rows);
                    for index in (0..rows.len()).filter(|&index| keys.get(index).0 <= bound) {
                        let write_row = |output: &mut Vec<u8>| {
                            output.extend_from_slice(&task.to_ne_bytes());
                            rows.slice(index..index + 1).append_encoded(output);
                        };
                        keys.with_bytes(index, |key| candidates.offer(key, write_row));
                        // For a very large n, the candidates are flushed and the search restarts.
                        if candidates.bytes() > job.budget().table_bytes() {
                            flush(
                                job,
                                std::mem::replace(&mut candidates, TopN::new(n)),
                                &mut outputs,
                            )?;
                        }
                    }
                    if candidates.bound_prefix() < bound {
                        bound = candidates.bound_prefix();
                        shared_bound.fetch_min(bound, Relaxed);
                    }
                }
                Ok(())
            };
            match pipeline.in_place(task) {
                Some(rows) => rows
                    .chunks(MAX_SPAN_ROWS)
                    .try_for_each(|rows| job.check().and_then(|()| consider(rows)))?,
                None => worker.read(&mut consider)?,
            }
        }
        flush(job, candidates, &mut outputs)?;
        Ok(outputs)
    })?;
    Ok(MaterializedRows::from_tasks(outputs.into_iter().flatten().collect()))
}

/// Appends the rows of `candidates` to `outputs`, grouped by the task that produced them.
fn flush(job: &Job, candidates: TopN, outputs: &mut Vec<(usize, BlockList)>) -> Result<()> {
    let entries = candidates.finish();
    let rows = entries.iter().filter_map(<[u8]>::split_first_chunk);
    let mut rows = rows.map(|(task, row)| (usize::from_ne_bytes(*task), row)).peekable();
    while let Some(&(task, _)) = rows.peek() {
        let mut blocks = BlockList::default();
        while let Some((_, row)) = rows.next_if(|row| row.0 == task) {
            blocks.push_encoded(job.pool(), row, 1)?;
            blocks.spill_full_blocks(job.pool())?;
        }
        blocks.rest(job.pool())?;
        outputs.push((task, blocks));
    }
    Ok(())
}
